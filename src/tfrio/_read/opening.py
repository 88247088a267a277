"""From a source to a `Reader`: finding the files, merging their descriptions, choosing a schema."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from tfrio._example.decode.conversion import describe_as_stored, find_sources
from tfrio._hints import hinted
from tfrio._read.auto import with_auto_schema
from tfrio._read.decoding import Assembly, Decoding
from tfrio._read.files import plan_of
from tfrio._read.plan import OnError
from tfrio._read.reader import Reader
from tfrio._records.data_file import ReadOptions
from tfrio._records.discover import Found, find
from tfrio._records.schemas import SchemaLike, given_schema
from tfrio._storage import StorageOptions
from tfrio._tfds.sources import TfdsSources
from tfrio._warnings import warn
from tfrio.errors import SchemaError
from tfrio.schema._description import Description, merge_all
from tfrio.schema._fields import Array, Field, Schema, leaf_of, stored_key

_MANIFESTS = "the files' manifests"


def is_auto(schema: SchemaLike) -> bool:
    """Return whether a `schema=` argument asks for inference. A file of that name is "./auto"."""
    return isinstance(schema, str) and schema == "auto"


def open_reader(
    source: Any,
    schema: SchemaLike,
    options: ReadOptions,
    *,
    split: str | None,
    columns: str | Iterable[str] | None,
    on_error: OnError,
    manifest: bool,
    threads: int | None,
    storage_options: StorageOptions,
) -> Reader:
    """Do the work of `tfrio.open`, whose arguments have been checked."""
    given = None if is_auto(schema) else given_schema(schema, storage_options)
    tfds = TfdsSources(options, manifest, storage_options)
    sources = tfds.with_split(source, split)
    found = find(sources, options, manifest, storage_options, has_schema=given is not None)

    assembly: Assembly | None = None
    refusal = None
    descriptions = _describe_files(found, warns=given is None)
    try:
        described = tfds.describe(found)
    except SchemaError as error:
        described, refusal = None, error
    if described:
        descriptions, assembly = described
    description = merge_all(descriptions)

    if given is not None:
        decoding = Decoding(given).select(columns)
        if not decoding.is_message:
            # Fields that are not selected count too, since `filter` may name them.
            decoding = replace(decoding, stored=_find_conversions(given, descriptions))
    elif refusal or description.disputed_fields:
        decoding = Decoding(refusal=refusal or _find_refusal(description)).select(columns)
    else:
        decoding = Decoding(description.schema, assembly=assembly).select(columns)
        if assembly:
            assembly.select(decoding.columns or list(assembly.names)).warn_of_undescribed()
    if description.disputed_classes and not decoding.refusal:
        decoding = replace(decoding, refusal=_find_refusal(_select_classes(description, decoding)))

    plan, missing = plan_of(found.files, tfds.ranges), [*tfds.missing, *found.missing]
    reader = Reader(plan, decoding, description, on_error, threads, missing)
    return with_auto_schema(reader) if is_auto(schema) else reader


def _describe_files(found: Found, warns: bool) -> list[Description]:
    """Return the descriptions of the files. An empty file without one is left out."""
    described, undescribed = [], []
    for data, description in zip(found.files, found.descriptions, strict=True):
        is_empty = data.entry.tally.records == 0 if data.entry else data.file.info.size == 0
        if description.schema is None and not is_empty:
            undescribed.append(data.path)
        if description.schema is not None or not is_empty:
            described.append(description)
    if warns and undescribed and len(undescribed) < len(described):
        warn(f"no manifest gives a schema for {undescribed[0]}, so the other files' is not applied")
    return described or found.descriptions


def _find_refusal(description: Description) -> SchemaError | None:
    try:
        if description.disputed_fields:
            description.check(_MANIFESTS, "pass {} or {}", "schema=", "manifest=False")
        advice = "write them with the same class names, or pass {} to ignore the names"
        description.check(_MANIFESTS, advice, "manifest=False")
    except SchemaError as error:
        return error
    return None


def _select_classes(description: Description, decoding: Decoding) -> Description:
    """Return the class names of the features that are decoded."""
    classes, schema = description.with_schema(None), decoding.schema
    if schema is not None:
        return classes.select({*schema, *(stored_key(n, field) for n, field in schema.items())})
    return classes if decoding.columns is None else classes.select(decoding.columns)


def _find_conversions(declared: Schema, descriptions: list[Description]) -> Schema:
    """Return the stored field of each declared one that has another dtype or encoding.

    One decoder reads all the files, so they must agree.
    """
    written: dict[str, set[Field | None]] = {name: set() for name in declared}
    for description in {id(d): d for d in descriptions}.values():
        schema = description.schema
        keys = {stored_key(name, field) for name, field in (schema or {}).items()}
        sources, as_stored = find_sources(declared, schema), describe_as_stored(declared, schema)
        for name, field in declared.items():
            if name in sources and not _reads_list(field, sources[name]):
                written[name].add(as_stored[name])
            elif schema is None or stored_key(name, field) in keys:
                written[name].add(None)
    conversions: Schema = {}
    for name, fields in written.items():
        if len(fields) > 1:
            cause = "the files store it with different dtypes, or not all of them say which"
            advice = "read them apart, or pass {} to reinterpret their bytes"
            raise SchemaError(hinted(cause, advice, "manifest=False"), feature=name)
        stored = next(iter(fields), None)
        if stored is not None:
            conversions[name] = stored
    return conversions


def _reads_list(declared: Field, source: Array) -> bool:
    """Return whether a field reads a stored list of numbers as it is, whatever its dtype was."""
    leaf = leaf_of(declared)
    if (
        source.encoding != "list"
        or not isinstance(leaf, Array)
        or leaf.encoding not in (None, "list")
    ):
        return False
    kinds = {source.dtype.kind, leaf.dtype.kind}
    return kinds == {"f"} or (kinds <= set("biu") and source.dtype != np.uint64)
