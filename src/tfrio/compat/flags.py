"""TensorFlow 1's `tf.flags`: absl's flags, which here parse the command line on first use."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from tfrio._row_errors import import_extra

_absl = import_extra("absl.flags", "compat")
_OLD_KEYWORDS = {"flag_name": "name", "default_value": "default", "docstring": "help"}


class _Flags:
    """absl's `FLAGS` refuses to be read before `app.run`. TensorFlow's does not."""

    def __getattr__(self, name: str) -> Any:
        if name in _absl.FLAGS and not _absl.FLAGS.is_parsed():
            _absl.FLAGS(sys.argv)
        return getattr(_absl.FLAGS, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_absl.FLAGS, name, value)

    def __getitem__(self, name: str) -> Any:
        return _absl.FLAGS[name]

    def __iter__(self) -> Any:
        return iter(_absl.FLAGS)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return _absl.FLAGS(*arguments, **options)


FLAGS = _Flags()


def _define(function: Any, *arguments: Any, **options: Any) -> Any:
    """absl's --help lists a flag under the module that defines it, which is our caller."""
    module = sys._getframe(1).f_globals.get("__name__")
    options.setdefault("module_name", sys.argv[0] if module == "__main__" else module)
    return function(*arguments, **{_OLD_KEYWORDS.get(key, key): v for key, v in options.items()})


def __getattr__(name: str) -> Any:
    found = getattr(_absl, name)
    return partial(_define, found) if name.startswith("DEFINE_") else found
