"""Reading features.json: its tree of features becomes a list of leaves, and each leaf fields.

A node is `{"pythonClassName": ..., <kind>: <content>}`, or in old files `{"type": ..., "content":
...}`. Integers may be strings. Dicts join their names with "/", and a sequence adds a leading
dimension to every leaf under it. Nothing that the file names is imported.

TFDS stores the leaf `k` under these keys:

    k                          the values of all its items; one bytes value an item if encoded
    k/value, k/shape           in place of `k`, when two or more dimensions vary
    k/ragged_flat_values       in place of `k`, in a sequence of sequences
    k/ragged_row_lengths_<n>   beside that: the inner sequences' lengths, outermost first

One field reads most leaves. For the rest, a field reads each key, and `decoder` assembles them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tfrio._limits import parse_json
from tfrio.schema._fields import Array, Bytes, Field, Image, Schema, Text, is_deducible, is_fixed

Dims = tuple[int | None, ...]

_KINDS_BY_CLASS = {
    "Audio": "audio",
    "BBoxFeature": "boundingBox",
    "ClassLabel": "classLabel",
    "Dataset": "sequence",
    "FeaturesDict": "featuresDict",
    "Image": "image",
    "LabeledImage": "image",
    "Scalar": "tensor",
    "Sequence": "sequence",
    "Tensor": "tensor",
    "Text": "text",
    "Translation": "translation",
    "TranslationVariableLanguages": "translation",
    "Video": "video",
}
_NUMBER_DTYPES = {np.dtype(code).name for code in "?bhiqBHIQefdFD"}


class Feature(NamedTuple):
    """One leaf of the tree.

    Attributes:
        lengths: The lengths of the sequences that it is in, outermost first.
        dtype: A numpy dtype's name, "string" or "text".
        shape: The shape of one item of those sequences.
        encoding: "none" (a list of values), "bytes", "zlib" or "image".
        label_file: If it may have class names, the name of their file, without the suffix.
    """

    name: str
    lengths: Dims
    dtype: str
    shape: Dims = ()
    encoding: str = "none"
    optional: bool = False
    label_file: str = ""


class Unknown(NamedTuple):
    """A leaf that cannot be decoded, and its TFDS class."""

    name: str
    class_name: str


def is_features(document: Any) -> bool:
    """Whether a JSON document is TFDS's, and not some other file of the same name."""
    keys = document.keys() if isinstance(document, dict) else set()
    return bool(keys & {"pythonClassName", "featuresDict"}) or keys >= {"type", "content"}


def leaves(
    node: Any, keys: tuple[str, ...] = (), lengths: Dims = ()
) -> Iterator[Feature | Unknown]:
    """The leaves under the node that `keys` lead to.

    A malformed node raises a built-in error such as `KeyError`, which the caller reports.
    """
    class_name, name = class_of(node), "/".join(keys)
    kind, content = kind_and_content(node)
    prefix = f"{name}/" if name else ""
    if kind == "featuresDict":
        for child, child_node in content.get("features", {}).items():
            yield from leaves(child_node, (*keys, child), lengths)
    elif kind == "sequence":
        yield from leaves(content["feature"], keys, (*lengths, _size(content.get("length"))))
    elif kind == "translation":
        if content.get("variableLanguagesPerExample") or class_name.endswith("VariableLanguages"):
            content, lengths = {"languages": ["language", "translation"]}, (*lengths, None)
        for language in content["languages"]:
            yield Feature(prefix + language, lengths, "text")
    else:
        feature = _leaf(kind, content, name, lengths)
        if feature and (kind == "classLabel" or class_name.endswith("LabeledImage")):
            feature = feature._replace(label_file=label_file(keys))
        yield feature if feature and _is_decodable(feature) else Unknown(name, class_name)


def label_file(keys: tuple[str, ...]) -> str:
    """The name that TFDS gives a feature's label file, without the suffix."""
    return "-".join(key.replace("/", ".") for key in keys)


def class_of(node: Any) -> str:
    return str(node.get("pythonClassName", node.get("type")))


def kind_and_content(node: Any) -> tuple[str | None, Any]:
    """A node's kind and its settings, from either form of the file. None for a custom class."""
    class_name = class_of(node)
    for known in _KINDS_BY_CLASS.values():
        if known in node:
            return known, node[known]
    is_built_in = class_name.startswith("tensorflow_datasets.")
    kind = _KINDS_BY_CLASS.get(class_name.rpartition(".")[2]) if is_built_in else None
    content = node.get("content", node.get("jsonFeature", {}).get("json"))
    if kind is None or content is None:
        return None, None
    content = parse_json(content) if isinstance(content, str) else content
    is_bare = kind == "featuresDict" and "proto_cls" not in node
    return kind, {"features": content} if is_bare else content


def _leaf(kind: str | None, content: Any, name: str, lengths: Dims) -> Feature | None:
    if kind == "classLabel":
        return Feature(name, lengths, "int64")
    if kind == "boundingBox":
        return Feature(name, lengths, "float32", (4,))
    if kind == "text" and not content.get("use_encoder"):
        return Feature(name, lengths, "text")
    if kind == "audio" and content.get("lazyDecode", content.get("lazy_decode")):
        return Feature(name, lengths, "string")
    if kind not in ("tensor", "audio", "image", "video"):
        return None
    dims = content.get("shape", {})
    shape = tuple(map(_size, dims.get("dimensions", ()) if isinstance(dims, dict) else dims))
    if kind == "video":
        lengths, shape = (*lengths, shape[0]), shape[1:]
    if kind in ("image", "video"):
        return Feature(name, lengths, str(content.get("dtype", "uint8")), shape, "image")
    encoding = (content.get("encoding") or "none").lower()
    is_optional = content.get("optional") is True
    return Feature(name, lengths, str(content["dtype"]), shape, encoding, is_optional)


def _size(value: Any) -> int | None:
    size = -1 if value is None else int(value)
    if size < -1:
        raise ValueError(f"{size} is not a size")
    return None if size == -1 else size


def _is_decodable(feature: Feature) -> bool:
    _, lengths, dtype, shape, encoding, *_ = feature
    if encoding == "image":  # Pillow would narrow 16-bit colour
        is_grey = shape[2:] == (1,) and dtype in ("uint16", "float32")
        is_grey |= shape[2:] == (None,) and dtype == "uint16"
        return len(shape) in (2, 3) and (dtype == "uint8" or is_grey)
    if encoding == "none":
        is_listable = dtype in {"string", "text", *_NUMBER_DTYPES} and "complex" not in dtype
        return is_listable and is_deducible((*(lengths if len(lengths) < 2 else [None]), *shape))
    return encoding in ("bytes", "zlib") and dtype in _NUMBER_DTYPES


class StoredKeys(NamedTuple):
    """The stored keys of a feature that is assembled."""

    values: str
    shapes: str | None
    row_lengths: list[str]


def is_assembled(feature: Feature) -> bool:
    """Whether the feature must be put together from the columns of its stored keys."""
    _, lengths, dtype, shape, encoding, *_ = feature
    if len(lengths) > 1 or encoding == "zlib":
        return True
    if encoding == "image":
        return dtype == "float32" or bool(lengths and len(shape) == 2)
    if encoding == "bytes":
        return not (is_fixed(shape) if lengths else is_deducible(shape))
    return dtype == "uint64"  # stored as the int64 of the same bits


def parts_of(feature: Feature) -> StoredKeys:
    name, depth = feature.name, len(feature.lengths)
    has_shapes = feature.encoding != "image" and feature.shape.count(None) > 1
    values = f"{name}/value" if has_shapes else name
    flat = "/ragged_flat_values" if depth > 1 else ""
    row_lengths = [f"{values}/ragged_row_lengths_{level}" for level in range(depth - 1)]
    return StoredKeys(values + flat, f"{name}/shape{flat}" if has_shapes else None, row_lengths)


def fields_of(feature: Feature) -> Schema:
    """The one field that reads the feature, or a field for each of its parts."""
    shape = (*feature.lengths, *feature.shape)
    if not is_assembled(feature):
        return {feature.name: _field(feature, shape)}
    parts = parts_of(feature)
    fields: Schema = {key: Array("int64", (None,), "list") for key in parts.row_lengths}
    if feature.encoding == "none":
        signed = feature._replace(dtype=feature.dtype.replace("uint64", "int64"))
        fields[parts.values] = _field(signed, (None, *feature.shape) if fields else shape)
    else:
        fields[parts.values] = Bytes((None,), "list", optional=feature.optional)
    if parts.shapes:
        dims = (None, len(feature.shape))
        fields[parts.shapes] = Array("int64", dims, "list", optional=feature.optional)
    return fields


def schema_of(features: Iterable[Feature | Unknown]) -> Schema:
    """The fields of all the features that can be decoded."""
    known = (fields_of(feature) for feature in features if isinstance(feature, Feature))
    return {key: field for fields in known for key, field in fields.items()}


def _field(feature: Feature, shape: Dims) -> Field:
    if feature.encoding == "image":
        return Image(shape, dtype=feature.dtype)
    if feature.dtype in ("text", "string"):
        strings = Text if feature.dtype == "text" else Bytes
        return strings(shape, "list", optional=feature.optional)
    encoding = "list" if feature.encoding == "none" else "raw"
    return Array(feature.dtype, shape, encoding, optional=feature.optional)
