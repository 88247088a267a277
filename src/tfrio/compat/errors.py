"""`tf.errors`. Each is also the tfrio error of the same meaning, with its path and record."""

from tfrio import errors as _errors
from tfrio.compat._names import refusing as _refusing

__all__ = ["DataLossError", "InvalidArgumentError", "NotFoundError", "OpError", "OutOfRangeError"]


class OpError(_errors.Error):
    """The root of these errors."""

    @property
    def message(self) -> str:
        """The error's text."""
        return str(self)


class DataLossError(OpError, _errors.CorruptError):
    """A file is damaged, or is not a TFRecord file."""


class InvalidArgumentError(OpError, _errors.SchemaError):
    """A record does not fit its spec, or a value does not fit an operation."""


class NotFoundError(OpError, FileNotFoundError):
    """A file is absent."""


class OutOfRangeError(OpError):
    """An iterator's `get_next` was called after its last element."""


__getattr__ = _refusing(__name__)
