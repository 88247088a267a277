"""Describing a dataset as TFDS does: the reverse of `features` and `folder`.

Most fields are stored just as some TFDS feature would store them, so their records can be copied.
For the others (feature lists, serialised tensors, shapes that name other features) `Layout.stored`
writes those features again. It also replaces the image files that TFDS would misread, and leaves
the rest of each record alone.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from tfrio._example.images import encoded_shape
from tfrio._hints import hinted
from tfrio._tfds.features import (
    Dims,
    Feature,
    Unknown,
    fields_of,
    is_assembled,
    kind_and_content,
    label_file,
    leaves,
    parts_of,
)
from tfrio._tfds.folder import FEATURES, LABELS, USUAL_TEMPLATE, is_inside
from tfrio._tfds.images import decoded_shape, make_readable
from tfrio._warnings import warn
from tfrio.errors import Error, SchemaError
from tfrio.schema._fields import (
    Array,
    Field,
    Image,
    Schema,
    Steps,
    Text,
    is_fixed,
    leaf_of,
    stored_key,
)

STEPS = "steps"  # the feature that holds an RLDS episode's steps

_PACKAGE = "tensorflow_datasets.core.features."


class Layout:
    """The TFDS features for a schema.

    Args:
        schema: Its arrays state their encodings.
        original: The features.json that the records came from, if any. A feature in it is kept
            if the schema still has that feature's fields, unchanged.
        stored_keys: The keys of one record, which show whether an undecoded leaf is still there.
        converted: The features that are stored in another dtype than the schema's.
        has_steps: Make the features under `steps/` a `Dataset`, as RLDS needs.

    Attributes:
        changed: The fields that `stored` needs, since TFDS cannot read them as they are.
        copies_records: Whether TFDS can read every record as it is, so `stored` is not needed.
        emptied: For each feature, how many missing values `stored` has written as empty lists.
        files: The content of features.json and of the label files, by name.
    """

    def __init__(
        self,
        schema: Schema,
        class_names: Mapping[str, Sequence[str]],
        original: Any,
        stored_keys: Collection[str],
        converted: Collection[str],
        has_steps: bool = False,
    ) -> None:
        root, kept = _kept(original, schema, stored_keys)
        if has_steps:
            root, kept = _with_steps_dataset(root, kept, schema)
        rest = {name: schema[name] for name in schema if not _is_part_of(name, kept)}
        # tfrio writes all the steps of a raw array as one value, and TFDS wants one for each step.
        self._rewritten = {
            f.name: f
            for f in kept
            if isinstance(f, Feature) and _is_raw_by_step(f) and f.name in schema
        }
        described = [feature for feature in kept if isinstance(feature, Feature)]
        self._images = [(f, schema[f.name]) for f in described if _is_image(f, schema)]
        self._stacked: set[str] = set()  # the sequences whose items TFDS makes one tensor of
        for name, field in sorted(rest.items()):
            children, keys, is_step = _place_for(root, name, field)
            feature = _feature_for(name, field, is_step)
            if len(feature.lengths) > 1:  # TFDS cannot read nested sequences of a fixed length
                feature = feature._replace(lengths=(None,) * len(feature.lengths))
            if feature.lengths and not is_step:
                self._stacked.add(name)
            names = class_names.get(name) if _may_be_labels(feature) else None
            if names and is_inside(label_file(keys)):
                feature = feature._replace(
                    lengths=feature.lengths + feature.shape, shape=(), label_file=label_file(keys)
                )
                described.append(feature)
            children[keys[-1]] = _node_for(feature, len(names or ()), int(is_step))
            if name in converted or not _is_stored_as(name, field, feature):
                self._rewritten[name] = feature
            if _is_image(feature, schema):
                self._images.append((feature, field))
        self.copies_records = not (self._rewritten or self._images)
        self.emptied: Counter[str] = Counter()
        self.changed = {name: schema[name] for name in self._rewritten}
        self.files = {FEATURES: _json(root)} | {
            feature.label_file + LABELS: _label_lines(feature.name, class_names[feature.name])
            for feature in described
            if is_inside(feature.label_file) and class_names.get(feature.name)
        }

    def stored(self, payload: bytes, example: Mapping[str, Any]) -> bytes:
        """Return a record as TFDS stores it. `example` has its `changed` features, undecoded."""
        from tfrio.proto import Example  # here, so that `tfrio --help` does not load protobuf

        message = Example.FromString(payload)
        message.DiscardUnknownFields()  # a SequenceExample's feature lists
        stored = message.features.feature
        for name, field in self.changed.items():
            if not isinstance(field, Steps):
                stored.pop(stored_key(name, field), None)
        for name, feature in self._rewritten.items():
            value = example[name]
            if value is None and not feature.optional:
                value = _empty(feature)
                self.emptied[name] += 1
            for key, (kind, values) in _lists(feature, value, name in self._stacked).items():
                stored[key].Clear()
                getattr(stored[key], kind).value.extend(values)
        is_changed = bool(self._rewritten)
        for feature, field in self._images:
            key = parts_of(feature).values
            files = list(stored[key].bytes_list.value) if key in stored else []
            readable = self._make_readable(feature.name, files, field)
            if readable != files:
                stored[key].bytes_list.value[:] = readable
                is_changed = True
        return message.SerializeToString(deterministic=True) if is_changed else payload

    def _make_readable(self, name: str, files: list[bytes], field: Field) -> list[bytes]:
        image = leaf_of(field)
        assert isinstance(image, Image)
        try:
            readable = [make_readable(file, image) for file in files]
        except Error as error:
            error.feature = name
            raise
        if name in self._stacked:
            compared = 3 if decoded_shape(image)[2] is None else 2
            if len({encoded_shape(file)[:compared] for file in readable}) > 1:
                cause = "TFDS cannot read a list of images that differ in shape"
                advice = "declare it as Bytes, or as an Image with resize, in {}"
                raise SchemaError(hinted(cause, advice, "schema="), feature=name)
        return readable


def _is_image(feature: Feature, schema: Schema) -> bool:
    field = schema.get(feature.name)
    return feature.encoding == "image" and field is not None and isinstance(leaf_of(field), Image)


def info_file(
    name: str, version: str, shards: Mapping[str, Sequence[tuple[int, int]]], pair: Sequence[str]
) -> bytes:
    """Return the content of dataset_info.json.

    Args:
        shards: For each split, the number of records and of bytes in each shard.
        pair: The features for `as_supervised=True`, or nothing.
    """
    splits = [
        {
            "name": split,
            "filepathTemplate": USUAL_TEMPLATE,
            "numBytes": str(sum(size for _, size in sizes)),
            "shardLengths": [str(records) for records, _ in sizes],
        }
        for split, sizes in shards.items()
    ]
    info = {"name": name, "version": version, "fileFormat": "tfrecord", "splits": splits}
    keys = {"supervisedKeys": {"tuple": {"items": [{"featureKey": key} for key in pair]}}}
    return _json(info | (keys if pair else {}))


def _json(document: Any) -> bytes:
    return json.dumps(document, indent=4).encode() + b"\n"


def _label_lines(feature: str, names: Sequence[str]) -> bytes:
    """TFDS needs names that are distinct, not blank, and on one line each."""
    lines: dict[str, None] = {}
    for number, name in enumerate(names):
        line = " ".join(name.splitlines()).strip()
        while not line or line in lines:
            line = f"{line} ({number})".strip()
        lines[line] = None
    changed = sum(bool(name) and name != line for name, line in zip(names, lines, strict=True))
    if changed:
        warn(f"changed {changed} class names of {feature!r}, which TFDS could not tell apart")
    return "".join(f"{line}\n" for line in lines).encode(errors="replace")


# What is kept of the original features.json


def _kept(
    original: Any, schema: Schema, stored_keys: Collection[str]
) -> tuple[Any, list[Feature | Unknown]]:
    """Return the original tree without the leaves that have changed or gone, and the rest."""

    def is_unchanged(leaf: Feature | Unknown) -> bool:
        if isinstance(leaf, Unknown):
            return any(_is_part_of(key, [leaf]) for key in stored_keys)
        if leaf.encoding == "image" and leaf.shape[2:] == (2,):  # TFDS could not read it
            return False
        return all(_is_same(schema.get(key), field) for key, field in fields_of(leaf).items())

    def prune(node: Any, keys: tuple[str, ...], lengths: Dims) -> bool:
        """Remove what has changed under a node, and say whether anything is left."""
        if "featuresDict" in node:
            children = node["featuresDict"].get("features", {})
            for key in [k for k in children if not prune(children[k], (*keys, k), lengths)]:
                del children[key]
            return bool(children)
        if "sequence" in node:
            length = int(node["sequence"].get("length", -1))
            lengths = (*lengths, None if length < 0 else length)
            return prune(node["sequence"]["feature"], keys, lengths)
        return all(map(is_unchanged, leaves(node, keys, lengths)))

    root = deepcopy(original)
    try:
        if root is not None and prune(root, (), ()):
            kept = list(leaves(root))
            # Features can be added only to a dict in today's form of the file.
            if "featuresDict" in root or all(_is_part_of(name, kept) for name in schema):
                return root, kept
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        warn("the TFDS features in the manifest are malformed, so they are described afresh")
    return _dict_node(), []


def _is_same(field: Field | None, original: Field) -> bool:
    if isinstance(field, Image) and isinstance(original, Image):  # the format is only for writing
        return field._replace(format="png", quality=None) == original
    return field == original


def _is_part_of(key: str, features: Sequence[Feature | Unknown]) -> bool:
    return any(
        f"{key}/".startswith(f"{f.name}/") if isinstance(f, Unknown) else key in fields_of(f)
        for f in features
    )


def _is_raw_by_step(feature: Feature) -> bool:
    return bool(feature.lengths) and feature.encoding == "bytes" and not is_assembled(feature)


# New features


def _dict_node() -> Any:
    return _node("features_dict.FeaturesDict", "featuresDict", {"features": {}})


def _node(python_class: str, kind: str, content: Any) -> Any:
    return {"pythonClassName": _PACKAGE + python_class, kind: content}


def _with_steps_dataset(
    root: Any, kept: list[Feature | Unknown], schema: Schema
) -> tuple[Any, list[Feature | Unknown]]:
    """Return a tree whose "steps" is a `Dataset`, and the features that it still describes."""
    names = [name for name in schema if name.startswith(f"{STEPS}/")]
    if not names:
        raise SchemaError(f"RLDS needs features under {STEPS}/, such as {STEPS}/action")
    for name in names:
        if not _has_rows(schema[name]):
            cause = "it is one value for a whole episode, and RLDS needs one for each step"
            raise SchemaError(f"{cause}; move it out of {STEPS}/, or declare a list", feature=name)
    if "featuresDict" not in root:
        root, kept = _dict_node(), []
    children = root["featuresDict"]["features"]
    steps = children.get(STEPS, {}).get("sequence")
    if steps is None:
        steps = {"feature": _dict_node(), "length": "-1"}
        kept = [feature for feature in kept if feature.name.partition("/")[0] != STEPS]
    children[STEPS] = _node("dataset_feature.Dataset", "sequence", steps)
    return root, kept


def _has_rows(field: Field) -> bool:
    own_rank = 3 if isinstance(field, Image) else 0
    return isinstance(field, Steps) or len(leaf_of(field).shape) > own_rank


def _place_for(root: Any, name: str, field: Field) -> tuple[Any, tuple[str, ...], bool]:
    """Return the dict that a feature goes in, the keys to it, and whether it is in a sequence.

    "a/b" goes in the dict "a". If "a" is a sequence of dicts, as an episode's "steps" is, the
    feature's first dimension is the step. If "a" is a leaf, the key stays "a/b".
    """
    children, is_step = root["featuresDict"]["features"], False
    has_rows = _has_rows(field)
    parts = name.split("/")
    depth = 0
    while depth < len(parts) - 1 and all(parts):
        node = children.setdefault(parts[depth], _dict_node())
        kind, content = kind_and_content(node)
        if kind == "sequence" and has_rows and not is_step and "featuresDict" in content["feature"]:
            node, is_step = content["feature"], True
        if "featuresDict" not in node:
            break
        children, depth = node["featuresDict"]["features"], depth + 1
    keys = (*parts[:depth], "/".join(parts[depth:]))
    if keys[-1] in children:
        raise SchemaError("TFDS cannot have it beside the features under its name", feature=name)
    return children, keys, is_step


def _feature_for(name: str, field: Field, is_step: bool) -> Feature:
    """Return the TFDS feature that is nearest to a field."""
    leaf = leaf_of(field)
    shape: Dims = tuple(size if isinstance(size, int) else None for size in leaf.shape)
    lengths: Dims = (None,) if isinstance(field, Steps) else ()
    if 0 in shape[1:]:
        raise SchemaError(f"TFDS cannot read the shape {shape}, which has a 0", feature=name)
    shape = tuple(size or None for size in shape)  # it can read a list that happens to be empty
    optional = field.optional and field.default is None
    if leaf is not field and leaf.optional and leaf.default is None:
        raise SchemaError("TFDS cannot leave out single steps: give them a default", feature=name)
    if isinstance(leaf, Image):
        lengths += shape[:-3]
        if (optional or field.default is not None) and not lengths:
            warn(f"TFDS has no optional images, so it gives {name!r} as encoded bytes")
            return Feature(name, (), "string", optional=True)
        height, width, channels = decoded_shape(leaf)
        if channels == 2:  # TensorFlow gives two channels only when it is not asked for them
            channels = None
        return Feature(name, lengths, leaf.dtype.name, (height, width, channels), "image")
    if is_step and not lengths:
        lengths, shape = (None,), shape[1:]
    is_optional = optional and not lengths and not shape  # TFDS: only scalars are optional
    if not isinstance(leaf, Array):
        if is_optional or (is_fixed(shape) and len(shape) > 1):
            return Feature(name, lengths, "string", shape, optional=is_optional)
        return Feature(name, lengths + shape, "text" if isinstance(leaf, Text) else "string")
    dtype = leaf.dtype
    if dtype.kind in "Mm":
        warn(f"TFDS has no times, so it gives {name!r} ({dtype}) as int64")
        dtype = np.dtype(np.int64)
    if lengths and shape[:1] == (None,):  # TFDS cannot stack steps that differ in length
        lengths, shape = (*lengths, None), shape[1:]
    # TensorFlow cannot decode raw uint32 or uint64. Lists hold integers and float32 exactly.
    needs_list = dtype.name in ("uint32", "uint64")
    fits_list = dtype.kind in "biu" or dtype.name in ("float16", "float32")
    wants_list = leaf.encoding == "list" or needs_list or (fits_list and is_optional)
    is_list = wants_list and is_fixed(shape if lengths else shape[1:])
    if dtype.char in "gG" or (needs_list and not is_list):
        raise SchemaError(f"TFDS cannot read {dtype} in the shape {shape}", feature=name)
    encoding = "none" if is_list else "bytes"
    return Feature(name, lengths, dtype.name, shape, encoding, is_optional and is_list)


def _may_be_labels(feature: Feature) -> bool:
    is_integers = feature.encoding == "none" and "int" in feature.dtype
    return is_integers and not feature.optional and len(feature.lengths + feature.shape) <= 1


def _is_stored_as(name: str, field: Field, feature: Feature) -> bool:
    """Say whether TFDS can read the field as it is stored, so that it need not be rewritten."""
    if isinstance(field, Steps) or stored_key(name, field) != name or len(feature.lengths) > 1:
        return False
    if (field.optional or field.default is not None) and not feature.optional:
        return False
    leaf = leaf_of(field)
    if isinstance(leaf, Image):
        return True
    if feature.encoding == "none":
        return leaf.encoding in ("list", None)
    return leaf.encoding == "raw" and not feature.lengths and not is_assembled(feature)


def _node_for(feature: Feature, classes: int, outer_sequences: int) -> Any:
    """Return a feature's node, wrapped in a `Sequence` for each length after `outer_sequences`."""
    dims = [str(-1 if size is None else size) for size in feature.shape]
    content: dict[str, Any] = {"shape": {"dimensions": dims} if dims else {}}
    content["dtype"] = feature.dtype
    if feature.label_file:
        node = _node("class_label_feature.ClassLabel", "classLabel", {"numClasses": str(classes)})
    elif feature.dtype == "text":
        node = _node("text_feature.Text", "text", {})
    elif feature.encoding == "image":
        node = _node("image_feature.Image", "image", content)
    else:
        content |= {"encoding": feature.encoding} | ({"optional": True} if feature.optional else {})
        node = _node("tensor_feature.Tensor", "tensor", content)
    for length in reversed(feature.lengths[outer_sequences:]):
        inner = {"feature": node, "length": str(-1 if length is None else length)}
        node = _node("sequence_feature.Sequence", "sequence", inner)
    return node


def _empty(feature: Feature) -> Any:
    """Return what stands for a missing value, where TFDS has no way to leave it out."""
    shape = feature.lengths + feature.shape
    if shape[:1] != (None,):
        cause = "it is missing from a record, and TFDS cannot leave out a value of this type"
        raise SchemaError(hinted(cause, "give it a default in {}", "schema="), feature=feature.name)
    return [] if feature.lengths else np.empty([size or 0 for size in shape], feature.dtype)


def _lists(feature: Feature, value: Any, is_stacked: bool) -> dict[str, tuple[str, list[Any]]]:
    """Return a value as TFDS stores it: for each key, the kind of list and its values."""
    if value is None:
        return {}
    parts = parts_of(feature)
    lists = {}
    items = [value]
    for depth in range(len(feature.lengths)):
        if depth:
            lists[parts.row_lengths[depth - 1]] = "int64_list", list(map(len, items))
        items = [item for row in items for item in row]
    if feature.dtype in ("text", "string") or feature.encoding == "image":
        strings = (s for item in items for s in np.ravel(np.array(item, object)))
        encoded = [s.encode() if isinstance(s, str) else s for s in strings]
        return lists | {parts.values: ("bytes_list", encoded)}
    arrays = [np.asarray(item).astype(feature.dtype) for item in items]
    if is_stacked and len({array.shape for array in arrays}) > 1:
        cause = "TFDS cannot read steps that differ in any dimension but their first"
        raise SchemaError(hinted(cause, "leave it out with {}", "columns="), feature=feature.name)
    if parts.shapes:
        lists[parts.shapes] = "int64_list", [size for array in arrays for size in array.shape]
    if feature.encoding == "bytes":
        raw = [array.astype(array.dtype.newbyteorder("<")).tobytes() for array in arrays]
        return lists | {parts.values: ("bytes_list", raw)}
    flat = np.concatenate([np.empty(0, feature.dtype), *map(np.ravel, arrays)])
    if flat.dtype.kind == "f":
        return lists | {parts.values: ("float_list", flat.tolist())}
    return lists | {parts.values: ("int64_list", flat.astype(np.int64).tolist())}
