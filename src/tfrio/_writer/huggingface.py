"""A Hugging Face dataset as examples, with its dtypes, image files and class names kept.

Iterating such a dataset decodes every image, and storing the pixels again as PNG would make JPEGs
several times larger. So its rows are taken undecoded, and only what cannot be kept is decoded.
The `datasets` package is never imported here.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from tfrio._example.encode.from_values import EncodedImage
from tfrio._example.images import check_decodable, open_image, translate_pillow_errors
from tfrio.errors import Error
from tfrio.schema._fields import Array, Bytes, Leaf, Schema, leaf_of

_BATCH_ROWS = 100


def find_class_names(dataset: Any) -> dict[str, list[str]]:
    """Return the names of each `ClassLabel`, by feature."""
    leaves = _walk_leaves("", dataset.features or {})
    return {name: list(leaf.names) for name, leaf in leaves if _has_type(leaf, "ClassLabel")}


def imply_fields(dataset: Any, declared: Schema) -> Schema:
    """Return the fields for its numbers, strings and times, as for a table of the same types.

    The rows of `read_examples` hold Python values, so the encoder needs these to keep their dtypes.
    """
    from tfrio._arrow import implied_schema

    features = _find_features(dataset)
    if not features:
        return {}
    leaves = dict(_walk_leaves("", features))
    untyped = {name for name, leaf in leaves.items() if not _is_typed(leaf)}
    table = type(dataset.features)(features).arrow_schema
    fields = implied_schema(table, untyped | declared.keys())
    for name in fields.keys() & features.keys():
        if hasattr(features[name], "shape"):  # an Array2D or the like is stored as nested lists
            fields[name] = Array(features[name].dtype, features[name].shape)
    return {name: field for name, field in fields.items() if name in leaves}


def read_examples(dataset: Any, declared: Schema) -> Iterator[Any]:
    """Yield its rows. If its features do not describe them, they come as it gives them."""
    features = _find_features(dataset)
    if not features:
        yield from dataset
        return
    for table in dataset.with_format("arrow").iter(_BATCH_ROWS):
        for row in table.to_pylist():
            yield _convert_value("", features, row, declared)


def _find_features(dataset: Any) -> dict[str, Any]:
    """Return the features of the columns that it shows, or none if the user has changed its values.

    A format such as "numpy" or "torch" is passed over, since it would narrow float64 to float32. A
    transform, or a format with options such as `dtype=`, is the user's own change.
    """
    features = dict(dataset.features or {})
    format = getattr(dataset, "format", None)  # an IterableDataset has no such options
    if format is None:
        return features
    if format["format_kwargs"]:
        return {}
    if format["output_all_columns"]:
        return features
    return {name: feature for name, feature in features.items() if name in format["columns"]}


def _is_typed(leaf: Any) -> bool:
    """Return whether its values are stored as its Arrow type says, with nothing to decode."""
    return _has_type(leaf, "Value") or _has_type(leaf, "ClassLabel") or hasattr(leaf, "shape")


def _has_type(feature: Any, name: str) -> bool:
    return type(feature).__name__ == name


def _find_item_feature(feature: Any) -> Any:
    """Return what a list feature holds, or None if it is not a list."""
    return feature[0] if isinstance(feature, list) else getattr(feature, "feature", None)


def _walk_leaves(name: str, feature: Any) -> Iterator[tuple[str, Any]]:
    item = _find_item_feature(feature)
    if isinstance(feature, Mapping):
        for key, part in feature.items():
            yield from _walk_leaves(f"{name}/{key}" if name else key, part)
    elif item is not None:
        yield from _walk_leaves(name, item)
    else:
        yield name, feature


def _convert_value(name: str, feature: Any, value: Any, declared: Schema) -> Any:
    if isinstance(feature, Mapping):
        return {
            key: _convert_value(
                f"{name}/{key}" if name else key, part, value and value[key], declared
            )
            for key, part in feature.items()
        }
    item = _find_item_feature(feature)
    if item is not None:
        if isinstance(item, Mapping) and not isinstance(value, Mapping):
            # A list of dicts becomes a list for each key, which an empty list needs too.
            return {
                key: _convert_value(
                    f"{name}/{key}", [part], value and [v and v[key] for v in value], declared
                )
                for key, part in item.items()
            }
        is_plain = _has_type(item, "Value") or value is None or isinstance(value, Mapping)
        return value if is_plain else [_convert_value(name, item, one, declared) for one in value]
    if value is None:
        return None
    if _has_type(feature, "Image"):
        return _convert_image(feature, value, leaf_of(declared[name]) if name in declared else None)
    return feature.decode_example(value) if getattr(feature, "decode", False) else value


def _convert_image(feature: Any, value: Mapping[str, Any], field: Leaf | None) -> Any:
    """Return the image's file if the declared field, or an `Image`, can hold it. Else decode it."""
    file = value["bytes"]
    if file is None and os.path.isfile(value["path"] or ""):
        file = Path(value["path"]).read_bytes()
    if file is not None and isinstance(field, Bytes):
        return file
    if file is not None and not isinstance(field, Array):
        with suppress(Error), open_image(file) as image:
            check_decodable(image, file, (None, None), np.dtype(np.uint8))
            if getattr(feature, "mode", None) in (None, image.mode):
                return EncodedImage(file)
    if not feature.decode:
        return file
    with translate_pillow_errors():
        return feature.decode_example(value)
