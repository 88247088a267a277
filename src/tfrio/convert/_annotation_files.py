"""Reading the files of a detection set, and the numbers and flags in them."""

from __future__ import annotations

import io
import math
import os

from tfrio._hints import hinted
from tfrio._limits import MAX_JSON_BYTES
from tfrio.convert._files import Input, decode_text
from tfrio.convert._links import check_links
from tfrio.convert._table import ConvertOptions, Tally
from tfrio.errors import FormatError, LimitError

_WORDS_FOR_NO = ("", "none", "unspecified", "false", "no")
_WORDS_FOR_YES = ("true", "yes")


def read_bytes(file: Input | str, options: ConvertOptions, most: int = MAX_JSON_BYTES) -> bytes:
    """Return an annotation file's content, unless it has over `most` bytes."""
    if isinstance(file, str):
        file = Input.at(file)
    if not file.is_copy:
        check_links(file.path, options)
    if not os.path.isfile(file.path) or os.path.getsize(file.path) > most:
        raise LimitError(f"this has to be a file of at most {most} bytes", path=file.name)
    with open(file.path, "rb") as opened:
        content = opened.read()
    if content.startswith(b"\x1f\x8b"):
        raise FormatError("it is gzipped, so decompress it first", path=file.name)
    return content


def read_text(file: Input | str, options: ConvertOptions, most: int = MAX_JSON_BYTES) -> str:
    """Return an annotation file's text, with "\\n" for every kind of line ending."""
    name = file if isinstance(file, str) else file.name
    content = io.BytesIO(read_bytes(file, options, most))
    with decode_text(content, options.encoding, name, newline=None) as text:
        return text.read()


def read_lines(file: str, options: ConvertOptions) -> list[str]:
    """Return a file's lines, without the spaces around each."""
    return [line.strip() for line in read_text(file, options).split("\n")]


def parse_number(value: object, what: str, origin: str) -> float:
    """Return a finite number from an annotation file, which may hold it as text."""
    try:
        number = float(value) if isinstance(value, int | float | str) else math.nan
    except (ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise FormatError(f"{what} is {value!r:.40}, which is not a number", path=origin)
    return number


def parse_flag(value: object, what: str, origin: str) -> bool:
    """Return a flag from an annotation file. One that is absent or empty is not set."""
    word = str(value).lower()
    if word in _WORDS_FOR_NO:
        return False
    return word in _WORDS_FOR_YES or parse_number(value, what, origin) != 0


def skip_or_raise(
    what: str, cause: str, origin: str, options: ConvertOptions, tally: Tally
) -> None:
    """Count something that cannot be converted if the user asked to skip such things, or raise.

    Args:
        what: The plural for such things, as in "objects that have no box".
    """
    if options.on_error == "raise":
        raise FormatError(hinted(cause, "{} leaves it out", 'on_error="skip"'), path=origin)
    tally.add(f"skipped {{}} {what}", origin)
