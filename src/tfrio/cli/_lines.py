"""`tfrio cat` and `head`: records as JSON Lines."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

import click

import tfrio
from tfrio.cli._options import (
    columns_option,
    message_option,
    open_where,
    reading_options,
    source_argument,
    where_option,
)
from tfrio.cli._shortening import shorten
from tfrio.cli._terminal import standard_output
from tfrio.convert import jsonl_lines
from tfrio.convert._command import dumps


@click.command()
@source_argument
@columns_option
@where_option
@message_option
@reading_options
def cat(**open_options: Any) -> None:
    """Print every record as a line of JSON, losing nothing.

    `tfrio convert` reads the lines back.

    \b
    Examples:
      tfrio cat train.tfrecord > train.jsonl
      tfrio cat train.tfrecord --columns label | sort | uniq -c
    """
    _print(jsonl_lines(_open(**open_options)))


@click.command()
@source_argument
@click.option(
    "-n",
    "--records",
    type=click.IntRange(min=0),
    default=10,
    metavar="N",
    help="How many records. 10 by default.",
)
@columns_option
@where_option
@message_option
@reading_options
def head(records: int, **open_options: Any) -> None:
    """Print the first records, with long values shortened.

    Each is one line of JSON. `tfrio cat` gives the values whole.

    \b
    Examples:
      tfrio head -n 3 train.tfrecord
      tfrio head -n 1 train.tfrecord | jq
      tfrio head lists.tfrecord --message tfrio.proto:ExampleListWithContext
    """
    examples = map(json.loads, jsonl_lines(_open(**open_options).take(records)))
    _print(dumps(shorten(example)) for example in examples)


def _open(message: tfrio.Message | None, **options: Any) -> tfrio.Dataset:
    if message is not None:
        if options["schema"] or options["columns"] or options["where"]:
            raise click.UsageError("--message does not go with --schema, --columns or --where")
        options["schema"] = {"message": message}
    return open_where(**options)


def _print(lines: Iterable[str]) -> None:
    with standard_output(is_text=True) as out:
        for line in lines:
            out.write(f"{line}\n".encode())
