"""`open`, `read` and `infer_schema`: finding a source's files, and choosing their schema."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from tfrio._columns import Batch
from tfrio._dataset.auto import Selection, chosen, names_under, survey_of, with_auto_schema
from tfrio._dataset.dataset import Dataset, Settings
from tfrio._dataset.files import plan_of
from tfrio._dataset.plan import Effort, OnError, check_on_error
from tfrio._example.decode.decoder import SchemaDecoder
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._records.data_file import ReadOptions
from tfrio._records.discover import Found, find
from tfrio._records.schemas import SchemaLike, common_schema, given_schema
from tfrio._row_errors import whole_number
from tfrio._storage import PathLike, StorageOptions, checked_compression
from tfrio._tfds.decoder import TfdsDecoder
from tfrio._tfds.features import schema_of
from tfrio._tfds.sources import Description, TfdsSources
from tfrio._warnings import warn
from tfrio.errors import SchemaError
from tfrio.schema._fields import Schema, undecoded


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
    cache: PathLike | None = None,
) -> Dataset:
    """Find a source's files, and return a lazy `Dataset` of their records.

    Args:
        source: A path, glob, folder, shard set's name, URL or binary file object, or a list of
            these.
        schema: A dict of fields, or the path of its JSON or of a manifest. By default that of the
            manifest, or of TFDS's features.json. With none, each feature is a 1-D array of int64,
            float32 or bytes. "auto" is the default schema if there is one, and otherwise
            `infer_schema(source, content=True)`: from every record up to 256 MB of files, and from
            a sample beyond that. A later record that does not fit, or has a new key, is an error.
        split: What to read of a TFDS folder, such as "train" or "train[:10%]+test". Needed if it
            has several splits.
        columns: Decode only these features. "steps" also stands for "steps/reward" and the like,
            if there is a schema.
        compression: "auto" goes by content. Or "gzip", "zlib" or None.
        on_error: "raise"; "skip", which passes over damage and warns of it; or a function, which
            is handed each `Damage` in place of the warning.
        manifest: False ignores the manifest, or TFDS's JSON files, beside the data.
        max_record_bytes: A longer record is a `LimitError`.
        threads: For reading ahead and decoding. By default one for each core, up to 8.
        storage_options: For fsspec, when the source is a URL.
        cache: A folder for plain local copies of compressed or remote files, which gives them
            random access and the global shuffle.
    """
    check_on_error(on_error)
    limit = whole_number("max_record_bytes", max_record_bytes)
    threads = None if threads is None else whole_number("threads", threads, 1)
    names = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    given = None if is_auto(schema) else given_schema(schema, storage_options)

    options = ReadOptions(checked_compression(compression), limit, on_error != "raise", cache)
    tfds = TfdsSources(options, manifest, storage_options)
    sources = tfds.with_split(source, split)
    found = find(sources, options, manifest, storage_options, has_schema=given is not None)
    described = tfds.description(found)
    missing = [*tfds.missing, *found.missing]
    settings = Settings(None, names, on_error, threads, missing)
    settings = replace(settings, class_names=found.class_names, tfds_features=found.tfds_features)
    if isinstance(described, Description):
        settings = replace(
            settings, class_names=described.class_names, tfds_features=described.document
        )
    fields = (described or _listed_schema(found)) if given is None else given
    settings = _with_fields(settings, fields)
    dataset = Dataset(plan_of(found.files, tfds.ranges), settings)
    return with_auto_schema(dataset) if is_auto(schema) else dataset


def read(source: Any, schema: SchemaLike = None, **open_options: Any) -> Batch:
    """Every example of a source, as one dict of columns: `open(source, schema, ...).read()`."""
    return open(source, schema, **open_options).read()


def infer_schema(source: Any, *, limit: int | None = None, content: bool = False) -> Schema:
    """The tightest schema that fits the records of a source or a `Dataset`, or its first `limit`.

    It goes by the records alone. The schema of a manifest is `open(source).schema`.

    Args:
        content: Without it the fields are int64, float32 and `Bytes`. With it, bytes are `Text`, an
            `Image` or a tensor if every value is one, and a feature that has one value wherever it
            is present is a scalar. An image's size is fixed only if all records were seen and
            agree.
    """
    dataset = source if isinstance(source, Dataset) else open(source)
    seen = dataset if limit is None else dataset.take(whole_number("limit", limit))
    seen._check_ends("infer_schema()")
    survey = survey_of(seen, content)
    is_complete = limit is None or survey.records < limit
    is_complete = is_complete or dataset._plan.length(Effort.KNOWN) == limit
    schema = survey.schema(optional_scalars=content, is_complete=is_complete)
    if (columns := dataset._settings.columns) is None:
        return schema
    selected = {name for column in columns for name in names_under(column, schema)}
    return {name: field for name, field in schema.items() if name in selected}


def is_auto(schema: SchemaLike) -> bool:
    """Whether a `schema=` argument asks for inference. A schema file named "auto" comes first."""
    return isinstance(schema, str) and schema == "auto" and not os.path.isfile(schema)


def _with_fields(settings: Settings, fields: Description | Schema | SchemaError | None) -> Settings:
    """The settings with their schema and decoder, for the features that `columns` selects."""
    if fields is None or isinstance(fields, SchemaError):
        return replace(settings, schema=fields)
    features: dict[str, Any] = fields.features if isinstance(fields, Description) else fields
    selected = chosen(features, settings.columns, features, "the schema has no such feature")
    if settings.columns is not None:
        settings = replace(settings, columns=list(selected))
    if isinstance(fields, Description):
        schema, decoder = fields.decoding(selected)
        return replace(settings, schema=schema, decoder=decoder)
    if settings.columns is not None:  # a shape may name a feature that is not selected
        settings = replace(settings, decoder=Selection(fields))
    return replace(settings, schema=selected)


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


# The same records, with less decoding


def with_stored_parts(dataset: Dataset) -> Dataset:
    """The dataset, with batches that hold just what its schema describes, as an export needs.

    This changes only TFDS datasets: a feature that is stored in several parts is not put together,
    and fields are inferred for features that tfrio cannot decode.
    """
    schema = dataset.schema
    if schema is None or not isinstance(decoder := dataset._decoder(), TfdsDecoder):
        return dataset
    settings = replace(dataset._settings, columns=None, decoder=SchemaDecoder)
    if decoder.has_unknown:
        inferred = infer_schema(Dataset(dataset._plan, settings))
        schema |= {key: field for key, field in inferred.items() if decoder.is_unknown(key)}
    return Dataset(dataset._plan, replace(settings, schema=schema))


def with_encoded_images(dataset: Dataset) -> Dataset:
    """The dataset, with its images left as bytes."""
    if (schema := dataset.schema) is None:
        return dataset
    settings = replace(dataset._settings, schema=undecoded(schema))
    if isinstance(decoder := dataset._decoder(), TfdsDecoder):
        features = decoder.features_with_encoded_images()
        make = partial(TfdsDecoder, features)
        settings = replace(settings, schema=schema_of(features), decoder=make)
    return Dataset(dataset._plan, settings)
