"""TensorBoard's logs as a table of scalars: finding the runs, and reading their files in order.

A run's name is its folder, as a path from the folder that holds all the sources, or "." for that
folder itself. Values are float64, and a warning counts the integers that this rounds.
"""

from __future__ import annotations

import errno
import os
import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

import tfrio
from tfrio import Array, Error, Text, TruncatedError, UsageError
from tfrio._columns import Batch
from tfrio._read.progress import progress_bar
from tfrio._records.data_file import ChangedError
from tfrio._records.framer import Loss
from tfrio._storage import StorageOptions
from tfrio._storage.names import is_companion
from tfrio._wire.framing import FRAME_BYTES
from tfrio._wire.ranges import Values
from tfrio.convert._events_scalars import ScalarParser, make_columns
from tfrio.convert._files import Input, Source, files_under, find_inputs, is_path
from tfrio.convert._formats import TENSORBOARD
from tfrio.convert._links import check_links, list_named_paths
from tfrio.convert._table import ConvertOptions, Table, Tally
from tfrio.schema._fields import Schema

_SCHEMA: Schema = {
    "run": Text(),
    "step": Array("int64"),
    "wall_time": Array("float64"),
    "tag": Text(),
    "value": Array("float64"),
}


class _Log(NamedTuple):
    """An event file, the name of its run, and the number of the input that it was found in."""

    file: Input
    run: str
    input_number: int


def read_events(
    source: Source | list[Any] | tuple[Source, ...],
    *,
    follow_links: bool = False,
    storage_options: StorageOptions = None,
) -> dict[str, Values]:
    """Return the scalars of TensorBoard logs, in file order.

    Args:
        source: An event file, a folder of runs, a glob, or a list of these.
        follow_links, storage_options: As for `convert`.

    Returns:
        The arrays `run` and `tag` (of `str`), `step` (int64), `wall_time` and `value` (float64).
    """
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if not sources:
        raise UsageError("the list of logs is empty")
    named = list_named_paths(os.path.expanduser(path) for path in sources if is_path(path))
    with tempfile.TemporaryDirectory() as scratch:
        options = ConvertOptions(
            follow_links=follow_links,
            storage_options=storage_options,
            named_paths=named,
            scratch=scratch,
        )
        logs = _find_logs(find_inputs(sources, None, options), options)
        pieces = [make_columns("", [], [], [], [])]
        pieces += [columns for _, columns in _read_logs(logs, options)]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in _SCHEMA}


def read(inputs: list[Input], options: ConvertOptions) -> Table:
    """Read the logs into a temporary file, since a second pass might find that they have grown."""
    schema = {name: _SCHEMA[name] for name in options.chosen(_SCHEMA, inputs[0].name)}
    counts = [0] * len(inputs)
    with tempfile.NamedTemporaryFile(dir=options.scratch, delete=False) as saved:
        for log, columns in _read_logs(_find_logs(inputs, options), options):
            count = len(columns["step"])
            counts[log.input_number] += count
            pickle.dump(({name: columns[name] for name in schema}, count), saved)

    def batches() -> Iterator[tuple[Batch, int]]:
        with open(saved.name, "rb") as file:
            while file.peek(1):
                yield pickle.load(file)

    return Table(schema, sum(counts), batches(), counts=counts)


def _find_logs(inputs: list[Input], options: ConvertOptions) -> list[_Log]:
    """Name each file's run by the path to its folder, from the folder that holds all the inputs."""
    tops = [_split_path(i.name) if os.path.isdir(i.path) else _split_folder(i) for i in inputs]
    depth = len(os.path.commonprefix(tops))  # noqa: RUF071  (tuples of names, not strings)
    return [
        _Log(file, "/".join(_split_folder(file)[depth:]) or ".", number)
        for number, source in enumerate(inputs)
        for file in _list_files(source, options)
    ]


def _split_path(path: str) -> tuple[str, ...]:
    return PurePath(os.path.abspath(path)).parts


def _split_folder(file: Input) -> tuple[str, ...]:
    return _split_path(file.name)[:-1]


def _list_files(source: Input, options: ConvertOptions) -> list[Input]:
    if not os.path.isdir(source.path):
        return [source]
    files = []
    for path in files_under(source.path):
        name = os.path.basename(path)
        if TENSORBOARD.matches(name) and not is_companion(name):
            check_links(path, options)
            files.append(Input(path, path))
    if not files:
        cause = "The folder holds no file named *tfevents*"
        raise FileNotFoundError(errno.ENOENT, cause, source.name)
    return files


def _read_logs(
    logs: list[_Log], options: ConvertOptions
) -> Iterator[tuple[_Log, dict[str, Values]]]:
    """Yield the columns of each block that holds scalars, and then tell of what was left out."""
    tally = Tally()
    plugins: dict[str, dict[str, str]] = defaultdict(dict)
    total = sum(os.path.getsize(log.file.path) for log in logs)
    with progress_bar(options.progress, total, "B", stays=False) as advance:
        for log in logs:
            parser = ScalarParser(log.run, log.file.name, plugins[log.run], tally)
            for columns, size in _read_file(log.file, parser, tally, options):
                advance(size)
                if len(columns["step"]):
                    yield log, columns
    tally.warn()


def _read_file(
    file: Input, parser: ScalarParser, tally: Tally, options: ConvertOptions
) -> Iterator[tuple[dict[str, Values], int]]:
    """Yield the columns and the stored size of each block, up to the last whole record."""
    reader = tfrio.open(file.path, manifest=False, on_error=options.on_error)._reader
    reading = reader.start()
    try:
        for block in reader.blocks(reading):
            columns, failures = parser.parse(block.payloads.tolist())
            sizes = block.payloads.sizes + FRAME_BYTES
            for row, error in failures.items():
                error.path = file.name
                _, error.record, error.offset = block.origins[:, row].tolist()
                if not reader.skips:
                    raise error
                reading.losses.report(Loss(error, int(sizes[row])))
            yield columns, int(sizes.sum())
    except Error as error:
        error.path = file.name
        if not isinstance(error, TruncatedError) or isinstance(error, ChangedError):
            raise
        if any(data.compression for data in reader.list_files().values()):
            raise  # no logger writes compressed files, so this one is not still being written
        tally.add("left out the unfinished last record of {} log(s)", file.name)
