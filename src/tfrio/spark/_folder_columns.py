"""The columns that exist only in the names of folders, such as `day=1/`."""

from __future__ import annotations

import re
from collections.abc import Container, Sequence
from urllib.parse import unquote

from tfrio._storage.names import partition_key
from tfrio.schema._fields import Array, Schema, Text

FolderValues = dict[str, str | None]

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def group_files(
    paths: Sequence[str], source: str | list[str], stored: Container[str]
) -> list[tuple[FolderValues, list[str]]]:
    """Return each set of values that the folders' names give, with its files.

    As in Spark's own sources, a folder that holds all of the files and that the user typed gives no
    column. Nor does one that is named after a `stored` feature.
    """
    by_file = [_find_folders(path) for path in paths]
    typed = set.intersection(*map(set, by_file)) if by_file else set()
    if isinstance(source, str):
        typed &= set(_find_folders(f"{source}/"))
    groups: dict[tuple[tuple[str, str | None], ...], list[str]] = {}
    for path, folders in zip(paths, by_file, strict=True):
        pairs = (_split_name(folder) for folder in folders if folder not in typed)
        groups.setdefault(tuple(pair for pair in pairs if pair[0] not in stored), []).append(path)
    return [(dict(pairs), files) for pairs, files in groups.items()]


def infer_fields(all_values: Sequence[FolderValues]) -> Schema:
    """Return a field for each key: int64 if every value is an integer, and otherwise text."""
    fields: Schema = {}
    for key in dict.fromkeys(key for values in all_values for key in values):
        texts = [values.get(key) for values in all_values]
        is_optional = None in texts
        if all(text is None or _INTEGER.fullmatch(text) for text in texts):
            fields[key] = Array("int64", optional=is_optional)
        else:
            fields[key] = Text(optional=is_optional)
    return fields


def _find_folders(path: str) -> list[str]:
    return list(filter(partition_key, re.split(r"[/\\]", path.partition("?")[0])[:-1]))


def _split_name(folder: str) -> tuple[str, str | None]:
    key, _, value = folder.partition("=")
    return unquote(key), None if value == _NULL else unquote(value)
