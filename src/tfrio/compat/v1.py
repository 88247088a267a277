"""`tf.compat.v1`. It has the names of `tfrio.compat`, but `image.resize` samples the old way."""

import importlib as _importlib
import types as _types

from tfrio.compat import image as _image

image = _types.ModuleType(f"{__name__}.image")
vars(image).update(vars(_image), __name__=image.__name__, resize=_image.resize_images)


def __getattr__(name: str) -> object:
    if name.startswith("__") and name not in ("__all__", "__version__"):
        raise AttributeError(name)
    return getattr(_importlib.import_module("tfrio.compat"), name)
