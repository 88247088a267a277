"""`tf.compat.v1`: what means something else in TensorFlow 1. The package adds its other names."""

from typing import Any as _Any

from tfrio.compat import _arrays, _conversion, _resizing, _uneven
from tfrio.compat import image as _image
from tfrio.compat import strings as _strings
from tfrio.compat._names import namespace as _namespace
from tfrio.compat.errors import InvalidArgumentError as _InvalidArgumentError


def _split(
    input: _Any,
    sep: _Any = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    name: str | None = None,
) -> _Any:
    """As `tf.strings.split`, but it gives a `SparseTensor` unless told "RaggedTensor"."""
    if result_type not in ("SparseTensor", "RaggedTensor"):
        raise ValueError('as result_type, use "SparseTensor" or "RaggedTensor"')
    values = _conversion.strings_of(input)
    rows = _strings.split(values if values.ndim else values.reshape(1), sep, maxsplit)
    return rows if result_type == "RaggedTensor" else _uneven.sparse_of(rows._rows)


def _copy_module(module: _Any, name: str, **changes: _Any) -> _Any:
    members = {key: getattr(module, key) for key in module.__all__}
    return _namespace(f"v1.{name}", **members | changes)


image = _copy_module(_image, "image", resize=_resizing.resize_images)
strings = _copy_module(_strings, "strings", split=_split)


def where(condition: _Any, x: _Any = None, y: _Any = None, name: str | None = None) -> _Any:
    """As `tf.where`, but nothing broadcasts, and a vector of conditions chooses whole rows."""
    if x is None and y is None:
        return _arrays.where(condition)
    mask, shape = _conversion.array(condition, bool), _conversion.array(x).shape
    if shape != _conversion.array(y).shape or mask.shape not in ((), shape[:1], shape):
        raise _InvalidArgumentError("the shapes differ: to broadcast, use tf.compat.v2.where")
    return _arrays.where(mask.reshape(mask.shape + (1,) * (len(shape) - mask.ndim)), x, y)
