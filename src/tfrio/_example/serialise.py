"""Stored lists to framed records: the bytes of protobuf's deterministic mode under upb.

Lists are packed, and an entry always has its key and its value. Keys are sorted by their UTF-8
bytes, except that a key comes after those that it is a prefix of: `aa, ab, a`. A record that has a
feature list is a SequenceExample. `parse/vectorised.py` shows the layout.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import TypeVar

import numpy as np

from tfrio._example import layout
from tfrio._example.layout import Part
from tfrio._example.messages import key_order
from tfrio._example.stored import BYTES, INT, NO_KIND, Lists, StepLists, Stored, present_rows
from tfrio._faults import reject
from tfrio._framing.block import Frames
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._wire import varint
from tfrio._wire.delimited import FIELD_1, FIELD_2, header
from tfrio._wire.ranges import Buffer, Ints, Spans
from tfrio.errors import LimitError

T = TypeVar("T")


def serialise(stored: Stored) -> Frames:
    """The records, framed. Rejects any that is too large for protobuf."""
    count = stored.count
    entries = [_feature_entry(key, lists) for key, lists in _in_order(stored.features)]
    record = _field(FIELD_1, layout.chain(entries, count))
    if stored.feature_lists:
        record = layout.chain([record, _feature_lists(stored.feature_lists, count)], count)
    reject(record.sizes >= MAX_RECORD_BYTES, lambda i: too_large(int(record.sizes[i])))
    frames = Frames.allocate(record.sizes)
    record.store(frames.data, frames.payloads.starts)
    return frames.seal()


def too_large(size: int) -> LimitError:
    return LimitError(f"the example takes {size} bytes; protobuf's limit is {MAX_RECORD_BYTES - 1}")


def _in_order(by_key: Mapping[str, T]) -> list[tuple[bytes, T]]:
    return sorted(((key.encode(), v) for key, v in by_key.items()), key=lambda kv: key_order(kv[0]))


@lru_cache(1 << 14)
def _header(key: bytes | None, tags: tuple[int, ...], size: int) -> bytes:
    """What leads up to `size` bytes that lie in nested fields `tags`, within the entry of `key`."""
    head = b""
    for tag in reversed(tags):
        head = header(tag, size + len(head)) + head
    if key is None:
        return head
    head = header(FIELD_1, len(key)) + key + head
    return header(FIELD_1, size + len(head)) + head


@lru_cache(1 << 14)
def _packed_header(key: bytes | None, tags: tuple[int, ...], size: int) -> bytes:
    """Likewise for a packed run, which is left out when it is empty."""
    return _header(key, (*tags, FIELD_1) if size else tags, size)


def _field(tag: int, body: Part) -> Part:
    return layout.headed(partial(_header, None, (tag,)), body)


def _feature(key: bytes | None, tag: int, lists: Lists) -> Part:
    """The Feature of each row that is present, as field `tag`."""
    rows = present_rows(lists.rows)
    tags = (tag, lists.kind)
    if lists.kind == NO_KIND:
        return layout.headed(partial(_header, key, (tag,)), layout.chain([], len(rows)))
    if lists.kind == BYTES and rows._width == 1:
        return layout.headed(partial(_header, key, (*tags, FIELD_1)), layout.strings(rows.values))
    if lists.kind == BYTES:
        values = layout.repeated(_field(FIELD_1, layout.strings(rows.values)), rows.offsets)
        return layout.headed(partial(_header, key, tags), values)
    if lists.kind == INT and rows._width == 1:
        run = layout.varints(rows.values)
    elif lists.kind == INT:
        run = layout.strings(varint.encode_packed(rows.values, rows.offsets))
    else:
        run = layout.strings(Spans.between(rows.values.view(np.uint8), rows.offsets * 4))
    return layout.headed(partial(_packed_header, key, tags), run)


def _feature_entry(key: bytes, lists: Lists) -> Part:
    return layout.sparse(_feature(key, FIELD_2, lists), lists.rows._valid)


def _feature_list_entry(key: bytes, lists: StepLists) -> Part:
    steps = _feature(None, FIELD_1, lists.steps)
    if (has_kind := lists.steps.rows._valid) is not None and not has_kind.all():
        unset = _field(FIELD_1, layout.chain([], int(np.count_nonzero(~has_kind))))
        either = [layout.sparse(steps, has_kind), layout.sparse(unset, ~has_kind)]
        steps = layout.chain(either, len(has_kind))
    offsets = lists.offsets if lists.valid is None else lists.offsets[np.append(lists.valid, True)]
    entry = layout.headed(partial(_header, key, (FIELD_2,)), layout.repeated(steps, offsets))
    return layout.sparse(entry, lists.valid)


def _feature_lists(by_key: Mapping[str, StepLists], count: int) -> Part:
    """The `feature_lists` field, in the records that have any."""
    entries = layout.chain([_feature_list_entry(*item) for item in _in_order(by_key)], count)
    has_any = entries.sizes > 0

    def store(out: Buffer, at: Ints) -> None:
        everywhere = np.zeros(count, np.int64)
        everywhere[has_any] = at
        entries.store(out, everywhere)

    return layout.sparse(_field(FIELD_2, Part(entries.sizes[has_any], store)), has_any)
