import io
import warnings
from random import Random

import numpy as np
import pytest

import tfrio
from tests.damage.files import compressed, flipped, ids_in, offsets_of, outcome, rescued, shard_of
from tests.support import example, framed, header
from tfrio._records import framer, recover, window
from tfrio._wire import framing

COMPRESSIONS = [None, "gzip"]
NESTED = [b"one", b"pre" + framed(b"inner", b"inner") + b"post", framed(b"inner") * 3, b"four"]


def rescued_from(content, compression=None, **options):
    return rescued(io.BytesIO(compressed(content, compression)), threads=1, **options)


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("page", [0, 1, 4])
def test_a_zeroed_page_loses_the_records_that_it_touches(page, compression):
    random = Random(page)
    payloads = [random.randbytes(random.randrange(200)) for _ in range(200)]
    content, offsets = bytearray(framed(*payloads)), offsets_of(payloads)
    start, end = page * 4096, (page + 1) * 4096
    content[start:end] = bytes(4096)
    records, damage = rescued_from(bytes(content), compression)
    assert records == [
        payload
        for n, payload in enumerate(payloads)
        if offsets[n + 1] <= start or offsets[n] >= end
    ]
    assert sum(lost.length for lost in damage) == len(content) - len(framed(*records))


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("length", [2**40, 2**63, 2**64 - 1])
def test_an_impossible_length_with_a_good_checksum_loses_one_record(length, compression):
    content = framed(b"a") + header(length) + framed(b"b")[12:] + framed(b"c", b"d")
    records, [lost] = rescued_from(content, compression)
    assert (records, lost.offset, lost.length) == ([b"a", b"c", b"d"], 17, 17)


def test_a_record_past_the_limit_is_passed_over_whole():
    records, damage = rescued_from(framed(*NESTED), max_record_bytes=10)
    assert (records, len(damage)) == ([b"one", b"four"], 2)


def test_a_flip_never_lets_out_the_records_inside_a_payload():
    content, offsets = framed(*NESTED), offsets_of(NESTED)
    for record in range(len(NESTED)):
        for at in range(offsets[record], offsets[record + 1]):
            for bit in range(8) if at < offsets[record] + 12 else [at % 8]:
                records, _ = rescued_from(flipped(content, at, bit))
                assert records == NESTED[:record] + NESTED[record + 1 :], (at, bit)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_a_cut_never_lets_out_the_records_inside_a_payload(compression):
    content = framed(*NESTED)
    for size in range(len(content)):
        records, _ = rescued_from(content[:size], compression)
        assert records == NESTED[: len(records)]


@pytest.mark.parametrize("lost_bytes", [1, 30, 100])
def test_records_that_were_added_after_a_cut_are_found(lost_bytes):
    later = [bytes([n]) * 9 for n in range(9)]
    records, [lost] = rescued_from(framed(b"a", b"b" * 100)[:-lost_bytes] + framed(*later))
    assert (records, lost.offset) == ([b"a", *later], 17)


def test_reading_goes_on_to_later_files(tmp_path):
    good = framed(b"a", b"b")
    files = [b"<html>Not Found</html>", compressed(good, "gzip")[:-3], good[:-3], good]
    for number, content in enumerate(files):
        (tmp_path / f"part-{number}").write_bytes(content)
    records, damage = rescued(tmp_path)
    assert records == [b"a", b"b", b"a", b"a", b"b"]
    assert [lost.path for lost in damage] == [str(tmp_path / f"part-{n}") for n in range(3)]


def test_a_missing_shard_is_a_loss(path):
    tfrio.write(path, [b"a", b"b", b"c"], shards=3)
    shard_of(path, 1, 3).unlink()
    for source in (path, path.parent):
        records, [lost] = rescued(source)
        assert (records, lost.path) == ([b"a", b"c"], str(shard_of(path, 1, 3)))


def test_records_that_do_not_parse_or_fit_are_skipped(path):
    bad = [b"\x28\x01", b"\xff\xff", example(id=[1.5]), example(id=[1, 2]), example(other=[1])]
    payloads = [p for n, wrong in enumerate(bad) for p in (example(id=[n]), wrong)]
    path.write_bytes(framed(*payloads))
    damage = []
    found = ids_in(path, schema={"id": tfrio.Array("int64")}, on_error=damage.append)
    assert found == [0, 1, 2, 3, 4]
    assert [lost.offset for lost in damage] == offsets_of(payloads)[1::2]
    assert [lost.length for lost in damage] == [len(payload) + 16 for payload in bad]


@pytest.mark.parametrize("manifest", [True, False])
def test_every_way_of_reading_skips_the_same_records(path, manifest):
    tfrio.write(path, {"id": np.arange(1000, 1400)}, manifest=manifest)
    content = path.read_bytes()
    size = len(content) // 400
    path.write_bytes(flipped(flipped(content, 100 * size + 20), 300 * size + 1)[:-5])
    expected = [n for n in range(1000, 1399) if n not in (1100, 1300)]
    for read in (
        lambda ds: ds.read()["id"],
        lambda ds: ds[:]["id"],
        lambda ds: np.sort(ds.shuffle(1).read()["id"]),
        lambda ds: np.sort(ds.shuffle(1, buffer=16).read()["id"]),
        lambda ds: np.concatenate([batch["id"] for batch in ds.batches(64)]),
        lambda ds: np.concatenate([part.read()["id"] for part in ds.splits(3000)]),
    ):
        damage = []
        dataset = tfrio.open(path, {"id": tfrio.Array("int64")}, on_error=damage.append)
        assert read(dataset).tolist() == expected
        assert sorted(lost.offset for lost in damage) == [n * size for n in (100, 300, 399)]
    assert (dataset.count(), dataset[100]["id"], dataset[-1]["id"]) == (397, 1101, 1398)


def test_warnings_tell_the_first_losses_and_then_the_total(path):
    path.write_bytes((framed(b"good") + flipped(framed(b"bad!"), 13)) * 500)
    with pytest.warns(UserWarning) as caught:
        assert list(tfrio.open(path, on_error="skip").records()) == [b"good"] * 500
    assert len(caught) == 4
    assert f"{path}: record 1 at byte 20" in str(caught[0].message)
    assert "500 bad records or stretches in all, 10000 bytes" in str(caught[-1].message)
    assert len(rescued(path)[1]) == 500


def test_the_total_is_told_even_if_reading_stops_early(path):
    path.write_bytes((flipped(framed(b"bad!"), 13) + framed(b"good")) * 50)
    with warnings.catch_warnings(record=True, action="always") as caught:
        list(tfrio.open(path, on_error="skip").take(10).records())
    assert "10 bad records" in str(caught[-1].message)


def test_a_function_can_stop_the_read(path):
    def give_up(damage):
        raise RuntimeError(damage.reason)

    path.write_bytes(framed(b"a")[:-1])
    with pytest.raises(RuntimeError, match="cut short"):
        outcome(path, on_error=give_up)


def pointing_at_the_end(count, spoil):
    """Headers that each claim all that follows them, with a good record after each."""
    step = 12 + len(framed(b"ok"))
    headers = (spoil(header((count - n) * step - 16)) for n in range(count))
    return b"".join(claim + framed(b"ok") for claim in headers)


DENSE_DAMAGE = {
    "bad payloads": lambda n: (flipped(framed(b"x" * 20), 15) + framed(b"ok")) * n,
    "bad lengths": lambda n: (flipped(framed(b"x" * 20), 2) + framed(b"ok")) * n,
    "wiped headers": lambda n: (b"\xee" * 30 + framed(b"ok")) * n,
    "zeros": lambda n: bytes(n * 4000),
    "empty headers": lambda n: header(0) * n,
    "overlapping claims": lambda n: pointing_at_the_end(n, bytes),
    "overlapping flipped claims": lambda n: pointing_at_the_end(n, lambda h: flipped(h, 9)),
    "claims that overshoot": lambda n: (header(15 * n) + framed(b"ok")) * n,
}


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("kind", DENSE_DAMAGE)
def test_the_work_is_linear_in_the_damage(kind, compression, monkeypatch):
    """Work is the bytes that are checksummed, scanned for headers, or moved to a new buffer."""
    work = []

    def counting(function, size_of):
        return lambda *given: (work.append(size_of(*given)), function(*given))[1]

    crc = counting(framing.crc_function(), lambda data, *_: len(data))
    for module in (framing, recover):
        monkeypatch.setattr(module, "crc_function", lambda: crc)
    for module, name in ((recover, "search_headers"), (framer, "find_bounds")):
        scan = counting(getattr(module, name), lambda _, start, end: end - start)
        monkeypatch.setattr(module, name, scan)
    monkeypatch.setattr(window, "new_buffer", counting(window.new_buffer, int))
    monkeypatch.setattr(window, "BLOCK_BYTES", 256)

    def work_for(count):
        work.clear()
        assert rescued_from(framed(b"ok") + DENSE_DAMAGE[kind](count), compression)[1]
        return sum(work)

    assert work_for(600) < 6 * work_for(150)
