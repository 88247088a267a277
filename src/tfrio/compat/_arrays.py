"""Making, reshaping and selecting from tensors. `name` is accepted and ignored throughout."""

from __future__ import annotations

import builtins
from typing import Any, NamedTuple

import numpy as np

from tfrio._wire.ranges import Values
from tfrio.compat._conversion import (
    STRING,
    Dense,
    Uneven,
    alike,
    array,
    as_dtype,
    check_kind,
    integers,
    sizes_of,
)
from tfrio.compat._tensor import Tensor, operation, tensor
from tfrio.compat._uneven import RaggedTensor, SparseTensor, fill_value
from tfrio.compat.errors import InvalidArgumentError

# Making tensors


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor of a copy of `value`. With `shape`, it is reshaped, or a lone value repeated."""
    values = array(value, dtype).copy()
    if shape is not None:
        sizes = sizes_of(np.ravel(shape))
        values = np.resize(values, sizes) if values.size == 1 else values.reshape(sizes)
    return tensor(values)


def convert_to_tensor(
    value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None
) -> Tensor:
    """`value` as a tensor."""
    if isinstance(value, Tensor) and dtype is not None and value.dtype != as_dtype(dtype):
        raise ValueError(f"the tensor is {value.dtype}, not {as_dtype(dtype)}: use cast")
    if dtype is None and dtype_hint is not None and not isinstance(value, Tensor):
        dtype = dtype_hint
    return constant(value, dtype)


def identity(input: Any, name: str | None = None) -> Any:
    """The same values."""
    return input if isinstance(input, SparseTensor | RaggedTensor) else constant(input)


def is_tensor(x: Any) -> bool:
    """Whether it is a dense, sparse or ragged tensor."""
    return isinstance(x, Dense | Uneven)


@operation
def fill(dims: Any, value: Any, name: str | None = None) -> Any:
    """A tensor of the shape `dims` that holds only `value`."""
    return np.full(sizes_of(np.ravel(dims)), array(value))


def zeros(shape: Any, dtype: Any = np.float32, name: str | None = None) -> Any:
    """A tensor of zeros, or of empty strings."""
    return fill(shape, fill_value(None, as_dtype(dtype)))


def ones(shape: Any, dtype: Any = np.float32, name: str | None = None) -> Any:
    """A tensor of ones."""
    return fill(shape, check_kind(np.ones((), as_dtype(dtype)), "biufc"))


def zeros_like(input: Any, dtype: Any = None, name: str | None = None) -> Any:
    """Zeros in the shape of `input`."""
    return zeros(array(input).shape, array(input).dtype if dtype is None else dtype)


def ones_like(input: Any, dtype: Any = None, name: str | None = None) -> Any:
    """Ones in the shape of `input`."""
    return ones(array(input).shape, array(input).dtype if dtype is None else dtype)


@operation
def range(
    start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = None
) -> Any:
    """Numbers from `start` up to `limit`, or from 0 up to `start`."""
    given = (0, start, delta) if limit is None else (start, limit, delta)
    parts = [array(part, None if isinstance(part, Tensor) else dtype) for part in given]
    if dtype is None:
        dtype = max((part.dtype for part in parts), key=lambda d: (d.kind == "f", d.itemsize))
    first, stop, step = (check_kind(part.astype(as_dtype(dtype)), "iuf") for part in parts)
    if not step or (first > stop if step > 0 else first < stop):
        raise ValueError(f"steps of {step} do not lead from {first} to {stop}")
    if step.dtype.kind != "f":
        return np.arange(int(first), int(stop), int(step), dtype=step.dtype)
    count = int(np.ceil((stop - first) / step))  # in their own precision, or it can be one too many
    return first + np.arange(count).astype(step.dtype) * step


@operation
def linspace(start: Any, stop: Any, num: Any, name: str | None = None) -> Any:
    """`num` evenly spaced numbers, with both ends."""
    first, last = alike(tensor(array(start)), stop)
    return np.linspace(
        first, last, int(num), dtype=first.dtype if first.dtype.kind == "f" else None
    )


def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """`on_value` (1) at each index along a new dimension, and `off_value` (0) elsewhere.

    An index outside `depth` gives only `off_value`. The dtype is theirs, or float32.
    """
    places = _as_indices(indices)
    if depth < 0 or (axis or 0) < -1:
        raise InvalidArgumentError("use a depth of 0 or more, and an axis of -1 or more")
    given = [array(value).dtype for value in (on_value, off_value) if value is not None]
    if dtype is None and len(set(given)) > 1:
        raise TypeError("on_value and off_value differ in dtype: use cast")
    dtype = [*given, np.float32][0] if dtype is None else dtype
    on = array(1 if on_value is None else on_value, dtype)
    off = array(0 if off_value is None else off_value, dtype)
    values = np.where(places[..., np.newaxis] == np.arange(int(depth)), on, off)
    return tensor(np.moveaxis(values, -1, -1 if axis is None else axis))


@operation
def sequence_mask(
    lengths: Any, maxlen: Any = None, dtype: Any = np.bool_, name: str | None = None
) -> Any:
    """For each length, a row that is true in that many places."""
    counts = array(lengths)
    width = counts.max(initial=0) if maxlen is None else maxlen
    if width < 0:
        raise ValueError(f"maxlen must be 0 or more, not {width}")
    return cast(np.arange(int(width)) < counts[..., np.newaxis], dtype)


# Dtypes


def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """`x` as another dtype. Floats become integers by dropping their fraction.

    A float beyond the range of an 8-bit or 16-bit integer becomes the nearest value in it, as
    in TensorFlow on x86-64. So a pixel that overshoots stays white.
    """
    if isinstance(x, SparseTensor):
        return x.with_values(cast(x.values, dtype))
    if isinstance(x, RaggedTensor):
        return x.with_flat_values(cast(x.flat_values, dtype))
    values, target = array(x), as_dtype(dtype)
    if (values.dtype == STRING) != (target == STRING):
        raise InvalidArgumentError("strings and numbers cannot be cast to each other")
    if values.dtype.kind == "c" and target.kind != "c":
        values = values.real
    if values.dtype.kind == "f" and target.kind in "iu" and target.itemsize <= 2:
        lowest, highest = np.iinfo(target).min, np.iinfo(target).max
        wide = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
        values = np.minimum(np.fmax(wide, lowest), highest)  # `fmax` also replaces NaN
    with np.errstate(all="ignore"):
        return tensor(np.asarray(values).astype(target, copy=False))


def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> Any:
    """As `cast`, but a value outside the dtype's range becomes the nearest one within it."""
    values, target = check_kind(array(value), "iuf"), as_dtype(dtype)
    source = values.dtype
    if source.kind != "f" and (target.kind == "f" or target == np.uint64):
        raise NotImplementedError(f"from {source} to {target}, use clip_by_value and cast")
    (own_low, own_high), (low, high) = _limits(source), _limits(target)
    ends = np.array([max(low, own_low), min(high, own_high)], source)
    if ends[1].item() > high:  # a float has rounded it up
        ends[1] = np.nextafter(ends[1], ends[0])
    return cast(np.clip(values, ends[0], ends[1]), target)


def _limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return np.iinfo(dtype).min, np.iinfo(dtype).max


@operation
def bitcast(input: Any, type: Any, name: str | None = None) -> Any:
    """The same bytes as another dtype. A last dimension is added or removed to fit."""
    values, target = np.array(array(input), order="C"), as_dtype(type)
    if target.itemsize > values.itemsize:
        return values.view(target).squeeze(-1)
    parts = values[..., np.newaxis].view(target)
    return parts if target.itemsize < values.itemsize else parts[..., 0]


def to_float(x: Any, name: str | None = None) -> Any:
    """TensorFlow 1's cast to float32."""
    return cast(x, np.float32)


def to_int32(x: Any, name: str | None = None) -> Any:
    """TensorFlow 1's cast to int32."""
    return cast(x, np.int32)


def to_int64(x: Any, name: str | None = None) -> Any:
    """TensorFlow 1's cast to int64."""
    return cast(x, np.int64)


# Shapes


def shape(input: Any, out_type: Any = np.int32, name: str | None = None) -> Tensor:
    """The shape of a tensor, as a tensor."""
    sizes = input.shape if isinstance(input, SparseTensor) else array(input).shape
    return tensor(np.array(sizes, as_dtype(out_type)))


def size(input: Any, out_type: Any = np.int32, name: str | None = None) -> Tensor:
    """The number of values."""
    dense = input.flat_values if isinstance(input, RaggedTensor) else input
    return tensor(np.prod(np.asarray(shape(dense)), dtype=out_type))


def rank(input: Any, name: str | None = None) -> Tensor:
    """The number of dimensions."""
    return constant(
        len(input.shape if isinstance(input, SparseTensor | RaggedTensor) else shape(input))
    )


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    """`x`, after a check that it has this shape, in which None stands for any size."""
    checked = tensor(array(x))
    operation(checked.set_shape)(shape)
    return checked


@operation
def reshape(tensor: Any, shape: Any, name: str | None = None) -> Any:
    """The same values in another shape, in which one size may be -1."""
    return array(tensor).reshape(sizes_of(np.ravel(shape), -1))


@operation
def transpose(a: Any, perm: Any = None, conjugate: bool = False, name: str | None = None) -> Any:
    """The dimensions in the order `perm`, or reversed."""
    values = array(a).transpose(integers(perm))
    return values.conj() if conjugate else values


@operation
def expand_dims(input: Any, axis: Any, name: str | None = None) -> Any:
    """With a new dimension of size 1."""
    return np.expand_dims(array(input), integers(axis))


@operation
def squeeze(input: Any, axis: Any = None, name: str | None = None) -> Any:
    """Without the dimensions of size 1, or without those in `axis`."""
    return array(input).squeeze(None if np.size(axis) == 0 else integers(axis))


@operation
def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Any:
    """Repeated along its dimensions of size 1, to fill `shape`."""
    return np.broadcast_to(array(input), sizes_of(shape)).copy()


# Joining and dividing


@operation
def stack(values: Any, axis: int = 0, name: str | None = None) -> Any:
    """Tensors of one shape and dtype, joined along a new dimension."""
    if not axis:
        return array(values)
    return np.stack(alike(*values), axis)


@operation
def concat(values: Any, axis: Any, name: str | None = None) -> Any:
    """Tensors of one dtype, joined along one of their dimensions."""
    if not isinstance(values, list | tuple):
        values = [values]
    if len(values) == 1:
        return array(values[0])
    return np.concatenate(alike(*values), int(axis))


@operation
def unstack(value: Any, num: int | None = None, axis: int = 0, name: str | None = None) -> Any:
    """A list of the slices along `axis`."""
    slices = list(tensor(np.moveaxis(array(value), axis, 0)))
    if num not in (None, len(slices)):
        raise ValueError(f"there are {len(slices)} slices, not {num}")
    return slices


@operation
def split(
    value: Any, num_or_size_splits: Any, axis: int = 0, num: Any = None, name: str | None = None
) -> Any:
    """A list of equal parts, or of parts of the given sizes, of which one may be -1."""
    values, sizes = array(value), np.array(num_or_size_splits, np.int64)
    if not sizes.ndim:
        return np.split(values, int(sizes), axis)
    sizes[sizes == -1] = values.shape[axis] - sizes[sizes != -1].sum()
    if sizes.sum() != values.shape[axis] or sizes.min() < 0:
        raise ValueError(f"the sizes {sizes} do not add up to {values.shape[axis]}")
    return np.split(values, sizes.cumsum()[:-1], axis)


@operation
def tile(input: Any, multiples: Any, name: str | None = None) -> Any:
    """The whole tensor, repeated along each dimension."""
    values = array(input)
    if values.ndim != len(multiples):
        raise ValueError(f"{values.ndim} dimensions need as many multiples, not {len(multiples)}")
    return np.tile(values, sizes_of(multiples))


@operation
def repeat(input: Any, repeats: Any, axis: int | None = None, name: str | None = None) -> Any:
    """Each element, repeated."""
    return np.repeat(array(input), sizes_of(np.ravel(repeats)), axis)


@operation
def pad(
    tensor: Any,
    paddings: Any,
    mode: str = "CONSTANT",
    constant_values: Any = 0,
    name: str | None = None,
) -> Any:
    """With (before, after) values added to each dimension: constant, reflected or symmetric."""
    values, widths = array(tensor), np.array(paddings, np.int64)
    if widths.shape != (values.ndim, 2):
        raise ValueError(f"paddings must have the shape ({values.ndim}, 2), not {widths.shape}")
    if mode.upper() == "REFLECT" and (widths.max(axis=1) < values.shape).all():
        return np.pad(values, widths, "reflect")
    if mode.upper() == "SYMMETRIC" and (widths.max(axis=1) <= values.shape).all():
        return np.pad(values, widths, "symmetric")
    if mode.upper() != "CONSTANT":
        raise ValueError('use "CONSTANT", or "REFLECT" or "SYMMETRIC" with room to mirror')
    is_default = isinstance(constant_values, int) and not constant_values
    filler = fill_value(None if is_default else constant_values, values.dtype)
    return np.pad(values, widths, constant_values=np.array(filler, values.dtype))


# Selecting and reordering


@operation
def slice(input_: Any, begin: Any, size: Any, name: str | None = None) -> Any:
    """`size` places from `begin` in each dimension. A size of -1 takes the rest."""
    values, index = array(input_), []
    for start, length, total in zip(integers(begin), integers(size), values.shape, strict=True):
        stop = total if length == -1 else start + length
        if not 0 <= start <= stop <= total:
            raise ValueError(f"{length} places from {start} do not fit in {total}")
        index.append(builtins.slice(start, stop))
    return values[tuple(index)]


def _axis_of(values: Values, axis: Any) -> int:
    """Return the axis, counted from 0. numpy would let a scalar pass for a vector."""
    if not -values.ndim <= int(axis) < values.ndim:
        raise ValueError(f"a tensor of shape {values.shape} has no axis {axis}")
    return int(axis) % values.ndim


def _as_indices(indices: Any) -> Values:
    places = array(indices)
    return check_kind(places, "iu") if places.size else places.astype(np.int64)


def _indices(indices: Any, batch_dims: int = 0) -> Values:
    """numpy counts negative indices from the end, but TensorFlow refuses them."""
    if batch_dims:
        raise NotImplementedError("in place of batch_dims, use np.take_along_axis")
    places = _as_indices(indices)
    if places.size and places.min() < 0:
        raise ValueError(f"the index {places.min()} is negative")
    return places


@operation
def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = 0,
    batch_dims: int = 0,
    name: str | None = None,
) -> Any:
    """The slices at `indices` along `axis`."""
    values = array(params)
    if not values.size and np.size(indices):
        raise NotImplementedError("to gather from an empty tensor, use np.take")
    return values.take(_indices(indices, batch_dims), _axis_of(values, axis or 0))


@operation
def gather_nd(params: Any, indices: Any, batch_dims: int = 0, name: str | None = None) -> Any:
    """The values or slices whose coordinates are in the last dimension of `indices`."""
    return array(params)[tuple(np.moveaxis(_indices(indices, batch_dims), -1, 0))]


@operation
def tensor_scatter_nd_update(
    tensor: Any, indices: Any, updates: Any, name: str | None = None
) -> Any:
    """A copy with `updates` in the places that `gather_nd` would read."""
    values, new = alike(constant(tensor), updates)
    places = tuple(np.moveaxis(_indices(indices), -1, 0))
    expected = values[places].shape
    if expected != new.shape:
        raise ValueError(f"the updates must have the shape {expected}, not {new.shape}")
    values[places] = new
    return values


@operation
def boolean_mask(tensor: Any, mask: Any, axis: int | None = None, name: str | None = None) -> Any:
    """The slices where `mask` is true."""
    is_kept = array(mask).astype(np.bool_)
    if not is_kept.ndim or (axis or 0) < 0:
        raise ValueError("use a mask of one dimension or more, and an axis of 0 or more")
    index: Any = (builtins.slice(None),) * (axis or 0) + (is_kept,)
    return array(tensor)[index]


@operation
def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Any:
    """`x` where the condition holds and `y` elsewhere. Without them, the true places."""
    if x is None and y is None:
        return np.argwhere(check_kind(array(condition), "biufc")).astype(np.int64)
    return np.where(array(condition, np.bool_), *alike(x, y))


@operation
def reverse(tensor: Any, axis: Any, name: str | None = None) -> Any:
    """Reversed along the dimensions in `axis`."""
    return np.flip(array(tensor), sizes_of(axis, -np.ndim(tensor)))


@operation
def roll(input: Any, shift: Any, axis: Any, name: str | None = None) -> Any:
    """Shifted along `axis`, with what falls off one end coming in at the other."""
    return np.roll(array(input), integers(shift), integers(axis))


@operation
def argsort(
    values: Any,
    axis: int = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    name: str | None = None,
) -> Any:
    """The indices that sort the values. Equal values keep their order."""
    keys = check_kind(array(values), "iuf")
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f'use the direction "ASCENDING" or "DESCENDING", not {direction!r}')
    if np.isnan(keys).any():
        raise NotImplementedError("TensorFlow gives NaN no fixed place: use np.sort or np.argsort")
    if direction == "DESCENDING":
        keys = -keys if keys.dtype.kind == "f" else ~keys
    return np.argsort(keys, _axis_of(keys, axis), kind="stable").astype(np.int32)


@operation
def sort(values: Any, axis: int = -1, direction: str = "ASCENDING", name: str | None = None) -> Any:
    """The values in order."""
    return np.take_along_axis(array(values), np.asarray(argsort(values, axis, direction)), axis)


def unique(x: Any, out_idx: Any = np.int32, name: str | None = None) -> Any:
    """The distinct values of a vector in the order that they first appear, and each one's index."""
    values, places = array(x), dict[Any, int]()
    if values.ndim != 1:
        raise InvalidArgumentError(f"expected a vector, not the shape {values.shape}")
    indices = [places.setdefault(value, len(places)) for value in values.tolist()]
    return _Unique(tensor(np.array(list(places), values.dtype)), tensor(np.array(indices, out_idx)))


class _Unique(NamedTuple):
    y: Tensor
    idx: Tensor
