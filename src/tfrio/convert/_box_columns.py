"""The columns of a CSV with a row for each box, and the names that people give them."""

from __future__ import annotations

import re
from collections.abc import Collection

from tfrio._hints import hinted
from tfrio._warnings import warn
from tfrio.errors import FormatError

SIZE_COLUMNS = ("width", "height")
EDGE_COLUMNS = ("xmin", "ymin", "xmax", "ymax")
COLUMNS = ("filename", *SIZE_COLUMNS, "class", *EDGE_COLUMNS)
REQUIRED = ("filename", "class", *EDGE_COLUMNS)

# These count only if no column has the usual name.
_OTHER_NAMES = {
    "filename": ("file", "image", "imagename", "imagepath", "path"),
    "class": ("classname", "label"),
    "width": ("imagewidth",),
    "height": ("imageheight",),
}


def list_matches(column: str, names: Collection[str]) -> list[str]:
    """Return the names that stand for a column, apart from letter case, spaces, "_" and "-"."""
    plain = {name: re.sub(r"[\s_-]", "", name.casefold()) for name in names}
    usual = [name for name in names if plain[name] == column]
    return usual or [name for name in names if plain[name] in _OTHER_NAMES.get(column, ())]


def find_columns(names: Collection[str], line: int, path: str) -> dict[str, str]:
    """Return the name that a header, on `line`, gives each of the columns that it has."""
    found = {}
    for column in COLUMNS:
        matches = list_matches(column, names)
        if len(matches) > 1:
            cause = f"both {matches[0]!r:.40} and {matches[1]!r:.40} can be the column {column!r}"
            raise FormatError(f"line {line}: {cause}; rename one", path=path)
        if matches:
            found[column] = matches[0]
    lacking = [column for column in REQUIRED if column not in found]
    if lacking:
        cause = f"line {line}: the header lacks {', '.join(lacking)}"
        raise FormatError(f"{cause}; a CSV of boxes has {', '.join(REQUIRED)}", path=path)
    return found


def mention_boxes(names: Collection[str], path: str) -> None:
    """Tell of the format "boxes", if a CSV that is read as a plain table has its columns."""
    if all(list_matches(column, names) for column in REQUIRED):
        cause = f"{path} has a row for each box, but is read as a plain table, with no images"
        advice = "for a detection record of each image, pass {}"
        warn(hinted(cause, advice, 'from_format="boxes"', command=advice.format("--from boxes")))
