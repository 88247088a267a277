"""`Description`: what a dataset's records are, and the one rule for putting two of them together.

A manifest stores one, a reader holds the merged one of its files, and a write commits one.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeAlias

from tfrio._hints import hinted
from tfrio.errors import SchemaError
from tfrio.schema._fields import Field, Schema
from tfrio.schema._widening import widen

# For each feature that holds class numbers, the name of class 0, class 1 and so on.
ClassNames: TypeAlias = dict[str, list[str]]


@dataclass(frozen=True)
class Description:
    """The fields of some records, and the names of their classes.

    Attributes:
        schema: The fields of all their features, or None if those are unknown.
        tfds_features: The features.json of the TFDS dataset that the records came from, as JSON
            values. A copy that drops features keeps only the part that describes the others.
        disputed_fields: For each feature that `merge` could find no field for, the two fields.
        disputed_classes: The features whose classes the merged descriptions number differently.
    """

    schema: Schema | None = None
    class_names: ClassNames = field(default_factory=dict)
    tfds_features: Any = None
    disputed_fields: Mapping[str, tuple[Field, Field]] = field(default_factory=dict)
    disputed_classes: frozenset[str] = frozenset()

    def merge(self, other: Description) -> Description:
        """Return the description that holds for the records of both.

        Fields widen, and a feature that only one side has becomes optional. Two lists of class
        names agree if one starts with the whole of the other. What does not agree is left out and
        noted as disputed, so that `check` refuses only those who need that feature.
        """
        schema, disputed_fields = _merge_schemas(self, other)
        class_names, disputed_classes = _merge_class_names(self, other)
        documents = [d for d in (self.tfds_features, other.tfds_features) if d is not None]
        is_agreed = bool(documents) and documents[0] == documents[-1]
        document = documents[0] if is_agreed else None
        return Description(schema, class_names, document, disputed_fields, disputed_classes)

    def select(self, names: Collection[str]) -> Description:
        """Return the description of only these features."""
        schema = self.schema and {n: f for n, f in self.schema.items() if n in names}
        return Description(
            schema,
            {name: classes for name, classes in self.class_names.items() if name in names},
            self.tfds_features,
            {name: fields for name, fields in self.disputed_fields.items() if name in names},
            frozenset(name for name in self.disputed_classes if name in names),
        )

    def with_schema(self, schema: Schema | None) -> Description:
        """Return the same class names with other fields, which settles any dispute over fields."""
        return replace(self, schema=schema, disputed_fields={})

    def check(self, sides: str, advice: str, *options: str) -> None:
        """Raise a `SchemaError` if anything is disputed.

        Args:
            sides: What was merged, such as "the files' manifests".
            advice, options: What the user can do, as `hinted` takes it.
        """
        for name, (one, other) in self.disputed_fields.items():
            cause = f"{sides} disagree: {one!r} and {other!r}"
            raise SchemaError(hinted(cause, advice, *options), feature=name)
        for name in sorted(self.disputed_classes):
            cause = f"{sides} number its classes differently"
            raise SchemaError(hinted(cause, advice, *options), feature=name)


def merge_all(descriptions: Iterable[Description]) -> Description:
    """Merge any number of descriptions. The shards of one dataset share one, which counts once."""
    distinct = list({id(description): description for description in descriptions}.values())
    return reduce(Description.merge, distinct) if distinct else Description()


def common_schema(schemas: Iterable[Schema]) -> Schema:
    """Return the merged schema of some files, or raise if they disagree."""
    merged = merge_all(Description(schema) for schema in schemas)
    merged.check("the files' fields", "pass {}", "schema=")
    return dict(merged.schema or {})


def select_tfds_features(document: Any, keys: Collection[str]) -> Any:
    """Return the part of a features.json that describes these stored keys, or None if none does.

    A file in TFDS's older form cannot be divided, so none of it is kept.
    """
    try:
        return _select_node(document, "", keys) if "featuresDict" in document else None
    except (AttributeError, LookupError, TypeError):  # there is none, or it is malformed
        return None


def _select_node(node: Any, prefix: str, keys: Collection[str]) -> Any:
    if "featuresDict" in node:
        children = {}
        for name, child in node["featuresDict"]["features"].items():
            kept = _select_node(child, f"{prefix}{name}/", keys)
            if kept is not None:
                children[name] = kept
        return node | {"featuresDict": {"features": children}} if children else None
    if "sequence" in node:
        kept = _select_node(node["sequence"]["feature"], prefix, keys)
        return None if kept is None else node | {"sequence": node["sequence"] | {"feature": kept}}
    return node if any(f"{key}/".startswith(prefix) for key in keys) else None


def check_class_names(given: Mapping[str, Sequence[str]] | None) -> ClassNames:
    """Return a copy of a user's `class_names=`, checked."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TypeError(f'class_names is a dict such as {{"label": ["cat"]}}, not {given!r:.40}')
    checked = {}
    for feature, names in given.items():
        is_list = isinstance(names, Iterable) and not isinstance(names, str | bytes | set | Mapping)
        listed = list(names) if is_list else []
        if not is_list or not all(isinstance(name, str) for name in [feature, *listed]):
            message = f"its class names must be a list of strings, not {names!r:.40}"
            raise SchemaError(message, feature=str(feature))
        checked[feature] = list(map(str, listed))
    return checked


def _merge_schemas(
    one: Description, other: Description
) -> tuple[Schema | None, dict[str, tuple[Field, Field]]]:
    disputed = {**other.disputed_fields, **one.disputed_fields}
    if one.schema is None or other.schema is None:
        return None, disputed
    if one.schema == other.schema:
        return one.schema, disputed
    merged = {}
    for name, found in (one.schema | other.schema).items():
        if name in disputed:
            continue
        if name not in one.schema or name not in other.schema:
            merged[name] = found._replace(optional=True) if found.default is None else found
            continue
        widened = widen(one.schema[name], other.schema[name])
        if widened is None:
            disputed[name] = one.schema[name], other.schema[name]
        else:
            merged[name] = widened
    return merged, disputed


def _merge_class_names(one: Description, other: Description) -> tuple[ClassNames, frozenset[str]]:
    merged, disputed = {}, set(one.disputed_classes | other.disputed_classes)
    for name in one.class_names | other.class_names:
        lists = (one.class_names.get(name, []), other.class_names.get(name, []))
        shorter, longer = sorted(lists, key=len)
        if longer[: len(shorter)] != shorter:
            disputed.add(name)
        if name not in disputed:
            merged[name] = longer
    return merged, frozenset(disputed)
