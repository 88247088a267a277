"""`tf.compat.v1`. It has the names of `tfrio.compat`, with the old `image.resize` and `where`."""

import importlib as _importlib
import types as _types
from typing import Any as _Any

from tfrio.compat import _arrays
from tfrio.compat import image as _image

image = _types.ModuleType(f"{__name__}.image")
vars(image).update(vars(_image), __name__=image.__name__, resize=_image.resize_images)


def where(condition: _Any, x: _Any = None, y: _Any = None, name: str | None = None) -> _Any:
    """As `tf.where`, but a vector of conditions chooses whole rows, not columns."""
    if x is not None and _arrays.rank(condition) == 1:
        condition = _arrays.reshape(condition, [-1] + [1] * (int(_arrays.rank(x)) - 1))
    return _arrays.where(condition, x, y)


def __getattr__(name: str) -> object:
    if name.startswith("__") and name not in ("__all__", "__version__"):
        raise AttributeError(name)
    return getattr(_importlib.import_module("tfrio.compat"), name)
