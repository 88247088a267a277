"""Finding the next good record after a bad one, in time linear in the bytes passed over.

A payload may itself hold framed records, so a search is the last resort. A record's own header is
believed whenever it can be: if its checksum holds, or if one of its two halves leads to a payload
whose checksum does.
"""

from __future__ import annotations

from tfrio._limits import MAX_RECORD_BYTES
from tfrio._records.window import Window
from tfrio._wire.block import BLOCK_BYTES
from tfrio._wire.framing import (
    FOOTER_BYTES,
    FRAME_BYTES,
    HEADER,
    HEADER_BYTES,
    checked_length,
    crc_function,
    length_with_checksum,
    mask,
    search_headers,
)
from tfrio._wire.recognise import is_nearly_header

_FIRST_SEARCH_BYTES = 1 << 9
_MOST_SEARCH_BYTES = 1 << 18


class Recovery:
    """Moves one window past each damaged stretch in turn."""

    def __init__(self, window: Window, max_record_bytes: int) -> None:
        self._window = window
        self._limit = max_record_bytes
        # Claimed lengths may overlap, but no byte is searched twice, or checksummed in vain twice.
        self._searched_to = self._checked_to = 0

    def pass_damage(self) -> None:
        """From a bad record to the next good header, or to the end."""
        window = self._window
        length = self._length_at(0)
        if length is not None and self._is_credible(length):
            size = length + FRAME_BYTES
            if length > self._limit or not self._holds(size):
                window.discard(size)
                return
            is_bounded = self._is_boundary(size)
            inside = self._record_across(size, is_bounded)
            window.discard(inside or size)
            if inside or is_bounded:
                return
        if size := self._size_from_half_a_header():
            window.discard(size)
        else:
            self._search()

    def _is_credible(self, length: int) -> bool:
        """A cut file has a true length that runs past its end, but not one of many gigabytes."""
        room = (self._window.stop or 0) - self._window.offset - FRAME_BYTES
        return length <= max(self._limit, MAX_RECORD_BYTES, room)

    def _holds(self, size: int) -> bool:
        try:
            return self._window.require(size)
        except MemoryError:
            return False

    def _length_at(self, distance: int) -> int | None:
        window = self._window
        has_header = self._holds(distance + HEADER_BYTES)
        return checked_length(window.data.data, window.at + distance) if has_header else None

    def _is_boundary(self, distance: int) -> bool:
        return self._length_at(distance) is not None or not self._holds(distance + 1)

    def _record_across(self, size: int, is_bounded: bool) -> int | None:
        """Where records start again inside a record that lost bytes, or that was cut and added to.

        Records nested in a payload end within it. These run on to its claimed end, or past it.
        """
        window = self._window
        if window.offset < self._searched_to:
            return None
        self._searched_to = window.offset + size
        end = min(window.at + size + HEADER_BYTES, window.end)
        distances = search_headers(window.data, window.at + HEADER_BYTES, end) - window.at
        reached = 0
        for first in distances.tolist():
            if first >= reached:
                reached = first
                while reached < size and (length := self._length_at(reached)) is not None:
                    reached += length + FRAME_BYTES
                if reached == size if is_bounded else reached > size:
                    return int(first)
        return None

    def _size_from_half_a_header(self) -> int:
        """The size of a record whose length, or whose length's checksum, is still good; else 0."""
        window = self._window
        if window.offset < self._checked_to or not window.require(HEADER_BYTES):
            return 0
        head = window.peek(HEADER_BYTES)
        claimed, checksum = HEADER.unpack(head)
        most = self._limit if is_nearly_header(head) else BLOCK_BYTES
        for length in sorted([claimed, length_with_checksum(checksum)]):
            size = length + FRAME_BYTES
            if length <= most and self._holds(size) and self._is_boundary(size):
                record = window.data[window.at :][:size]
                stored = int.from_bytes(record[-FOOTER_BYTES:].tobytes(), "little")
                if mask(crc_function()(record[HEADER_BYTES:-FOOTER_BYTES])) == stored:
                    self._checked_to = 0
                    return int(size)
                self._checked_to = window.offset + size
        return 0

    def _search(self) -> None:
        window = self._window
        window.discard(1)
        reach = _FIRST_SEARCH_BYTES
        while window.require(HEADER_BYTES):
            end = min(window.at + reach, window.end)
            if len(found := search_headers(window.data, window.at, end)):
                window.at = int(found[0])
                return
            window.at = end - HEADER_BYTES + 1
            reach = min(2 * reach, _MOST_SEARCH_BYTES)
        window.discard(HEADER_BYTES)
