"""Converting single values to feature lists.

Each value is checked and copied into a *cell* at once, so that a bad one fails in the call that
gave it and the caller can reuse its buffers. Later, `gather` joins the cells of a block. A cell is:

    for a scalar in a number list    an int or float
    for any other number list        the bytes of its int64 or float32 values
    for a raw array or a tensor      bytes
    for strings                      bytes, or a list of them if the shape is not ()
    for an image                     its file or its pixels, or a list of those for several
    for a feature list               a list of its steps' cells

None is a missing feature, and b"" is an empty list of any of these.

`to_cell` takes any value. The *shortcuts* at the end each serve one field and one type of value,
and are many times faster. A shortcut returns None unless the value plainly fits. The caller then
uses `to_cell`, after widening the field if need be.
"""

from __future__ import annotations

import array
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from tfrio._columns import insert_missing, is_masked, ragged_of_width, rows_of
from tfrio._example.encode.from_columns import leaves_out_nat, stored_numbers
from tfrio._example.encode.serialise import joined
from tfrio._example.feature_lists import (
    BYTES,
    NUMBER_DTYPES,
    Lists,
    StepLists,
    list_kind,
    written_kind,
)
from tfrio._example.images import (
    THREADED_PIXEL_BYTES,
    check_decodable,
    check_encodable,
    check_size,
    encode_image,
    encode_palette_image,
    indices_of,
    is_pillow_image,
    open_image,
    pixels_of,
    translate_pillow_errors,
)
from tfrio._example.tensors import encode_tensor
from tfrio._limits import MAX_RANK
from tfrio._row_errors import BadRows
from tfrio._threads import map_ahead
from tfrio._wire.ranges import Values, object_array, offsets_from_lengths
from tfrio.errors import SchemaError
from tfrio.ragged import Ragged
from tfrio.schema._casting import PART_MASKED, as_array, cast_value, from_tensor, integer_range
from tfrio.schema._fields import (
    Array,
    Bytes,
    Field,
    Image,
    Shape,
    Steps,
    Text,
    fits_shape,
    is_fixed,
    leaf_of,
    named_sizes,
)

Cell: TypeAlias = Any

EMPTY_LIST = b""
BYTES_TYPES = (bytes, bytearray, memoryview)
_MAY_HOLD_BUFFERS = (list, tuple, bytearray, memoryview)

_SHORT_STRING = 256  # joining strings this short is quicker than adding up their lengths


class EncodedImage(bytes):
    """Bytes that are known to be an encoded image, so that their inferred field is an `Image`."""


def without_tensors(value: Any, depth: int = 0) -> Any:
    """The value, with numpy arrays in place of other libraries' tensors, also inside lists."""
    if isinstance(value, list | tuple):
        first = value[0] if value and depth < MAX_RANK else None
        is_changed = without_tensors(first, depth + 1) is not first if first is not None else False
        return [without_tensors(item, depth + 1) for item in value] if is_changed else value
    if isinstance(value, np.generic):
        from_tensor(value)  # checks the dtype
    elif hasattr(value, "__array__") and not isinstance(value, Ragged):
        return from_tensor(value)
    return value


def unmasked(value: Any) -> Any:
    """A masked value's data, or None if all of it is masked."""
    if not is_masked(value):
        return value
    mask = np.ma.getmaskarray(value)
    if mask.any() and not mask.all():
        raise SchemaError(PART_MASKED)
    return None if mask.any() else value.data


def as_objects(value: Any) -> Values:
    """A value as an object array. numpy alone would turn a bytearray into a row of numbers."""
    return as_array(_with_bytes(value), object)


def _with_bytes(value: Any) -> Any:
    if isinstance(value, list | tuple) and value and isinstance(value[0], _MAY_HOLD_BUFFERS):
        return list(map(_with_bytes, value))
    return bytes(value) if isinstance(value, bytearray | memoryview) else value


def to_cell(field: Field, value: Any) -> Cell:
    """The cell for a value that is not None. Raises a `SchemaError` if it does not fit."""
    if isinstance(field, Steps):
        return [_step_cell(field.field, step) for step in _sequence(value, "steps")]
    if isinstance(field, Array):
        return _array_cell(field, value)
    if isinstance(field, Bytes | Text):
        return _strings_cell(field, value)
    assert isinstance(field, Image)
    if len(field.shape) < 4:
        return _image_cell(field, field.shape, value)
    images = [_image_cell(field, field.shape[1:], image) for image in _sequence(value, "images")]
    _check_shape((len(images),), field.shape[:1])
    return images


def _sequence(value: Any, what: str) -> Any:
    if not isinstance(value, list | tuple | Ragged) and not getattr(value, "ndim", 0):
        raise SchemaError(f"expected a list of {what}, found {value!r:.40}")
    return rows_of(value)


def _step_cell(field: Field, step: Any) -> Cell:
    if step is None and not field.optional and field.default is None:
        raise SchemaError("a step is None, and the field of a step is not optional=True")
    return None if step is None else to_cell(field, step)


def _check_shape(found: tuple[int, ...], shape: Shape) -> None:
    if not fits_shape(found, shape):
        raise SchemaError(f"expected the shape {shape}, found {found}")


def _fitted(array: Values, shape: Shape) -> Values:
    """The array, checked. `[]` stands for no items of any shape."""
    if array.shape == (0,) and len(shape) > 1 and not isinstance(shape[0], int):
        return array.reshape([size if isinstance(size, int) else 0 for size in shape])
    if not (named_sizes(shape) and array.ndim > len(shape)):  # `sizes.py` has checked those
        _check_shape(array.shape, shape)
    return array


def _array_cell(field: Array, value: Any) -> Cell:
    array = _fitted(cast_value(value, field.dtype), field.shape)
    if field.encoding == "tensor":
        return encode_tensor(array)
    if leaves_out_nat(field) and np.isnat(array):
        return None
    try:
        numbers = stored_numbers(field, array)
    except BadRows as bad:
        raise bad.explain(0) from None
    return numbers.item() if field.encoding == "list" and not field.shape else numbers.tobytes()


def _string(field: Bytes | Text, value: Any) -> bytes:
    try:
        if isinstance(value, str):
            return value.encode()
        if not isinstance(value, (*BYTES_TYPES, np.void)):
            raise SchemaError(f"expected {type(field).__name__.lower()}, found {value!r:.40}")
        string = bytes(memoryview(value))  # type: ignore[arg-type]
        if isinstance(field, Text):
            string.decode()
    except (UnicodeDecodeError, UnicodeEncodeError) as error:
        raise SchemaError(f"the text is not valid Unicode ({error.reason})") from None
    return string


def _strings_cell(field: Bytes | Text, value: Any) -> Cell:
    items = _fitted(as_objects(value), field.shape)
    strings = [_string(field, item) for item in items.flat]
    if field.encoding == "tensor":
        return encode_tensor(object_array(strings).reshape(items.shape))
    return strings if field.shape else strings[0]


def _image_cell(field: Image, shape: Shape, value: Any) -> Cell:
    if len(shape) < 3 and named_sizes(shape):
        # A name may stand for several dimensions, which `sizes.py` checks.
        shape = (None, None, None)
    size: Any = (None, None) if field.resize else shape[:2]
    channels = 1 if field.indices or len(shape) == 2 else shape[2]
    if is_pillow_image(value):
        with translate_pillow_errors():  # Pillow reads an opened file only now
            value = _from_pillow(field, value)
        # Like a file, it keeps its channels until it is read.
        channels = 1 if field.indices else None
    if isinstance(value, BYTES_TYPES):
        file = bytes(value)
        with open_image(file) as image:
            check_decodable(image, file, size, field.dtype, field.indices)
        return file
    pixels = as_array(value)
    if pixels.dtype.kind not in "iu":
        found = "text: pass a file's bytes" if isinstance(value, str) else pixels.dtype
        raise SchemaError(f"an image's pixels are {field.dtype}, not {found}")
    pixels = cast_value(pixels, field.dtype)
    pixels = pixels[..., np.newaxis] if pixels.ndim == 2 else pixels
    if pixels.ndim == 3 and fits_shape(pixels.shape, (None, None, channels)):
        check_size(pixels.shape[:2], size)
    _check_shape(pixels.shape, (*size, channels))
    check_encodable(pixels.shape, field.dtype, field.format)
    return pixels.copy()


def _from_pillow(field: Image, image: Any) -> Values | bytes:
    """A Pillow image's pixels. A palette image becomes a PNG file at once, to keep its indices."""
    if getattr(image, "is_animated", False) and image.format != "MPO":
        raise SchemaError(
            f"the {image.format} image has several frames, and only one would be kept: write the "
            "file's bytes as Bytes(), or image.copy() for the current frame"
        )
    if image.mode == "P" and (field.indices or (field.format == "png" and field.dtype == np.uint8)):
        return encode_palette_image(image)
    return indices_of(image) if field.indices and image.mode == "1" else pixels_of(image)


def weight(cell: Cell) -> int:
    """About how many bytes a cell holds."""
    if type(cell) is list:
        if cell and type(cell[0]) is bytes and len(cell[0]) < _SHORT_STRING:
            with suppress(TypeError):  # a step may be None
                return len(b"".join(cell)) + 8 * len(cell)
        return sum(map(weight, cell)) + 8 * len(cell)
    return len(cell) if type(cell) is bytes else getattr(cell, "nbytes", 8)


def gather(field: Field, cells: list[Cell], threads: int) -> Lists | StepLists:
    """The feature lists for one feature's cells."""
    valid = None
    if any(cell is None for cell in cells) if isinstance(leaf_of(field), Image) else None in cells:
        valid = np.array([cell is not None for cell in cells])
    if isinstance(field, Steps):
        steps = gather(field.field, [step for cell in cells for step in cell or ()], threads)
        assert isinstance(steps, Lists)
        return StepLists(steps, offsets_from_lengths([len(cell or ()) for cell in cells]), valid)
    if valid is None:
        return _gather_present(field, cells, threads)
    lists = _gather_present(field, [cell for cell in cells if cell is not None], threads)
    return Lists(lists.kind, insert_missing(lists.rows, ~valid))


def _gather_present(field: Field, cells: list[Cell], threads: int) -> Lists:
    leaf, kind = leaf_of(field), written_kind(field)
    if isinstance(leaf, Image):
        is_single = len(leaf.shape) < 4
    else:
        is_single = not leaf.shape or leaf.encoding != "list"
    values: Any
    if kind != BYTES:
        dtype = NUMBER_DTYPES[kind]
        values = np.array(cells, dtype) if is_single else np.frombuffer(b"".join(cells), dtype)
    else:
        strings = cells if is_single else list(chain.from_iterable(cells))
        values = joined(_encoded(leaf, strings, threads) if isinstance(leaf, Image) else strings)
    if is_single:
        return Lists(kind, ragged_of_width(values, len(cells), 1))
    counts = np.fromiter(map(len, cells), np.int64, len(cells))
    return Lists.of_counts(kind, values, counts if kind == BYTES else counts // values.itemsize)


def _encoded(field: Image, images: list[Cell], threads: int) -> list[bytes]:
    def encode(image: Cell) -> bytes:
        return image if type(image) is bytes else encode_image(image, field.format, field.quality)

    pixel_bytes = sum(getattr(image, "nbytes", 0) for image in images)
    is_large = pixel_bytes > THREADED_PIXEL_BYTES * len(images)
    return list(map_ahead(encode, images, threads if is_large else 1))


Shortcut = Callable[[Any], Cell]

_EXACT_FLOAT32 = 2.0**23  # below this, float32 keeps a number's whole part


def no_shortcut(value: Any) -> None:
    return None


def shortcut(field: Field, value_type: type) -> Shortcut:
    """The shortcut for values of exactly this type."""
    found = None
    if isinstance(field, Steps):
        found = _for_steps(field, value_type)
    elif isinstance(field, Bytes | Text) and field.encoding == "list":
        found = _for_strings(field, value_type)
    elif isinstance(field, Array) and field.encoding != "tensor":
        if value_type is np.float64 and field.dtype == np.float32 and field.encoding == "list":
            found = _for_python(field, float)
        elif value_type is np.ndarray or issubclass(value_type, np.generic):
            found = _for_numpy(field, value_type)
        elif field.encoding == "list":
            found = _for_python(field, value_type)
    return found or no_shortcut


def _for_steps(field: Steps, value_type: type) -> Shortcut | None:
    step = field.field
    by_type: Callable[[type], Shortcut] = cache(partial(shortcut, step))

    def one_by_one(steps: Any) -> Cell:
        cells = [by_type(type(value))(value) for value in steps]
        return None if None in cells else cells

    if value_type is not np.ndarray:
        return one_by_one if value_type in (list, Ragged) else None
    if not isinstance(step, Array) or step.encoding == "tensor" or not is_fixed(step.shape):
        return lambda steps: one_by_one(steps) if steps.ndim else None
    flat_bytes = shortcut(step._replace(shape=(None, *step.shape), default=None), value_type)

    def together(steps: Any) -> Cell:
        content = flat_bytes(steps)
        if not content:
            return None
        if not step.shape and step.encoding == "list":
            return np.frombuffer(content, NUMBER_DTYPES[list_kind(step.dtype)]).tolist()
        return np.frombuffer(content, f"V{len(content) // len(steps)}").tolist()

    return together if 0 not in step.shape else None


def _for_strings(field: Bytes | Text, value_type: type) -> Shortcut | None:
    item_type = bytes if isinstance(field, Bytes) else str

    def one(value: Any) -> Cell:
        try:
            return value.encode()
        except UnicodeError:
            return None

    def several(values: list[Any]) -> Cell:
        if not set(map(type, values)) <= {item_type}:
            return None
        try:
            return list(values if item_type is bytes else map(str.encode, values))
        except UnicodeError:
            return None

    if not field.shape and value_type is item_type:
        return bytes if item_type is bytes else one
    if field.shape == (None,) and value_type is np.ndarray:
        return lambda values: (
            several(values.tolist()) if values.ndim == 1 and values.dtype.kind in "OSU" else None
        )
    return several if field.shape == (None,) and value_type is list else None


def _for_python(field: Array, value_type: type) -> Shortcut | None:
    if not field.shape and value_type in (int, bool) and field.dtype.kind in "biu":
        low, high = integer_range(field.dtype)
        high = min(high, 2**63 - 1)
        return lambda value: value if low <= value <= high else None
    if not field.shape and value_type in (int, float) and field.dtype == np.float32:
        return lambda value: value if -_EXACT_FLOAT32 < value < _EXACT_FLOAT32 else None
    if (
        field.shape != (None,)
        or value_type is not list
        or field.dtype.name not in ("int64", "float32")
    ):
        return None
    is_float = field.dtype.kind == "f"

    def several(values: list[Any]) -> Cell:
        try:
            if not is_float:
                return array.array("q", values).tobytes()
            if values and type(values[0]) not in (int, float):
                return None
            numbers = np.frombuffer(array.array("f", values), np.float32)
        except (TypeError, OverflowError):
            return None
        return numbers.tobytes() if np.abs(numbers).max(initial=0) < _EXACT_FLOAT32 else None

    return several


def _for_numpy(field: Array, value_type: type) -> Shortcut | None:
    dtype, shape = field.dtype, field.shape
    stored = dtype.newbyteorder("<")
    if field.encoding == "raw" and dtype.kind == "b":
        return None  # in memory True can be any byte but 0, and it must be stored as 1
    if field.encoding == "list":
        stored = NUMBER_DTYPES[list_kind(dtype)]
        if not np.can_cast(dtype, stored) or dtype.kind in "Mm":
            return None
        if not shape:
            return (float if dtype.kind == "f" else int) if value_type is dtype.type else None
    is_open, rank, inner = shape[:1] == (None,), len(shape), shape[1:]

    def flat_bytes(value: Any) -> Cell:
        found = value.shape
        fits = len(found) == rank and found[1:] == inner if is_open else found == shape
        return value.astype(stored, copy=False).tobytes() if fits and value.dtype == dtype else None

    return flat_bytes
