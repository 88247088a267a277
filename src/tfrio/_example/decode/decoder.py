"""Decoding by a schema: from payloads, through the stored lists, to one column for each field.

Rows that do not fit their field are rejected with `BadRows`. The `Decoder` protocol is what the
reading loop asks of any decoder.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from tfrio._columns import (
    Batch,
    Column,
    examples_of,
    insert_missing,
    known_width,
    missing_rows,
    present_rows,
    ragged_of_counts,
    with_values,
)
from tfrio._example.decode.conversion import find_sources
from tfrio._example.decode.images import load_images
from tfrio._example.decode.missing import repeat_missing, with_defaults
from tfrio._example.decode.shapes import Sizes, size_field, sizes_in
from tfrio._example.decode.values import load_array, load_strings
from tfrio._example.feature_lists import (
    BYTES,
    KIND_NAMES,
    MIXED,
    NO_KIND,
    Lists,
    StepLists,
    Stored,
    Wanted,
    list_kind,
    no_values,
    with_encoding,
    written_kind,
)
from tfrio._example.parse import parse
from tfrio._hints import hinted
from tfrio._row_errors import BadRows, map_bad_rows, nearest_keys, reject
from tfrio._wire.ranges import SHORT_STRING, Flags, Spans, owners
from tfrio.errors import Error, SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import (
    Array,
    Bytes,
    Field,
    Image,
    Leaf,
    Schema,
    Steps,
    is_deducible,
    leaf_of,
    stored_key,
)

# What a decoder, or any other work on payloads, makes of one piece. Each chooses its own keys and
# values, and only it reads them: `batch` and `examples` turn a decoder's into named columns.
DecodedColumns: TypeAlias = dict[Any, Any]
# Takes the keys that a decoder wants, its `load`, and the payloads to parse and load.
Guard: TypeAlias = Callable[[Wanted, Callable[[Stored], DecodedColumns], Spans], DecodedColumns]

Form = TypeVar("Form", Lists, StepLists)


class Decoder(Protocol):
    """`decode` may run on any thread; the other methods see the pieces in order."""

    row_bytes: int  # what one row takes at least, once decoded
    expands: bool  # whether a row can take far more than its record, as an image does

    def decode(self, payloads: Spans) -> DecodedColumns:
        """Rejects the records that do not parse or do not fit."""

    def accept(self, decoded: DecodedColumns) -> None:
        """Rejects the records that disagree with earlier pieces."""

    def batch(self, decoded: DecodedColumns, count: int) -> Batch: ...

    def examples(self, decoded: DecodedColumns, count: int) -> Iterator[dict[str, Any]]: ...

    def whole(self, decoded: DecodedColumns) -> Batch:
        """The batch that holds every record."""

    def finish(self) -> None:
        """The last record has been seen."""


class SchemaDecoder:
    """Decodes the features that a schema names.

    Args:
        others: Fields that are not wanted, but that a shape may name.
        stored_fields: The fields that the records were written with, if they are known. An array
            that `schema` declares with another dtype is converted to it.
        guard: Parses the payloads in the decoder's place, so that it can check them first.
        leaves_strings: A column of one long string to a row may be left as `Spans`.

    Attributes:
        wanted: The keys that `load` needs to have been parsed.
    """

    def __init__(
        self,
        schema: Schema,
        others: Schema | None = None,
        stored_fields: Schema | None = None,
        guard: Guard | None = None,
        leaves_strings: bool = False,
    ) -> None:
        self._guard = guard
        self._leaves_strings = leaves_strings
        self._schema = schema
        leaves = [leaf_of(field) for field in schema.values()]
        named = {size for leaf in leaves for size in leaf.shape if isinstance(size, str)}
        known = (others or {}) | schema
        self._size_fields = {name: size_field(known.get(name)) for name in sorted(named)}
        self._sources = find_sources(schema, stored_fields)
        self._size_sources = find_sources(self._size_fields, stored_fields)
        fields = [*schema.items(), *self._size_fields.items()]
        keys = [(stored_key(name, field), isinstance(field, Steps)) for name, field in fields]
        # Each key is looked for in both of a record's maps, so that a feature list that is declared
        # as a feature (or the reverse) is not taken for missing. A key that the schema has in both
        # forms is looked for only where it is wanted.
        declared = {(stored_key(n, f), isinstance(f, Steps)) for n, f in known.items()}
        self._unsure = {key for key, is_steps in keys if (key, not is_steps) not in declared}
        self.wanted = Wanted(
            {key for key, is_steps in keys if not is_steps} | self._unsure,
            {key for key, is_steps in keys if is_steps} | self._unsure,
        )
        self._missing_rows: dict[str, Column] = {}
        self.row_bytes = sum(map(_least_bytes, leaves))
        self.expands = any(isinstance(f, Image) or f.encoding == "tensor" for f in leaves)

    def decode(self, payloads: Spans) -> DecodedColumns:
        if self._guard is not None:
            return self._guard(self.wanted, self.load, payloads)
        return self.load(parse(payloads, self.wanted))

    def load(self, stored: Stored) -> Batch:
        """The columns of records that are already parsed."""
        sizes: Sizes = {}
        columns: DecodedColumns = {}
        name = ""
        try:
            for name, size in self._size_fields.items():
                lists = _feature(stored, stored_key(name, size))
                sizes[name] = sizes_in(load(size, lists, {}, self._size_sources.get(name)))
            for name, field in self._schema.items():
                key, source = stored_key(name, field), self._sources.get(name)
                if key in self._unsure:
                    _check_form(stored, key, field)
                if isinstance(field, Steps):
                    steps = stored.feature_lists.get(key) or _absent(stored, key, field, StepLists)
                    columns[name] = load_steps(field, steps, sizes, source)
                elif key not in stored.features and field.optional and field.default is None:
                    columns[name] = repeat_missing(self._load_missing_row(name), stored.count)
                else:
                    lists = stored.features.get(key) or _absent(stored, key, field, Lists)
                    if self._leaves_strings and _is_one_long_string(field, lists):
                        columns[name] = lists.rows.values
                    else:
                        columns[name] = load(leaf_of(field), lists, sizes, source)
        except BadRows as bad:
            raise with_feature_name(bad, name) from None
        return columns

    def _load_missing_row(self, name: str) -> Column:
        """Return a column of one missing row. It is kept, since sparse records lack most keys."""
        if name not in self._missing_rows:
            self._missing_rows[name] = load(leaf_of(self._schema[name]), Lists.missing(1), {})
        return self._missing_rows[name]

    def accept(self, decoded: DecodedColumns) -> None:
        pass

    def batch(self, decoded: DecodedColumns, count: int) -> Batch:
        return decoded

    def examples(self, decoded: DecodedColumns, count: int) -> Iterator[dict[str, Any]]:
        return examples_of(decoded, count)

    def whole(self, decoded: DecodedColumns) -> Batch:
        return decoded

    def finish(self) -> None:
        pass


def with_feature_name(bad: BadRows, feature: str) -> BadRows:
    """The same rows, with errors that name the feature."""

    def explain(i: int) -> Error:
        error = bad.explain(i)
        error.feature = feature
        return error

    return BadRows(bad.rows, explain)


def _feature(stored: Stored, key: str) -> Lists:
    return stored.features.get(key) or Lists.missing(stored.count)


def _is_one_long_string(field: Field, lists: Lists) -> bool:
    """Return whether each row is one value that needs no check, and they are long on average."""
    if not isinstance(field, Bytes) or field.shape or field.encoding == "tensor":
        return False
    if lists.kind != BYTES or known_width(lists.rows) != 1:
        return False
    return int(lists.rows.values.sizes.sum()) > SHORT_STRING * len(lists.rows)


def _check_form(stored: Stored, key: str, field: Field) -> None:
    """Reject the records that have the key only as a feature list, if it is declared as a feature.

    And the reverse.
    """
    is_steps = isinstance(field, Steps)
    if key not in (stored.features if is_steps else stored.feature_lists):
        return
    has_feature = _feature(stored, key).rows.valid
    steps = stored.feature_lists.get(key) or StepLists.missing(stored.count)
    has_steps = np.ones(stored.count, np.bool_) if steps.valid is None else steps.valid
    if is_steps:
        message = "it is stored as a feature, not as a feature list: declare it without Steps"
        reject(has_feature & ~has_steps, lambda _: SchemaError(message))
    else:
        message = (
            "it is stored as a feature list: declare it with Steps(field), "
            "where the field describes one step"
        )
        reject(has_steps & ~has_feature, lambda _: SchemaError(message))


def _absent(stored: Stored, key: str, field: Field, form: type[Form]) -> Form:
    """The lists for a key that no record of the block has, if the field allows that."""
    if field.default is None and not field.optional and stored.count:
        nearest = cache(lambda: nearest_keys(key, stored.all_keys()))
        raise BadRows(np.arange(stored.count, dtype=np.int64), lambda _: _missing_error(nearest()))
    return form.missing(stored.count)


def _least_bytes(field: Leaf) -> int:
    itemsize = field.dtype.itemsize if isinstance(field, Array | Image) else 8
    fixed = math.prod(size for size in field.shape if isinstance(size, int))
    return max(fixed, int(np.size(field.default))) * itemsize


def _missing_error(nearest: str = "") -> SchemaError:
    cause = "it is missing, and its field has no default and is not optional"
    return SchemaError(
        hinted(
            f"{cause} ({nearest})" if nearest else cause,
            "if it may be missing, give the field default= or optional=True",
            command='if it may be missing, give the field "default" or "optional" in the schema',
        )
    )


def load(field: Leaf, lists: Lists, sizes: Sizes, source: Array | None = None) -> Column:
    """Return the column of one feature.

    Args:
        sizes: The features that its shape names.
        source: How the array is stored, if that is not as `field` says. See `conversion.py`.
    """
    kind = _checked_kind(source or field, lists)
    rows = lists.rows if lists.kind == kind else with_values(lists.rows, no_values(kind))
    is_missing = missing_rows(rows)
    if is_missing is None:
        column = _load_present(field, kind, rows, sizes, source)
        if not field.optional or field.default is not None:
            return column
        return insert_missing(column, np.zeros(len(rows), np.bool_))  # masked, as in other blocks
    _check_may_be_missing(field, is_missing)
    present = np.flatnonzero(~is_missing)
    with map_bad_rows(present.take):
        sizes = {name: values[present] for name, values in sizes.items()}
        column = _load_present(field, kind, present_rows(rows), sizes, source)
    return _filled(field, column, is_missing)


def load_steps(field: Steps, lists: StepLists, sizes: Sizes, source: Array | None = None) -> Column:
    """Return the column of one feature list. The other arguments are as for `load`."""
    counts = np.diff(lists.offsets)
    steps, inner = lists.steps, field.field
    if None in inner.shape and inner.default is None and not inner.optional and steps.kind != MIXED:
        # As in TensorFlow, a step with no kind is an empty step.
        steps = Lists(steps.kind, ragged_of_counts(steps.rows.values, steps.rows.lengths))
    with map_bad_rows(lambda bad_steps: owners(lists.offsets, bad_steps)):
        sizes_by_step = {name: np.repeat(size, counts) for name, size in sizes.items()}
        values = load(inner, steps, sizes_by_step, source)
    if lists.valid is None or lists.valid.all():
        return Ragged._of(values, lists.offsets)
    _check_may_be_missing(field, ~lists.valid)
    return _filled(field, ragged_of_counts(values, counts[lists.valid]), ~lists.valid)


def _load_present(
    field: Leaf, kind: int, rows: Ragged, sizes: Sizes, source: Array | None
) -> Column:
    if isinstance(field, Array):
        return load_array(source or field, kind, rows, sizes, field.dtype)
    if isinstance(field, Image):
        return load_images(field, rows, sizes)
    return load_strings(field, rows, sizes)


def _check_may_be_missing(field: Field, is_missing: Flags) -> None:
    if field.default is None and not field.optional:
        reject(is_missing, lambda _: _missing_error())


def _filled(field: Field, column: Column, is_missing: Flags) -> Column:
    if field.default is None:
        return insert_missing(column, is_missing)
    return with_defaults(column, is_missing, field)


def accepted_kinds(field: Leaf) -> list[int]:
    """The kinds of list that the field reads."""
    if not isinstance(field, Array) or field.encoding is not None:
        return [written_kind(field)]
    is_listable = field.dtype.kind != "c" and is_deducible(field.shape)
    return [list_kind(field.dtype), BYTES] if is_listable else [BYTES]


def _checked_kind(field: Leaf, lists: Lists) -> int:
    accepted = accepted_kinds(field)
    if lists.kind in accepted:
        return lists.kind
    if lists.kind == NO_KIND:
        return written_kind(with_encoding(field))
    kinds = lists.row_kinds()
    is_accepted = np.isin(kinds, accepted)
    if (is_accepted | (kinds == NO_KIND)).all():  # numbers in some records, raw bytes in others
        accepted = [kinds[is_accepted.argmax()]]
    expected = " or ".join(KIND_NAMES[kind] for kind in accepted)
    reject(
        ~np.isin(kinds, [NO_KIND, *accepted]),
        lambda i: SchemaError(f"{field!r} reads {expected}, but found {KIND_NAMES[kinds[i]]}"),
    )
    return accepted[0]
