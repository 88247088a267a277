"""A pickled dict of arrays and lists, loaded without calling anything that the pickle names.

numpy's names lead to stand-ins that only note their arguments. The arrays are built afterwards,
from plain bytes and an integer dtype.
"""

from __future__ import annotations

import pickle
import pickletools
import re
from typing import IO, Any

import numpy as np

from tfrio import FormatError

_MOST_TUPLES = 2**16  # one for each numpy scalar; hashing a deeper nest would exhaust the stack


class _Noted:
    """A call, and the state that followed it."""

    __slots__ = ("arguments", "state")

    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        is_numpy = re.fullmatch(r"numpy(\._?core\.(multiarray|numeric))?", module)
        is_array = is_numpy and name in (
            "_reconstruct",
            "_frombuffer",
            "ndarray",
            "dtype",
            "scalar",
        )
        if not is_array and (module, name) != ("_codecs", "encode"):
            raise pickle.UnpicklingError(f"it asks for {module + '.' + name!r:.80}")
        return type(name, (_Noted,), {})


def load_arrays(file: IO[bytes], path: str) -> dict[str, Any]:
    """The dict in a seekable file, with its keys as text."""
    try:
        file.seek(0)
        _check_sizes(file)
        file.seek(0)
        content = _Unpickler(file, encoding="bytes").load()
        if not isinstance(content, dict):
            raise pickle.UnpicklingError("it is not a dict")
        return {
            name.decode() if isinstance(name := _built(key), bytes) else name: (
                list(map(_built, value)) if isinstance(value, list) else _built(value)
            )
            for key, value in content.items()
        }
    except OSError:
        raise
    except Exception as error:  # a broken pickle may raise anything
        raise FormatError(f"not a pickle of arrays alone ({error!s:.120})", path=path) from None


def _check_sizes(file: IO[bytes]) -> None:
    """The unpickler allocates for the lengths and memo places that it is told of, unchecked."""
    tuples = 0
    for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        tuples += opcode.name.startswith("TUPLE")
        if tuples > _MOST_TUPLES or (opcode.name.endswith("PUT") and (argument or 0) > count + 1):
            raise pickle.UnpicklingError("it is larger than it seems")


def _built(value: Any) -> Any:
    if not isinstance(value, _Noted):
        return value
    match type(value).__name__, value.arguments, value.state:
        case "encode", (str(text), _), None:  # bytes, as Python 3 writes them for Python 2
            return text.encode("latin-1")
        case "scalar", (dtype, content), None:
            return _array(content, dtype, (), "C")[()]
        case "_frombuffer", (content, dtype, shape, order), None:
            return _array(content, dtype, shape, order)
        case "_reconstruct", _, (_, shape, dtype, is_fortran, content):
            return _array(content, dtype, shape, "F" if is_fortran else "C")
    raise pickle.UnpicklingError("an array has an unknown form")


def _array(content: Any, dtype: Any, shape: Any, order: Any) -> Any:
    parts = (dtype.state[1], dtype.arguments[0])
    code = "".join(part.decode() if isinstance(part, bytes) else part for part in parts)
    if not re.fullmatch(r"[<>|=][iuf][1248]", code):
        raise pickle.UnpicklingError(f"an array holds {code!r:.20}, not numbers")
    return np.frombuffer(_built(content), code).reshape(shape, order=order)
