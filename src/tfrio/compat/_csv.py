"""`CsvDataset` and `decode_csv`, which read CSV as RFC 4180 defines it.

The line `1,"a ""b"" c",` has the fields `1`, `a "b" c` and an empty one, which takes its column's
default. A quoted field may hold delimiters and line ends. A quote anywhere else is an error.
Text is decoded as Latin-1, which gives every byte back unchanged.
"""

from __future__ import annotations

import gzip
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tfrio._wire.ranges import object_array
from tfrio.compat._conversion import STRING, array, as_bytes, strings_of
from tfrio.compat._dataset import Dataset
from tfrio.compat._files import open_binary, paths_of
from tfrio.compat._run import Run
from tfrio.compat._tensor import operation, tensor
from tfrio.compat.errors import InvalidArgumentError
from tfrio.compat.strings import to_number

_OPEN_QUOTE = '"(?:[^"]|"")*+'  # a quoted field, up to but not including its closing quote
_DTYPE_NUMBERS = (1, 2, 3, 7, 9)  # of float32, float64, int32, string and int64 in TensorFlow


class _Format:
    """How to divide a record into fields, and the dtype and default of each chosen column."""

    def __init__(
        self,
        record_defaults: Any,
        field_delim: Any,
        use_quote_delim: bool,
        na_value: Any,
        select_cols: Any,
        exclude_cols: Any = None,
    ) -> None:
        # An empty array stands for a column that has no default.
        self._defaults = [np.atleast_1d(array(default)) for default in record_defaults]
        self._delimiter, self._missing = _text(field_delim), ("", _text(na_value))
        if len(self._delimiter) != 1 or any(d.shape not in ((0,), (1,)) for d in self._defaults):
            raise InvalidArgumentError("give one byte as delimiter, and one default for a column")
        self._selected, self._excluded = _columns(select_cols), _columns(exclude_cols)
        if self._selected and (self._excluded or len(self._selected) != len(self._defaults)):
            raise InvalidArgumentError("select_cols needs a default for each, and no exclude_cols")

        self._has_quotes = use_quote_delim
        mark = re.escape(self._delimiter)
        field = rf'{_OPEN_QUOTE}"|[^"\r\n{mark}]*' if use_quote_delim else rf"[^\r\n{mark}]*"
        self._field = re.compile(f"({field}){mark}")
        self._record = re.compile(f"(?:(?:{field}){mark})*+")
        self._unfinished = re.compile(f"(?:(?:{field}){mark})*+{_OPEN_QUOTE}")

    def records(self, lines: Iterable[str]) -> Iterator[str]:
        """The lines without their ends, joined where they end inside a quoted field."""
        parts: list[str] = []
        for line in lines:
            # A quote stands for the open field so far, so that no line is looked at twice.
            so_far = '"' + line if parts else line
            parts.append(line)
            if not (self._has_quotes and self._unfinished.fullmatch(so_far)):
                yield "".join(parts).rstrip("\r\n")
                parts = []
        if parts:
            yield "".join(parts)

    def is_record(self, text: str | None) -> bool:
        return text is not None and self._record.fullmatch(text + self._delimiter) is not None

    def values(self, record: str) -> tuple[Any, ...]:
        """The chosen fields of one record, as scalar tensors."""
        if not self.is_record(record):
            raise InvalidArgumentError(
                f"a quote or line end is out of place in {record!r:.60}: if quotes are ordinary "
                "characters, use use_quote_delim=False"
            )
        fields = self._field.findall(record + self._delimiter)
        places = self._selected or [n for n in range(len(fields)) if n not in self._excluded]
        if len(places) != len(self._defaults) or places[-1] >= len(fields):
            raise InvalidArgumentError(
                f"{len(fields)} fields do not fit record_defaults: {record!r:.60}"
            )
        return tuple(
            self._value(fields[place], place, default)
            for place, default in zip(places, self._defaults, strict=True)
        )

    def _value(self, field: str, place: int, default: Any) -> Any:
        if self._has_quotes and field.startswith('"'):
            field = field[1:-1].replace('""', '"')
        if field in self._missing:
            if not default.size:
                raise InvalidArgumentError(f"field {place} is missing, and has no default")
            return tensor(default.reshape(()))
        value = tensor(field.encode("latin-1"))
        return value if default.dtype == STRING else to_number(value, default.dtype)

    def columns(self, records: Any) -> list[Any]:
        rows = [self.values(_text(record)) for record in records.flat]
        return [
            object_array([row[n].numpy() for row in rows]).astype(d.dtype).reshape(records.shape)
            for n, d in enumerate(self._defaults)
        ]


def _text(value: Any) -> str:
    return as_bytes(value).decode("latin-1")


def _columns(numbers: Any) -> list[int]:
    places = [] if numbers is None else [int(number) for number in numbers]
    if places != sorted(set(places)) or min(places, default=0) < 0:
        raise InvalidArgumentError(f"column numbers must increase from 0 or more, not {places}")
    return places


@operation
def decode_csv(
    records: Any,
    record_defaults: Any,
    field_delim: Any = ",",
    use_quote_delim: bool = True,
    na_value: Any = "",
    select_cols: Any = None,
    name: str | None = None,
) -> Any:
    """A list with one tensor for each column, in the shape of `records`."""
    format = _Format(record_defaults, field_delim, use_quote_delim, na_value, select_cols)
    if b"" in (lines := strings_of(records)).ravel().tolist():
        raise ValueError("a record is empty")
    return format.columns(lines)


class CsvDataset(Dataset):
    """The rows of CSV files, each as a tuple of scalars.

    Args:
        record_defaults: For each column, its default, or its dtype if it must have a value.
        compression_type: "GZIP" or "".
    """

    def __init__(
        self,
        filenames: Any,
        record_defaults: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        header: bool = False,
        field_delim: Any = ",",
        use_quote_delim: bool = True,
        na_value: Any = "",
        select_cols: Any = None,
        exclude_cols: Any = None,
    ) -> None:
        if compression_type not in (None, "", "GZIP"):
            raise NotImplementedError('as compression_type, use "GZIP" or ""')
        for default in record_defaults:
            if isinstance(default, int | np.integer) and default in _DTYPE_NUMBERS:
                raise NotImplementedError(
                    f"TensorFlow takes a bare {default} for the number of a dtype: use [{default}]"
                )
        defaults = [np.zeros(0, d) if isinstance(d, np.dtype) else d for d in record_defaults]
        format = _Format(
            defaults, field_delim, use_quote_delim, na_value, select_cols, exclude_cols
        )

        def values(path: str, numbered: tuple[int, str]) -> Any:
            number, record = numbered
            try:
                return format.values(record)
            except InvalidArgumentError as error:
                raise InvalidArgumentError(*error.args, path=path, record=number) from None

        def rows(run: Run) -> Iterator[Any]:
            for path in paths_of(filenames):
                with open_binary(path, "rb") as file:
                    content = gzip.GzipFile(fileobj=file) if compression_type else file
                    records = format.records(io.TextIOWrapper(content, "latin-1", newline=""))
                    if header and not format.is_record(next(records, None)):
                        raise InvalidArgumentError("the file has no valid header", path=path)
                    yield from run.map(partial(values, path), enumerate(records))

        super().__init__(rows)
