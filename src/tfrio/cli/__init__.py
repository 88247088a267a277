"""The `tfrio` command. Each subcommand parses, calls the library and prints."""

import click

import tfrio
from tfrio.cli import convert
from tfrio.cli._diff import diff
from tfrio.cli._inspect import inspect
from tfrio.cli._lines import cat, head
from tfrio.cli._reporting import ReportingGroup
from tfrio.cli._schema import schema
from tfrio.cli._show import show
from tfrio.cli._upkeep import count, index, repair, verify

__all__ = ["main"]


@click.group(
    cls=ReportingGroup,
    commands=[
        inspect,
        schema,
        count,
        head,
        cat,
        show,
        diff,
        convert.convert,
        verify,
        repair,
        index,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(tfrio.__version__, prog_name="tfrio", message="%(prog)s %(version)s")
def main() -> None:
    """Look into, check and convert TFRecord files.

    A SOURCE is a file, a glob, a folder, a shard set's name, a URL, or - for standard input.

    \b
    Examples:
      tfrio inspect train.tfrecord
      tfrio head -n 3 'data/train-*'
      tfrio show train.tfrecord -o sheet.png
      tfrio convert digits.npz digits.tfrecord --shards 4
      tfrio verify data/

    Exit codes: 0 success, 1 an error, damage or a difference, 2 misuse, 3 a repair that lost data.
    """
