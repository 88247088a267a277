import threading
from types import SimpleNamespace

import numpy as np
import pytest

import tfrio
from tests.extras.remote.web_server import WebServer
from tests.support import assert_same, framed

DATA = {"id": np.arange(300), "x": np.random.default_rng(0).integers(0, 256, (300, 999), np.uint8)}
PAYLOADS = [b"%04d" % i * 250 for i in range(300)]
RECORD_BYTES = 1016


@pytest.fixture(params=["ranges", "no ranges", "no length"])
def any_web(request, web):
    web.has_ranges = request.param == "ranges"
    web.has_length = request.param != "no length"
    return web


@pytest.mark.parametrize("name", ["a.tfrecord", "a.tfrecord.gz"])
@pytest.mark.parametrize("shards", [None, 3])
def test_a_dataset_reads_back_in_one_request_for_each_file(any_web, name, shards):
    tfrio.write(any_web.folder / "in" / name, DATA, shards=shards)
    dataset = tfrio.open(f"{any_web.url}/in/{name}")
    any_web.requests.clear()
    assert_same(dataset.read(), DATA)
    assert len(any_web.requests) == (shards or 1)


def test_an_empty_file_has_no_records(any_web):
    (any_web.folder / "a").touch()
    assert tfrio.open(f"{any_web.url}/a").count() == 0


def test_random_access_needs_ranges(web):
    tfrio.write(web.folder / "a", DATA)
    dataset = tfrio.open(f"{web.url}/a")
    assert_same(dataset[[299, 0, 7]], {name: c[[299, 0, 7]] for name, c in DATA.items()})
    web.has_ranges = False
    assert_same(dataset[298]["x"], DATA["x"][298])
    with pytest.raises(tfrio.Error, match="cannot seek.*buffer="):
        tfrio.open(f"{web.url}/a").shuffle(0)


@pytest.fixture
def foreign(any_web):
    (any_web.folder / "a").write_bytes(framed(*PAYLOADS))
    dataset = tfrio.open(f"{any_web.url}/a", compression=None, on_error="skip")
    assert next(dataset.records()) == PAYLOADS[0]
    return dataset


def test_a_dropped_download_goes_on(any_web, foreign):
    any_web.cuts = [100 * RECORD_BYTES, 150 * RECORD_BYTES + 5]
    any_web.statuses = [503]
    assert list(foreign.records()) == PAYLOADS
    assert not any_web.cuts


def test_a_download_that_keeps_dropping_is_an_error_even_when_skipping(any_web, foreign):
    any_web.cuts = [100 * RECORD_BYTES] + [0] * 20
    with pytest.raises(ConnectionError, match="/a"):
        list(foreign.records())


def test_a_file_replaced_during_a_download_is_an_error(any_web, foreign):
    any_web.cuts = [100 * RECORD_BYTES]
    any_web.after_cut = lambda: (any_web.folder / "a").write_bytes(framed(*PAYLOADS[::-1]))
    with pytest.raises(OSError, match="has changed"):
        list(foreign.records())


def test_a_download_is_not_resumed_blind(web):
    web.has_tags = False
    (web.folder / "a").write_bytes(framed(*PAYLOADS))
    dataset = tfrio.open(f"{web.url}/a", compression=None)
    has_begun = threading.Event()
    web.cuts, web.after_cut = [290 * RECORD_BYTES], has_begun.wait
    records = dataset.records()
    next(records)
    has_begun.set()
    with pytest.raises(OSError, match="not safe to resume"):
        list(records)


def test_a_query_string_is_sent_as_it_is_spelt(web):
    web.query = "sig=a%2Fb%3D&path=x/y*"
    tfrio.write(web.folder / "a.tfrecord", DATA, shards=2)
    assert_same(tfrio.read(f"{web.url}/a.tfrecord?{web.query}"), DATA)
    with pytest.raises(PermissionError, match="403"):
        tfrio.open(f"{web.url}/a.tfrecord?sig=wrong")


@pytest.mark.parametrize("absent", [400, 403, 404, 405, 501, 200])
def test_a_file_needs_no_manifest_or_index(web, absent):
    web.absent = absent
    tfrio.write(web.folder / "a.tfrecord", {"id": np.arange(5)}, manifest=False)
    assert tfrio.open(f"{web.url}/a.tfrecord")[3]["id"].tolist() == [3]


@pytest.mark.parametrize("absent", [400, 403])
def test_a_set_is_found_where_absent_files_are_forbidden(web, absent):
    web.absent = absent
    tfrio.write(web.folder / "a.tfrecord", DATA, shards=2)
    assert_same(tfrio.read(f"{web.url}/a.tfrecord"), DATA)


def test_a_gzip_file_served_as_an_encoding_is_read_as_stored(web):
    tfrio.write(web.folder / "a.gz", {"id": np.arange(5)}, manifest=False)
    web.extra_headers = {"Content-Encoding": "gzip"}
    assert tfrio.read(f"{web.url}/a.gz")["id"].tolist() == [0, 1, 2, 3, 4]


def test_what_a_web_server_cannot_do(web):
    with pytest.raises(FileNotFoundError):
        tfrio.open(f"{web.url}/absent?")
    with pytest.raises(tfrio.Error, match="cannot be listed"):
        tfrio.open(f"{web.url}/*.tfrecord")
    with pytest.raises(tfrio.Error, match="not written"):
        tfrio.write(f"{web.url}/a", DATA)
    web.statuses = [500] * 20
    with pytest.raises(ConnectionError, match="HTTP 500"):
        tfrio.open(f"{web.url}/a")


def test_a_redirect_to_a_signed_url_is_followed_as_it_is_spelt(web):
    web.query = "sig=a%2Fb%3D%7E&key=x%3Ay"
    tfrio.write(web.folder / "a.tfrecord", DATA, shards=2)
    with WebServer(web.folder) as front:
        front.redirect = f"{web.url}{{}}?{web.query}"
        assert_same(tfrio.read(f"{front.url}/a.tfrecord"), DATA)


def test_the_proxy_in_the_environment_is_used(web, monkeypatch):
    tfrio.write(web.folder / "a", DATA)
    with WebServer(web.folder) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "example.invalid")
        assert_same(tfrio.read(f"{web.url}/a"), DATA)
        assert f"{web.url}/a" in proxy.requests
        assert not web.requests
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert_same(tfrio.read(f"{web.url}/a"), DATA)
        assert web.requests


def test_an_https_url_is_asked_of_https_proxy(web, monkeypatch):
    url = web.url.replace("http:", "https:")
    with WebServer(web.folder) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        with pytest.raises(ConnectionError, match="502"):
            tfrio.open(f"{url}/a")
    assert set(proxy.requests) == {f"CONNECT 127.0.0.1:{web.server_port}"}


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), ("Thu, 01 Jan 1970 00:01:49 GMT", 9), ("soon", 0)]
)
def test_retry_after_is_waited_for(web, monkeypatch, header, seconds):
    pauses = []
    clock = SimpleNamespace(sleep=pauses.append, time=lambda: 100)
    monkeypatch.setattr("tfrio._storage.web.time", clock)
    tfrio.write(web.folder / "a", DATA)
    web.statuses, web.extra_headers = [429, 503], {"Retry-After": header}
    assert_same(tfrio.read(f"{web.url}/a"), DATA)
    assert pauses == [seconds] * 2


def test_a_very_long_retry_after_is_an_error(web):
    web.statuses, web.extra_headers = [429], {"Retry-After": "86400"}
    with pytest.raises(ConnectionError, match="429.*86400 seconds"):
        tfrio.open(f"{web.url}/a")


@pytest.mark.parametrize("name", ["a.tfrecord", "a.tfrecord.gz", "_a"])
def test_a_server_may_answer_every_name_with_the_data(web, name):
    web.stand_in = web.folder / name
    tfrio.write(web.stand_in, {"id": np.arange(5)}, manifest=False)
    dataset = tfrio.open(f"{web.url}/{name}", {"id": tfrio.Array("int64")})
    assert dataset.read()["id"].tolist() == [0, 1, 2, 3, 4]
    assert name.endswith(".gz") or dataset[3]["id"] == 3


@pytest.mark.parametrize("answer", [b'{"error": "no such file"}', b"Not found", b""])
def test_an_answer_that_is_not_a_manifest_gets_a_warning(web, answer):
    tfrio.write(web.folder / "a", DATA)
    (web.folder / "_a.json").write_bytes(answer)
    with pytest.warns(UserWarning, match="_a.json is not a manifest"):
        assert tfrio.open(f"{web.url}/a").count() == 300


def test_a_manifest_that_is_damaged_or_out_of_reach_is_an_error(web):
    tfrio.write(web.folder / "a", DATA)
    manifest = web.folder / "_a.json"
    manifest.write_bytes(manifest.read_bytes()[:-9])
    with pytest.raises(tfrio.FormatError, match="manifest=False"):
        tfrio.open(f"{web.url}/a")
    manifest.unlink()
    web.absent = 503
    with pytest.raises(ConnectionError, match="manifest=False.*_a.json"):
        tfrio.open(f"{web.url}/a")
    assert tfrio.open(f"{web.url}/a", manifest=False).count() == 300
