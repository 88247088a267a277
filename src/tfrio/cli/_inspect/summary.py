"""One pass over a dataset, summed up as the JSON values that `inspect --json` prints."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

import tfrio
from tfrio._example.decode.schemaless import Label, names_of
from tfrio._warnings import warn
from tfrio.cli._inspect.profile import Extent, FeatureProfile, Profile, Strings
from tfrio.schema._fields import Schema

Summary = dict[str, Any]


def summarise(dataset: tfrio.Dataset) -> Summary:
    """Read every record, and describe the files, the records and each feature."""
    profile = Profile(_listed_schema(dataset))
    records_by_file: Counter[int] = Counter()
    for block in dataset._blocks(dataset._run()):
        profile.add(block.payloads)
        numbers, counts = np.unique(block.origins[0], return_counts=True)
        records_by_file.update(dict(zip(numbers.tolist(), counts.tolist(), strict=True)))

    files: list[Summary] = [
        {
            "path": data.path,
            "bytes": data.file.info.size,
            "compression": data.compression,
            "records": records_by_file[number],
        }
        for number, data in dataset._plan.data_files().items()
    ]
    sizes = [file["bytes"] for file in files]
    examples = profile.messages.total() - profile.messages["other"]
    return {
        "records": records_by_file.total(),
        "bytes": None if None in sizes else sum(sizes),
        "record_bytes": _bounds(profile.sizes),
        "messages": dict(sorted(profile.messages.items())),
        "other": _strings(profile.others) if profile.messages["other"] else None,
        "files": files,
        "features": {
            name: _feature(label, profile.features[label], examples)
            for label, name in names_of(profile.features).items()
        },
    }


def _listed_schema(dataset: tfrio.Dataset) -> Schema:
    try:
        return dataset.schema or {}
    except tfrio.SchemaError as error:
        warn(f"no fields are shown, since the manifests disagree on {error.feature!r}")
        return {}


def _feature(label: Label, feature: FeatureProfile, examples: int) -> Summary:
    return {
        "kind": "mixed" if len(feature.kinds) > 1 else next(iter(feature.kinds), None),
        "kinds": dict(feature.kinds.most_common()),
        "feature_list": label.is_steps,
        "steps": _bounds(feature.steps),
        "lengths": _bounds(feature.lengths),
        "missing": (examples - feature.records) / max(examples, 1),
        "range": _bounds(feature.numbers),
        "not_finite": feature.not_finite,
        **_strings(feature.strings),
        "field": feature.field and repr(feature.field),
    }


def _strings(strings: Strings) -> Summary:
    return {
        "value_bytes": _bounds(strings.sizes),
        "looks_like": list(strings.looks),
        "sample": next(filter(None, strings.looks.values()), None),
    }


def _bounds(extent: Extent) -> list[float] | None:
    """A float32 keeps its own shortest digits: 0.1, not 0.10000000149."""
    if extent.bounds is None:
        return None
    return [int(end) if end.dtype.kind in "iu" else float(str(end)) for end in extent.bounds]
