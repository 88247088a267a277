"""`tf.compat`."""

from typing import Any as _Any

from tfrio.compat import v1
from tfrio.compat._conversion import as_bytes
from tfrio.compat._names import refusing as _refusing

__all__ = ["as_bytes", "as_str", "as_str_any", "as_text", "v1", "v2"]


def as_text(bytes_or_text: bytes | str, encoding: str = "utf-8") -> str:
    """Text or bytes as `str`."""
    return as_bytes(bytes_or_text, encoding).decode(encoding)


def as_str_any(value: _Any, encoding: str = "utf-8") -> str:
    """Bytes decoded, and anything else as `str` gives it."""
    return value.decode(encoding) if isinstance(value, bytes) else str(value)


as_str = as_text
v2: _Any  # the package itself, which fills it in

__getattr__ = _refusing(__name__)
