"""Every flip and every cut of a small plain file, and samples deep in a large one."""

from bisect import bisect_right
from random import Random

import pytest

import tfrio
from tests.damage.files import flipped, offsets_of, outcome, overwrite, rescued, shard_of
from tests.support import framed

PAYLOADS = [b"first", b"", b"third", b"4"]
OFFSETS = offsets_of(PAYLOADS)
CONTENT = framed(*PAYLOADS)


@pytest.fixture(params=["lone", "lone, no manifest", "shard", "shard, no manifest"])
def written(request, path):
    """The file that holds PAYLOADS, the records on each side of it, and if there is a manifest."""
    has_manifest = "no manifest" not in request.param
    if request.param.startswith("lone"):
        tfrio.write(path, PAYLOADS, manifest=has_manifest)
        return path, [], has_manifest
    around = [b"w", b"x", b"y", b"z"]
    tfrio.write(path, around + PAYLOADS + around, shards=3, manifest=has_manifest)
    return shard_of(path, 1, 3), around, has_manifest


def place_of(error):
    return error.path, error.record, error.offset


def test_every_flip_is_an_error_at_its_record(path, written):
    file, around, _ = written
    for at in range(len(CONTENT)):
        record = bisect_right(OFFSETS, at) - 1
        for bit in range(8) if not around else [at % 8]:
            overwrite(file, flipped(CONTENT, at, bit))
            records, error = outcome(path, threads=1)
            assert records == around + PAYLOADS[:record]
            assert type(error) is tfrio.CorruptError
            assert place_of(error) == (str(file), record, OFFSETS[record])


def test_skipping_a_flip_loses_just_its_record(path, written):
    file, around, _ = written
    for at in range(len(CONTENT)):
        record = bisect_right(OFFSETS, at) - 1
        overwrite(file, flipped(CONTENT, at, at % 8))
        records, [lost] = rescued(path, threads=1)
        assert records == around + PAYLOADS[:record] + PAYLOADS[record + 1 :] + around
        stretch = str(file), OFFSETS[record], len(PAYLOADS[record]) + 16
        assert (lost.path, lost.offset, lost.length) == stretch


def test_every_cut_is_an_error_unless_only_a_manifest_could_tell(path, written):
    file, around, has_manifest = written
    for size in range(len(CONTENT)):
        record = bisect_right(OFFSETS, size) - 1
        overwrite(file, CONTENT[:size])
        records, error = outcome(path, threads=1)
        kept, damage = rescued(path, threads=1)
        assert kept == around + PAYLOADS[:record] + around
        if size in OFFSETS and not has_manifest:
            assert (records, error, damage) == (kept, None, [])
        else:
            assert (records, len(damage)) == (around + PAYLOADS[:record], 1)
            assert type(error) is tfrio.TruncatedError
            assert place_of(error) == (str(file), record, OFFSETS[record])


@pytest.mark.parametrize("junk", [b"\0", b"\n", bytes(11), bytes(16), b"j" * 40])
def test_junk_after_the_last_record_is_an_error(path, written, junk):
    file, around, _ = written
    overwrite(file, CONTENT + junk)
    records, error = outcome(path)
    assert records == around + PAYLOADS
    assert isinstance(error, tfrio.CorruptError)
    assert place_of(error) == (str(file), 4, len(CONTENT))


@pytest.mark.parametrize(
    "use",
    [
        lambda ds: ds.read(),
        lambda ds: list(ds),
        lambda ds: list(ds.shuffle(0).records()),
        lambda ds: list(ds.shuffle(0, buffer=8).records()),
        lambda ds: list(ds.batches(7)),
        lambda ds: list(ds.skip(140).records()),
        lambda ds: [list(part.records()) for part in ds.splits(1000)],
        lambda ds: ds[:],
    ],
)
@pytest.mark.parametrize("harm", ["payload", "length", "cut", "cut between records"])
def test_every_way_of_reading_meets_the_damage(path, use, harm):
    tfrio.write(path, {"id": [1] * 300})
    content = path.read_bytes()
    at = len(content) // 2
    path.write_bytes(
        {
            "payload": flipped(content, at + 20),
            "length": flipped(content, at + 1),
            "cut": content[: at + 20],
            "cut between records": content[:at],
        }[harm]
    )
    with pytest.raises(tfrio.CorruptError) as caught:
        use(tfrio.open(path))
    assert place_of(caught.value) == (str(path), 150, at)


@pytest.mark.parametrize("longest", [3000, 300_000])
def test_damage_deep_in_a_large_file(path, longest):
    random = Random(longest)
    payloads = [random.randbytes(random.randrange(longest)) for _ in range(11_000_000 // longest)]
    tfrio.write(path, payloads)
    content, offsets = path.read_bytes(), offsets_of(payloads)
    block_edges = [2**18, 2**18 + 2**22 - 1]
    for at in [*block_edges, *random.sample(range(len(content)), 2), len(content) - 1]:
        record = bisect_right(offsets, at) - 1
        for harmed in (content[:at], flipped(content, at)):
            path.write_bytes(harmed)
            records, error = outcome(path)
            assert records == payloads[:record]
            assert place_of(error) == (str(path), record, offsets[record])
        assert rescued(path)[0] == payloads[:record] + payloads[record + 1 :]


def test_the_error_names_the_file_the_record_and_the_offset(path):
    tfrio.write(path, [bytes([n]) * 10 for n in range(6)], shards=2)
    second = shard_of(path, 1, 2)
    second.write_bytes(flipped(second.read_bytes(), 40))
    assert str(outcome(path)[1]).startswith(f"{second}: record 1 at byte 26: ")


def test_a_file_that_shrinks_while_it_is_read_is_an_error(path):
    path.write_bytes(framed(bytes(2**16 - 16)) * 16)
    records = tfrio.open(path, threads=1).records()
    next(records)
    with path.open("r+b") as file:
        file.truncate(2**19)
    with pytest.raises(tfrio.TruncatedError):
        list(records)
