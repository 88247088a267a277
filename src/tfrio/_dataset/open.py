"""`open`, `read` and `infer_schema`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from tfrio._columns import Batch
from tfrio._dataset.dataset import Dataset, Settings
from tfrio._dataset.files import FileRange, Files
from tfrio._dataset.plan import OnError, check_on_error
from tfrio._example.decode.decoder import SchemaDecoder
from tfrio._example.decode.schemaless import SchemalessDecoder
from tfrio._example.inference import Survey
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._records.data_file import ReadOptions
from tfrio._records.discover import Found, find
from tfrio._records.schemas import SchemaLike, common_schema, given_schema
from tfrio._row_errors import whole_number
from tfrio._storage import StorageOptions
from tfrio._storage.compression import checked_compression
from tfrio._tfds.decoder import TfdsDecoder
from tfrio._tfds.features import Feature, Unknown, fields_of, is_assembled
from tfrio._tfds.folder import TfdsSources
from tfrio._warnings import warn
from tfrio.errors import SchemaError
from tfrio.schema._fields import Schema

T = TypeVar("T")


def open(
    source: Any,
    schema: SchemaLike = None,
    *,
    split: str | None = None,
    columns: Iterable[str] | None = None,
    compression: str | None = "auto",
    on_error: OnError = "raise",
    manifest: bool = True,
    max_record_bytes: int = MAX_RECORD_BYTES,
    threads: int | None = None,
    storage_options: StorageOptions = None,
) -> Dataset:
    """Find a source's files, and return a lazy `Dataset` of their records.

    Args:
        source: A path, glob, folder, shard set's name, URL or binary file object, or a list of
            these.
        schema: A dict of fields, or the path of its JSON or of a manifest. By default that of the
            manifest, or of TFDS's features.json. With none, each feature is a 1-D array of int64,
            float32 or bytes.
        split: Which split of a TFDS folder to read. Needed if it has several.
        columns: Decode only these features.
        compression: "auto" goes by content. Or "gzip", "zlib" or None.
        on_error: "raise"; "skip", which passes over damage and warns of it; or a function, which
            is handed each `Damage` in place of the warning.
        manifest: False ignores the manifest, or TFDS's JSON files, beside the data.
        max_record_bytes: A longer record is a `LimitError`.
        threads: For reading ahead and decoding. By default one for each core, up to 8.
        storage_options: For fsspec, when the source is a URL.
    """
    check_on_error(on_error)
    limit = whole_number("max_record_bytes", max_record_bytes)
    threads = None if threads is None else whole_number("threads", threads, 1)
    names = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    given = given_schema(schema, storage_options)

    options = ReadOptions(checked_compression(compression), limit, on_error != "raise")
    tfds = TfdsSources(options, manifest, storage_options)
    found = find(tfds.with_split(source, split), options, manifest, storage_options)
    settings = Settings(given, names, on_error, threads, [*tfds.missing, *found.missing])
    described = [
        None if schema or data.entry else tfds.describe(data)
        for data, schema in zip(found.files, found.schemas, strict=True)
    ]
    if given is None and any(described):
        settings = _with_tfds_features(settings, found, described)
    else:
        fields = _listed_schema(found) if given is None else given
        settings = replace(settings, schema=fields)
        if isinstance(fields, dict) and names is not None:
            decoder = partial(SchemaDecoder, others=fields)
            settings = replace(settings, schema=_chosen(fields, names), decoder=decoder)
    return Dataset(Files([FileRange(data, n) for n, data in enumerate(found.files)]), settings)


def read(source: Any, schema: SchemaLike = None, **open_options: Any) -> Batch:
    """Every example of a source, as one dict of columns: `open(source, schema, ...).read()`."""
    return open(source, schema, **open_options).read()


def infer_schema(source: Any, *, limit: int | None = None) -> Schema:
    """The tightest schema that fits the records of a source or a `Dataset`, or its first `limit`.

    It goes by the records alone, so its fields are int64, float32 and `Bytes`. The richer schema of
    a manifest is `open(source).schema`.
    """
    dataset = source if isinstance(source, Dataset) else open(source)
    dataset = dataset if limit is None else dataset.take(whole_number("limit", limit))
    dataset._check_ends("infer_schema()")
    survey = Survey()
    for piece in dataset._pieces(SchemalessDecoder(dataset._settings.columns), dataset._run()):
        survey.add(piece.columns, len(piece.positions))
    return survey.schema()


def with_stored_parts(dataset: Dataset) -> Dataset:
    """The dataset, with batches that are just what its schema describes, as an export needs.

    Only TFDS's differ: features are not assembled, and fields are inferred for unknown ones.
    """
    schema = dataset.schema
    if schema is None or not isinstance(decoder := dataset._decoder(), TfdsDecoder):
        return dataset
    view = copy(dataset)
    view._settings = replace(dataset._settings, columns=None, decoder=SchemaDecoder)
    if decoder.has_unknown:
        schema |= {key: f for key, f in infer_schema(view).items() if decoder.is_unknown(key)}
    view._settings = replace(view._settings, schema=schema)
    return view


def _listed_schema(found: Found) -> Schema | SchemaError | None:
    schemas = [schema for schema in found.schemas if schema is not None]
    if not schemas:
        return None
    for data, schema in zip(found.files, found.schemas, strict=True):
        if schema is None and (
            data.entry.tally.records if data.entry else data.file.info.size != 0
        ):
            warn(f"no manifest gives a schema for {data.path}, so the other files' is not applied")
            return None
    try:
        return common_schema(schemas)
    except SchemaError as error:
        return error


def _with_tfds_features(
    settings: Settings, found: Found, described: list[list[Feature | Unknown] | None]
) -> Settings:
    distinct = {id(features): features for features in described}.values()
    if len({frozenset(features or ()) for features in distinct}) > 1:
        message = "the files do not share one features.json; pass schema= or manifest=False"
        return replace(settings, schema=SchemaError(message, path=found.files[0].path))
    features = _chosen({leaf.name: leaf for leaf in described[0] or ()}, settings.columns).values()
    schema: Schema = {}
    for feature in features:
        if isinstance(feature, Feature):
            schema |= fields_of(feature)
        else:
            warn(
                f"the TFDS feature {feature.name!r} ({feature.class_name:.100}) cannot be decoded, "
                "so it is given as it is stored"
            )
    if all(isinstance(feature, Feature) and not is_assembled(feature) for feature in features):
        return replace(settings, schema=schema)
    return replace(settings, schema=schema, decoder=partial(TfdsDecoder, list(features)))


def _chosen(schema: dict[str, T], names: Sequence[str] | None) -> dict[str, T]:
    if names is None:
        return schema
    for name in names:
        if name not in schema:
            known = ", ".join(map(repr, list(schema)[:20]))
            raise SchemaError(f"columns= names it, but the schema has only {known}", feature=name)
    return {name: schema[name] for name in names}
