"""Writing a folder that `tfds.builder_from_directory` loads. `tfrio.open` reads such folders.

<name>-<split>.tfrecord-00000-of-00001, dataset_info.json, features.json, <feature>.labels.txt

Features that come unchanged from a TFDS folder keep their entries in features.json. The description
and the citation are not copied. Times become int64, and optional images become bytes. A grey image
gets one channel, and undeclared images that differ in their channels get three.
"""

from __future__ import annotations

import os
import re
import tempfile
from collections import deque
from collections.abc import Mapping
from typing import Any

import tfrio
from tfrio import Bytes, Dataset, Image, SchemaError
from tfrio._example.resolve_encodings import resolve_encodings
from tfrio._tfds.folder import FEATURES, INFO, LABELS
from tfrio._tfds.writing import STEPS, Layout, info_file
from tfrio._warnings import warn
from tfrio.convert._folders import put
from tfrio.convert._images_writing import find_image, find_label
from tfrio.convert._table import ConvertOptions, Misuse
from tfrio.convert._tfrecord import described
from tfrio.convert._views import with_schema
from tfrio.schema._description import common_schema
from tfrio.schema._fields import Schema, leaf_of, stored_key, undecoded

_VERSION = re.compile(r"[0-9]+\.[0-9]+\.[0-9]+")
_SPLIT = re.compile(r"(?!all$)[\w-]+")
_SHARD = re.compile(r"[^/]+\.tfrecord-[0-9]+-of-[0-9]+")


def write_episodes(
    splits: Mapping[str | None, Dataset], folder: str, options: ConvertOptions
) -> dict[str | None, int]:
    """Write RLDS, in which the features under `steps/` are a TFDS `Dataset`."""
    return write(splits, folder, options, has_steps=True)


def write(
    splits: Mapping[str | None, Dataset],
    folder: str,
    options: ConvertOptions,
    has_steps: bool = False,
) -> dict[str | None, int]:
    """Data that is not split becomes "train". The dataset is named after the folder."""
    for split in splits:
        if not _SPLIT.fullmatch(split or "train"):
            raise Misuse(f"TFDS does not allow a split called {split!r}")
    name, version = _name_and_version(options.dest)
    layout, pair = _layout(list(splits.values()), options, has_steps)
    shards = {}
    for split, dataset in splits.items():
        path = os.path.join(folder, f"{name}-{split or 'train'}.tfrecord")
        shards[split] = _write_shards(dataset, path, layout, options)
    named = {split or "train": sizes for split, sizes in shards.items()}
    for file, content in {INFO: info_file(name, version, named, pair), **layout.files}.items():
        put(folder, file, content)
    for feature, count in layout.emptied.items():
        warn(f"TFDS has no missing lists, so {feature!r} is empty in {count} records that lack it")
    return {split: sum(records for records, _ in sizes) for split, sizes in shards.items()}


def belongs(path: str) -> object:
    return path in (INFO, FEATURES) or path.endswith(LABELS) or _SHARD.fullmatch(path)


def _name_and_version(folder: str) -> tuple[str, str]:
    """From `name/1.2.0`, or from `name` with the version 1.0.0. TFDS's names are snake_case."""
    above, last = os.path.split(os.path.abspath(folder))
    name, version = (os.path.basename(above), last) if _VERSION.fullmatch(last) else (last, "1.0.0")
    name = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:100]
    return name if name[:1].isalpha() else f"dataset_{name}".strip("_"), version


def _layout(
    datasets: list[Dataset], options: ConvertOptions, has_steps: bool
) -> tuple[Layout, list[str]]:
    """Return one set of features for all splits, and the image and label if there are both."""
    filled = [described(dataset) for dataset in datasets if dataset.take(1).count()]
    if not filled:
        filled = [described(datasets[0])]
    first = filled[0]
    schema = common_schema([dataset.schema or {} for dataset in filled])
    if not schema:
        raise SchemaError("TFDS needs features, and there are no records to take them from")
    for block in first.take(1)._reader.blocks():
        schema = resolve_encodings(schema, block.payloads)
    for dataset in filled:  # most records are only copied, so check that they fit the features
        deque(with_schema(dataset, undecoded(schema))._reader.column_batches(), maxlen=0)
    original = first._reader.description.tfds_features
    if original is None:
        schema |= _images_among(schema, filled)
    keys = next(iter(with_schema(first.take(1), None)), {}) if original else {}
    converted = {name for dataset in filled for name in dataset._reader.decoding.stored or ()}
    layout = Layout(schema, first.class_names, original, keys, converted, has_steps)
    if has_steps:
        for dataset in filled:
            _check_step_counts(with_schema(dataset, undecoded(schema)))

    first = with_schema(first, schema)
    image = find_image(first, options)
    pair = [image, find_label(first, options, image)]
    return layout, [key for key in pair if key] if all(k and "/" not in k for k in pair) else []


def _check_step_counts(episodes: Dataset) -> None:
    """Refuse an episode whose features differ in their numbers of steps, as TFDS would later."""
    names = [name for name in episodes.schema or {} if name.startswith(f"{STEPS}/")]
    for number, episode in enumerate(episodes):
        counts = {name: 0 if episode[name] is None else len(episode[name]) for name in names}
        for name, count in counts.items():
            if count != counts[names[0]]:
                cause = f"it has {count} steps, but {names[0]!r} has {counts[names[0]]}"
                raise SchemaError(f"{cause}; RLDS needs them equal", record=number, feature=name)


def _images_among(schema: Schema, datasets: list[Dataset]) -> Schema:
    """Return `Image` fields for the bytes features in which every value is an encoded image."""
    names = {
        stored_key(name, field): name
        for name, field in schema.items()
        if isinstance(field, Bytes) and field._replace(encoding=None, key=None) == Bytes()
    }
    if not names:
        return {}
    found = [
        tfrio.infer_schema(with_schema(dataset, None, list(names)), content=True)
        for dataset in datasets
    ]
    images: Schema = {}
    for key, name in names.items():
        fields = [field for field in (each.get(key) for each in found) if isinstance(field, Image)]
        if len(fields) == len(found) and len({field.dtype for field in fields}) == 1:
            # TFDS's own default is three channels, to which it converts grey images.
            shapes = zip(*(field.shape for field in fields), strict=True)
            height, width, channels = (s[0] if len(set(s)) == 1 else None for s in shapes)
            shape = (height, width, channels or 3)
            images[name] = Image(shape, dtype=fields[0].dtype, key=schema[name].key)
    return images


def _write_shards(
    dataset: Dataset, path: str, layout: Layout, options: ConvertOptions
) -> list[tuple[int, int]]:
    """Write one split, and return the number of records and of bytes in each shard."""
    sizes: dict[str, int | None] = {"shards": options.shards or 1}
    if options.max_records or options.max_bytes:
        sizes = {"max_records": options.max_records, "max_bytes": options.max_bytes}
    records: Any = with_schema(dataset, None)
    if layout.changed:
        needed = {n: f for n, f in (dataset.schema or {}).items() if n in _sizes(layout.changed)}
        examples = with_schema(dataset, undecoded(needed | layout.changed))
        records = map(layout.stored, dataset.records(), examples)
    elif not layout.copies_records:
        records = (layout.stored(payload, {}) for payload in dataset.records())
    arguments: dict[str, Any] = {"length": dataset.count(), "manifest": False, **sizes}
    working = tempfile.mkdtemp(dir=os.path.dirname(os.path.dirname(path)))
    tfrio.write(os.path.join(working, "shard"), records, **arguments)
    files = tfrio.open(working, manifest=False).files
    counts = [(len(tfrio.open(file, manifest=False)), os.path.getsize(file)) for file in files]
    for number, file in enumerate(files):
        os.rename(file, f"{path}-{number:05d}-of-{len(files):05d}")
    return counts


def _sizes(schema: Schema) -> set[Any]:
    """The dimensions of the fields, among which are the names of the features that hold sizes."""
    return {size for field in schema.values() for size in leaf_of(field).shape}
