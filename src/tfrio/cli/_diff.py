"""`tfrio diff`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import click
import numpy as np

import tfrio
from tfrio._diff import Differences, Mismatch, find_differences, find_unequal_rows
from tfrio._read.opening import is_auto
from tfrio.cli._options import (
    as_source,
    columns_option,
    file_options,
    schema_option,
    tfds_split_option,
)
from tfrio.cli._shortening import shorten
from tfrio.cli._terminal import counted, say, with_progress
from tfrio.convert._command import dumps

_MOST_FEATURES = 50  # that are listed


@click.command()
@click.argument("a")
@click.argument("b")
@columns_option
@schema_option
@tfds_split_option
@file_options
def diff(a: str, b: str, columns: list[str] | None, **open_options: Any) -> None:
    """Compare two datasets by value, record by record.

    The order of keys, sharding and compression do not matter, and NaN equals NaN. Prints what
    differs, and exits with 1 if anything does.

    A number is equal to itself in another width or encoding, and a missing feature is equal to its
    default. An integer differs from a float, and a missing feature from an empty list. Image files,
    and records that are not Examples, are compared byte for byte. Class names are compared if both
    datasets have them.

    \b
    Examples:
      tfrio diff old.tfrecord new.tfrecord
      tfrio diff old.tfrecord 'new/*.gz' --columns id,label
    """
    if a == b == "-":
        raise click.UsageError("only one of A and B can be standard input")
    if is_auto(open_options["schema"]):  # two inferred schemas could read equal records differently
        open_options["schema"] = None
    first, second = (tfrio.open(as_source(name), **open_options) for name in (a, b))
    found = find_differences(with_progress(first)._reader, second._reader, columns)
    if found.are_none:
        say(f"equal: {counted(found.counts[0], 'record')}")
        return
    say(*_list_differences(found, a, b))
    if found.records and (first.schema is None) != (second.schema is None):
        say("Only one has a schema, so stored lists were compared. --schema applies one to both.")
    sys.exit(1)


def _list_differences(found: Differences, a: str, b: str) -> Iterator[str]:
    if found.counts[0] != found.counts[1]:
        yield f"{a} has {counted(found.counts[0], 'record')}, and {b} has {found.counts[1]:,}"
    for name in found.classes:
        yield f"feature {name!r}: the class names differ"
    tallies = {
        "differs": found.changed,
        f"is missing from {b}": found.only_first,
        f"is missing from {a}": found.only_second,
    }
    names = sorted({name for tally in tallies.values() for name in tally})
    for name in names[:_MOST_FEATURES]:
        for words, tally in tallies.items():
            if tally[name]:
                yield f"feature {name!r} {words} in {counted(tally[name], 'record')}"
    if len(names) > _MOST_FEATURES:
        yield f"... and {counted(len(names) - _MOST_FEATURES, 'more feature')}"
    yield from map(_describe_mismatch, found.shown)
    yield f"{found.records:,} of {counted(min(found.counts), 'record')} compared differ"


def _describe_mismatch(mismatch: Mismatch) -> str:
    """Return a line on two values. Of two arrays of one shape, it gives the first unequal item."""
    record, name, one, other = mismatch
    place = ""
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        if one.shape != other.shape:
            place = f" (shapes {one.shape} and {other.shape})"
        elif one.size > 1:
            at = int(find_unequal_rows(one.reshape(-1), other.reshape(-1)).argmax())
            place = f" at {list(map(int, np.unravel_index(at, one.shape)))}"
            one, other = one.flat[at], other.flat[at]
    words = _show(one), _show(other)
    if words[0] == words[1]:
        words = _tell_apart(one, other)
    return f"record {record}: {name!r}{place}: {words[0]} != {words[1]}"


def _show(value: object) -> str:
    return "missing" if value is None else dumps(shorten(value))


def _tell_apart(one: object, other: object) -> tuple[str, str]:
    """Return words for two values whose short forms are the same."""
    if isinstance(one, np.generic) and isinstance(other, np.generic):
        return f"{one.item()!r} ({one.dtype})", f"{other.item()!r} ({other.dtype})"
    return _show(one), "another value that looks the same here"
