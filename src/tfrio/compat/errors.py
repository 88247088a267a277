"""`tf.errors`. Each is also the tfrio error of the same meaning, with its path and record."""

from collections.abc import Iterator
from contextlib import contextmanager

from tfrio.compat._names import refusing as _refusing
from tfrio.errors import CorruptError, Error, FormatError, LimitError, SchemaError, TruncatedError

__all__ = [
    "AlreadyExistsError",
    "DataLossError",
    "InvalidArgumentError",
    "NotFoundError",
    "OpError",
    "OutOfRangeError",
    "UnknownError",
]


class OpError(Error):
    """The root of these errors."""

    @property
    def message(self) -> str:
        """The error's text."""
        return str(self)


class DataLossError(OpError, CorruptError):
    """A file is damaged, or is not a TFRecord file."""


class InvalidArgumentError(OpError, SchemaError):
    """A record does not fit its spec, or a value does not fit an operation."""


class NotFoundError(OpError, FileNotFoundError):
    """A file is absent."""


class OutOfRangeError(OpError):
    """An iterator's `get_next` was called after its last element."""


class AlreadyExistsError(OpError, FileExistsError):
    """A file would be overwritten."""


class UnknownError(OpError):
    """The Python code in `py_function` or `from_generator` raised an error."""


class _FileError(OpError, OSError):
    pass


class _Truncated(DataLossError, TruncatedError):
    pass


class _NotRecords(DataLossError, FormatError):
    pass


class _TooLong(DataLossError, LimitError):
    pass


_DATA_LOSS: dict[type, type[OpError]] = {
    FormatError: _NotRecords,
    LimitError: _TooLong,
}


@contextmanager
def file_errors() -> Iterator[None]:
    """Turns the errors of opening and reading files into those that TensorFlow scripts catch."""
    try:
        yield
    except OpError:
        raise
    except FileNotFoundError as error:
        # `str(error)` would double the backslashes of a Windows path.
        message = f"{error.filename}; {error.strerror}" if error.filename else str(error)
        raise NotFoundError(message) from None
    except TruncatedError as error:
        message = f"{error.args[0]}. To keep the whole records, use ignore_errors or tfrio.repair"
        raise _Truncated(message, **vars(error)) from None
    except Error as error:
        raise _DATA_LOSS.get(type(error), DataLossError)(*error.args, **vars(error)) from None
    except OSError as error:
        raise _FileError(str(error)) from error


@contextmanager
def value_errors() -> Iterator[None]:
    """Turns numpy's and tfrio's complaints about values into `InvalidArgumentError`."""
    try:
        yield
    except Error as error:
        raise InvalidArgumentError(*error.args, **vars(error)) from None
    except (ValueError, IndexError) as error:
        raise InvalidArgumentError(str(error)) from None


__getattr__ = _refusing(__name__)
