"""`tfrio schema`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import click

import tfrio
from tfrio.cli._options import columns_option, file_options, skip_option, source_argument
from tfrio.cli._tensorflow_code import dataset_lines, parser_lines, quoted
from tfrio.cli._terminal import Watched, say
from tfrio.schema import to_json
from tfrio.schema._fields import Schema, leaf_of


@click.command()
@source_argument
@click.option(
    "--format",
    type=click.Choice(["json", "python", "tensorflow"]),
    default="json",
    help="JSON for --schema and schema= (the default), tfrio code, or TensorFlow code.",
)
@click.option(
    "--limit", type=click.IntRange(min=1), metavar="N", help="Infer from the first N records only."
)
@columns_option
@skip_option
@file_options
def schema(format: str, limit: int | None, **open_options: Any) -> None:
    """Print a schema to save and edit, or code to paste.

    It is the manifest's schema if there is one, and otherwise the tightest that fits every record.

    \b
    Examples:
      tfrio schema train.tfrecord > schema.json
      tfrio schema train.tfrecord --format tensorflow
    """
    dataset = tfrio.open(**open_options)
    fields = dataset.schema or tfrio.infer_schema(Watched(dataset), limit=limit)
    if format == "json":
        say(*to_json(fields).splitlines())
    elif format == "python":
        say(*_python_lines(fields))
    elif fields:
        say(*parser_lines(fields), *dataset_lines(dataset))
    else:
        raise click.ClickException(f"{dataset.files[0]}: there are no features to parse")


def _python_lines(fields: Schema) -> Iterator[str]:
    classes = {type(part).__name__ for field in fields.values() for part in (field, leaf_of(field))}
    if classes:
        yield f"from tfrio import {', '.join(sorted(classes))}"
        yield ""
    yield "schema = {"
    yield from (f"    {quoted(name)}: {field!r}," for name, field in fields.items())
    yield "}"
