"""Random access: reading records whose offsets are known, and checking them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from tfrio._hints import hinted
from tfrio._records.data_file import DataFile
from tfrio._storage.store import File, fill
from tfrio._threads import share_out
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
from tfrio._wire.ranges import (
    Buffer,
    Ints,
    Spans,
    copy_ranges,
    new_buffer,
    offsets_from_lengths,
    owners,
)
from tfrio._wire.spares import Spares
from tfrio.errors import CorruptError, Error, LimitError, TruncatedError

# One read of a local file takes about as long as copying this many more bytes. Measured by the
# "shuffle" benchmark.
_DENSE_BYTES = 24 << 10
_FEW_RECORDS = 64  # in a file. With fewer, numpy's cost for each call outweighs the reads saved.
# A sweep opens the file once for each stretch, and reads that in steps that stay in the cache.
# Measured by the "shuffle" benchmark.
_STEP_BYTES = 3 << 19
_STRETCH_BYTES = 8 * _STEP_BYTES
_CHECK_BYTES = 1 << 22  # for each thread that checks checksums


class Request(NamedTuple):
    """Records of one file, in ascending order: their numbers, offsets and sizes with the frame."""

    data: DataFile
    file_number: int
    records: Ints
    starts: Ints
    sizes: Ints


def fetch(requests: Sequence[Request], order: Ints, threads: int, spares: Spares) -> Block:
    """Read the records of one or more requests. A damaged record raises.

    Args:
        order: The rows to return, counted through all the requests. Each comes at least once.
    """
    counts = [len(request.sizes) for request in requests]
    firsts = offsets_from_lengths(counts)  # each request's first row
    sizes = np.concatenate([request.sizes for request in requests])
    origins = np.empty((3, len(sizes)), np.int64)
    origins[0] = np.repeat([request.file_number for request in requests], counts)
    np.concatenate([request.records for request in requests], out=origins[1])
    np.concatenate([request.starts for request in requests], out=origins[2])

    def file_of(row: int) -> DataFile:
        return requests[int(owners(firsts, row))].data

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

    # A sweep copies each record anyway, so it puts them in the order that they are decoded in.
    is_dense = _is_dense(requests)
    is_reordered = is_dense and len(order) == len(sizes)
    rows = order if is_reordered else np.arange(len(sizes), dtype=np.int64)  # as in the buffer
    bounds = offsets_from_lengths(sizes[rows])
    places = np.empty_like(sizes)
    places[rows] = bounds[:-1]
    buffer = spares.new_buffer(int(bounds[-1]))
    missing: list[int] = []

    def sweep(part: tuple[int, slice]) -> None:
        number, stretch = part
        first = int(firsts[number])
        request, to = requests[number], places[first:][stretch]
        starts, sizes = request.starts[stretch], request.sizes[stretch]
        count = request.data.with_plain_file(partial(_read_stretch, starts, sizes, buffer, to))
        if count < len(sizes):
            missing.append(first + stretch.start + count)

    def read_each(number: int) -> None:
        request, first, stop = requests[number], firsts[number], firsts[number + 1]
        at = bounds[first]
        end = at + request.data.read_ranges(request.starts, request.sizes, buffer[at:])
        if end < bounds[stop]:
            missing.append(int(owners(bounds, end)))

    remote = next((request.data for request in requests if not request.data.is_local), None)
    if remote:
        remote.file.source.map(read_each, range(len(requests)))
    elif is_dense:
        allows_threads = all(request.data.file.source.allows_threads for request in requests)
        share_out(sweep, _list_stretches(requests), threads if allows_threads else 1)
    else:
        for number in range(len(requests)):
            read_each(number)
    if missing:
        raise blame(TruncatedError("the file is cut short"), min(missing))

    intact = _count_intact(buffer, bounds, threads)
    if intact < len(sizes):
        error = CorruptError("the record does not match its checksums, or an index is stale")
        raise file_of(rows[intact]).blame_copy(blame(error, rows[intact]))
    return Block(Spans(buffer, places + HEADER_BYTES, sizes - FRAME_BYTES), origins)[order]


def _count_intact(buffer: Buffer, bounds: Ints, threads: int) -> int:
    """Return how many leading records pass their checksums. Each thread checks a part."""
    count = len(bounds) - 1
    parts = min(threads, int(bounds[-1]) // _CHECK_BYTES + 1)
    step = -(-count // parts)
    faults = [count]

    def check(first: int) -> None:
        part = bounds[first : first + step + 1]
        intact, _ = count_intact(buffer, part)
        if intact < len(part) - 1:
            faults.append(first + intact)

    share_out(check, range(0, count, step), threads)
    return min(faults)


def _is_dense(requests: Sequence[Request]) -> bool:
    """Return whether it is quicker to read the bytes between the records than to skip them."""
    count = sum(len(request.starts) for request in requests)
    if count < _FEW_RECORDS * len(requests):
        return False
    if not all(request.data.is_local for request in requests):
        return False
    record_bytes = sum(int(request.sizes.sum()) for request in requests)
    swept_bytes = sum(int(r.starts[-1] + r.sizes[-1] - r.starts[0]) for r in requests)
    return record_bytes < swept_bytes <= count * _DENSE_BYTES


def _list_stretches(requests: Sequence[Request]) -> Iterator[tuple[int, slice]]:
    """Yield the number of a request, and some of its rows that lie close together."""
    for number, request in enumerate(requests):
        for rows in _group_rows(request.starts, _STRETCH_BYTES):
            yield number, rows


def _group_rows(starts: Ints, size: int) -> Iterator[slice]:
    """Yield the rows that start in each `size` bytes of the file."""
    cuts = np.flatnonzero(np.diff(starts // size)) + 1
    return starmap(slice, pairwise([0, *cuts.tolist(), len(starts)]))


def _read_stretch(starts: Ints, sizes: Ints, target: Buffer, places: Ints, file: File) -> int:
    """Read through some records, and copy them to `places`. Return how many the file holds."""
    ends, steps = starts + sizes, list(_group_rows(starts, _STEP_BYTES))
    edges = [starts.item(0), *(ends.item(rows.stop - 1) for rows in steps)]
    scratch = new_buffer(max(stop - start for start, stop in pairwise(edges)))
    with file.open(edges[0], edges[-1]) as reader:
        for rows, (start, stop) in zip(steps, pairwise(edges), strict=True):
            end = start + fill(reader, scratch.data[: stop - start])
            if end < stop:
                return int(np.count_nonzero(ends <= end))
            copy_ranges(target, places[rows], scratch, starts[rows] - start, sizes[rows])
    return len(sizes)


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
