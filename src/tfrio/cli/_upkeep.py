"""`tfrio count`, `verify`, `repair` and `index`."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import click

import tfrio
from tfrio.cli._options import (
    file_options,
    open_where,
    overwrite_option,
    reading_options,
    refuse_existing,
    source_argument,
    tfds_split_option,
    where_option,
)
from tfrio.cli._reporting import with_flags
from tfrio.cli._terminal import counted, remark, say, shows_progress, standard_output, with_progress

_DAMAGE_FOUND = 1
_SOMETHING_LOST = 3


@click.command()
@source_argument
@where_option
@reading_options
def count(**open_options: Any) -> None:
    """Print the number of records.

    A manifest answers at once. Other files are read.

    \b
    Examples:
      tfrio count train.tfrecord
      tfrio count train.tfrecord --where label=cat --where 'width>=100'
      tfrio count 'data/part-*' --skip-damaged
    """
    say(str(with_progress(open_where(**open_options)).count()))


@click.command()
@source_argument
@click.option(
    "--schema",
    is_flag=False,
    flag_value="auto",
    metavar="[FILE|auto]",
    help="Also decode every record: by this schema, or by the manifest's or an inferred one.",
)
@tfds_split_option
@file_options
def verify(**open_options: Any) -> None:
    """Check every checksum, and the files against their manifest.

    Prints each damaged stretch, and exits with 1 if there is any. With --schema it also lists the
    records that do not decode, such as one with a cut JPEG.

    \b
    Examples:
      tfrio verify train.tfrecord
      tfrio verify photos.tfrecord --schema auto
      tfrio verify data/ && echo intact
    """
    report = tfrio.verify(**open_options, progress=shows_progress())
    say(*_report_lines(report, "intact"))
    sys.exit(0 if report.ok else _DAMAGE_FOUND)


@click.command()
@source_argument
@click.argument("dest")
@overwrite_option
@tfds_split_option
@file_options
def repair(source: Any, dest: str, overwrite: bool, **options: Any) -> None:
    """Copy every intact record to a new file.

    The source is never changed. Prints each stretch that was lost, and exits with 3 if there is
    any. DEST is compressed if it ends in .gz or .zlib.

    \b
    Examples:
      tfrio repair broken.tfrecord fixed.tfrecord
      tfrio repair broken.tfrecord - | tfrio count -
    """
    refuse_existing(dest, overwrite)
    is_piped = dest == "-"
    with standard_output(is_text=False) if is_piped else nullcontext(dest) as target:
        report = tfrio.repair(source, target, **options, progress=shows_progress())
        (remark if is_piped else say)(*_report_lines(report, "written"))
        sys.exit(0 if report.ok else _SOMETHING_LOST)


@click.command()
@source_argument
@tfds_split_option
@file_options
def index(**open_options: Any) -> None:
    """Write an index beside each uncompressed file.

    DALI and the tfrecord package read these indexes. Prints their paths. An older index is
    replaced.

    \b
    Examples:
      tfrio index train.tfrecord
    """
    say(*tfrio.index(**open_options))


def _report_lines(report: Any, fate: str) -> list[str]:
    lost = counted(sum(damage.length for damage in report.damage), "byte")
    verdict = (
        "no damage" if report.ok else f"damage in {counted(len(report.damage), 'place')}, {lost}"
    )
    damage = (str(replace(d, reason=with_flags(d.reason, {}))) for d in report.damage)
    return [*damage, f"{counted(report.records, 'record')} {fate}; {verdict}"]
