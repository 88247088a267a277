"""Namespaces, and the error for a TensorFlow name that is not here."""

from __future__ import annotations

import re
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

_ADVICE = {
    r"Session|Graph|placeholder|_initializer|make_.*iterator|get_next|^eval$|disable_(eager|v2)": (
        "everything runs eagerly, so use results directly, and loop over a dataset with `for`"
    ),
    r"Coordinator|[qQ]ueue|_producer|Reader$|^(shuffle_)?batch(_join)?$": (
        "in place of queue runners, loop over tf.data.TFRecordDataset(files).shuffle(n).batch(n)"
    ),
    r"^(keras|nn|layers|estimator|Variable|GradientTape|saved_model|summary)$|Optimizer$": (
        "it covers reading and writing records; use TensorFlow itself for models"
    ),
}
_USUAL = "results are numpy arrays, so use numpy, or tfrio's own API (docs/from-tensorflow.md)"


def refuse(owner: str, name: str) -> NoReturn:
    advice = next((text for pattern, text in _ADVICE.items() if re.search(pattern, name)), _USUAL)
    raise AttributeError(f"{owner} has no {name!r}: {advice}")


def refusing(module: str) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`."""
    return lambda name: refuse(module, name)


def public_names(members: dict[str, Any]) -> list[str]:
    """Return the `__all__` of a module that only gathers names, given its globals."""
    return sorted(name for name in members if not name.startswith("_"))


def namespace(name: str, **members: Any) -> Any:
    """A module that is too small for a file of its own, such as `tf.autograph`."""
    module = ModuleType(f"tfrio.compat.{name}", f"`tf.{name}`.")
    vars(module).update(members, __all__=sorted(members), __getattr__=refusing(module.__name__))
    return module
