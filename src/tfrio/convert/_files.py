"""The files of other formats: finding them, reading their text, and filling them."""

from __future__ import annotations

import errno
import gzip
import io
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, Any, TypeAlias, TypeGuard
from urllib.parse import unquote

from tfrio import FormatError, LimitError
from tfrio._hints import hinted
from tfrio._records.listing import find_matches, is_passed_over
from tfrio._records.markers import refuse_unfinished, refuse_unfinished_source
from tfrio._storage import (
    Deflating,
    ObjectSink,
    PathLike,
    Sink,
    StorageOptions,
    Store,
    locate,
    name_of,
    natural_key,
    partition_key,
    write_file,
)
from tfrio._storage.names import is_hidden
from tfrio._warnings import warn
from tfrio.convert._links import check_links
from tfrio.convert._table import ConvertOptions
from tfrio.errors import UsageError

MAX_LINE_CHARACTERS = 2**28
_LONG_LINE = 1 << 22
_BUFFER_BYTES = 1 << 18
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

Partitions = dict[str, str | None]
Source: TypeAlias = PathLike | IO[bytes]
Dest: TypeAlias = PathLike | IO[bytes]


def is_path(where: object) -> TypeGuard[PathLike]:
    return isinstance(where, str | os.PathLike)


def is_folder(dest: object) -> bool:
    return is_path(dest) and (os.fspath(dest).endswith(("/", os.sep)) or os.path.isdir(dest))


def files_under(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the files in and under a folder, in natural order.

    Links are followed, but not in circles. Pass each file that is read to `check_links`.
    """
    real = os.path.realpath(folder)
    if real in above:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: natural_key(entry.name)):
        if is_hidden(entry.name):
            continue
        if entry.is_dir():
            yield from files_under(entry.path, (*above, real))
        else:
            yield entry.path


@dataclass(frozen=True)
class Input:
    """One local file or folder to read.

    Attributes:
        name: What the user calls it.
        is_copy: Whether `path` is a temporary copy of a stream or a remote file.
        partitions: What the folders between the source and the file say, as `day=1/` does.
    """

    name: str
    path: str
    is_copy: bool = False
    partitions: Mapping[str, str | None] = field(default_factory=dict, hash=False)

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> Input:
        return cls(os.fspath(path), os.path.expanduser(path))

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Its bytes, decompressed if its name ends in .gz."""
        opener: Any = gzip.open if self.name.lower().endswith(".gz") else open
        try:
            with opener(self.path, "rb") as file:
                yield file
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise FormatError(f"the gzip stream is broken ({error})", path=self.name) from None

    @contextmanager
    def open_text(self, encoding: str | None, newline: str | None = "") -> Iterator[TextFile]:
        """Give its text, as `decode_text` does."""
        with self.open() as file, decode_text(file, encoding, self.name, newline) as text:
            yield text

    def lines(self, encoding: str | None) -> Generator[str, None, None]:
        """Its lines, with their endings."""
        with self.open_text(encoding) as text:
            yield from iter(text.read_lines, "")


@contextmanager
def decode_text(
    file: IO[bytes], encoding: str | None, name: str, newline: str | None = ""
) -> Iterator[TextFile]:
    """Give the text of a binary file, which is UTF-8 unless `encoding` names another.

    Args:
        name: What errors call the file.
        newline: As for `open`. By default, line endings are kept as they are.
    """
    encoding = encoding or "UTF-8"
    try:
        text = io.TextIOWrapper(file, encoding, newline=newline)
    except LookupError:
        raise UsageError(f"{encoding!r} is not the name of a text encoding") from None
    try:
        yield TextFile(text, name)
    except UnicodeError:
        advice = "name its encoding, such as cp1252 or utf-16, with {}"
        message = hinted(f"the text is not {encoding}", advice, "encoding=")
        raise FormatError(message, path=name) from None


class TextFile:
    """Text that is read in whole lines, without its byte-order mark."""

    def __init__(self, file: IO[str], path: str) -> None:
        self._file = file
        self._path = path
        self._mark = "\ufeff"

    def read(self) -> str:
        """Return all the text that is left."""
        return self.read_lines(-1)

    def read_lines(self, characters: int = 0) -> str:
        """At least that many characters, and on to the end of a line. At the end it gives ""."""
        text = self._file.read(characters) + self._rest_of_line()
        text, self._mark = text.removeprefix(self._mark), ""
        return text

    def _rest_of_line(self) -> str:
        """A very long line is collected in a temporary file, so that an endless one uses no RAM."""
        piece = self._file.readline(_LONG_LINE)
        if len(piece) < _LONG_LINE:
            return piece
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as line:
            length = line.write(piece)
            while len(piece) == _LONG_LINE and not piece.endswith("\n"):
                piece = self._file.readline(_LONG_LINE)
                length += line.write(piece)
                if length > MAX_LINE_CHARACTERS:
                    cause = f"a line is past the limit of {MAX_LINE_CHARACTERS} characters"
                    raise LimitError(cause, path=self._path)
            line.seek(0)
            return line.read()


def find_inputs(
    sources: Sequence[Source], is_member: Callable[[str], bool] | None, options: ConvertOptions
) -> list[Input]:
    """Return the files that sources name. Streams and remote files are copied into `scratch`.

    Args:
        is_member: Picks a folder's files by name. With None, a folder stands for itself.
    """
    inputs = []
    for source in sources:
        if not is_path(source):
            inputs.append(_copied(name_of(source), source, options.scratch))
            continue
        store, pattern = locate(source, options.storage_options)
        refuse_unfinished_source(store, pattern)
        info = store.info(pattern)
        found: dict[str, Partitions]
        if info is None:
            matches = find_matches(store, pattern)
            refuse_unfinished(store, matches)
            typed = _find_partitions(pattern)
            found = {path: _find_partitions(path, typed) for path in matches}
        elif info.kind == "folder" and is_member:
            found = _find_members(store, pattern, is_member, options)
        else:
            found = {pattern: {}}
        if not found and info is None:
            raise FileNotFoundError(errno.ENOENT, "No such file or match", pattern)
        if not found:
            raise FileNotFoundError(
                errno.ENOENT, "The folder holds no file of that format", pattern
            )
        for path in sorted(found, key=natural_key):
            if store.is_local and not (info and info.kind == "stream"):
                check_links(path, options)
                file = Input(path, path)
            else:
                found_info = store.info(path)
                if found_info and found_info.kind == "folder":
                    advice = "copy it to a local one, or give a glob of its files"
                    raise UsageError(f"{path} is a remote folder; {advice}")
                with store.open(path, 0, None) as reader:
                    file = _copied(path, _Readable(reader.readinto), options.scratch)
            inputs.append(replace(file, partitions=found[path]))
    if len(sources) <= 1:
        return inputs
    # A shell has expanded the glob, so the folders in which the files differ are the columns.
    by_file = [_find_partitions(file.name) for file in inputs]
    shared = dict(set.intersection(*(set(partitions.items()) for partitions in by_file)))
    return [
        replace(file, partitions={**_find_partitions(file.name, shared), **file.partitions})
        for file in inputs
    ]


def _find_partitions(path: str, without: Partitions | None = None) -> Partitions:
    """Return what the folders of a path say, as `day=1/` does, except what `without` says too."""
    partitions: Partitions = {}
    for name in re.split(r"[/\\]", path.partition("?")[0])[:-1]:
        partitions |= _read_partition(name)
    return dict(item for item in partitions.items() if item not in (without or {}).items())


def _read_partition(folder_name: str) -> Partitions:
    key = partition_key(folder_name)
    if key is None:
        return {}
    value = unquote(folder_name.partition("=")[2])
    return {unquote(key): None if value == _NULL_PARTITION else value}


def _find_members(
    store: Store, folder: str, is_member: Callable[[str], bool], options: ConvertOptions
) -> dict[str, Partitions]:
    """Return a format's files in a folder, and in the folders such as `day=1/` under it."""
    found: dict[str, Partitions] = {}
    subfolders = []
    for name in store.names(folder) or ():
        path = store.join(folder, name)
        if is_passed_over(store, path):
            continue
        if is_member(name):
            found[path] = {}
            continue
        info = store.info(path)
        if info is None or info.kind != "folder":
            continue
        partition = _read_partition(name)
        if partition:
            if store.is_local:
                check_links(path, options)
            below = _find_members(store, path, is_member, options)
            found |= {member: partition | rest for member, rest in below.items()}
        elif any(map(is_member, store.names(path) or ())):
            subfolders.append(path)
    if subfolders:
        cause = f"the files in subfolders such as {min(subfolders)} are not read"
        advice = f"to read them, give a glob such as '{store.join(store.join(folder, '*'), '*')}'"
        if not found:
            raise UsageError(f"{cause}; {advice}")
        warn(f"{cause}; {advice}")
    return found


def _copied(name: str, file: Any, scratch: str | None) -> Input:
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy:
        shutil.copyfileobj(file, copy)
    return Input(name, copy.name, is_copy=True)


class _Readable(io.RawIOBase):
    def __init__(self, readinto: Callable[[memoryview], int]) -> None:
        self._readinto = readinto

    def readinto(self, target: Any) -> int:
        return self._readinto(memoryview(target))


class _Writable(io.RawIOBase):
    def __init__(self, sink: Sink, name: str, is_terminal: bool) -> None:
        self.name = name
        self.sink: Sink | None = sink
        self._is_terminal = is_terminal

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._is_terminal

    def write(self, content: Any) -> int:
        if self.sink:
            self.sink.write(content)
        return len(content)


def write_to_sink(
    write: Callable[[IO[bytes]], None],
    gzipped: bool,
    sink: Sink,
    name: str = "",
    is_terminal: bool = False,
) -> None:
    """Call `write` with a buffered file object, whose bytes go to `sink`."""
    deflating = Deflating(ObjectSink(sink), "gzip") if gzipped else None
    raw = _Writable(deflating or sink, name, is_terminal)
    file = io.BufferedWriter(raw, _BUFFER_BYTES)
    try:
        write(file)
        file.flush()
    finally:
        raw.sink = None  # after a failure, discard what is still buffered
    if deflating:
        deflating.close()
    sink.flush()


def fill_file(
    dest: Dest,
    write: Callable[[IO[bytes]], None],
    gzipped: bool,
    options: StorageOptions,
    name: str = "",
) -> None:
    """Have `write` fill a stream, or a file that is staged. `name` is the one that it will have."""
    if not is_path(dest):
        name_of(dest)  # refuses text mode
        write_to_sink(write, gzipped, ObjectSink(dest), "", getattr(dest, "isatty", bool)())
        return
    store, path = locate(dest, options)
    info = store.info(path)
    if info and info.kind == "stream":
        with open(path, "wb") as stream:
            fill_file(stream, write, gzipped, options)
    else:
        write_file(store, path, partial(write_to_sink, write, gzipped, name=name))


def asks_for_gzip(dest: Any, compression: str | None, suffixes: tuple[str, ...] = (".gz",)) -> bool:
    """Whether to compress. With "auto", the destination's suffix decides."""
    if compression == "auto":
        return is_path(dest) and os.fspath(dest).lower().endswith(suffixes)
    return bool(compression)
