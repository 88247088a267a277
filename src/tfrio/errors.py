"""What goes wrong, and where: the error classes, and `Damage`, the account of one loss."""

from __future__ import annotations

from dataclasses import dataclass

from tfrio._warnings import printable

__all__ = [
    "CorruptError",
    "Damage",
    "Error",
    "FormatError",
    "LimitError",
    "SchemaError",
    "TruncatedError",
    "UsageError",
]


class Error(Exception):
    """The root of tfrio's errors. Each attribute is None where it does not apply.

    Attributes:
        path: The file.
        record: The record's number in that file, from 0.
        offset: Where the record's header starts, in uncompressed bytes.
        feature: The feature's name.
    """

    def __init__(
        self,
        message: str = "",
        *,
        path: str | None = None,
        record: int | None = None,
        offset: int | None = None,
        feature: str | None = None,
    ) -> None:
        super().__init__(message)
        self.path = path
        self.record = record
        self.offset = offset
        self.feature = feature

    def __str__(self) -> str:
        record = "" if self.record is None else f"record {self.record}"
        offset = "" if self.offset is None else f"at byte {self.offset}"
        feature = "" if self.feature is None else f"feature {self.feature!r}"
        parts = [printable(str(self.path or "")), f"{record} {offset}".strip(), feature]
        return ": ".join(filter(None, [*parts, str(self.args[0])]))


class CorruptError(Error):
    """The bytes are not the ones that were written."""


class TruncatedError(CorruptError):
    """The file ends before its data does."""


class FormatError(Error):
    """The file is not a TFRecord file, or the record is not an Example."""


class SchemaError(Error, ValueError):
    """A value does not fit its field, or a field is not valid."""


class LimitError(Error):
    """The input is past a limit of size or nesting."""


class UsageError(Error, ValueError):
    """The call cannot work with these arguments, or on this data."""


@dataclass(frozen=True)
class Damage:
    """One stretch of a file that could not be used.

    Attributes:
        path: The file.
        offset: Where the stretch starts, in uncompressed bytes.
        length: How many bytes were passed over. Bytes that never arrived are not counted.
        reason: What was wrong, in a sentence.
    """

    path: str
    offset: int
    length: int
    reason: str

    def __str__(self) -> str:
        return f"{printable(self.path)}: {self.length} bytes at byte {self.offset}: {self.reason}"
