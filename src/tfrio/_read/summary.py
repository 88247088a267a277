"""`Dataset.describe` and `tfrio inspect`: one pass over a view, summed up as JSON values."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from tfrio._example.decode.conversion import describe_as_stored
from tfrio._read.columns import may_select, select_names
from tfrio._read.decoding import Decoding
from tfrio._read.reader import Reader
from tfrio._survey.profile import Profile
from tfrio._warnings import warn
from tfrio.errors import SchemaError
from tfrio.schema._fields import Schema


def summarise(reader: Reader) -> dict[str, Any]:
    """Read every record, and describe the files, the records and the selected features."""
    decoding = reader.decoding
    schema = _list_fields(decoding)
    columns = None if decoding.is_message else decoding.columns

    def is_wanted(key: str) -> bool:
        if schema and columns is not None:
            return decoding.has_undescribed(key)
        return may_select(columns, key)

    profile = Profile(schema, reader.description.class_names, is_wanted)
    records_by_file: Counter[int] = Counter()
    for block in reader.blocks():
        profile.add_payloads(block.payloads)
        numbers, counts = np.unique(block.origins[0], return_counts=True)
        records_by_file.update(dict(zip(numbers.tolist(), counts.tolist(), strict=True)))

    files: list[dict[str, Any]] = [
        {
            "path": file.path,
            "bytes": file.size,
            "compression": file.compression,
            "records": records_by_file[number],
        }
        for number, file in reader.list_files().items()
    ]
    sizes = [file["bytes"] for file in files]
    figures = profile.summary()
    features = figures.pop("features")
    if columns is not None and not schema and records_by_file:
        names = select_names(columns, features, "no record has it", profile.keys)
        features = {name: feature for name, feature in features.items() if name in names}
    return {
        "records": records_by_file.total(),
        "bytes": None if None in sizes else sum(sizes),
        **figures,
        "files": files,
        "features": features,
    }


def _list_fields(decoding: Decoding) -> Schema:
    if decoding.is_message:
        return {}
    try:
        return describe_as_stored(decoding.schema or {}, decoding.stored)
    except SchemaError as error:
        warn(f"no fields are shown, since the manifests disagree on {error.feature!r}")
        return {}
