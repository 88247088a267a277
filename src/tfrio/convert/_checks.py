"""The check of what a reader is told, made before any work is done."""

from __future__ import annotations

from tfrio._limits import MAX_IMAGE_PIXELS
from tfrio._row_errors import whole_number
from tfrio.convert import _formats
from tfrio.convert._formats import Misuse
from tfrio.convert._table import Options


def check_reading(format: str, to_format: str, options: Options, float32: bool) -> None:
    """An option that would do nothing is refused."""
    if format not in _formats.READABLE:
        raise Misuse(f"from_format= is one of {', '.join(_formats.READABLE)}, not {format!r}")
    applies = {
        "resize": format == "images",
        "encoding": format in ("csv", "jsonl"),
        "delimiter": "csv" in (format, to_format),
        **dict.fromkeys(("decimal", "header_line", "missing"), format == "csv"),
    }
    for name, does_apply in applies.items():
        if not does_apply and getattr(options, name) not in (None, []):
            raise Misuse(f"{name}= does not apply to a {format} source")
    if float32 and format == "tfrecord":
        raise Misuse("float32= does not apply to a tfrecord source")
    if options.decimal not in (None, ".", ","):
        raise Misuse("decimal= is a point or a comma")
    if (mark := options.delimiter) is not None and (len(mark) != 1 or mark in '"\r\n'):
        raise Misuse("delimiter= is one character, and not a quote or a line ending")
    if options.header_line is not None:
        whole_number("header_line", options.header_line)
    if options.resize is not None:
        width, height = (whole_number("resize", side, 1) for side in options.resize)
        if width * height > MAX_IMAGE_PIXELS or max(width, height) > 65500:
            raise Misuse(f"resize= is past {MAX_IMAGE_PIXELS} pixels, or 65500 to a side")
