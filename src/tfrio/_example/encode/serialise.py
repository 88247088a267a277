"""Feature lists to framed records, with the bytes of protobuf's deterministic mode under upb.

Lists are packed, and an entry always has its key and its value. Keys are sorted by their UTF-8
bytes, except that a key comes after those that it is a prefix of: `aa, ab, a`. A record that has a
feature list is a SequenceExample. `parse/vectorised.py` shows the layout.

All the records of a block are built at once. A `Part` is one stretch of each of them, such as one
feature, and parts nest as protobuf fields do. Every size is worked out first, so that each byte is
written once, straight to its final place.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np

from tfrio._columns import known_width, missing_rows, present_rows
from tfrio._example.feature_lists import BYTES, INT, NO_KIND, Lists, StepLists, Stored
from tfrio._example.proto_bytes import key_order
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._row_errors import reject
from tfrio._wire import varint
from tfrio._wire.block import Frames
from tfrio._wire.delimited import FIELD_1, FIELD_2, header
from tfrio._wire.ranges import (
    Buffer,
    Flags,
    Ints,
    Spans,
    copy_ranges,
    offsets_from_lengths,
    windows,
)
from tfrio.errors import LimitError

_MANY_SCALARS = 4  # fewer neighbouring scalars than this are quicker one feature at a time
_LONG_STRING = 4096  # bytes; longer strings are copied one by one, instead of joined first


class Part(NamedTuple):
    """The size of the stretch in each message, and a function that writes it at n positions."""

    sizes: Ints
    store: Callable[[Buffer, Ints], None]


class LongStrings(list[bytes]):
    """The values of a bytes feature that are too long to be worth joining into `Spans`."""


def joined(values: list[bytes]) -> Spans | LongStrings:
    """Byte strings in the form that is quickest to serialise, judging by a sample of them."""
    sample = values[:: len(values) // 16 + 1]
    is_long = sum(map(len, sample)) > _LONG_STRING * len(sample)
    return LongStrings(values) if is_long else Spans.of(values)


def strings(spans: Spans | LongStrings) -> Part:
    """One byte string in each message."""
    if isinstance(spans, LongStrings):
        return _long_strings(spans)
    return Part(
        spans.sizes, lambda out, at: copy_ranges(out, at, spans.data, spans.starts, spans.sizes)
    )


def _long_strings(values: LongStrings) -> Part:
    def store(out: Buffer, at: Ints) -> None:
        into = out.data
        for start, value in zip(at.tolist(), values, strict=True):
            into[start : start + len(value)] = value

    return Part(np.fromiter(map(len, values), np.int64, len(values)), store)


def varints(values: Ints) -> Part:
    """One varint in each message."""
    sizes = varint.encoded_sizes(values)
    return Part(sizes, lambda out, at: varint.store(out, at, values, sizes))


def headed(header_of: Callable[[int], bytes], body: Part) -> Part:
    """`body`, after a header that depends only on its size.

    All the tags and lengths that lead up to a value follow from the value's size, so Python makes
    one header for each distinct size and numpy copies it to the messages.
    """
    if not len(body.sizes):
        return body
    least, most = int(body.sizes.min()), int(body.sizes.max())
    if most - least < len(body.sizes):  # counting is quicker than sorting
        excess = body.sizes - least
        is_used = np.bincount(excess) > 0
        distinct = np.flatnonzero(is_used) + least
        choices = (np.cumsum(is_used, dtype=np.int64) - 1).take(excess)
    else:
        distinct, choices = np.unique(body.sizes, return_inverse=True)
    return with_headers(list(map(header_of, distinct.tolist())), choices, body)


def with_headers(headers: Sequence[bytes], choices: Ints, body: Part) -> Part:
    """`body`, after `headers[choices[i]]` in message i."""
    widths = np.fromiter(map(len, headers), np.int64, len(headers))
    least, most = int(widths.min()), int(widths.max())
    if most > 2 * least:
        return chain([strings(Spans.of(headers)[choices]), body], len(choices))
    # numpy copies pieces of one size. Each header is covered by its first and last `least` bytes.
    piece = f"V{least}"
    heads = np.frombuffer(b"".join([header[:least] for header in headers]), piece)
    tails = np.frombuffer(b"".join([header[-least:] for header in headers]), piece)
    sizes = widths.take(choices) if most > least else least

    def store(out: Buffer, at: Ints) -> None:
        ends = at + sizes
        windows(out, piece)[at] = heads.take(choices)
        if most > least:
            windows(out, piece)[ends - least] = tails.take(choices)
        body.store(out, ends)

    return Part(body.sizes + sizes, store)


def chain(parts: Sequence[Part], count: int) -> Part:
    """The parts, one after another in each of `count` messages."""
    sizes = np.zeros(count, np.int64)
    for part in parts:
        sizes += part.sizes

    def store(out: Buffer, at: Ints) -> None:
        for part in parts:
            part.store(out, at)
            at = at + part.sizes

    return Part(sizes, store)


def repeated(items: Part, offsets: Ints) -> Part:
    """Items `offsets[i]` to `offsets[i + 1]`, one after another, in message i."""
    item_starts = offsets_from_lengths(items.sizes)
    bounds = item_starts[offsets]

    def store(out: Buffer, at: Ints) -> None:
        items.store(out, np.repeat(at - bounds[:-1], np.diff(offsets)) + item_starts[:-1])

    return Part(np.diff(bounds), store)


def sparse(part: Part, is_present: Flags | None) -> Part:
    """`part` in the messages that are flagged, and nothing in the others."""
    if is_present is None or is_present.all():
        return part
    sizes = np.zeros(len(is_present), np.int64)
    sizes[is_present] = part.sizes
    return Part(sizes, lambda out, at: part.store(out, at[is_present]))


T = TypeVar("T")


def serialise(stored: Stored) -> Frames:
    """The records, framed. Rejects any that is too large for protobuf."""
    count = stored.count
    entries = []
    for kind, group in groupby(_in_order(stored.features), lambda item: _scalar_kind(item[1])):
        features = list(group)
        if kind and len(features) >= _MANY_SCALARS:
            entries.append(_scalar_entries(kind, features, count))
        else:
            entries += [_feature_entry(key, lists) for key, lists in features]
    record = _field(FIELD_1, chain(entries, count))
    if stored.feature_lists:
        record = chain([record, _feature_lists(stored.feature_lists, count)], count)
    reject(record.sizes >= MAX_RECORD_BYTES, lambda i: too_large(int(record.sizes[i])))
    frames = Frames.allocate(record.sizes)
    record.store(frames.data, frames.payloads.starts)
    return frames


def too_large(size: int) -> LimitError:
    return LimitError(f"the example takes {size} bytes; protobuf's limit is {MAX_RECORD_BYTES - 1}")


def _in_order(by_key: Mapping[str, T]) -> list[tuple[bytes, T]]:
    return sorted(((key.encode(), v) for key, v in by_key.items()), key=lambda kv: key_order(kv[0]))


@lru_cache(1 << 14)
def _header(key: bytes | None, tags: tuple[int, ...], size: int) -> bytes:
    """The bytes before a value of `size` bytes, inside nested fields `tags` and `key`'s entry."""
    head = b""
    for tag in reversed(tags):
        head = header(tag, size + len(head)) + head
    if key is None:
        return head
    head = header(FIELD_1, len(key)) + key + head
    return header(FIELD_1, size + len(head)) + head


@lru_cache(1 << 14)
def _packed_header(key: bytes | None, tags: tuple[int, ...], size: int) -> bytes:
    """`_header` for packed numbers, whose own field is left out if there are none."""
    return _header(key, (*tags, FIELD_1) if size else tags, size)


def _field(tag: int, body: Part) -> Part:
    return headed(partial(_header, None, (tag,)), body)


def _feature(key: bytes | None, tag: int, lists: Lists) -> Part:
    """The Feature of each row that is present, as field `tag`."""
    rows = present_rows(lists.rows)
    tags = (tag, lists.kind)
    if lists.kind == NO_KIND:
        return headed(partial(_header, key, (tag,)), chain([], len(rows)))
    if lists.kind == BYTES:
        values = repeated(_field(FIELD_1, strings(rows.values)), rows.offsets)
        return headed(partial(_header, key, tags), values)
    if lists.kind == INT and known_width(rows) == 1:
        run = varints(rows.values)
    elif lists.kind == INT:
        run = strings(varint.encode_packed(rows.values, rows.offsets))
    else:
        run = strings(Spans.between(rows.values.view(np.uint8), rows.offsets * 4))
    return headed(partial(_packed_header, key, tags), run)


def _feature_entry(key: bytes, lists: Lists) -> Part:
    is_missing = missing_rows(lists.rows)
    return sparse(_feature(key, FIELD_2, lists), None if is_missing is None else ~is_missing)


def _scalar_kind(lists: Lists) -> int:
    """The kind of a feature that has exactly one number in every record, and otherwise NO_KIND."""
    return lists.kind if lists.kind != BYTES and known_width(lists.rows) == 1 else NO_KIND


def _scalar_entries(kind: int, features: list[tuple[bytes, Lists]], count: int) -> Part:
    """The entries of neighbouring features of one `_scalar_kind`, as the columns of a table.

    They are laid out together, so the number of numpy calls does not grow with their number.
    """
    values = np.array([lists.rows.values for _, lists in features]).T.ravel()  # record by record
    if kind == INT:
        numbers = varints(values)
    else:
        numbers = strings(
            Spans.between(values.view(np.uint8), 4 * np.arange(len(values) + 1, dtype=np.int64))
        )
    sizes = range(int(numbers.sizes.min()), int(numbers.sizes.max()) + 1)
    headers = [_packed_header(key, (FIELD_2, kind), size) for key, _ in features for size in sizes]
    firsts = np.arange(0, len(headers), len(sizes), dtype=np.int64)
    choices = (numbers.sizes.reshape(count, -1) + (firsts - sizes.start)).ravel()
    offsets = np.arange(0, len(values) + 1, len(features), dtype=np.int64)
    return repeated(with_headers(headers, choices, numbers), offsets)


def _feature_list_entry(key: bytes, lists: StepLists) -> Part:
    steps = _feature(None, FIELD_1, lists.steps)
    if (is_unset := missing_rows(lists.steps.rows)) is not None:
        unset = _field(FIELD_1, chain([], int(np.count_nonzero(is_unset))))
        steps = chain([sparse(steps, ~is_unset), sparse(unset, is_unset)], len(is_unset))
    offsets = lists.offsets if lists.valid is None else lists.offsets[np.append(lists.valid, True)]
    entry = headed(partial(_header, key, (FIELD_2,)), repeated(steps, offsets))
    return sparse(entry, lists.valid)


def _feature_lists(by_key: Mapping[str, StepLists], count: int) -> Part:
    """The `feature_lists` field, in the records that have any."""
    entries = chain([_feature_list_entry(*item) for item in _in_order(by_key)], count)
    has_any = entries.sizes > 0

    def store(out: Buffer, at: Ints) -> None:
        everywhere = np.zeros(count, np.int64)
        everywhere[has_any] = at
        entries.store(out, everywhere)

    return sparse(_field(FIELD_2, Part(entries.sizes[has_any], store)), has_any)
