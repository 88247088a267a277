"""TensorFlow source that reads what a schema describes.

Each field gives a parsing spec, and an expression that turns what was parsed into the field's dtype
and shape. Names come from the data, so they appear only inside string literals: never as
identifiers, and never in comments.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import groupby

import numpy as np

import tfrio
from tfrio._warnings import printable
from tfrio._wire.ranges import Values
from tfrio.schema._fields import (
    Array,
    Field,
    Image,
    Leaf,
    Schema,
    Shape,
    Steps,
    is_fixed,
    leaf_of,
    stored_key,
    undecoded_field,
)

_RAW_STAND_INS = {"tf.uint32": "tf.int32", "tf.uint64": "tf.int64"}  # which `decode_raw` lacks
_HAS_KEY = """\
def has_key(record, part, key):
    # The parsers give an empty list for a missing feature too, so this looks at the keys.
    # A map's entries, and an entry's key, are field 1, so both can be read as a BytesList.
    def read(messages, kind, field):
        return tf.io.decode_proto(messages, f"tensorflow.{kind}", [field], [tf.string])[1][0]

    entries = tf.strings.reduce_join(read(record, "SequenceExample", part))
    keys = read(read(entries, "BytesList", "value"), "BytesList", "value")
    return tf.reduce_any(tf.equal(keys, key))
"""


def quoted(text: str) -> str:
    """A Python string literal with no control characters in it."""
    return printable(json.dumps(text, ensure_ascii=False))


def parser_lines(schema: Schema) -> Iterator[str]:
    """The specs, and a function `parse` of one serialised record."""
    schema = {name: _readable(field) for name, field in schema.items()}
    fields = _size_fields(schema) | schema
    features, feature_lists = {}, {}
    for name, field in fields.items():
        if isinstance(field, Steps):
            feature_lists[stored_key(name, field)] = _steps_spec(field)
        else:
            features[stored_key(name, field)] = _spec(leaf_of(field))

    yield from ["import tensorflow as tf", ""]
    yield from _dict_lines("features", features)
    if feature_lists:
        yield from _dict_lines("feature_lists", feature_lists)
    if any(map(_needs_key_test, schema.values())):
        yield from ["", "", *_HAS_KEY.splitlines()]
    yield from ["", "", "def parse(record):"]
    if any(field.optional and field.default is None for field in schema.values()):
        yield "    # An optional feature that a record lacks is an empty tensor."
        yield "    # So batch with `dataset.ragged_batch(n)`, because `batch` fails."
    if feature_lists:
        yield "    stored, steps = tf.io.parse_single_sequence_example("
        yield from ["        record, features, feature_lists", "    )"]
    else:
        yield "    stored = tf.io.parse_single_example(record, features)"
    yield "    return {"
    for name in schema:
        yield f"        {quoted(name)}: {_expression(name, fields)},"
    yield "    }"


def dataset_lines(dataset: tfrio.Dataset) -> Iterator[str]:
    """A `tf.data.Dataset` of the files, unless one is a pipe."""
    files = dataset._reader.list_files().values()
    if not all(file.has_path for file in files):
        return
    yield from ["", ""]
    for run, (compression, group) in enumerate(groupby(files, lambda file: file.compression)):
        yield from ["files = [", *(f"    {quoted(file.path)}," for file in group), "]"]
        option = f', compression_type="{compression.upper()}"' if compression else ""
        records = f"tf.data.TFRecordDataset(files{option})"
        yield f"records = records.concatenate({records})" if run else f"records = {records}"
    yield "dataset = records.map(parse, num_parallel_calls=tf.data.AUTOTUNE)"


def _readable(field: Field) -> Field:
    """The field, or its bytes if TensorFlow cannot give the same pixels as tfrio."""
    leaf = leaf_of(field)
    is_special = isinstance(leaf, Image) and (leaf.indices or leaf.resize)
    return undecoded_field(field) if is_special else field


def _size_fields(schema: Schema) -> Schema:
    """Fields for the features that shapes name. A lone name may hold a whole shape."""
    shapes = [leaf_of(field).shape for field in schema.values()]
    names = sorted({size for shape in shapes for size in shape if isinstance(size, str)})
    return {
        name: Array("int64", (None,)) if (name,) in shapes else Array("int64", default=0)
        for name in names
    }


def _dict_lines(name: str, specs: dict[str, str]) -> list[str]:
    return [f"{name} = {{", *(f"    {quoted(key)}: {spec}," for key, spec in specs.items()), "}"]


# Specs


def _is_list(leaf: Leaf) -> bool:
    """Whether the stored list holds the values themselves, and not encodings of them."""
    return not isinstance(leaf, Image) and leaf.encoding in (None, "list")


def _is_image_list(leaf: Leaf) -> bool:
    return isinstance(leaf, Image) and len(leaf.shape) == 4


def _is_raw_list(leaf: Leaf) -> bool:
    """Whether it may be stored as one raw value for each row, as a TFDS sequence is."""
    return isinstance(leaf, Array) and leaf.encoding == "raw" and leaf.shape[:1] == (None,)


def _stored_shape(leaf: Leaf) -> Shape:
    if _is_image_list(leaf) or _is_raw_list(leaf):
        return leaf.shape[:1]
    return leaf.shape if _is_list(leaf) else ()


def _stored_dtype(leaf: Leaf) -> str:
    if isinstance(leaf, Array) and _is_list(leaf):
        return "tf.float32" if leaf.dtype.kind == "f" else "tf.int64"
    return "tf.string"


def _has_plain_default(field: Field) -> bool:
    """Whether `default_value=` can give its default: one finite number, or one string."""
    is_scalar = not isinstance(field, Steps | Image) and not leaf_of(field).shape
    if field.default is None or not is_scalar or not _is_list(leaf_of(field)):
        return False
    if isinstance(field, Array):
        return field.dtype.kind in "biuf" and bool(abs(float(field.default)) < 2**63)
    return True


def _may_be_empty(field: Field) -> bool:
    return (field.optional or field.default is not None) and not _has_plain_default(field)


def _spec(leaf: Leaf) -> str:
    shape, dtype = _stored_shape(leaf), _stored_dtype(leaf)
    if _may_be_empty(leaf) or not is_fixed(shape):
        return f"tf.io.RaggedFeature({dtype})"
    if leaf.default is None:
        return f"tf.io.FixedLenFeature({list(shape)}, {dtype})"
    default = leaf.default
    if isinstance(leaf, Array):
        default = float(default) if dtype == "tf.float32" else int(default)
    return f"tf.io.FixedLenFeature([], {dtype}, default_value={default!a})"


def _are_steps_even(leaf: Leaf) -> bool:
    return is_fixed(_stored_shape(leaf)) and not leaf.optional and leaf.default is None


def _steps_spec(field: Steps) -> str:
    shape, dtype = _stored_shape(field.field), _stored_dtype(field.field)
    if not _are_steps_even(field.field):
        return f"tf.io.RaggedFeature({dtype})"
    lenient = ", allow_missing=True" if _may_be_empty(field) else ""
    return f"tf.io.FixedLenSequenceFeature({list(shape)}, {dtype}{lenient})"


# Expressions


def _dtype(leaf: Leaf) -> str:
    """Times are counts of their unit, and what TensorFlow has no dtype for stays as stored."""
    if not isinstance(leaf, Array | Image):
        return "tf.string"
    if leaf.dtype.char in "gG":
        return _stored_dtype(leaf)
    return "tf.int64" if leaf.dtype.kind in "Mm" else f"tf.{leaf.dtype.name}"


def _expression(name: str, fields: Schema) -> str:
    field, leaf = fields[name], leaf_of(fields[name])
    if not _has_default_in_code(field):
        return _expression_or_empty(name, fields)
    key = quoted(stored_key(name, field))
    is_present = f"tf.size(stored[{key}]) > 0"
    if _needs_key_test(field):
        part = "feature_lists" if isinstance(field, Steps) else "context"
        is_present = f'has_key(record, "{part}", {key})'
    if isinstance(field, Steps) or _is_raw_list(leaf):
        present = _expression_or_empty(name, fields)
    elif _is_image_list(leaf) or (_is_list(leaf) and leaf.shape):
        present = _decoded(f"stored[{key}]", leaf, fields)
    else:
        present = _decoded(f"stored[{key}][0]", leaf, fields)
    return f"tf.cond({is_present}, lambda: {present}, lambda: {_default(field)})"


def _has_default_in_code(field: Field) -> bool:
    """Whether `parse` gives its default. It cannot where the values stay encoded."""
    leaf = leaf_of(field)
    if field.default is None or _has_plain_default(field):
        return False
    if isinstance(leaf, Array) and _dtype(leaf) == "tf.string":
        return False
    if isinstance(field, Steps):
        is_decoded = _are_steps_even(leaf) and is_fixed(leaf.shape) and not _is_image_list(leaf)
        return len(field.default) > 0 and (is_decoded or _is_list(leaf))
    return not _is_image_list(leaf) or is_fixed(leaf.shape[1:])


def _needs_key_test(field: Field) -> bool:
    """Whether it has a default, and may also be present with no values."""
    is_varying = isinstance(field, Steps) or not is_fixed(_stored_shape(leaf_of(field)))
    return is_varying and _has_default_in_code(field)


def _default(field: Field) -> str:
    leaf = leaf_of(field)
    if not isinstance(field, Steps):
        value = _constant(_as_array(field.default, leaf), leaf)
        if np.ndim(field.default) or not leaf.shape:
            return value
        return f"tf.fill({_least_shape(leaf)}, {value})"
    steps = [_fill(step, leaf) for step in field.default]
    if _are_steps_even(leaf):
        return _constant(np.stack(steps), leaf)
    values = _constant(np.concatenate([step.reshape(-1) for step in steps]), leaf)
    lengths = f"tf.constant({[step.size for step in steps]}, tf.int32)"
    return f"tf.RaggedTensor.from_row_lengths({values}, {lengths})"


def _least_shape(leaf: Leaf) -> list[int]:
    """The shape that a scalar default fills."""
    return [size if isinstance(size, int) else 1 for size in leaf.shape]


def _as_array(default: object, leaf: Leaf) -> Values:
    return np.array(default, leaf.dtype if isinstance(leaf, Array | Image) else object)


def _fill(default: object, leaf: Leaf) -> Values:
    values = _as_array(default, leaf)
    return values if values.ndim else np.broadcast_to(values, _least_shape(leaf))


def _constant(values: Values, leaf: Leaf) -> str:
    if values.dtype.kind in "Mm":
        values = values.astype(np.int64)
    elif values.dtype.char == "g":
        values = values.astype(np.float64)
    items = ", ".join(map(_literal, values.reshape(-1).tolist()))
    return f"tf.constant([{items}], {_dtype(leaf)}, {list(values.shape)})"


def _literal(value: object) -> str:
    if isinstance(value, float | complex) and not np.isfinite(value):
        return f'{type(value).__name__}("{value}")'
    return ascii(value)


def _expression_or_empty(name: str, fields: Schema) -> str:
    field, leaf = fields[name], leaf_of(fields[name])
    key = quoted(stored_key(name, field))
    if isinstance(field, Steps):
        return _decoded_steps(f"steps[{key}]", leaf)
    stored = f"stored[{key}]"
    if _is_raw_list(leaf):
        return _decoded(f"tf.strings.reduce_join({stored})", leaf, fields)
    if not _may_be_empty(leaf):
        return _decoded(stored, leaf, fields)
    if _is_list(leaf) and len(leaf.shape) < 2:
        return _cast(stored, leaf)
    if _is_image_list(leaf):
        return stored
    present = _decoded(stored if _is_list(leaf) else f"{stored}[0]", leaf, fields)
    return (
        f"tf.cond(tf.size({stored}) > 0, lambda: {present}, lambda: tf.zeros([0], {_dtype(leaf)}))"
    )


def _decoded(stored: str, leaf: Leaf, fields: Schema) -> str:
    if isinstance(leaf, Image) and _is_image_list(leaf):
        return _decoded_steps(stored, leaf._replace(shape=leaf.shape[1:], default=None))
    if isinstance(leaf, Image):
        return _with_static_shape(_image(stored, leaf), leaf.shape)
    if leaf.encoding == "tensor":
        return _with_static_shape(f"tf.io.parse_tensor({stored}, {_dtype(leaf)})", leaf.shape)
    if _is_list(leaf):
        is_flat = len(leaf.shape) < 2 and not any(isinstance(size, str) for size in leaf.shape)
        is_shaped = is_flat or (is_fixed(leaf.shape) and not _may_be_empty(leaf))
        return _cast(stored if is_shaped else _reshaped(stored, leaf.shape, fields), leaf)
    if _dtype(leaf) == "tf.string":
        return stored
    return _reshaped(_raw(stored, _dtype(leaf)), leaf.shape, fields)


def _decoded_steps(stored: str, leaf: Leaf) -> str:
    """Encoded steps that differ in shape cannot be stacked, so they stay encoded."""
    if _is_list(leaf):
        return _cast(stored, leaf)
    if not _are_steps_even(leaf) or not is_fixed(leaf.shape) or _is_image_list(leaf):
        return stored
    step = _decoded("value", leaf, {})
    if step == "value":
        return stored
    signature = f"tf.TensorSpec({list(leaf.shape)}, {_dtype(leaf)})"
    return f"tf.map_fn(lambda value: {step}, {stored}, fn_output_signature={signature})"


def _cast(values: str, leaf: Leaf) -> str:
    return values if _dtype(leaf) == _stored_dtype(leaf) else f"tf.cast({values}, {_dtype(leaf)})"


def _raw(value: str, dtype: str) -> str:
    if dtype in _RAW_STAND_INS:
        return f"tf.bitcast({_raw(value, _RAW_STAND_INS[dtype])}, {dtype})"
    return f"tf.io.decode_raw({value}, {dtype})"


def _image(value: str, image: Image) -> str:
    channels = (*image.shape, 1)[2]
    options = f"channels={channels if channels in (1, 3, 4) else 0}"
    if image.format == "jpeg" and channels != 4:
        pixels = f'tf.io.decode_jpeg({value}, {options}, dct_method="INTEGER_ACCURATE")'
    else:
        options += f", dtype={_dtype(image)}, expand_animations=False"
        pixels = f"tf.io.decode_image({value}, {options})"
    return f"{pixels}[..., 0]" if len(image.shape) == 2 else pixels


def _with_static_shape(tensor: str, shape: Shape) -> str:
    return f"tf.ensure_shape({tensor}, {[n if isinstance(n, int) else None for n in shape]})"


def _reshaped(values: str, shape: Shape, fields: Schema) -> str:
    def size(dimension: int | str | None) -> str:
        if not isinstance(dimension, str):
            return "-1" if dimension is None else str(dimension)
        stored = f"stored[{quoted(stored_key(dimension, fields[dimension]))}]"
        is_lone = _may_be_empty(fields[dimension]) and not is_list(dimension)
        return f"{stored}[0]" if is_lone else stored

    def is_list(dimension: int | str | None) -> bool:
        return isinstance(dimension, str) and bool(leaf_of(fields[dimension]).shape)

    if not any(map(is_list, shape)):
        return f"tf.reshape({values}, [{', '.join(map(size, shape))}])"
    parts = (
        size(dimension) if is_list(dimension) else f"[{size(dimension)}]" for dimension in shape
    )
    return f"tf.reshape({values}, tf.concat([{', '.join(parts)}], 0))"
