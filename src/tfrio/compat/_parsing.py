"""Parsing records and raw bytes into tensors. `example_names` and `name` are ignored."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from tfrio._columns import Column, ragged_of_offsets
from tfrio._example.decode.decoder import load_steps, with_feature_name
from tfrio._example.feature_lists import Lists, StepLists, Wanted
from tfrio._example.parse import parse
from tfrio._example.tensors import decode_tensor, encode_tensor
from tfrio._row_errors import BadRows, map_bad_rows, reject
from tfrio._wire.block import Block
from tfrio._wire.ranges import Spans, owners
from tfrio.compat import _specs
from tfrio.compat._conversion import STRING, array, as_dtype, one_string, strings_of
from tfrio.compat._records import Group, Record, Records
from tfrio.compat._specs import FixedLenFeature, FixedLenSequenceFeature
from tfrio.compat._tensor import Tensor, tensor
from tfrio.compat.errors import InvalidArgumentError, value_errors
from tfrio.errors import SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._fields import Steps

Specs = Mapping[str, Any]
Results = dict[str, Any]


def parse_example(
    serialized: Any, features: Specs, example_names: Any = None, name: str | None = None
) -> Results:
    """A batch of serialised Examples as a dict of tensors, one for each spec in `features`."""
    return _results(features, _rows(serialized, features, {})[0])


def parse_single_example(
    serialized: Any, features: Specs, example_names: Any = None, name: str | None = None
) -> Results:
    """One serialised Example as a dict of tensors, one for each spec in `features`."""
    return _results(features, _rows(serialized, features, {}, must_be_single=True)[0])


def parse_sequence_example(
    serialized: Any,
    context_features: Specs | None = None,
    sequence_features: Specs | None = None,
    example_names: Any = None,
    name: str | None = None,
) -> tuple[Results, Results, Results]:
    """A batch of SequenceExamples: the context, the padded feature lists, and their lengths."""
    context, lists = _check_context(context_features or {}), sequence_features or {}
    context_rows, list_rows = _rows(serialized, context, lists)
    lengths = {
        key: tensor(rows.lengths if isinstance(rows, Ragged) else len(rows))
        for key, rows in list_rows.items()
        if isinstance(lists[key], FixedLenSequenceFeature)
    }
    return _results(context, context_rows), _results(lists, list_rows), lengths


def parse_single_sequence_example(
    serialized: Any,
    context_features: Specs | None = None,
    sequence_features: Specs | None = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[Results, Results]:
    """One serialised SequenceExample: its context, and its feature lists."""
    context, lists = _check_context(context_features or {}), sequence_features or {}
    context_rows, list_rows = _rows(serialized, context, lists, must_be_single=True)
    return _results(context, context_rows), _results(lists, list_rows)


def _check_context(specs: Specs) -> Specs:
    if any(isinstance(spec, FixedLenSequenceFeature) for spec in specs.values()):
        raise ValueError("the context takes no FixedLenSequenceFeature: use VarLenFeature")
    return specs


def _results(specs: Specs, rows: Results) -> Results:
    return {key: _specs.result_of(specs[key], column) for key, column in rows.items()}


def _rows(
    serialized: Any, context: Specs, lists: Specs, must_be_single: bool = False
) -> tuple[Results, Results]:
    """The features and the feature lists of a batch, or of one record."""
    if not context and not lists:
        raise ValueError("no features were given")
    batch, is_single = _as_batch(serialized)
    if must_be_single and not is_single:
        raise InvalidArgumentError(f"expected one record, found a batch of {len(batch)}")
    identity = [(*specs, *map(_specs.identity, specs.values())) for specs in (context, lists)]
    parser = partial(_columns, context, lists)
    columns, start = batch.group.parsed(identity, parser, batch.start, batch.stop)
    rows = start if is_single else slice(start, start + len(batch))
    features, feature_lists = columns
    return (
        {key: column[rows] for key, column in features.items()},
        {key: column[rows] for key, column in feature_lists.items()},
    )


def _as_batch(serialized: Any) -> tuple[Records, bool]:
    """The records, and whether they are a lone one."""
    if isinstance(serialized, Records):
        return serialized, False
    if isinstance(serialized, Record):
        row = serialized.row
        return Records(serialized.group or Group.of([serialized]), row, row + 1), True
    strings = strings_of(serialized)
    if strings.ndim > 1:
        raise InvalidArgumentError(f"records come in one dimension, not the shape {strings.shape}")
    payloads = Block.of(strings.reshape(-1).tolist()).payloads
    group = Group(payloads, lambda row: (None, row if strings.ndim else None, None))
    return Records(group, 0, strings.size), not strings.ndim


def _columns(context: Specs, lists: Specs, payloads: Spans) -> tuple[Results, Results]:
    keys = [{name: _specs.keys_of(name, s[name]) for name in sorted(s)} for s in (context, lists)]
    stored = parse(payloads, Wanted(*({k for ks in of.values() for k in ks} for of in keys)))
    features, feature_lists = {}, {}
    name = ""
    try:
        for name, own in keys[0].items():
            found = [stored.features.get(key) or Lists.missing(stored.count) for key in own]
            features[name] = _specs.column_of(context[name], found)
        for name, own in keys[1].items():
            steps = [stored.feature_lists.get(k) or StepLists.missing(stored.count) for k in own]
            feature_lists[name] = _steps_column(lists[name], steps)
    except BadRows as bad:
        raise with_feature_name(bad, name) from None
    return features, feature_lists


def _steps_column(spec: Any, found: list[StepLists]) -> Column:
    offsets = found[0].offsets
    if isinstance(spec, FixedLenFeature):
        raise ValueError("a feature list takes FixedLenSequenceFeature, not FixedLenFeature")
    if isinstance(spec, FixedLenSequenceFeature):
        if spec.default_value is not None:
            raise ValueError("a feature list takes no default_value")
        step = _specs.field(spec.dtype, _specs.fixed_dims(spec))
        return load_steps(Steps(step, default=[] if spec.allow_missing else None), found[0], {})
    for partition in found[1:]:
        is_uneven = partition.offsets[1:] - partition.offsets[:-1] != offsets[1:] - offsets[:-1]
        reject(is_uneven, lambda _: SchemaError("its partitions have another number of steps"))
    with map_bad_rows(lambda steps: owners(offsets, steps)):
        return ragged_of_offsets(_specs.column_of(spec, [lists.steps for lists in found]), offsets)


def decode_raw(
    input_bytes: Any,
    out_type: Any,
    little_endian: bool = True,
    fixed_length: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Equally long strings as numbers, along a new last dimension.

    `fixed_length` first cuts each string, or pads it with zeros, to that many bytes.
    """
    strings, dtype = strings_of(input_bytes), as_dtype(out_type)
    values: list[bytes] = strings.reshape(-1).tolist()
    if fixed_length is not None:
        if fixed_length < 1:
            raise InvalidArgumentError(f"fixed_length must be 1 or more, not {fixed_length}")
        values = [value[:fixed_length].ljust(fixed_length, b"\0") for value in values]
    sizes = set(map(len, values)) or {fixed_length or 0}
    if len(sizes) > 1:
        raise InvalidArgumentError(f"the strings differ in length: {min(sizes)} and {max(sizes)}")
    count, spare = divmod(min(sizes), dtype.itemsize)
    if spare or dtype == STRING:
        raise InvalidArgumentError(f"{min(sizes)} bytes are not a whole number of {dtype} values")
    stored_dtype = dtype.newbyteorder("<" if little_endian else ">")
    stored = np.frombuffer(bytearray().join(values), stored_dtype)
    return tensor(stored.astype(dtype, copy=False).reshape(*strings.shape, count))


def serialize_tensor(tensor: Any, name: str | None = None) -> Tensor:
    """One string that holds an array with its dtype and shape."""
    with value_errors():
        return array(encode_tensor(array(tensor))).view(Tensor)


def parse_tensor(serialized: Any, out_type: Any, name: str | None = None) -> Tensor:
    """The array in a string from `serialize_tensor`. It must be of `out_type`."""
    with value_errors():
        values = decode_tensor(one_string(serialized))
    if values.dtype != as_dtype(out_type):
        raise InvalidArgumentError(f"the tensor is {values.dtype}, not {as_dtype(out_type)}")
    return tensor(values)
