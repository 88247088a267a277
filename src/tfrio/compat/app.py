"""TensorFlow 1's `tf.app`, from absl."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from tfrio._row_errors import import_extra
from tfrio.compat import flags

__all__ = ["flags", "run"]


def run(main: Any = None, argv: Any = None) -> None:
    """Parse the flags, call `main` with the other arguments, and exit with its result."""
    parse = partial(flags.FLAGS, known_only=True)
    import_extra("absl.app", "compat").run(main or sys.modules["__main__"].main, argv, parse)
