"""Every flip and every cut of a small compressed file. Run with zlib, and again with isal."""

import io
import zlib
from bisect import bisect_right
from random import Random

import pytest

import tfrio
from tests.damage.files import (
    WINDOW_BITS,
    compressed,
    flipped,
    offsets_of,
    outcome,
    overwrite,
    rescued,
)
from tests.support import framed

PAYLOADS = [b"first", b"", b"abcabcabcabcabc", b"last"]


def whole_records_in(stored, compression, payloads):
    """The records within all that stock zlib inflates."""
    inflated = zlib.decompressobj(WINDOW_BITS[compression]).decompress(stored)
    return payloads[: bisect_right(offsets_of(payloads), len(inflated)) - 1]


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
class CompressedCases:
    def test_every_cut_is_an_error_after_all_that_inflates(self, path, compression):
        stored = compressed(framed(*PAYLOADS), compression)
        for size in range(1, len(stored)):
            overwrite(path, stored[:size])
            records, error = outcome(path)
            assert records == whole_records_in(stored[:size], compression, PAYLOADS)
            assert isinstance(error, tfrio.TruncatedError), size
            place = str(path), len(records), offsets_of(records)[-1]
            assert (error.path, error.record, error.offset) == place
            kept, damage = rescued(path)
            assert (kept, len(damage)) == (records, 1)

    def test_no_flip_changes_a_record_silently(self, compression):
        stored = compressed(framed(*PAYLOADS), compression)
        for at in range(len(stored)):
            for bit in range(8):
                harmed = flipped(stored, at, bit)
                records, error = outcome(io.BytesIO(harmed), threads=1)
                assert records == PAYLOADS[: len(records) if error else None]
                if error is None and at >= 10:  # no checksum covers a gzip header, nor padding
                    assert zlib.decompress(harmed, WINDOW_BITS[compression]) == framed(*records)

    @pytest.mark.parametrize("shards", [None, 2])
    def test_a_manifest_catches_every_cut(self, path, compression, shards):
        tfrio.write(path, PAYLOADS, shards=shards, compression=compression)
        file = sorted(path.parent.glob("data*"))[0]
        stored = file.read_bytes()
        for size in range(len(stored)):
            overwrite(file, stored[:size])
            records, error = outcome(path, threads=1)
            assert records == whole_records_in(stored[:size], compression, PAYLOADS)
            assert isinstance(error, tfrio.TruncatedError), size

    def test_a_flip_never_passes_for_another_programs_file(self, path, compression):
        tfrio.write(path, {"id": range(3)}, compression=compression)
        stored, dataset = path.read_bytes(), tfrio.open(path)
        expected, schema = list(dataset.records()), dataset.schema
        for at in range(len(stored)):
            overwrite(path, flipped(stored, at, at % 8))
            assert tfrio.open(path).schema == schema
            records, error = outcome(path, threads=1)
            assert records == expected[: len(records) if error else None]

    def test_damage_deep_in_a_large_stream(self, path, compression):
        random = Random(0)
        payloads = [random.randbytes(40) * random.randrange(200) for _ in range(1500)]
        stored = compressed(framed(*payloads), compression)
        for at in random.sample(range(len(stored) // 2, len(stored)), 3):
            overwrite(path, stored[:at])
            records, error = outcome(path)
            assert records == whole_records_in(stored[:at], compression, payloads)
            assert isinstance(error, tfrio.TruncatedError)
            overwrite(path, flipped(stored, at))
            later, error = outcome(path)
            assert later == payloads[: len(later)]
            assert len(later) >= len(records)
            assert isinstance(error, tfrio.CorruptError)

    def test_members_are_all_read(self, compression):
        parts = [framed(b"a", b"b"), b"", framed(b"c", b"d", b"e")]
        stored = b"".join(compressed(part, compression) for part in parts)
        expected = [b"a", b"b", b"c", b"d", b"e"]
        assert outcome(io.BytesIO(stored)) == (expected, None)
        records, error = outcome(io.BytesIO(stored[:-4]))
        assert (records, type(error)) == (expected, tfrio.TruncatedError)

    def test_a_record_may_span_members(self, compression):
        content = framed(*PAYLOADS)
        stored = b"".join(compressed(bytes([byte]), compression) for byte in content)
        assert outcome(io.BytesIO(stored)) == (PAYLOADS, None)

    @pytest.mark.parametrize("junk", [b"\0", b"\0\0", b"junk", bytes(100)])
    def test_junk_after_the_stream_is_an_error_after_the_records(self, compression, junk):
        records, error = outcome(io.BytesIO(compressed(framed(*PAYLOADS), compression) + junk))
        assert records == PAYLOADS
        assert isinstance(error, tfrio.CorruptError)
