"""What a name in `columns=` stands for: that feature, or else all the features under `name/`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from tfrio._example.decode.schemaless import STEPS_SUFFIX
from tfrio._row_errors import with_nearest_keys
from tfrio.errors import SchemaError


def select_names(
    columns: Iterable[str],
    features: Collection[str],
    absence: str = "the schema has no such feature",
    suggestions: Collection[str] | None = None,
) -> list[str]:
    """Return the features that `columns` names. A name that selects nothing is an error.

    Args:
        absence: How the error says that the name is unknown.
        suggestions: The keys that the error may suggest, if they are not just `features`.
    """
    selected: dict[str, None] = {}
    for name in columns:
        names = find_names(name, features)
        if not names:
            message = f"it was asked for by name, but {absence}"
            message = with_nearest_keys(message, name, suggestions or features)
            raise SchemaError(message, feature=name)
        selected.update(dict.fromkeys(names))
    return list(selected)


def find_names(name: str, features: Collection[str]) -> list[str]:
    """Return the name itself if it is a feature, and otherwise the features under `name/`."""
    if name in features:
        return [name]
    return [feature for feature in features if feature.startswith(_as_folder(name))]


def may_select(columns: Sequence[str] | None, key: str) -> bool:
    """Return whether `columns` could select a stored key, before all the features are known."""
    if columns is None or key in columns or key + STEPS_SUFFIX in columns:
        return True
    return key.startswith(tuple(map(_as_folder, columns)))


def _as_folder(name: str) -> str:
    return name.rstrip("/") + "/"
