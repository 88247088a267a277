"""Payloads whose features' entries have been found already, so that nobody looks for them again."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import numpy as np

from tfrio._example.feature_lists import FeatureKey, Stored, Wanted
from tfrio._example.parse.entries import EntryTable
from tfrio._example.parse.features import read_features
from tfrio._example.parse.vectorised import read_steps
from tfrio._row_errors import BadRows
from tfrio._wire.block import Frames
from tfrio._wire.delimited import FIELD_2, read_bounds
from tfrio._wire.ranges import Ints, Spans, Values

# Each feature's whole entry in each record. Its size is 0 where the record lacks the feature.
Entries: TypeAlias = dict[FeatureKey, Spans]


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
        try:
            for key, spans in chosen.items():
                starts, ends = _find_values(spans)
                if key.is_steps:
                    stored.feature_lists[key.key] = read_steps(spans.data, starts, ends)
                else:
                    table = EntryTable([key.key], starts[:, np.newaxis], ends[:, np.newaxis])
                    [stored.features[key.key]] = read_features(spans.data, table, FIELD_2)
        except BadRows:
            return None
        return stored


def _find_values(entries: Spans) -> tuple[Ints, Ints]:
    """Return where each entry's value starts and ends, with 0 for both if there is no entry."""
    is_present = entries.sizes > 0
    key_starts, _ = read_bounds(entries.data, entries.starts * is_present)
    _, starts = read_bounds(entries.data, key_starts * is_present)
    return starts * is_present, (entries.starts + entries.sizes) * is_present
