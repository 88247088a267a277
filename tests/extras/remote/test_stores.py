import gc
import multiprocessing
import pickle
import subprocess
import sys
import zipfile

import fsspec
import numpy as np
import pytest
import s3fs

import tfrio
from tests.extras.remote.loopback import wait_until
from tests.support import assert_same
from tfrio._storage import locate

DATA = {"id": np.arange(30), "x": np.arange(120, dtype=np.uint8).reshape(30, 4)}


def large(seed):
    """24 MB."""
    values = np.random.default_rng(seed).integers(0, 256, (2400, 10_000), np.uint8)
    return {"id": np.arange(2400), "x": values}


@pytest.mark.parametrize("suffix", [".tfrecord", ".tfrecord.gz"])
def test_every_form_of_source(s3, suffix):
    options = {"storage_options": s3.options}
    tfrio.write(f"{s3.url}/in/a{suffix}", DATA, shards=2, **options)
    shards = [f"in/a-0000{n}-of-00002{suffix}" for n in range(2)]
    assert s3.keys() == [f"in/_a{suffix}.json", *shards]
    urls = [f"{s3.url}/{key}" for key in shards]
    for source in (f"in/a{suffix}", "in", "in/", "in/a-*", f"*/a-0000[01]*{suffix}"):
        dataset = tfrio.open(f"{s3.url}/{source}", **options)
        assert dataset.files == urls
        assert_same(dataset.read(), DATA)
    assert_same(tfrio.read(urls, **options), DATA)
    assert tfrio.verify(urls, **options).records == 30


def test_listings_are_fresh(s3):
    options = {"storage_options": s3.options}
    tfrio.write(f"{s3.url}/a", DATA, manifest=False, **options)
    assert tfrio.open(s3.url, **options).count() == 30
    bucket = s3.url.removeprefix("s3://")
    s3.client.copy_object(Bucket=bucket, Key="b", CopySource=f"{bucket}/a")
    assert tfrio.open(s3.url, **options).count() == 60
    assert tfrio.open(f"{s3.url}/*", **options).count() == 60


def test_replacing_and_appending(s3):
    url, options = f"{s3.url}/a[1].tfrecord", {"storage_options": s3.options}
    tfrio.write(url, DATA, shards=3, **options)
    tfrio.write(url, DATA, **options)
    tfrio.write(url, DATA, append=True, **options)
    tfrio.write(url, DATA, append=True, atomic=False, **options)
    assert s3.keys() == ["_a[1].tfrecord.json", "a[1].tfrecord"]
    assert tfrio.read(url, **options)["id"].tolist() == list(range(30)) * 3


def test_reads_are_few_and_held_to_one_version(s3):
    url, options, data = f"{s3.url}/a", {"storage_options": s3.options}, large(0)
    tfrio.write(url, data, manifest=False, **options)
    schema = {"id": tfrio.Array("int64"), "x": tfrio.Array("uint8", 10_000)}
    dataset = tfrio.open(url, schema, compression=None, threads=1, **options)

    def downloads():
        count = sum(method == "GET" for method, _ in s3.requests)
        s3.requests.clear()
        return count

    downloads()
    assert_same(dataset.read(), data)
    assert downloads() == 3
    assert dataset[0]["id"] == 0
    downloads()
    rows = [2000, *range(0, 40, 2), 1000]
    assert_same(dataset[rows]["x"], data["x"][rows])
    assert downloads() == 3

    batches = tfrio.open(url, schema, on_error="skip", threads=1, **options).batches(10)
    next(batches)
    tfrio.write(url, large(1), manifest=False, **options)
    with pytest.raises(OSError, match="has changed"):
        list(batches)
    with pytest.raises(OSError, match="has changed"):
        dataset[5]


def test_a_dropped_connection_is_retried_or_an_error(s3, monkeypatch):
    tfrio.write(f"{s3.url}/a", DATA, manifest=False, storage_options=s3.options)
    dataset = tfrio.open(
        f"{s3.url}/a", compression=None, on_error="skip", storage_options=s3.options
    )
    payloads = list(dataset.records())
    s3.cuts.append(between_records := 3 * (len(payloads[0]) + 16))
    assert list(dataset.records()) == payloads
    assert not s3.cuts
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    s3.cuts.extend([between_records] * 10)
    with pytest.raises(OSError, match=s3.url):
        list(dataset.records())


def test_a_short_answer_is_an_error(s3, monkeypatch):
    tfrio.write(f"{s3.url}/a", DATA, storage_options=s3.options)
    dataset = tfrio.open(f"{s3.url}/a", on_error="skip", storage_options=s3.options)
    fs = s3fs.S3FileSystem(**s3.options)
    whole = fs.cat_file
    monkeypatch.setattr(fs, "cat_file", lambda *a, **k: whole(*a, **k)[:-1])
    with pytest.raises(ConnectionError, match="Asked for"):
        dataset.read()


def test_an_exception_commits_nothing(s3):
    url, options = f"{s3.url}/a", s3.options | {"default_block_size": 5 << 20}
    tfrio.write(url, DATA, storage_options=options)
    s3.requests.clear()
    with pytest.raises(KeyError), tfrio.Writer(url, storage_options=options) as writer:
        writer.write_batch(large(0))
        # Blocks that are still queued would just be dropped.
        wait_until(lambda: any(method == "PUT" for method, _ in s3.requests))
        raise KeyError
    del writer
    gc.collect()
    assert any(method == "PUT" for method, _ in s3.requests)
    assert s3.keys() == ["_a.json", "a"]
    assert "Uploads" not in s3.client.list_multipart_uploads(Bucket=s3.url.removeprefix("s3://"))
    assert_same(tfrio.read(url, storage_options=options), DATA)


def test_absent_things(s3):
    with pytest.raises(FileNotFoundError, match="absent"):
        tfrio.open(f"{s3.url}/absent", storage_options=s3.options)
    with pytest.raises(FileNotFoundError, match="bucket"):
        tfrio.write(f"{s3.url}-other/a", DATA, storage_options=s3.options)
    with pytest.raises(tfrio.Error, match="nonsense"):
        tfrio.open("nonsense://a")


def test_a_dataset_survives_pickling_and_forking(s3):
    tfrio.write(f"{s3.url}/a", DATA, shards=2, storage_options=s3.options)
    dataset = tfrio.open(f"{s3.url}/a", storage_options=s3.options)
    assert_same(pickle.loads(pickle.dumps(dataset)).read(), DATA)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same(dataset.read(), DATA), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert_same(dataset.read(), DATA)


def test_a_split_carries_its_own_files_version_and_no_other(tmp_path):
    url = f"memory://{tmp_path.name}/a"
    tfrio.write(url, DATA, shards=30)
    pickled = pickle.dumps(tfrio.open(url).splits(1)[0])
    assert b"a-00001-of" not in pickled
    tfrio.write(url, DATA | {"id": DATA["id"] + 1}, shards=30)
    with pytest.raises(OSError, match="has changed"):
        pickle.loads(pickled).read()


def test_transform_between_urls(s3):
    options = {"storage_options": s3.options}
    tfrio.write(f"{s3.url}/a", DATA, **options)
    tfrio.transform(f"{s3.url}/a", f"{s3.url}/b", lambda b: b["id"] < 3, workers=2, **options)
    assert tfrio.read(f"{s3.url}/b", **options)["id"].tolist() == [0, 1, 2]


def test_other_file_systems(tmp_path):
    for url in (f"memory://{tmp_path.name}.tfrecord", f"local://{tmp_path}/new/a.tfrecord"):
        tfrio.write(url, DATA, shards=3)
        tfrio.write(url, DATA, shards=2)
        assert_same(tfrio.read(url.replace(".tfrecord", "*")), DATA)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for file in (tmp_path / "new").iterdir():
            archive.write(file, f"in/{file.name}")
    for inner in ("in/a.tfrecord", "in/*"):
        assert_same(tfrio.read(f"zip://{inner}::local://{tmp_path}/a.zip"), DATA)


def test_ranges_past_the_end_come_short(tmp_path):
    store, url = locate(f"memory://{tmp_path.name}")
    fsspec.filesystem("memory").pipe(url, b"0123456789")
    target = np.zeros(16, np.uint8)
    assert store.read_ranges(url, np.array([1, 8, 20]), np.array([2, 5, 3]), target) == 4
    assert target[:4].tobytes() == b"1289"


def test_writing_the_same_bytes_again_is_confirmed_though_nothing_changes(s3):
    for _ in range(3):
        tfrio.write(f"{s3.url}/a", DATA, manifest=False, storage_options=s3.options)
    assert s3.keys() == ["a"]


@pytest.mark.parametrize("absent", [[], ["fsspec"]])
def test_a_missing_package_is_named(absent):
    program = f"""if True:
        import os, sys, tfrio
        # The fixture that keeps clients on loopback does not reach this process.
        uses = ("socket.getaddrinfo", "socket.connect")
        sys.addaudithook(lambda event, _: event in uses and os._exit(1))
        sys.modules.update(dict.fromkeys(["gcsfs", "s3fs", "huggingface_hub", *{absent}]))
        for url in "gs://b/a", "s3://b/a", "hf://datasets/a/b/c", "zip://a::gs://b/a.zip":
            try:
                tfrio.open(url)
            except ImportError as error:
                print(error)
    """
    lines = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    for line, package in zip(lines, ["gcsfs", "s3fs", "huggingface_hub", "gcsfs"], strict=True):
        assert f"pip install fsspec {package}" in line
