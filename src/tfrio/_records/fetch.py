"""Random access: reading records whose offsets are known, and checking them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tfrio._hints import hinted
from tfrio._records.data_file import DataFile
from tfrio._wire.block import Block
from tfrio._wire.framing import (
    FOOTER_BYTES,
    FRAME_BYTES,
    HEADER,
    HEADER_BYTES,
    count_intact,
    crc_function,
    length_checksum,
    mask,
)
from tfrio._wire.ranges import Buffer, Ints, Spans, copy_ranges, new_buffer, offsets_from_lengths
from tfrio.errors import CorruptError, Error, LimitError, TruncatedError

# One read of a local file costs about as much as copying this many more bytes. Measured by the
# global shuffle of the "small" benchmark.
_DENSE_BYTES = 1 << 14
_FEW_RECORDS = 64  # with fewer, numpy's cost for each call outweighs the reads that are saved
_STRETCH_BYTES = 1 << 22


class Request(NamedTuple):
    """Records of one file, in ascending order: their numbers, offsets and sizes with the frame."""

    data: DataFile
    file_number: int
    records: Ints
    starts: Ints
    sizes: Ints


def fetch(requests: Sequence[Request]) -> Block:
    """Read the records of one or more requests, in that order. A damaged record raises."""
    counts = [len(request.sizes) for request in requests]
    firsts = offsets_from_lengths(counts)  # each request's first row
    sizes = np.concatenate([request.sizes for request in requests])
    origins = np.empty((3, len(sizes)), np.int64)
    origins[0] = np.repeat([request.file_number for request in requests], counts)
    np.concatenate([request.records for request in requests], out=origins[1])
    np.concatenate([request.starts for request in requests], out=origins[2])

    def file_of(row: int) -> DataFile:
        return requests[int(np.searchsorted(firsts, row, side="right")) - 1].data

    def blame(error: Error, row: int) -> Error:
        error.path = file_of(row).path
        error.record, error.offset = origins[1:, row].tolist()
        return error

    limit = requests[0].data.options.max_record_bytes
    longest = int(sizes.max()) - FRAME_BYTES
    if longest > limit:
        cause = f"claims {longest} bytes, past the limit of {limit}"
        too_long = LimitError(hinted(cause, "it is set by {}", f"max_record_bytes={limit}"))
        raise blame(too_long, int(sizes.argmax()))

    bounds = offsets_from_lengths(sizes)
    buffer = new_buffer(int(bounds[-1]))
    places = bounds[firsts].tolist()  # where each request's bytes go

    def read(number: int) -> None:
        request, at = requests[number], places[number]
        if _is_dense(request, places[number + 1] - at) and _gather(request, buffer[at:]):
            return
        end = at + request.data.read_ranges(request.starts, request.sizes, buffer[at:])
        if end < places[number + 1]:
            row = int(np.searchsorted(bounds, end, side="right")) - 1
            raise blame(TruncatedError("the file is cut short"), row)

    remote = next((request.data for request in requests if not request.data.is_local), None)
    if remote:
        remote.file.source.map(read, range(len(requests)))
    else:
        for number in range(len(requests)):
            read(number)

    intact, _ = count_intact(buffer, bounds)
    if intact < len(sizes):
        error = CorruptError("the record does not match its checksums, or an index is stale")
        raise file_of(intact).blame_copy(blame(error, intact))
    return Block(Spans(buffer, bounds[:-1] + HEADER_BYTES, sizes - FRAME_BYTES), origins)


def _is_dense(request: Request, record_bytes: int) -> bool:
    """Whether it is quicker to read the bytes between the records than to skip them."""
    count = len(request.starts)
    if count < _FEW_RECORDS or not request.data.is_local:
        return False
    gap_bytes = int(request.starts[-1] + request.sizes[-1] - request.starts[0]) - record_bytes
    return gap_bytes > 0 and record_bytes + gap_bytes <= count * _DENSE_BYTES


def _gather(request: Request, target: Buffer) -> bool:
    """Read long stretches, and copy the records out of them. False if the file ends too soon."""
    starts, sizes = request.starts, request.sizes
    offsets = offsets_from_lengths(sizes)
    stretch = new_buffer(_STRETCH_BYTES + int(sizes.max()))
    row = 0
    while row < len(starts):
        stop = int(np.searchsorted(starts, starts[row] + _STRETCH_BYTES))
        size = starts[stop - 1 : stop] + sizes[stop - 1] - starts[row]
        if request.data.read_ranges(starts[row : row + 1], size, stretch) < size[0]:
            return False
        rows = slice(row, stop)
        copy_ranges(target, offsets[rows], stretch, starts[rows] - starts[row], sizes[rows])
        row = stop
    return True


def fetch_one(data: DataFile, start: int, size: int) -> bytes | None:
    """Read the payload of one record, without numpy. Return None where `fetch` would raise."""
    length = size - FRAME_BYTES
    if length > data.options.max_record_bytes:
        return None
    record = data.with_plain_file(lambda file: file.read(start, size))
    if len(record) != size or not record.startswith(_header(length)):
        return None
    payload = record[HEADER_BYTES:-FOOTER_BYTES]
    checksum = int.from_bytes(record[-FOOTER_BYTES:], "little")
    return payload if checksum == mask(crc_function()(payload)) else None


@lru_cache(1024)
def _header(length: int) -> bytes:
    return HEADER.pack(length, length_checksum(length))
