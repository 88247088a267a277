"""Payloads whose features' entries have been found already, so that nobody looks for them again."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import numpy as np

from tfrio._example.feature_lists import FeatureKey, Lists, Stored, Wanted
from tfrio._example.parse.entries import EntryTable
from tfrio._example.parse.features import read_features
from tfrio._example.parse.vectorised import read_steps
from tfrio._row_errors import BadRows
from tfrio._wire.block import Frames
from tfrio._wire.delimited import FIELD_1, FIELD_2, header
from tfrio._wire.ranges import Ints, Spans, Values

# Each feature's whole entry in each record. Its size is 0 where the record lacks the feature.
Entries: TypeAlias = dict[FeatureKey, Spans]

# The size of the largest entry whose length takes one byte, two, and so on.
_LARGEST_ENTRIES = np.array([2 ** (7 * count) + count for count in range(1, 5)], np.int64)


class MappedPayloads(Spans):
    """Payloads, and their entries.

    Attributes:
        frames: The same records as they go into a file, if they have been made that way.
    """

    def __init__(
        self, payloads: Spans, get_entries: Callable[[], Entries], frames: Frames | None = None
    ) -> None:
        super().__init__(payloads.data, payloads.starts, payloads.sizes)
        self._get_entries = get_entries
        self.frames = frames

    @cached_property
    def entries(self) -> Entries:
        """The entries of the features that any of the records has."""
        return {key: spans for key, spans in self._get_entries().items() if spans.sizes.any()}

    def __getitem__(self, rows: slice | Values) -> MappedPayloads:
        def cut_entries() -> Entries:
            return {key: spans[rows] for key, spans in self.entries.items()}

        return MappedPayloads(super().__getitem__(rows), cut_entries)

    def parse(self, wanted: Wanted) -> Stored | None:
        """Return the wanted features, or None if a parser should go through the payloads."""
        chosen: Entries = {}
        for key, spans in self.entries.items():
            keys = wanted.feature_lists if key.is_steps else wanted.features
            if keys is None or key.key in keys:
                chosen[key] = spans
        other_keys = {key.key for key in self.entries.keys() - chosen.keys()}
        stored = Stored(len(self), {}, {}, other_keys)
        by_buffer: dict[int, Entries] = {}
        try:
            for key, spans in chosen.items():
                if key.is_steps:
                    stored.feature_lists[key.key] = read_steps(
                        spans.data, *_find_values(key, spans)
                    )
                else:
                    by_buffer.setdefault(id(spans.data), {})[key] = spans
            for entries in by_buffer.values():
                stored.features |= _read_together(entries)
        except BadRows:
            return None
        return stored


def _read_together(entries: Entries) -> dict[str, Lists]:
    """Read features that lie in one buffer, in one sweep over it."""
    starts, ends = zip(*map(_find_values, entries, entries.values()), strict=True)
    table = EntryTable([key.key for key in entries], np.array(starts).T, np.array(ends).T)
    data = next(iter(entries.values())).data
    return dict(zip(table.keys, read_features(data, table, FIELD_2), strict=True))


def _find_values(key: FeatureKey, entries: Spans) -> tuple[Ints, Ints]:
    """Return where each entry's value starts and ends, with 0 for both if there is no entry."""
    key_bytes = len(key.key.encode())
    # An entry starts with a tag and its length, which has no padding, and then the key.
    starts = entries.starts + (2 + len(header(FIELD_1, key_bytes)) + key_bytes)
    ends = entries.starts + entries.sizes
    if entries.sizes.max() > _LARGEST_ENTRIES[0]:
        starts += _LARGEST_ENTRIES.searchsorted(entries.sizes)
    if np.count_nonzero(entries.sizes) < len(entries):
        is_missing = entries.sizes == 0
        starts[is_missing] = ends[is_missing] = 0
    return starts, ends
