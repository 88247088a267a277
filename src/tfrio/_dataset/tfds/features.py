"""features.json: a tree of TFDS features, as a flat list of leaves.

A node is `{"pythonClassName": ..., <kind>: <content>}`, or in old files `{"type": ..., "content":
...}`. Integers may be strings. Dicts join their names with "/", and a sequence adds a leading
dimension to every leaf under it. Nothing that the file names is imported.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tfrio._json import parse_json
from tfrio.schema._fields import is_deducible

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
    """One leaf.

    Attributes:
        lengths: Those of the sequences that it is in, outermost first.
        dtype: A numpy dtype's name, "string" or "text".
        shape: One item's.
        encoding: "none" (a list of values), "bytes", "zlib" or "image".
    """

    name: str
    lengths: Dims
    dtype: str
    shape: Dims = ()
    encoding: str = "none"
    optional: bool = False


class Unknown(NamedTuple):
    """A leaf that cannot be decoded, and its TFDS class."""

    name: str
    class_name: str


def is_features(document: Any) -> bool:
    """Whether a JSON document is TFDS's, and not some other file of the same name."""
    keys = document.keys() if isinstance(document, dict) else set()
    return bool(keys & {"pythonClassName", "featuresDict"}) or keys >= {"type", "content"}


def leaves(node: Any, name: str = "", lengths: Dims = ()) -> Iterator[Feature | Unknown]:
    """The leaves under a node. A malformed one raises whatever its misuse does."""
    class_name = str(node.get("pythonClassName", node.get("type")))
    kind, content = _kind_and_content(node, class_name)
    prefix = f"{name}/" if name else ""
    if kind == "featuresDict":
        for child, child_node in content.get("features", {}).items():
            yield from leaves(child_node, prefix + child, lengths)
    elif kind == "sequence":
        yield from leaves(content["feature"], name, (*lengths, _size(content.get("length"))))
    elif kind == "translation":
        if content.get("variableLanguagesPerExample") or class_name.endswith("VariableLanguages"):
            content, lengths = {"languages": ["language", "translation"]}, (*lengths, None)
        for language in content["languages"]:
            yield Feature(prefix + language, lengths, "text")
    else:
        feature = _leaf(kind, content, name, lengths)
        yield feature if feature and _is_decodable(feature) else Unknown(name, class_name)


def _kind_and_content(node: Any, class_name: str) -> tuple[str | None, Any]:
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
    _, lengths, dtype, shape, encoding, _ = feature
    if encoding == "image":  # Pillow would narrow 16-bit colour
        is_grey = shape[2:] == (1,) and dtype in ("uint16", "float32")
        return len(shape) in (2, 3) and (dtype == "uint8" or is_grey)
    if encoding == "none":
        is_listable = dtype in {"string", "text", *_NUMBER_DTYPES} and "complex" not in dtype
        return is_listable and is_deducible((*(lengths if len(lengths) < 2 else [None]), *shape))
    return encoding in ("bytes", "zlib") and dtype in _NUMBER_DTYPES
