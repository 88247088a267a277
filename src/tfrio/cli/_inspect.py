"""`tfrio inspect`."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from tfrio._survey.pictures import class_name, label_feature
from tfrio._warnings import printable
from tfrio.cli._options import (
    columns_option,
    open_where,
    reading_options,
    source_argument,
    where_option,
)
from tfrio.cli._terminal import counted, say, with_progress

Summary = dict[str, Any]


@click.command()
@source_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
@columns_option
@where_option
@reading_options
def inspect(as_json: bool, **open_options: Any) -> None:
    """Describe the files, their records and every feature.

    Reads every record. For each feature it gives the stored kind, the number of values in a
    record, the share of records without it, the range, mean and deviation of its numbers, what its
    bytes look like, and its field in the schema. The balance of classes follows. Records that are
    not Examples are described by their fields' numbers.

    The figures describe what is stored, so a default is not counted as a value. The deviation has
    ddof=0, and leaves out NaN and infinity. Other messages are sampled: 100 records, 8 levels deep.

    \b
    Examples:
      tfrio inspect train.tfrecord
      tfrio inspect 'data/train-*' --json | jq .records
    """
    summary = with_progress(open_where(**open_options)).describe()
    say(*(json.dumps(summary, indent=2).splitlines() if as_json else _lines(summary)))


# The summary, laid out for a person

_HEADINGS = (
    "feature",
    "kind",
    "steps",
    "length",
    "missing",
    "range",
    "mean",
    "std",
    "content",
    "field",
)
_FEW_VALUES = 20  # a scalar with no more distinct values than this has its balance shown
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
        yield from _list_nested_fields(other)
    if summary["features"]:
        yield ""
        yield from _tabulate_features(summary["features"])
        yield from _list_balances(summary["features"])


def _tabulate_features(features: Summary) -> Iterator[str]:
    return _aligned(_HEADINGS, [_row(name, feature) for name, feature in features.items()])


def _list_nested_fields(other: Summary) -> Iterator[str]:
    """Yield a table of another message's fields, and one for each field that holds Examples."""
    if not other["fields"]:
        return
    yield from ["", f"Fields by number, from a sample of {counted(other['sampled'], 'record')}:"]
    rows = []
    for path, field in other["fields"].items():
        repeats = f"up to {field['most_repeats']:,}" if field["most_repeats"] > 1 else ""
        rows.append([path, repeats, printable(_content(field))])
    yield from _aligned(("field", "repeats", "content"), rows)
    for path, field in other["fields"].items():
        if field["features"]:
            yield from ["", f"Examples in field {path}:"]
            yield from _tabulate_features(field["features"])


def _list_balances(features: Summary) -> Iterator[str]:
    """Yield the counts of named classes, of the label, and of scalars with few values."""
    label = label_feature(features, {})
    rows = []
    for name, feature in features.items():
        counts = feature.get("counts")
        if not counts:
            continue
        is_scalar = feature["lengths"][1] == 1 and not feature["feature_list"]
        is_array = feature["kind"] == "bytes" and feature["range"] is not None
        has_few = len(counts) <= _FEW_VALUES and len(counts) < sum(counts.values())
        if "class_names" in feature or (is_scalar and not is_array and (has_few or name == label)):
            rows.append([printable(name), printable(_describe_balance(feature))])
    if rows:
        yield ""
        yield from _aligned(("balance", "count of each value"), rows)


def _describe_balance(feature: Summary) -> str:
    names = feature.get("class_names", ())
    counts = Counter({str(number): 0 for number, name in enumerate(names) if name})
    counts.update(feature["counts"])
    ranked = counts.most_common()
    parts = []
    for value, count in ranked[:_FEW_VALUES]:
        word = value if feature["range"] is None else str(class_name(int(value), names))
        shown = f"{word[:40]}..." if len(word) > 40 else word or '""'
        parts.append(f"{shown}: {count:,} ({_percent(count / counts.total())})")
    if len(ranked) > _FEW_VALUES:
        parts.append(f"and {len(ranked) - _FEW_VALUES:,} more, down to {ranked[-1][1]:,}")
    return ", ".join(parts)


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
        *("" if feature[key] is None else f"{feature[key]:.4g}" for key in ("mean", "std")),
        _content(feature),
        feature["field"] or "",
    ]
    return list(map(printable, cells))


def _content(strings: Summary) -> str:
    parts = [" or ".join(strings["looks_like"])]
    if strings["value_bytes"] is not None:
        parts = [parts[0] or "empty", f"{_span(strings['value_bytes'])} B"]
    if strings["sample"]:
        parts.append(f"e.g. {strings['sample']}")
    return ", ".join(parts)


def _span(bounds: list[float] | None) -> str:
    ends = [f"{end:.6g}" if isinstance(end, float) else str(end) for end in bounds or ()]
    return " to ".join(dict.fromkeys(ends))


def _percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if share in (0, 1):
        return f"{share:.0%}"
    return "<0.1%" if share < 0.001 else ">99.9%" if share > 0.999 else f"{share:.1%}"


def _aligned(headings: tuple[str, ...], rows: list[list[str]]) -> Iterator[str]:
    """The rows under their headings, without the columns that are empty."""
    columns = [column for column in zip(headings, *rows, strict=True) if any(column[1:])]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in columns]
    for row in zip(*columns, strict=True):
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
