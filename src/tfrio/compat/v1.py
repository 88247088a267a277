"""`tf.compat.v1`. It has the same names as `tfrio.compat`, which takes both spellings."""

import importlib as _importlib


def __getattr__(name: str) -> object:
    if name.startswith("__") and name != "__all__":
        raise AttributeError(name)
    return getattr(_importlib.import_module("tfrio.compat"), name)
