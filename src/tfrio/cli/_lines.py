"""`tfrio cat` and `head`: records as JSON Lines."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Iterable
from typing import Any

import click
import numpy as np

from tfrio._survey.content import Look, look_of, look_of_payload
from tfrio.cli._options import (
    columns_option,
    open_where,
    reading_options,
    source_argument,
    where_option,
)
from tfrio.cli._terminal import counted, standard_output
from tfrio.convert._command import dumps

_ROOM = 60  # characters for one value, roughly


@click.command()
@source_argument
@columns_option
@where_option
@reading_options
def cat(**open_options: Any) -> None:
    """Print every record as a line of JSON, losing nothing.

    `tfrio convert` reads the lines back.

    \b
    Examples:
      tfrio cat train.tfrecord > train.jsonl
      tfrio cat train.tfrecord --columns label | sort | uniq -c
    """
    from tfrio.convert import jsonl_lines

    _print(jsonl_lines(open_where(**open_options)))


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
@reading_options
def head(records: int, **open_options: Any) -> None:
    """Print the first records, with long values shortened.

    Each is one line of JSON. `tfrio cat` gives the values whole.

    \b
    Examples:
      tfrio head -n 3 train.tfrecord
      tfrio head -n 1 train.tfrecord | jq
    """
    from tfrio.convert import jsonl_lines

    examples = map(json.loads, jsonl_lines(open_where(**open_options).take(records)))
    _print(dumps(_readable(example)) for example in examples)


def _print(lines: Iterable[str]) -> None:
    with standard_output(is_text=True) as out:
        for line in lines:
            out.write(f"{line}\n".encode())


def _readable(example: dict[str, Any]) -> dict[str, Any]:
    match example:
        case {"$payload": {"$base64": encoded}}:
            return {"$payload": _described(encoded, look_of_payload)}
    return {name: _shortened(value) for name, value in example.items()}


def _described(encoded: str, look: Callable[[bytes], Look]) -> Any:
    content = base64.b64decode(encoded)
    name, detail = look(content)
    if name == "text":
        return _shortened(content.decode(errors="replace"))
    return f"<{f'{name} {detail}'.strip()}, {counted(len(content), 'byte')}>"


def _shortened(value: Any) -> Any:
    match value:
        case {"$base64": encoded} | {"$image": encoded}:
            return _described(encoded, look_of)
        case {"$float": inner} | {"$steps": inner} | {"$array": inner}:
            return _shortened(inner)
        case list():
            return _first_items(value)
        case str() if len(value) > _ROOM:
            return f"{value[:_ROOM]}... {len(value) - _ROOM:,} more"
        case float() if abs(value) < 1e38 and float(np.float32(value)) == value:
            return float(str(np.float32(value)))  # 0.1, not 0.10000000149011612
    return value


def _first_items(items: list[Any]) -> list[Any]:
    shown: list[Any] = []
    for item in items:
        if len(str(shown)) > _ROOM and len(shown) < len(items) - 1:
            return [*shown, f"... {len(items) - len(shown):,} more"]
        shown.append(_shortened(item))
    return shown
