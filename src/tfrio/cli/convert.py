"""`tfrio convert`."""

from __future__ import annotations

import logging
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import click

import tfrio.convert
from tfrio._warnings import printable
from tfrio.cli._options import (
    as_source,
    columns_option,
    file_options,
    message_option,
    overwrite_option,
    schema_option,
    skip_option,
    where_option,
)
from tfrio.cli._reporting import flags_of, with_flags
from tfrio.cli._terminal import counted, remark, shows_progress, standard_output
from tfrio.convert._command import READABLE, TIPS, WRITABLE, Misuse

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


def _split(text: str) -> dict[str, float]:
    pairs = [part.strip().partition("=") for part in text.split(",")]
    if len({name for name, _, _ in pairs}) < len(pairs) or not all(share for *_, share in pairs):
        raise click.BadParameter("give each name once, with its share: train=0.9,test=0.1")
    return {name: float(share) for name, _, share in pairs}


def _size(text: str) -> int:
    found = re.fullmatch(r"([1-9]\d*) ?([kmg]i?|)b?", text.lower())
    if not found:
        raise click.BadParameter("give a number of bytes, such as 1000000, 100MB or 2GiB")
    return int(found[1]) * _UNITS[found[2]]


def _width_and_height(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([1-9]\d*)(?:[x,]([1-9]\d*))?", text.lower())
    if not found:
        raise click.BadParameter("give the side of a square, or a width and height such as 320x240")
    return int(found[1]), int(found[2] or found[1])


def _delimiter(text: str) -> str:
    return "\t" if text in ("tab", "\\t") else text


@contextmanager
def _cleaning_up_on_sigterm() -> Iterator[None]:
    """Make SIGTERM raise `SystemExit`, so that temporary files are removed on the way out."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


class _TipPrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        remark(f"Note: {printable(with_flags(record.msg, flags_of(convert)))}")


@contextmanager
def _showing_tips() -> Iterator[None]:
    """The library logs its tips, since they are not worth a warning."""
    level, printer = TIPS.level, _TipPrinter()
    TIPS.setLevel(logging.INFO)
    TIPS.addHandler(printer)
    try:
        yield
    finally:
        TIPS.removeHandler(printer)
        TIPS.setLevel(level)


def _names(text: str) -> list[str]:
    return text.split(",")


_COUNT = click.IntRange(min=1)

# The headings of the help, each with the name of its first option.
_HEADINGS = {
    "from_format": "Formats and features",
    "where": "Choosing records, in this order",
    "split": "Splitting",
    "shards": "Writing",
    "resize": "Images and other files",
    "encoding": "Text and CSV",
    "tfds_split": "Reading",
}


class _GroupedCommand(click.Command):
    """A command whose help lists its options under `_HEADINGS`."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        heading = ""
        for option in self.get_params(ctx):
            heading = _HEADINGS.get(str(option.name), heading)
            record = option.get_help_record(ctx)
            if record and isinstance(option, click.Option):
                groups.setdefault(heading, []).append((record[0], option.help or ""))
        width = max(len(flag) for rows in groups.values() for flag, _ in rows)
        for heading, rows in groups.items():
            with formatter.section(heading):
                formatter.write_dl([(flag.ljust(width), text) for flag, text in rows])


@click.command(cls=_GroupedCommand)
@click.argument("src", nargs=-1, required=True)
@click.argument("dest")
@click.option(
    "--from",
    "from_format",
    type=click.Choice(READABLE),
    metavar="FORMAT",
    help=f"SRC's format, if its name does not tell: {', '.join(READABLE)}.",
)
@click.option(
    "--to",
    "to_format",
    type=click.Choice(WRITABLE),
    metavar="FORMAT",
    help=f"DEST's format: {', '.join(WRITABLE)}.",
)
@columns_option
@schema_option
@message_option
@click.option("--float32", is_flag=True, help="Narrow float64 to TensorFlow's float lists.")
@where_option
@click.option(
    "--drop-duplicates",
    type=_names,
    metavar="A,B",
    help="Keep the first with each value. '*' compares all.",
)
@click.option("--shuffle", type=click.IntRange(min=0), metavar="SEED", help="Shuffle globally.")
@click.option("--limit", type=_COUNT, metavar="N", help="Keep at most N records.")
@click.option(
    "--split",
    type=_split,
    metavar="NAME=SHARE,...",
    help="Divide what is kept. Each name goes where DEST has {split}, or before its suffix.",
)
@click.option("--group", metavar="KEY", help="Keep records with one value in one split.")
@click.option("--stratify", metavar="KEY", help="Divide each class by the shares.")
@click.option("--shards", type=_COUNT, metavar="N", help="Write N even files.")
@click.option("--max-records", type=_COUNT, metavar="N", help="Or files of at most N records.")
@click.option("--max-bytes", type=_size, metavar="SIZE", help="Or files of at most, say, 100MB.")
@click.option(
    "--compression",
    type=click.Choice(["auto", "gzip", "zlib", "none"], case_sensitive=False),
    default="auto",
    metavar="KIND",
    help="gzip, zlib or none. By default, by DEST's suffix.",
)
@overwrite_option
@click.option("--resize", type=_width_and_height, metavar="WxH", help="Scale images to this size.")
@click.option("--image", metavar="KEY", help="The feature with the images to export or resize.")
@click.option("--label", metavar="KEY", help="The feature that holds their classes.")
@click.option("--label-map", metavar="FILE", help="A label_map.pbtxt that fixes the class ids.")
@click.option(
    "--embed", multiple=True, metavar="COLUMN", help="Store the files that this column names."
)
@click.option("--images", metavar="DIR", help="Where the files of annotations or --embed are.")
@click.option(
    "--exif",
    type=click.Choice(["apply", "ignore"]),
    help="Whether boxes were drawn after EXIF's rotation.",
)
@click.option("--masks", is_flag=True, help="Convert COCO's masks too.")
@click.option("--encoding", metavar="NAME", help="Of SRC's text, if it is not UTF-8.")
@click.option("--delimiter", type=_delimiter, metavar="CHAR", help='Such as ";" or tab.')
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.")
@click.option(
    "--header-line",
    type=click.IntRange(min=0),
    metavar="N",
    help="The header's line, or 0 for none.",
)
@click.option("--missing", multiple=True, metavar="TEXT", help="A cell such as NA is empty.")
@click.option(
    "--quoting",
    type=click.Choice(["standard", "none"]),
    metavar="standard|none",
    help="Whether quote marks enclose cells, or are text.",
)
@click.option("--tfds-split", metavar="NAME", help="Which split of a TFDS folder to read.")
@click.option("--follow-links", is_flag=True, help="Read through links that leave SRC's folder.")
@skip_option
@file_options
def convert(src: tuple[str, ...], dest: str, message: tfrio.Message | None, **options: Any) -> None:
    """Convert a dataset to TFRecord, or from it.

    Formats go by name. A folder holds images as class/file.jpg, and - is a pipe. TFRecord to
    TFRecord merges, reshards and recompresses, and leaves the payloads untouched.

    \b
    Examples:
      tfrio convert digits.npz digits.tfrecord --shards 4
      tfrio convert photos/ {split}.tfrecord --split train=0.9,test=0.1
      tfrio convert 'raw/*' few.tfrecord --where label=cat --limit 1000
      tfrio convert boxes.json train.record --from coco --images images/
      tfrio convert train.tfrecord train.parquet --columns id,label
      tfrio convert 'parts/*.gz' all.tfrecord --max-bytes 200MB
      tfrio cat a.tfrecord | tfrio convert --from jsonl - b.tfrecord
    """
    if message is not None:
        if options["schema"] or options["columns"] or options["where"]:
            raise click.UsageError("--message does not go with --schema, --columns or --where")
        options["schema"] = {"message": message}
    is_compressed = options["compression"] not in ("auto", "none")
    is_text = options["to_format"] in ("jsonl", "csv") and not is_compressed
    is_shown = dest == "-" and is_text  # a bar would get in the way of the text
    output = standard_output(is_text=is_text) if dest == "-" else nullcontext(dest)
    with _cleaning_up_on_sigterm(), _showing_tips(), output as out:
        try:
            written = tfrio.convert.convert(
                as_source(*src), out, progress=shows_progress() and not is_shown, **options
            )
        except Misuse as error:
            raise click.UsageError(with_flags(error.args[0], flags_of(convert))) from None
        for path, count in written.items() if dest != "-" else ():
            remark(f"Wrote {counted(count, 'record')} to {path}")
