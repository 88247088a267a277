"""Dropping, renaming and adding features by copying their bytes.

A feature is stored as one *entry* of its record's map. `{"a": [1]}` has this one:

    0a 0a   0a 01 61   12 05 1a 03 0a 01 01
    entry   the key    the value

`read_entries` finds each feature's entry in every record, and `join_entries` builds records from
such entries, wherever they lie. In between they are a dict, so dropping a feature is leaving it
out, and no key can come twice. Values are never looked into.

Where few features change, the rest of each record is copied in runs, and keeps its order of keys.
Otherwise keys are written in the order that `serialise` uses. A source that has that order keeps it
either way. A record that is not in the usual form of `parse/vectorised.py` goes through the
protobuf library, which keeps the last of a repeated key and drops fields that are not features.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Set
from functools import partial

import numpy as np

from tfrio._example.encode.serialise import Part, chain, headed, strings, too_large
from tfrio._example.feature_lists import FeatureKey, TooSparse, Wanted
from tfrio._example.parse import reference, template
from tfrio._example.parse.entries import find_entries
from tfrio._example.parse.mapped import Entries, MappedPayloads
from tfrio._example.parse.vectorised import find_context
from tfrio._example.proto_bytes import key_order
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._row_errors import BadRows, map_bad_rows, reject
from tfrio._wire.block import Block, Frames
from tfrio._wire.delimited import FIELD_1, FIELD_2, enter_only, header, read_bounds
from tfrio._wire.ranges import (
    Buffer,
    Ints,
    Spans,
    copy_ranges,
    every,
    new_buffer,
    offsets_from_lengths,
)

# Each decline costs another pass over the block, so they are bounded.
_MAX_DECLINES = 16
# Each change makes one more run to copy, which costs about as much as copying this many features
# one by one. Measured by the "add-column" benchmark.
_FEATURES_PER_CHANGE = 4


def frames_of(block: Block) -> Frames:
    """Return a block's records, framed."""
    payloads = block.payloads
    if isinstance(payloads, MappedPayloads) and payloads.frames is not None:
        return payloads.frames
    return Frames.around(payloads)


def map_entries(payloads: Spans) -> MappedPayloads:
    """Return the payloads with their entries. Rejects those that are not Examples."""
    if isinstance(payloads, MappedPayloads):
        return payloads
    return MappedPayloads(payloads, read_entries(payloads, Wanted()).copy)


def select_features(payloads: Spans, wanted: Wanted) -> Frames:
    """Return the records with only the wanted features. Rejects those that are not Examples."""
    return join_entries(read_entries(payloads, wanted), len(payloads))


def read_entries(payloads: Spans, wanted: Wanted) -> Entries:
    """Find the wanted features' entries. Rejects payloads that are not Examples."""
    count = len(payloads)
    usual = np.arange(count)
    parts = []
    for _ in range(_MAX_DECLINES):
        if not len(usual):
            break
        try:
            entries = _read_usual(payloads[usual], wanted)
        except BadRows as declined:
            usual = np.delete(usual, declined.rows)
            continue
        if len(usual) == count:
            return entries
        parts.append((usual, entries))
        break

    unusual = np.delete(np.arange(count), usual) if parts else np.arange(count)
    with map_bad_rows(unusual.take):
        parts.append((unusual, _read_with_protobuf(payloads[unusual].tolist(), wanted)))
    by_label: dict[FeatureKey, list[tuple[Ints, Spans]]] = {}
    for rows, entries in parts:
        for label, spans in entries.items():
            by_label.setdefault(label, []).append((rows, spans))
    return {label: merge_rows(found, count) for label, found in by_label.items()}


def _read_usual(payloads: Spans, wanted: Wanted) -> Entries:
    data, starts = payloads.data, payloads.starts
    ends = starts + payloads.sizes
    context_starts, context_ends = find_context(payloads)
    reject(context_ends > ends)
    features = _read_map(data, context_starts, context_ends, wanted.features)
    entries = {FeatureKey(key, False): spans for key, spans in features}
    if not every(context_ends == ends):
        lists_starts = enter_only(data, context_ends, ends, FIELD_2)
        feature_lists = _read_map(data, lists_starts, ends, wanted.feature_lists)
        entries |= {FeatureKey(key, True): spans for key, spans in feature_lists}
    return entries


def _read_map(
    data: Buffer, starts: Ints, ends: Ints, wanted: Set[str] | None
) -> Iterator[tuple[str, Spans]]:
    """Yield each key of one map in each record, with its entries. The tables are (key, record)."""
    alike = template.find_whole_entries(data, starts, ends)
    if alike is not None:
        yield from ((key, spans) for key, spans in alike.items() if wanted is None or key in wanted)
        return
    table = find_entries(data, starts, ends, wanted, is_whole=True)
    entry_starts, entry_sizes = table.starts.T.copy(), (table.ends - table.starts).T.copy()
    for key, key_starts, sizes in zip(table.keys, entry_starts, entry_sizes, strict=True):
        yield key, Spans(data, key_starts, sizes)


def _read_with_protobuf(payloads: Sequence[bytes], wanted: Wanted) -> Entries:
    from tfrio.proto._pool import Record

    reference.parse(payloads, Wanted(set(), set()))  # it rejects, and words the error
    records = []
    for record in map(Record.FromString, payloads):
        found = {}
        for is_steps, keys, stored in (
            (False, wanted.features, record.features),
            (True, wanted.feature_lists, record.feature_lists),
        ):
            for entry in stored.entry:
                if keys is None or entry.key in keys:
                    value = entry.value.SerializeToString()
                    field = header(FIELD_2, len(value)) + value
                    found[FeatureKey(entry.key, is_steps)] = (
                        _entry_head(entry.key, len(field)) + field
                    )
        records.append(found)
    labels = dict.fromkeys(label for found in records for label in found)
    if wanted.features is None:
        TooSparse.check(len(labels), len(records), sum(map(len, records)))
    return {label: Block.of([r.get(label, b"") for r in records]).payloads for label in labels}


def _entry_head(key: str, value_size: int) -> bytes:
    """Return what goes before a value field of this size."""
    key_field = header(FIELD_1, len(key.encode())) + key.encode()
    return header(FIELD_1, len(key_field) + value_size) + key_field


def has_kind(entries: Spans, key: str) -> bool:
    """Return whether any of a feature's entries holds a list, even an empty one."""
    empty_value = header(FIELD_2, 0)
    empty_entry = _entry_head(key, len(empty_value)) + empty_value
    return int(entries.sizes.max(initial=0)) > len(empty_entry)


def merge_rows(parts: Sequence[tuple[Ints, Spans]], count: int) -> Spans:
    """Return one feature's entries in `count` records, from parts that each give some rows."""
    sizes = np.zeros(count, np.int64)
    for rows, spans in parts:
        sizes[rows] = spans.sizes
    offsets = offsets_from_lengths(sizes)
    data = new_buffer(int(offsets[-1]))
    for rows, spans in parts:
        copy_ranges(data, offsets[rows], spans.data, spans.starts, spans.sizes)
    return Spans.between(data, offsets)


def rename_entries(entries: Spans, key: str) -> Spans:
    """Return one feature's entries under another key."""
    rows = np.flatnonzero(entries.sizes)
    present = entries[rows]
    key_starts, ends = read_bounds(present.data, present.starts)
    value_starts = read_bounds(present.data, key_starts)[1]
    values = Spans(present.data, value_starts, ends - value_starts)
    renamed = headed(partial(_entry_head, key), strings(values))
    sizes = np.zeros(len(entries), np.int64)
    sizes[rows] = renamed.sizes
    offsets = offsets_from_lengths(sizes)
    data = new_buffer(int(offsets[-1]))
    renamed.store(data, offsets[rows])
    return Spans.between(data, offsets)


def join_entries(entries: Entries, count: int, source: MappedPayloads | None = None) -> Frames:
    """Return `count` framed records that hold these entries. Rejects any that is too large.

    Args:
        source: Records that some of the entries are from, row for row.
    """
    labels = _in_order(entries)
    features = _edit_features(source, entries) if source and len(source) == count else None
    if features is None:
        features = _chain_runs((entries[label] for label in labels if not label.is_steps), count)
    feature_lists = _chain_runs((entries[label] for label in labels if label.is_steps), count)
    record = headed(partial(header, FIELD_1), features)
    if feature_lists.sizes.any():
        record = chain([record, headed(_feature_lists_head, feature_lists)], count)
    reject(record.sizes >= MAX_RECORD_BYTES, lambda row: too_large(int(record.sizes[row])))
    frames = Frames.allocate(record.sizes)
    record.store(frames.data, frames.payloads.starts)
    return frames.seal()


def _in_order(labels: Iterable[FeatureKey]) -> list[FeatureKey]:
    return sorted(labels, key=lambda label: key_order(label.key.encode()))


def _edit_features(source: MappedPayloads, entries: Entries) -> Part | None:
    """Return the source's features, changed to these entries. None if that is not the quick way.

    A changed entry takes the old one's place. A new one goes before the key that follows it.
    """
    old = source.entries
    labels = [label for label in _in_order(old.keys() | entries.keys()) if not label.is_steps]
    changed = [label for label in labels if entries.get(label) is not old.get(label)]
    if not changed or len(changed) * _FEATURES_PER_CHANGE > len(labels):
        return None
    if not old or any(spans.data is not source.data for spans in old.values()):
        return None

    # These tables are (change, record).
    first, end = find_context(source)
    places, removed, added = np.zeros((3, len(changed), len(source)), np.int64)
    for row, label in enumerate(changed):
        later = (old[other] for other in labels[labels.index(label) :] if other in old)
        places[row] = _first_starts(later, end)
        removed[row] = old[label].sizes if label in old else 0
        added[row] = entries[label].sizes if label in entries else 0
    order = places.argsort(axis=0, kind="stable")
    places, removed, added = (np.take_along_axis(t, order, 0) for t in (places, removed, added))

    # A run of old bytes comes before each change, and one more after the last.
    run_starts = np.vstack([first, places + removed])
    run_sizes = np.vstack([places, end]) - run_starts
    run_offsets = np.zeros_like(run_starts)
    np.cumsum(run_sizes[:-1] + added, axis=0, out=run_offsets[1:])
    offsets = np.empty_like(places)
    np.put_along_axis(offsets, order, run_offsets[1:] - added, 0)

    def store(out: Buffer, at: Ints) -> None:
        for run_at, starts, sizes in zip(at + run_offsets, run_starts, run_sizes, strict=True):
            copy_ranges(out, run_at, source.data, starts, sizes)
        for label, entry_at in zip(changed, at + offsets, strict=True):
            if label in entries:
                strings(entries[label]).store(out, entry_at)

    return Part(run_offsets[-1] + run_sizes[-1], store)


def _first_starts(features: Iterable[Spans], default: Ints) -> Ints:
    """Return for each record the start of the first of these features that it has."""
    starts, is_open = default.copy(), np.ones(len(default), np.bool_)
    for spans in features:
        is_first = is_open & (spans.sizes > 0)
        np.copyto(starts, spans.starts, where=is_first)
        is_open ^= is_first
        if not np.count_nonzero(is_open):
            break
    return starts


def _feature_lists_head(size: int) -> bytes:
    """Return the header of `feature_lists`, which a record without any leaves out."""
    return header(FIELD_2, size) if size else b""


def _chain_runs(features: Iterable[Spans], count: int) -> Part:
    """Return the entries one after another. Neighbours in every record are copied as one run."""
    runs: list[Spans] = []
    for spans in features:
        last = runs[-1] if runs else None
        if last is not None and _is_followed_by(last, spans):
            runs[-1] = Spans(last.data, last.starts, last.sizes + spans.sizes)
        else:
            runs.append(spans)
    return chain([strings(run) for run in runs], count)


def _is_followed_by(first: Spans, second: Spans) -> bool:
    return first.data is second.data and every(first.starts + first.sizes == second.starts)
