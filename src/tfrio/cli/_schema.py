"""`tfrio schema`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import click

import tfrio
from tfrio._example.decode.conversion import describe_as_stored
from tfrio._example.decode.schemaless import no_such_column
from tfrio._read.decoding import Decoding
from tfrio._read.opening import is_auto
from tfrio.cli._options import columns_option, reading_options, source_argument
from tfrio.cli._tensorflow_code import dataset_lines, parser_lines, quoted
from tfrio.cli._terminal import remark, say, with_progress
from tfrio.schema import to_json
from tfrio.schema._fields import Schema, leaf_of


def _checked_limit(ctx: click.Context, flag: click.Parameter, text: Any) -> Any:
    return text if text in (None, "all") else click.IntRange(min=1).convert(text, flag, ctx)


@click.command()
@source_argument
@click.option(
    "--format",
    type=click.Choice(["json", "python", "tensorflow"]),
    default="json",
    help="JSON for --schema and schema= (the default), tfrio code, or TensorFlow code.",
)
@click.option(
    "--limit",
    callback=_checked_limit,
    metavar="N|all",
    help="Infer from the first N records only. With all, --schema auto takes no sample.",
)
@columns_option
@reading_options
def schema(format: str, limit: Any, **open_options: Any) -> None:
    """Print a schema to save and edit, or code to paste.

    It is the manifest's schema if there is one, and otherwise the tightest that fits every record.
    With --schema auto, that also tells text, images and tensors from other bytes.

    The TensorFlow code restores dtypes and shapes, and decodes images. It gives times as int64, and
    a missing optional feature as an empty tensor. Images stay encoded if they have indices or
    resize, or are in lists that are optional or vary in shape. Values that stay encoded, and single
    steps, get no default. An array keeps its stored dtype.

    \b
    Examples:
      tfrio schema train.tfrecord > schema.json
      tfrio schema train.tfrecord --schema auto --format python
      tfrio schema train.tfrecord --format tensorflow
    """
    content = is_auto(open_options["schema"])
    if content and limit is not None:  # the limit takes the place of the sample that "auto" takes
        open_options["schema"] = None
    dataset = tfrio.open(**open_options)
    fields = dataset.schema or tfrio.infer_schema(
        with_progress(dataset), limit=None if limit == "all" else limit, content=content
    )
    for name in open_options["columns"] or ():
        if dataset.schema is None and not any(
            f"{key}/".startswith(f"{name.rstrip('/')}/") for key in fields
        ):
            raise no_such_column(name, _first_keys(dataset))
    if format == "tensorflow":  # `decode_raw` needs the stored dtype, whatever --schema declares
        fields = describe_as_stored(fields, dataset._reader.decoding.stored)
    if format == "json":
        say(*to_json(fields).splitlines())
    elif format == "python":
        say(*_python_lines(fields))
    elif fields and "[" in (open_options["split"] or ""):
        say(*parser_lines(fields))
        remark("The code lists no files, since the split may take only part of one.")
    elif fields:
        say(*parser_lines(fields), *dataset_lines(dataset))
    else:
        raise click.ClickException(f"{dataset.files[0]}: there are no features to parse")


def _first_keys(dataset: tfrio.Dataset) -> list[str]:
    """The keys of the first record, unless it came from a pipe and is gone."""
    if not dataset._reader.can_reread:
        return []
    schemaless = tfrio.Dataset(dataset._reader.with_decoding(Decoding()))
    return list(next(iter(schemaless.take(1)), {}))


def _python_lines(fields: Schema) -> Iterator[str]:
    classes = {type(part).__name__ for field in fields.values() for part in (field, leaf_of(field))}
    if classes:
        yield f"from tfrio import {', '.join(sorted(classes))}"
        yield ""
    yield "schema = {"
    yield from (f"    {quoted(name)}: {field!r}," for name, field in fields.items())
    yield "}"
