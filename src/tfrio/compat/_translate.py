"""tfrio's errors as those that TensorFlow scripts catch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tfrio.compat.errors import DataLossError, InvalidArgumentError, NotFoundError, OpError
from tfrio.errors import Error, FormatError, LimitError, TruncatedError


class _Truncated(DataLossError, TruncatedError):
    pass


class _NotRecords(DataLossError, FormatError):
    pass


class _TooLong(DataLossError, LimitError):
    pass


_DATA_LOSS: dict[type, type[OpError]] = {
    TruncatedError: _Truncated,
    FormatError: _NotRecords,
    LimitError: _TooLong,
}


@contextmanager
def file_errors() -> Iterator[None]:
    """Around opening and reading files."""
    try:
        yield
    except FileNotFoundError as error:
        raise NotFoundError(str(error)) from None
    except Error as error:
        raise _DATA_LOSS.get(type(error), DataLossError)(*error.args, **vars(error)) from None


@contextmanager
def value_errors() -> Iterator[None]:
    """Around work on values: numpy's complaints and the codec's."""
    try:
        yield
    except Error as error:
        raise InvalidArgumentError(*error.args, **vars(error)) from None
    except ValueError as error:
        raise InvalidArgumentError(str(error)) from None
