"""`tfrio inspect`."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click
import numpy as np

import tfrio
from tfrio._example.decode.conversion import describe_as_stored
from tfrio._survey.profile import Profile
from tfrio._warnings import printable, warn
from tfrio.cli._options import reading_options, source_argument
from tfrio.cli._terminal import counted, say, with_progress
from tfrio.schema._fields import Schema

Summary = dict[str, Any]


@click.command()
@source_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
@reading_options
def inspect(as_json: bool, **open_options: Any) -> None:
    """Describe the files, their records and every feature.

    Reads every record. For each feature it gives the stored kind, the number of values in a
    record, the share of records without it, the range of its numbers, what its bytes look like,
    and its field in the schema. Records that are not Examples are described too.

    \b
    Examples:
      tfrio inspect train.tfrecord
      tfrio inspect 'data/train-*' --json | jq .records
    """
    summary = _summary(with_progress(tfrio.open(**open_options)))
    say(*(json.dumps(summary, indent=2).splitlines() if as_json else _lines(summary)))


def _summary(dataset: tfrio.Dataset) -> Summary:
    """Read every record, and give the JSON values that `--json` prints."""
    profile = Profile(_listed_schema(dataset))
    records_by_file: Counter[int] = Counter()
    for block in dataset._reader.blocks():
        profile.add_payloads(block.payloads)
        numbers, counts = np.unique(block.origins[0], return_counts=True)
        records_by_file.update(dict(zip(numbers.tolist(), counts.tolist(), strict=True)))

    files: list[Summary] = [
        {
            "path": file.path,
            "bytes": file.size,
            "compression": file.compression,
            "records": records_by_file[number],
        }
        for number, file in dataset._reader.list_files().items()
    ]
    sizes = [file["bytes"] for file in files]
    figures = profile.summary()
    features = figures.pop("features")
    return {
        "records": records_by_file.total(),
        "bytes": None if None in sizes else sum(sizes),
        **figures,
        "files": files,
        "features": features,
    }


def _listed_schema(dataset: tfrio.Dataset) -> Schema:
    try:
        return describe_as_stored(dataset.schema or {}, dataset._reader.decoding.stored)
    except tfrio.SchemaError as error:
        warn(f"no fields are shown, since the manifests disagree on {error.feature!r}")
        return {}


# The summary, laid out for a person

_HEADINGS = ("feature", "kind", "steps", "length", "missing", "range", "content", "field")
_WIDEST_COLUMN = 60  # a longer cell pushes along its own row, not all the others


def _lines(summary: Summary) -> Iterator[str]:
    """A few lines on the whole, then a row for each feature."""
    files = summary["files"]
    more = f" and {len(files) - 1:,} more" if len(files) > 1 else ""
    compressions = sorted({file["compression"] or "none" for file in files})
    size = "unknown" if summary["bytes"] is None else counted(summary["bytes"], "byte")
    yield f"files        {files[0]['path']}{more}"
    yield f"compression  {', '.join(compressions)}"
    yield f"size         {size}"
    yield f"records      {_records(summary)}"
    if other := summary["other"]:
        count = counted(summary["messages"]["other"], "record")
        yield f"other        not an Example or a SequenceExample: {count}; {_content(other)}"
    if summary["features"]:
        yield ""
        yield from _aligned([_row(*item) for item in summary["features"].items()])


def _records(summary: Summary) -> str:
    if not summary["records"]:
        return "0"
    messages = summary["messages"]
    kinds = ", ".join(
        f"{n:,} {name}" if len(messages) > 1 else name for name, n in messages.items()
    )
    return f"{summary['records']:,} ({kinds}), {_span(summary['record_bytes'])} bytes each"


def _row(name: str, feature: Summary) -> list[str]:
    not_finite = f"({feature['not_finite']:,} not finite)" if feature["not_finite"] else ""
    cells = [
        name or '""',
        "mixed: " * (feature["kind"] == "mixed") + (", ".join(feature["kinds"]) or "none"),
        _span(feature["steps"]),
        _span(feature["lengths"]),
        _percent(feature["missing"]),
        f"{_span(feature['range'])} {not_finite}".strip(),
        _content(feature),
        feature["field"] or "",
    ]
    return list(map(printable, cells))


def _content(strings: Summary) -> str:
    if strings["value_bytes"] is None:
        return ""
    looks = " or ".join(strings["looks_like"]) or "empty"
    sample = f", e.g. {strings['sample']}" if strings["sample"] else ""
    return f"{looks}, {_span(strings['value_bytes'])} B{sample}"


def _span(bounds: list[float] | None) -> str:
    ends = [f"{end:.6g}" if isinstance(end, float) else str(end) for end in bounds or ()]
    return " to ".join(dict.fromkeys(ends))


def _percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if share in (0, 1):
        return f"{share:.0%}"
    return "<0.1%" if share < 0.001 else ">99.9%" if share > 0.999 else f"{share:.1%}"


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    """The rows under their headings, without the columns that are empty."""
    columns = [column for column in zip(_HEADINGS, *rows, strict=True) if any(column[1:])]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in columns]
    for row in zip(*columns, strict=True):
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
