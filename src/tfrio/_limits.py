"""The limits past which input is refused.

JSON files are also read here, so that their size and nesting are always checked first.
"""

import json
import re
from typing import Any

from tfrio.errors import FormatError, LimitError

MAX_RECORD_BYTES = 2**31  # protobuf's own limit on a message; `open` can change it
MAX_ARRAY_BYTES = 2**31  # one example's array has to fit a record
MAX_RANK = 30  # numpy 1.26 allows 32, and batches and steps add one each
MAX_FILLED_TENSOR_BYTES = 2**24  # a tensor that repeats its last value instead of storing them all
MAX_IMAGE_PIXELS = 89_478_485  # where Pillow starts to warn of a decompression bomb
MAX_JSON_BYTES = 2**26  # a manifest or a schema
MAX_JSON_DEPTH = 64

# JSON can spell half of a surrogate pair, which is not text and cannot be encoded. A value may hold
# those from U+DC80 to U+DCFF, which is how Python keeps the bytes of a file name that is not UTF-8.
_NOT_IN_KEYS = re.compile(r"[\ud800-\udfff]")
_NOT_IN_VALUES = re.compile(r"[\ud800-\udc7f\udd00-\udfff]")


def parse_json(text: str | bytes, path: str | None = None) -> Any:
    """The document in `text`. A caller need read only one byte past `MAX_JSON_BYTES`."""
    if len(text) > MAX_JSON_BYTES:
        raise LimitError(f"the JSON is larger than the limit of {MAX_JSON_BYTES} bytes", path=path)
    too_deep = LimitError(f"the JSON nests deeper than the limit of {MAX_JSON_DEPTH}", path=path)
    try:
        document = json.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise FormatError(f"not valid JSON ({error})", path=path) from None
    level = [document]
    for _ in range(MAX_JSON_DEPTH):
        level = _descend(level, path)
    if any(isinstance(node, dict | list) for node in level):
        raise too_deep
    return document


def _descend(level: list[Any], path: str | None) -> list[Any]:
    """Check the strings at one level of a document, and return the values at the next."""
    children: list[Any] = []
    for node in level:
        if type(node) is list:
            children += node
        elif type(node) is dict:
            children += node.values()
            for key in node:
                _check_text(key, _NOT_IN_KEYS, path)
        elif type(node) is str:
            _check_text(node, _NOT_IN_VALUES, path)
    return children


def _check_text(text: str, forbidden: re.Pattern[str], path: str | None) -> None:
    if not text.isascii() and forbidden.search(text):
        raise FormatError(f"the JSON string {text!a:.60} is not valid Unicode", path=path)
