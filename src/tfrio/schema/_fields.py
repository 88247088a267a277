"""The fields of a schema, which say what a feature means and how it is stored.

A field is only a description. `_example/encode` and `_example/decode` do the converting.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from tfrio._limits import MAX_ARRAY_BYTES, MAX_IMAGE_PIXELS, MAX_RANK
from tfrio.errors import LimitError, SchemaError
from tfrio.schema._casting import cast_value, check_is_numpy_dtype
from tfrio.schema._message_classes import (
    MessageClass,
    Recipe,
    is_message_class,
    load_class,
    make_portable,
)

Shape: TypeAlias = tuple[int | str | None, ...]
ShapeLike: TypeAlias = int | Sequence[int | str | None]


class Field:
    """What all fields share. They are immutable, and equal when their arguments are."""

    _PARAMETERS: ClassVar[dict[str, Any]]  # each argument's default
    default: Any
    optional: bool
    key: str | None

    def _set(self, default: Any, optional: bool, key: str | None, **own: Any) -> None:
        if not isinstance(optional, bool) or not isinstance(key, str | None):
            raise SchemaError("optional must be True or False, and key a string")
        check_text("a key", key or "")
        vars(self).update(own, optional=optional, key=key)
        vars(self)["default"] = None if default is None else self._checked_default(default)

    def _checked_default(self, default: Any) -> Any:
        raise NotImplementedError

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**{**vars(self), **changes})

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a field cannot be changed: make a new one")

    def __repr__(self) -> str:
        usual = {**self._PARAMETERS, "default": None, "optional": False, "key": None}
        words = []
        for name, value in vars(self).items():
            if name not in usual or (
                value is not None if usual[name] is None else value != usual[name]
            ):
                is_positional = name in ("field", "shape") or name not in usual
                words.append(_literal(value) if is_positional else f"{name}={_literal(value)}")
        return f"{type(self).__name__}({', '.join(words)})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))


class Array(Field):
    """Numbers, booleans or times.

    A batch of n is an `(n, *shape)` array; a `Ragged` if only the first dimension varies; and
    otherwise an object array of arrays.

    Args:
        dtype: A numpy number type, bool, datetime64 or timedelta64.
        shape: One example's shape. A dimension is a size, None if it varies, or the name of the
            integer feature that holds it. A feature that holds several values stands for that
            many dimensions.
        encoding: "list" (an int64_list or float_list), "raw" (little-endian bytes in C order) or
            "tensor" (as `tf.io.serialize_tensor` writes). With None, reading accepts a list or raw
            bytes, and writing picks an encoding that loses nothing.
        default: What a missing feature reads as. A scalar fills the shape.
        optional: A missing feature reads as None, or in a batch as a masked or invalid row.
        key: The stored key, if it is not the name in the schema.
        wall_clock: The times are what a clock shows, in no zone. Spark reads them as timestamp_ntz,
            and other times as instants in UTC.
    """

    _PARAMETERS: ClassVar = {"shape": (), "encoding": None, "wall_clock": False}
    dtype: np.dtype[Any]
    shape: Shape
    encoding: str | None
    wall_clock: bool

    def __init__(
        self,
        dtype: DTypeLike,
        shape: ShapeLike = (),
        encoding: str | None = None,
        *,
        default: Any = None,
        optional: bool = False,
        key: str | None = None,
        wall_clock: bool = False,
    ) -> None:
        item = _checked_dtype(dtype)
        dims = _checked_shape(shape, item.itemsize)
        _check_choice("encoding", encoding, (None, "list", "raw", "tensor"))
        if encoding == "list" and item.kind == "c":
            raise SchemaError('complex numbers have no list encoding: use "raw" or "tensor"')
        if encoding == "tensor" and (item.kind in "Mm" or item.char in "gG"):
            raise SchemaError(f'TensorFlow has no tensors of {item}: use "raw"')
        _check_deducible(dims, encoding)
        if not isinstance(wall_clock, bool):
            raise SchemaError(f"wall_clock must be True or False, not {wall_clock!r:.60}")
        if wall_clock and item.kind != "M":
            raise SchemaError(f"wall_clock is for datetime64, not {item}")
        own = {"dtype": item, "shape": dims, "encoding": encoding, "wall_clock": wall_clock}
        self._set(default, optional, key, **own)

    def _checked_default(self, default: Any) -> Any:
        return _fitted_default(cast_value(default, self.dtype).view(self.dtype), self.shape)


class _Strings(Field):
    _PARAMETERS: ClassVar = {"shape": (), "encoding": None}
    _TYPE: ClassVar[type]
    shape: Shape
    encoding: str | None

    def __init__(
        self,
        shape: ShapeLike = (),
        encoding: str | None = None,
        *,
        default: Any = None,
        optional: bool = False,
        key: str | None = None,
    ) -> None:
        dims = _checked_shape(shape, 8)
        _check_choice("encoding", encoding, (None, "list", "tensor"))
        _check_deducible(dims, encoding)
        self._set(default, optional, key, shape=dims, encoding=encoding)

    def _checked_default(self, default: Any) -> Any:
        values = np.array(default, object)
        for index, value in np.ndenumerate(values):
            if isinstance(value, str):
                check_text("the default", value)
            if isinstance(value, str) and self._TYPE is bytes:
                values[index] = value.encode()
            elif not isinstance(value, self._TYPE):
                raise SchemaError(f"the default must be {self._TYPE.__name__}, not {value!r}")
        return _fitted_default(values, self.shape)


class Bytes(_Strings):
    """Byte strings: `bytes` for one example, and an object array or `Ragged` for a batch.

    `encoding` is "list" (a bytes_list) or "tensor". The other arguments are as for `Array`.
    """

    _TYPE = bytes


class Text(_Strings):
    """UTF-8 text: `str` for one example, and an object array or `Ragged` for a batch.

    `encoding` is "list" (a bytes_list) or "tensor". The other arguments are as for `Array`.
    """

    _TYPE = str


class Image(Field):
    """Encoded images, given and returned as arrays.

    Bytes that are already an encoded image are stored untouched. Reading detects each file's
    format, and converts to the declared channels. A batch is one array if the shape is fixed, and
    otherwise an object array of arrays.

    Args:
        shape: `(height, width, channels)`, with None for what varies. `(height, width)` is grey
            with no channel axis. A fourth, leading dimension makes a list of images.
        format: "png" or "jpeg": how arrays are encoded.
        dtype: "uint8", or "uint16" for 16-bit grey PNG.
        quality: JPEG quality from 1 to 100; 95 by default, as in TensorFlow.
        indices: Read a palette image's indices, or a grey image's values, as they are stored. This
            is for masks of class ids. The result has one channel.
        resize: Scale each image to the declared height and width as it is read. "stretch" scales
            each side separately. "crop" keeps the proportions and takes the centre. Images of any
            size can then be written, and are stored at that size.
        default, optional, key: As for `Array`.
    """

    _PARAMETERS: ClassVar = {
        "shape": (None, None, None),
        "format": "png",
        "dtype": np.dtype("uint8"),
        "quality": None,
        "indices": False,
        "resize": None,
    }
    shape: Shape
    format: str
    dtype: np.dtype[Any]
    quality: int | None
    indices: bool
    resize: str | None

    def __init__(
        self,
        shape: ShapeLike = (None, None, None),
        format: str = "png",
        dtype: DTypeLike = "uint8",
        quality: int | None = None,
        *,
        indices: bool = False,
        resize: str | None = None,
        default: Any = None,
        optional: bool = False,
        key: str | None = None,
    ) -> None:
        item = _checked_dtype(dtype)
        dims = _checked_shape(shape, item.itemsize)
        format = str(format).lower().replace("jpg", "jpeg")
        _check_choice("format", format, ("png", "jpeg"))
        _check_choice("an image's dtype", item.name, ("uint8", "uint16"))
        is_one_name = len(dims) == 1 and isinstance(dims[0], str)
        if not 2 <= len(dims) <= 4 and not is_one_name:
            raise SchemaError(f"an image's shape is (height, width, channels), not {dims}")
        if len(dims) > 2 and isinstance(dims[-1], int):
            _check_choice("an image's channels", dims[-1], (1, 2, 3, 4))
        if format == "jpeg" and item != np.uint8:
            raise SchemaError("JPEG holds uint8 only")
        if quality is not None and (format != "jpeg" or quality not in range(1, 101)):
            raise SchemaError('quality is from 1 to 100, and needs format="jpeg"')
        if not isinstance(indices, bool):
            raise SchemaError(f"indices must be True or False, not {indices!r:.60}")
        if indices and len(dims) > 2 and isinstance(dims[-1], int) and dims[-1] != 1:
            raise SchemaError(f"indices=True gives one channel, not {dims[-1]}")
        _check_choice("resize", resize, (None, "stretch", "crop"))
        sides = dims[-3:][:2]
        if resize and not all(isinstance(side, int) and side > 0 for side in sides):
            raise SchemaError(f"resize needs a height and a width to scale to, not {sides}")
        if resize and math.prod(cast("tuple[int, ...]", sides)) > MAX_IMAGE_PIXELS:
            raise LimitError(f"the shape {dims} is past the limit of {MAX_IMAGE_PIXELS} pixels")
        own = {"shape": dims, "format": format, "dtype": item, "quality": quality and int(quality)}
        self._set(default, optional, key, **own, indices=indices, resize=resize)

    def _checked_default(self, default: Any) -> Any:
        return _fitted_default(cast_value(default, self.dtype), self.shape)


class Steps(Field):
    """A SequenceExample's feature list: one value of `field` for each step.

    One example is a `(steps, ...)` array, or a `Ragged` if the steps differ in length. A batch is a
    `Ragged` of those.

    Args:
        field: What one step holds.
        default: The steps that a missing list reads as, usually `[]`.
        optional, key: As for `Array`.
    """

    _PARAMETERS: ClassVar = {}
    field: Array | Bytes | Text | Image

    def __init__(
        self,
        field: Array | Bytes | Text | Image,
        *,
        default: Any = None,
        optional: bool = False,
        key: str | None = None,
    ) -> None:
        if not isinstance(field, Array | Bytes | Text | Image):
            raise SchemaError(f"a step is an Array, Bytes, Text or Image, not {field!r:.60}")
        if field.key is not None:
            raise SchemaError("give key= to Steps, not to the field inside it")
        self._set(default, optional, key, field=field)

    def _checked_default(self, default: Any) -> Any:
        if not isinstance(default, list | tuple) and not np.ndim(default):
            raise SchemaError("the default of Steps is a list of steps")
        return [self.field._checked_default(step) for step in default]


class Message(Field):
    """The whole record, for files that hold something other than Examples.

    It is its schema's only field, and no manifest stores it. A batch is an object array.

    Args:
        cls: The protobuf class that parses each record. With None, a record is given as `bytes`.
    """

    _PARAMETERS: ClassVar = {"cls": None}
    cls: type[Any] | None

    def __init__(self, cls: type[Any] | None = None) -> None:
        if cls is not None and not is_message_class(cls):
            raise SchemaError(f"Message takes a protobuf class or None, not {cls!r:.60}")
        self._set(None, False, None, cls=cls, _portable=cls and make_portable(cls))

    def __repr__(self) -> str:
        return "Message()" if self.cls is None else f"Message({self.cls.DESCRIPTOR.full_name})"

    def __reduce__(self) -> tuple[object, ...]:
        return _load_message, (vars(self)["_portable"],)


def _load_message(portable: MessageClass | Recipe | None) -> Message:
    return Message(None if portable is None else load_class(portable))


Leaf: TypeAlias = Array | Bytes | Text | Image
Schema: TypeAlias = dict[str, Field]


def checked_schema(schema: Mapping[str, Any]) -> Schema:
    """A copy of a user's schema, checked."""
    if not isinstance(schema, Mapping):
        raise SchemaError(f"a schema is a dict of fields or a JSON file's path, not {schema!r:.60}")
    for name, field in schema.items():
        if not isinstance(name, str):
            raise SchemaError(f"a feature's name must be a string, not {name!r}")
        check_text("a feature's name", name)
        if not isinstance(field, Field):
            raise SchemaError(
                f'expected a field such as tfrio.Array("int64"), not {field!r:.60}', feature=name
            )
        if isinstance(field, Message) and len(schema) > 1:
            cause = "a Message is the whole record, so it must be the schema's only field"
            raise SchemaError(cause, feature=name)
    return dict(schema)


def find_message(schema: Mapping[str, Field] | None) -> tuple[str, Message] | None:
    """Return the name and the field of a schema's `Message`, if it has one."""
    for name, field in (schema or {}).items():
        return (name, field) if isinstance(field, Message) else None
    return None


def check_text(what: str, text: str) -> None:
    """Refuse a string with half of a surrogate pair in it, which no record can hold."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise SchemaError(f"{what} must be valid Unicode, not {text!a:.60}") from None


def stored_key(name: str, field: Field) -> str:
    """The key under which the feature `name` is stored."""
    return name if field.key is None else field.key


def leaf_of(field: Field) -> Leaf:
    """Return the field itself, or for `Steps` the field of one step.

    Everything that needs a dtype or a shape comes here, so this is where a `Message` is refused.
    """
    leaf = field.field if isinstance(field, Steps) else field
    if not isinstance(leaf, Array | Bytes | Text | Image):
        raise SchemaError(
            f"this needs features with types and shapes, but {field!r} is the whole record: "
            "loop over the dataset, and take the values that you need from each message"
        )
    return leaf


def replace_leaf(field: Field, **changes: Any) -> Field:
    """A copy of the field with other arguments. For `Steps`, they go to the field of one step."""
    leaf = leaf_of(field)._replace(**changes)
    return field._replace(field=leaf) if isinstance(field, Steps) else leaf


def undecoded(schema: Schema) -> Schema:
    """The schema with `Bytes` in place of each `Image`, so that reading gives the encoded files."""
    return {name: undecoded_field(field) for name, field in schema.items()}


def undecoded_field(field: Field) -> Field:
    """`undecoded`, for one field."""
    if isinstance(field, Message):
        return field
    leaf = leaf_of(field)
    if not isinstance(leaf, Image):
        return field
    is_optional = field.optional or field.default is not None
    if isinstance(field, Steps):
        return field._replace(field=undecoded_field(leaf), optional=is_optional, default=None)
    return Bytes(leaf.shape[:-3], optional=is_optional, key=field.key)


def is_fixed(shape: Shape) -> bool:
    """Whether every dimension is a size."""
    return all(isinstance(size, int) for size in shape)


def named_sizes(shape: Shape) -> list[str]:
    """The features that the shape names."""
    return [size for size in shape if isinstance(size, str)]


def fits_shape(actual: tuple[int, ...], shape: Shape) -> bool:
    """Whether an array's shape agrees with every fixed dimension."""
    return len(actual) == len(shape) and all(
        found == size for found, size in zip(actual, shape, strict=True) if isinstance(size, int)
    )


def is_deducible(shape: Shape) -> bool:
    """Whether the number of values is enough to work out the size of every `None` dimension."""
    unknown = shape.count(None)
    return unknown == 0 or (unknown == 1 and 0 not in shape)


def _check_deducible(shape: Shape, encoding: str | None) -> None:
    if encoding in ("list", "raw") and not is_deducible(shape):
        raise SchemaError(
            f"the shape {shape} cannot be worked out from the number of values: use "
            'encoding="tensor", or name the features that hold the sizes'
        )


def _check_choice(what: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise SchemaError(f"{what} must be one of {choices}, not {value!r:.60}")


def _checked_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        item: np.dtype[Any] = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        raise SchemaError(f"{dtype!r:.60} is not a numpy dtype") from None
    check_is_numpy_dtype(item)
    if dtype is None or item.kind not in "biufcMm":
        raise SchemaError(
            f"an Array holds numbers, not {dtype!r:.60}: use Bytes or Text for strings"
        )
    if item.kind in "Mm" and np.datetime_data(item)[0] == "generic":
        raise SchemaError(f'give the unit, as in "{item}[s]"')
    return np.dtype(item.name)  # native byte order, and one spelling for each type


def _checked_shape(shape: ShapeLike, itemsize: int) -> Shape:
    dims = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if len(dims) > MAX_RANK:
        raise LimitError(f"a shape of {len(dims)} dimensions is past the limit of {MAX_RANK}")
    checked: list[int | str | None] = []
    for size in dims:
        if size is None:
            checked.append(size)
        elif isinstance(size, str):
            check_text("a feature's name", size)
            checked.append(size)
        elif isinstance(size, int | np.integer) and not isinstance(size, bool) and size >= 0:
            checked.append(int(size))
        else:
            raise SchemaError(f"a dimension is a size, None or a feature's name, not {size!r:.60}")
    if (
        math.prod(size or 1 for size in checked if isinstance(size, int)) * itemsize
        > MAX_ARRAY_BYTES
    ):
        raise LimitError(f"the shape {dims} is past the limit of {MAX_ARRAY_BYTES} bytes")
    return tuple(checked)


def _fitted_default(default: Any, shape: Shape) -> Any:
    """The default as a scalar if it is one, and otherwise as a read-only array of the shape."""
    least = [size if isinstance(size, int) else 0 for size in shape]
    if default.ndim and default.size == math.prod(least):  # a flat list of every value, or `[]`
        default = default.reshape(least)
    elif default.ndim and not fits_shape(default.shape, shape):
        raise SchemaError(f"a default of shape {default.shape} does not fit {shape}")
    if default.ndim == 0:
        return default[()]
    default = default.copy()
    default.flags.writeable = False
    return default


def _literal(value: Any) -> str:
    """Python source for an argument."""
    if isinstance(value, np.dtype):
        value = value.name
    elif isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "Mm":
            value = value.astype(str if value.dtype.kind == "M" else np.int64)
        elif value.dtype.char in "gG":
            value = value.astype(float if value.dtype.kind == "f" else complex)
        value = value.tolist()
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, float | complex) and not np.isfinite(value):
        return f'{type(value).__name__}("{value}")'
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and '"' not in text else text
