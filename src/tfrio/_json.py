"""JSON documents from files, within the limits of size and nesting."""

import json
from typing import Any

from tfrio._limits import MAX_JSON_BYTES, MAX_JSON_DEPTH
from tfrio.errors import FormatError, LimitError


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
