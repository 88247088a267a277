"""The limits past which input is refused. docs/damage.md explains each.

JSON files are also read here, so that their size and nesting are always checked first.
"""

import json
from typing import Any

from tfrio.errors import FormatError, LimitError

MAX_RECORD_BYTES = 2**31  # protobuf's own limit on a message; `open` can change it
MAX_ARRAY_BYTES = 2**31  # one example's array has to fit a record
MAX_RANK = 30  # numpy 1.26 allows 32, and batches and steps add one each
MAX_FILLED_TENSOR_BYTES = 2**24  # a tensor that repeats its last value instead of storing them all
MAX_IMAGE_PIXELS = 89_478_485  # where Pillow starts to warn of a decompression bomb
MAX_JSON_BYTES = 2**26  # a manifest or a schema
MAX_JSON_DEPTH = 64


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
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
    if level:
        raise too_deep
    return document
