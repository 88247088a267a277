"""The real gcsfs, against a mock of Google Cloud Storage."""

import gc
import pickle

import numpy as np
import pytest

import tfrio
from tests.extras.remote.gcs_server import Blob
from tests.extras.remote.loopback import wait_until
from tests.support import assert_same

URL = "gs://bucket"
DATA = {"id": np.arange(300), "x": np.random.default_rng(0).integers(0, 256, (300, 99), np.uint8)}


@pytest.mark.parametrize("suffix", [".tfrecord", ".tfrecord.gz"])
def test_writing_and_every_form_of_source(gcs, suffix):
    tfrio.write(f"{URL}/in/a{suffix}", DATA, shards=2, **gcs.options)
    shards = [f"in/a-0000{n}-of-00002{suffix}" for n in range(2)]
    assert sorted(gcs.blobs) == [f"in/_a{suffix}.json", *shards]
    for source in (f"in/a{suffix}", "in", "in/", "in/a-*", f"in/a@2{suffix}", "**/a-0000[01]*"):
        dataset = tfrio.open(f"{URL}/{source}", **gcs.options)
        assert dataset.files == [f"{URL}/{name}" for name in shards]
        assert_same(dataset.read(), DATA)
    with pytest.raises(FileNotFoundError, match="absent"):
        tfrio.open(f"{URL}/absent", **gcs.options)


def test_random_access(gcs):
    tfrio.write(f"{URL}/a", DATA, shards=3, **gcs.options)
    dataset = pickle.loads(pickle.dumps(tfrio.open(f"{URL}/a", **gcs.options)))
    assert_same(dataset[[299, 0, 7]]["x"], DATA["x"][[299, 0, 7]])
    shuffled = dataset.shuffle(0).read()
    assert sorted(shuffled["id"]) == list(range(300)) != list(shuffled["id"])


@pytest.mark.parametrize("can_move", [True, False])
def test_replacing_and_appending(gcs, can_move):
    gcs.can_move = can_move
    tfrio.write(f"{URL}/a", DATA, shards=3, **gcs.options)
    tfrio.write(f"{URL}/a", DATA, shards=2, **gcs.options)
    tfrio.write(f"{URL}/a", DATA, append=True, **gcs.options)
    assert tfrio.read(f"{URL}/a", **gcs.options)["id"].tolist() == list(range(300)) * 2
    assert len(gcs.blobs) == 4


def test_publishing_moves_objects(gcs):
    tfrio.write(f"{URL}/a", DATA, shards=2, **gcs.options)
    used = {verb for _, path in gcs.requests for verb in ("moveTo", "rewriteTo") if verb in path}
    assert used == {"moveTo"}


def test_an_exception_cancels_the_upload(gcs):
    tfrio.write(f"{URL}/a", DATA, **gcs.options)
    with pytest.raises(KeyError), tfrio.Writer(f"{URL}/a", **gcs.options) as writer:
        writer.write_batch({"x": np.zeros((2400, 10_000), np.uint8)})
        wait_until(lambda: gcs.uploads)  # blocks that are still queued would just be dropped
        raise KeyError
    del writer
    gc.collect()
    assert any(method == "DELETE" and "/uploads/" in path for method, path in gcs.requests)
    assert (sorted(gcs.blobs), gcs.uploads) == (["_a.json", "a"], {})
    assert_same(tfrio.read(f"{URL}/a", **gcs.options), DATA)


def test_an_upload_whose_last_part_is_refused_is_cancelled(gcs):
    tfrio.write(f"{URL}/a", DATA, **gcs.options)
    gcs.accepts_parts = False
    with pytest.raises(PermissionError, match=URL):
        tfrio.write(f"{URL}/a", {"id": [1]}, **gcs.options)
    assert (sorted(gcs.blobs), gcs.uploads) == (["_a.json", "a"], {})
    assert_same(tfrio.read(f"{URL}/a", **gcs.options), DATA)


@pytest.mark.parametrize("status", [401, 403])
def test_a_bucket_that_cannot_be_listed(gcs, tmp_path, status):
    tfrio.write(tmp_path / "one.tfrecord", DATA)
    tfrio.write(tmp_path / "set.tfrecord", DATA, shards=2)
    tfrio.write(tmp_path / "bare.tfrecord", {"id": DATA["id"]}, shards=2, manifest=False)
    gcs.upload(tmp_path)
    gcs.blobs["data-train.tfrecord-00000-of-00001"] = gcs.blobs["bare-00000-of-00002.tfrecord"]
    gcs.refusal = status
    for name in ("one.tfrecord", "set.tfrecord"):
        assert_same(tfrio.read(f"{URL}/{name}", **gcs.options), DATA)
    for name in ("bare@2.tfrecord", "bare-00000-of-00002.tfrecord"):
        assert tfrio.open(f"{URL}/{name}", **gcs.options)[7]["id"].tolist() == [7]
    assert tfrio.open(f"{URL}/data-train.tfrecord-00000-of-00001", **gcs.options).count() == 150
    for name in ("absent", "*.tfrecord"):
        with pytest.raises(PermissionError, match=URL):
            tfrio.open(f"{URL}/{name}", **gcs.options)


def test_the_version_is_the_contents_and_not_the_metadatas(gcs):
    tfrio.write(f"{URL}/a", DATA, **gcs.options)
    dataset = tfrio.open(f"{URL}/a", on_error="skip", **gcs.options)
    gcs.blobs["a"].edits += 1
    assert_same(dataset.read(), DATA)
    gcs.blobs["a"] = Blob(gcs.blobs["a"].content)
    with pytest.raises(tfrio.Error, match="has changed"):
        dataset.read()
    del gcs.blobs["a"]
    with pytest.raises(tfrio.Error, match="has gone"):
        dataset.read()


@pytest.mark.parametrize("always_inflates", [False, True])
@pytest.mark.parametrize("name", ["a.tfrecord", "a.tfrecord.gz"])
@pytest.mark.parametrize("is_gzipped_on_upload", [True, False])
def test_objects_with_a_gzip_encoding(gcs, tmp_path, name, is_gzipped_on_upload, always_inflates):
    tfrio.write(
        tmp_path / name, DATA, shards=2, compression=None if is_gzipped_on_upload else "gzip"
    )
    gcs.upload(tmp_path, gzipped=lambda _: is_gzipped_on_upload)
    for key, blob in gcs.blobs.items():
        blob.encoding = blob.encoding if key.startswith("_") else "gzip"
    gcs.always_inflates = always_inflates
    dataset = tfrio.open(f"{URL}/{name}", **gcs.options)
    assert_same(dataset.read(), DATA)
    assert_same(dataset.skip(290).read()["id"], DATA["id"][290:])
    with pytest.raises(tfrio.Error, match="buffer="):
        dataset.shuffle(0)


@pytest.mark.parametrize("name", ["a.tfrecord", "a.tfrecord.gz"])
def test_an_encoded_object_can_be_cached_and_appended_to(gcs, tmp_path, name):
    tfrio.write(tmp_path / name, DATA)
    gcs.upload(tmp_path, gzipped=lambda _: True)
    cached = tfrio.open(f"{URL}/{name}", cache=tmp_path / "cache", **gcs.options)
    assert_same(cached[299]["x"], DATA["x"][299])
    tfrio.write(f"{URL}/{name}", DATA, append=True, **gcs.options)
    assert tfrio.read(f"{URL}/{name}", **gcs.options)["id"].tolist() == list(range(300)) * 2


def test_a_dropped_download_of_an_encoded_object_is_not_damage(gcs, tmp_path):
    tfrio.write(tmp_path / "a", DATA, manifest=False)
    gcs.upload(tmp_path, gzipped=lambda _: True)
    dataset = tfrio.open(f"{URL}/a", on_error="skip", **gcs.options)
    gcs.cut = 20_000
    with pytest.raises(OSError, match=URL):
        dataset.read()


@pytest.fixture
def encoded(gcs, tmp_path):
    tfrio.write(tmp_path / "a", DATA)
    gcs.upload(tmp_path, gzipped=lambda name: name == "a")
    return tfrio.open(f"{URL}/a", **gcs.options)


def spoil_next_download(gcs, monkeypatch, spoil):
    """Have `spoil(handler, download)` answer one download."""
    handler = gcs.RequestHandlerClass
    download = handler.download

    def download_once(self, name):
        monkeypatch.setattr(handler, "download", download)
        spoil(self, lambda: download(self, name))

    monkeypatch.setattr(handler, "download", download_once)
    gcs.requests.clear()


def downloads(gcs):
    return sum(path.startswith("/download") for _, path in gcs.requests)


def test_an_encoded_object_is_asked_for_again_after_a_503(gcs, encoded, monkeypatch):
    spoil_next_download(gcs, monkeypatch, lambda handler, _: handler.fail(503))
    assert_same(encoded.read(), DATA)
    assert downloads(gcs) >= 2


def test_a_refusal_of_an_encoded_object_is_not_retried(gcs, encoded, monkeypatch):
    spoil_next_download(gcs, monkeypatch, lambda handler, _: handler.fail(403))
    with pytest.raises(PermissionError, match=URL):
        encoded.read()


@pytest.mark.parametrize("always_inflates", [False, True])
def test_a_dropped_download_of_an_encoded_object_goes_on(
    gcs, encoded, monkeypatch, always_inflates
):
    def drop(handler, download):
        gcs.cut = 20_000
        download()
        gcs.cut = None

    assert_same(encoded.read(), DATA)
    gcs.always_inflates = always_inflates
    spoil_next_download(gcs, monkeypatch, drop)
    assert_same(encoded.read(), DATA)
    assert downloads(gcs) == 2
