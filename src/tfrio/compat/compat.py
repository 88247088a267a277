"""`tf.compat`."""

from tfrio.compat import v1
from tfrio.compat._names import refusing as _refusing
from tfrio.compat._tensor import as_bytes

__all__ = ["as_bytes", "as_str", "as_text", "v1"]


def as_text(bytes_or_text: bytes | str, encoding: str = "utf-8") -> str:
    """Text or bytes as `str`."""
    return as_bytes(bytes_or_text, encoding).decode(encoding)


as_str = as_text

__getattr__ = _refusing(__name__)
