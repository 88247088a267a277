"""What to say of a TensorFlow name that is not here."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NoReturn

_ADVICE = {
    r"Session|Graph|placeholder|_initializer|make_.*iterator|get_next|^eval$|disable_(eager|v2)": (
        "everything runs eagerly, so use results directly, and loop over a dataset with `for`"
    ),
    r"Coordinator|[qQ]ueue|_producer|Reader$|^(shuffle_)?batch(_join)?$": (
        "in place of queue runners, loop over tf.data.TFRecordDataset(files).shuffle(n).batch(n)"
    ),
    r"^(function|py_function|numpy_function|py_func)$": "call the Python function directly",
    r"^(app|flags|logging)$": "use argparse and logging, or absl",
    r"^(keras|nn|layers|estimator|Variable|GradientTape|saved_model|summary)$|Optimizer$": (
        "it covers reading and writing records; use TensorFlow itself for models"
    ),
    r"^(cache|with_options|Options)$": "leave the call out",
    r"^(ignore_errors)$": 'use tfrio.open(files, on_error="skip")',
    r"^(resize|resize_images|.*crop.*|.*flip.*)$": "use Pillow or numpy on the decoded array",
}
_USUAL = "results are numpy arrays, so use numpy, or tfrio's own API (docs/from-tensorflow.md)"


def refuse(owner: str, name: str) -> NoReturn:
    advice = next((text for pattern, text in _ADVICE.items() if re.search(pattern, name)), _USUAL)
    raise AttributeError(f"{owner} has no {name!r}: {advice}")


def refusing(module: str) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`."""
    return lambda name: refuse(module, name)
