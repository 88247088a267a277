"""TensorFlow 1's `tf.logging`, from absl."""

from __future__ import annotations

from typing import Any

from tfrio._row_errors import import_extra

_absl = import_extra("absl.logging", "compat")

fatal = _absl.error  # absl's own would end the process, and TensorFlow's does not
warn = _absl.warning


def __getattr__(name: str) -> Any:
    return getattr(_absl, name)
