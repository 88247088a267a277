"""The arguments and flags that several subcommands share."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from functools import reduce
from importlib import import_module
from typing import Any, TypeVar

import click

import tfrio
from tfrio._limits import MAX_RECORD_BYTES
from tfrio._read.conditions import keep_where, parse_condition
from tfrio.convert import _command

Command = TypeVar("Command", bound=Callable[..., Any])


def as_source(*names: str) -> Any:
    """What `tfrio.open` takes for these names, where `-` is standard input."""
    if "-" in names and sys.stdin.isatty():
        raise click.UsageError("- reads a pipe, and standard input is a terminal")
    sources = [sys.stdin.buffer if name == "-" else name for name in names]
    return sources[0] if len(sources) == 1 else sources


# Each of these hands the command a value under the name of `tfrio.open`'s argument.

source_argument = click.argument(
    "source", nargs=-1, required=True, callback=lambda _, __, names: as_source(*names)
)

schema_option = click.option(
    "--schema",
    metavar="FILE|auto",
    help="A schema's JSON, as `tfrio schema` writes it. Or auto, to infer natural types.",
)

tfds_split_option = click.option(
    "--tfds-split",
    "split",
    metavar="SPLIT",
    help="What to read of a TFDS folder, such as train or 'train[:10%]+test'.",
)

columns_option = click.option(
    "--columns",
    metavar="A,B",
    callback=lambda _, __, names: None if names is None else names.split(","),
    help="Only these features.",
)

skip_option = click.option(
    "--skip-damaged",
    "on_error",
    is_flag=True,
    callback=lambda _, __, skips: "skip" if skips else "raise",
    help="Pass over damage, and say what was lost.",
)


def file_options(command: Command) -> Command:
    """Adds `manifest` and `max_record_bytes`."""
    command = click.option(
        "--max-record-bytes",
        type=click.IntRange(min=0),
        default=MAX_RECORD_BYTES,
        metavar="N",
        help="Refuse a longer record. 2 GiB by default.",
    )(command)
    return click.option(
        "--no-manifest",
        "manifest",
        is_flag=True,
        callback=lambda _, __, ignores: not ignores,
        help="Ignore the manifest beside the files.",
    )(command)


def reading_options(command: Command) -> Command:
    """Adds the flags of every command that looks inside the records."""
    return schema_option(tfds_split_option(skip_option(file_options(command))))


def _check_conditions(
    ctx: click.Context, flag: click.Parameter, conditions: tuple[str, ...]
) -> tuple[str, ...]:
    try:
        for condition in conditions:
            parse_condition(condition)
    except tfrio.UsageError as error:
        raise click.BadParameter(str(error)) from None
    return conditions


where_option = click.option(
    "--where",
    multiple=True,
    metavar="'NAME<VALUE'",
    callback=_check_conditions,
    help="Only records that meet this: = != < <= > >=. Repeat for 'and'.",
)


def _import_message(ctx: click.Context, flag: click.Parameter, text: str | None) -> Any:
    """Return the `tfrio.Message` of the class that `module:Class` names."""
    if text is None:
        return None
    module, _, name = text.partition(":")
    if not all(part.isidentifier() for part in [*module.split("."), *name.split(".")]):
        raise click.BadParameter("write module:Class, as in tfrio.proto:Event")
    sys.path.append(os.getcwd())  # last, so that no file here hides an installed module
    try:
        cls: Any = reduce(getattr, name.split("."), import_module(module))
        return tfrio.Message(cls)
    except (ImportError, AttributeError, TypeError, tfrio.SchemaError) as error:
        raise click.BadParameter(f"{text}: {error}") from None
    finally:
        sys.path.pop()


message_option = click.option(
    "--message",
    metavar="MODULE:CLASS",
    callback=_import_message,
    help="Parse each record with this protobuf class, and use protobuf's JSON mapping.",
)


def open_where(where: Sequence[str], **open_options: Any) -> tfrio.Dataset:
    """Open a source, and keep the records that meet the conditions of `--where`."""
    return tfrio.Dataset(keep_where(tfrio.open(**open_options)._reader, where))


overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace the destination if it exists."
)


def refuse_existing(dest: str, overwrite: bool) -> None:
    """Stop if a file, a shard set or a folder with anything in it is at `dest`."""
    if not overwrite and dest != "-":
        _command.refuse_existing(dest)
