import os
from unittest import mock

import pytest

import tfrio
from tests.damage.files import compressed
from tests.support import framed
from tfrio._records import index

PAYLOADS = [b"", b"abc"]
INDEX = b"0 16\n16 19\n"


def test_the_index_is_the_ecosystems(path):
    tfrio.write(path, PAYLOADS)
    assert tfrio.index(path) == [str(path.with_suffix(".tfindex"))]
    assert path.with_suffix(".tfindex").read_bytes() == INDEX


@pytest.mark.parametrize("count", [0, 1, 2])
def test_counts_of_tiny_files(path, count):
    path.write_bytes(compressed(framed(*PAYLOADS[:count]), "gzip"))
    assert tfrio.open(path).count() == count
    path.write_bytes(framed(*PAYLOADS[:count]))
    assert tfrio.open(path).count() == count
    tfrio.index(path)
    assert len(tfrio.open(path)) == count


@pytest.mark.parametrize("name", ["data.tfindex", "data.index", "data.idx", "data.tfrecord.idx"])
@pytest.mark.parametrize(
    "text", [INDEX, b"\xef\xbb\xbf0 16\r\n16 19\r\n", b"0\t16\n\n16  19", b"0 16\r16 19\r"]
)
def test_another_programs_index_saves_the_scan(path, name, text):
    path.write_bytes(framed(*PAYLOADS))
    path.with_name(name).write_bytes(text)
    with mock.patch.object(index, "scan_headers", side_effect=AssertionError):
        assert sorted(tfrio.open(path).shuffle(0).records()) == PAYLOADS


@pytest.mark.parametrize(
    "text",
    [
        *(b"0 19\n19 16\n", b"0 35\n", b"0 16\n", INDEX + b"35 16\n", b"16 19\n0 16\n"),
        *(b"", b"\n", b"# nothing\n", b"\xff\x00", b"0\n16\n", b"0 16 16 19\n", b"0 51\n51 -16\n"),
        *(b"0 " + b"9" * 30, INDEX * 1000),
    ],
    ids=range(14),
)
def test_an_index_that_does_not_fit_is_ignored(path, text):
    path.write_bytes(framed(*PAYLOADS))
    path.with_suffix(".tfindex").write_bytes(text)
    dataset = tfrio.open(path)
    with pytest.warns(UserWarning, match="out of date or is not an index") as caught:
        assert (len(dataset), sorted(dataset.shuffle(0).records())) == (2, PAYLOADS)
    assert len(caught) == 1


def test_an_older_index_is_checked_at_every_record(path):
    payloads = [b"ab"] * 40_000
    path.write_bytes(framed(*payloads))
    os.utime(tfrio.index(path)[0], (0, 0))
    payloads[20_001:20_003] = [bytes(20)]  # as long as the two
    path.write_bytes(framed(*payloads))
    with pytest.warns(UserWarning, match="out of date"):
        assert len(tfrio.open(path)) == 39_999
