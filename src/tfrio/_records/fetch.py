"""Chosen records of plain files, read together and verified as one block."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfrio._records.data_file import DataFile
from tfrio._wire.block import Block
from tfrio._wire.framing import FRAME_BYTES, HEADER_BYTES, count_intact
from tfrio._wire.ranges import Ints, Spans, new_buffer, offsets_from_lengths
from tfrio.errors import CorruptError, Error, LimitError, TruncatedError


class Request(NamedTuple):
    """Records of one file, in rising order: their numbers, offsets and framed sizes."""

    data: DataFile
    file_number: int
    records: Ints
    starts: Ints
    sizes: Ints

    def blame(self, error: Error, row: int) -> Error:
        error.path = self.data.path
        error.record, error.offset = int(self.records[row]), int(self.starts[row])
        return error


def fetch(requests: Sequence[Request]) -> Block:
    """The records of one or more requests, in turn. A damaged record raises."""
    sizes = np.concatenate([request.sizes for request in requests])
    limit = requests[0].data.options.max_record_bytes
    firsts = offsets_from_lengths([len(request.sizes) for request in requests])

    def blame(error: Error, row: int) -> Error:
        which = int(np.searchsorted(firsts, row, side="right")) - 1
        return requests[which].blame(error, row - int(firsts[which]))

    if (longest := int(sizes.max()) - FRAME_BYTES) > limit:
        raise blame(
            LimitError(f"claims {longest} bytes, past max_record_bytes={limit}"),
            int(sizes.argmax()),
        )

    bounds = offsets_from_lengths(sizes)
    buffer = new_buffer(int(bounds[-1]))
    origins = np.empty((3, len(sizes)), np.int64)

    def read(place: int) -> None:
        request, first, last = requests[place], firsts[place], firsts[place + 1]
        file, at = request.data.file, bounds[first]
        size = file.source.read_ranges(file.path, request.starts, request.sizes, buffer[at:])
        if at + size < bounds[last]:
            row = int(np.searchsorted(bounds, at + size, side="right")) - 1
            raise blame(TruncatedError("the file is cut short"), row)
        origins[0, first:last] = request.file_number
        origins[1:, first:last] = request.records, request.starts

    requests[0].data.file.source.map(read, range(len(requests)))

    intact, _ = count_intact(buffer, bounds)
    if intact < len(sizes):
        raise blame(
            CorruptError("the record does not match its checksums, or an index is stale"), intact
        )
    return Block(Spans(buffer, bounds[:-1] + HEADER_BYTES, sizes - FRAME_BYTES), origins)
