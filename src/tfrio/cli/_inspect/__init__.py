"""`tfrio inspect`."""

from __future__ import annotations

import json
from typing import Any

import click

import tfrio
from tfrio.cli._inspect.summary import summarise
from tfrio.cli._inspect.table import lines_of
from tfrio.cli._options import file_options, skip_option, source_argument
from tfrio.cli._progress import Watched
from tfrio.cli._terminal import say


@click.command()
@source_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
@skip_option
@file_options
def inspect(as_json: bool, **open_options: Any) -> None:
    """Describe the files, their records and every feature.

    Reads every record. For each feature it gives the stored kind, the number of values in a
    record, the share of records without it, the range of its numbers, what its bytes look like,
    and its field in the manifest. Records that are not Examples are described too.

    \b
    Examples:
      tfrio inspect train.tfrecord
      tfrio inspect 'data/train-*' --json | jq .records
    """
    summary = summarise(Watched(tfrio.open(**open_options)))
    say(*(json.dumps(summary, indent=2).splitlines() if as_json else lines_of(summary)))
