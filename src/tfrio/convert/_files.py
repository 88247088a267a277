"""The files of other formats: finding them, reading their text, and writing them whole."""

from __future__ import annotations

import errno
import gzip
import io
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, Any
from urllib.parse import unquote

from tfrio import FormatError, LimitError
from tfrio._hints import hinted
from tfrio._row_errors import UsageError
from tfrio._storage import (
    Deflating,
    ObjectSink,
    Sink,
    StorageOptions,
    Store,
    locate,
    name_of,
    natural_key,
    partition_key,
)
from tfrio._warnings import warn
from tfrio._writing import Destination

MAX_LINE_CHARACTERS = 2**28
CLUTTER = (".ds_store", "thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r")
_LONG_LINE = 1 << 22
_BUFFER_BYTES = 1 << 18
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

Partitions = dict[str, str | None]


def is_path(where: Any) -> bool:
    return isinstance(where, str | os.PathLike)


def is_folder(dest: Any) -> bool:
    return is_path(dest) and (os.fspath(dest).endswith(("/", os.sep)) or os.path.isdir(dest))


def is_clutter(name: str) -> bool:
    """Whether a file is hidden, or was left there by an operating system."""
    return name.startswith(".") or name.lower() in CLUTTER


def files_under(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """The files in and under a folder, in natural order. Links are followed, but not in circles."""
    if (real := os.path.realpath(folder)) in above:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: natural_key(entry.name)):
        if not is_clutter(entry.name):
            yield from files_under(entry.path, (*above, real)) if entry.is_dir() else [entry.path]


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
                length += line.write(piece := self._file.readline(_LONG_LINE))
                if length > MAX_LINE_CHARACTERS:
                    cause = f"a line is past the limit of {MAX_LINE_CHARACTERS} characters"
                    raise LimitError(cause, path=self._path)
            line.seek(0)
            return line.read()


def find_inputs(
    sources: Sequence[Any],
    is_member: Callable[[str], bool] | None,
    scratch: str | None,
    options: StorageOptions,
) -> list[Input]:
    """The files that sources name. Streams and remote files are copied into `scratch`.

    Args:
        is_member: Picks a folder's files by name. With None, a folder stands for itself.
    """
    inputs = []
    for source in sources:
        if not is_path(source):
            inputs.append(_copied(name_of(source), source, scratch))
            continue
        store, pattern = locate(source, options)
        info = store.info(pattern)
        found: dict[str, Partitions]
        if info and info.kind == "folder" and is_member:
            found = _members(store, pattern, is_member)
        else:
            found = {path: {} for path in ([pattern] if info else store.glob(pattern))}
        if not found:
            raise FileNotFoundError(errno.ENOENT, "No such file or match", pattern)
        for path in sorted(found, key=natural_key):
            if store.is_local and not (info and info.kind == "stream"):
                file = Input(path, path)
            else:
                with store.open(path, 0, None) as reader:
                    file = _copied(path, _Readable(reader.readinto), scratch)
            inputs.append(replace(file, partitions=found[path]))
    return inputs


def _members(store: Store, folder: str, is_member: Callable[[str], bool]) -> dict[str, Partitions]:
    """A format's files in a folder, and in the folders such as `day=1/` under it."""
    found: dict[str, Partitions] = {}
    passed_over = []
    for name in store.names(folder) or ():
        path = store.join(folder, name)
        if name[0] in "._" and not partition_key(name):
            continue
        if is_member(name):
            found |= {} if name[0] in "._" else {path: {}}
        elif not (info := store.info(path)) or info.kind != "folder":
            continue
        elif key := partition_key(name):
            value = unquote(name.partition("=")[2])
            partition = {unquote(key): None if value == _NULL_PARTITION else value}
            found |= {p: partition | rest for p, rest in _members(store, path, is_member).items()}
        elif any(map(is_member, store.names(path) or ())):
            passed_over.append(path)
    if passed_over:
        cause = f"the files in subfolders such as {min(passed_over)} are not read"
        advice = f"to read them, give a glob such as '{store.join(store.join(folder, '*'), '*')}'"
        if not found:
            raise UsageError(f"{cause}; {advice}")
        warn(f"{cause}; {advice}")
    return found


def _copied(name: str, file: Any, scratch: str | None) -> Input:
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy:
        shutil.copyfileobj(file, copy)
    return Input(name, copy.name, is_copy=True)


@contextmanager
def temporary_folder(beside: str | None = None) -> Iterator[str]:
    """A folder that is removed at the end. Those that killed processes left are removed first.

    Args:
        beside: Make it next to this local path, and not in the system's temporary folder.
    """
    name = f"{beside}.tfrio" if beside else os.path.join(tempfile.gettempdir(), "tfrio-convert")
    place = Destination(*locate(name))
    with suppress(OSError):  # such as another user's
        place.remove_orphans()
    os.mkdir(folder := place.path_of(place.staging_name()), 0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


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


def write_whole(
    dest: Any, write: Callable[[IO[bytes]], None], gzipped: bool, options: StorageOptions
) -> None:
    """Have `write` fill a stream, or a file that appears whole or not at all."""
    if not is_path(dest):
        name_of(dest)  # refuses text mode
        write_to_sink(write, gzipped, ObjectSink(dest), "", getattr(dest, "isatty", bool)())
        return
    store, path = locate(dest, options)
    if (info := store.info(path)) and info.kind == "stream":
        with open(path, "wb") as stream:
            write_whole(stream, write, gzipped, options)
    else:
        fill = partial(write_to_sink, write, gzipped, name=os.fspath(dest))
        Destination(store, path).write_beside(store.split(path)[1], fill)


def asks_for_gzip(dest: Any, compression: str | None, suffixes: tuple[str, ...] = (".gz",)) -> bool:
    """Whether to compress. With "auto", the destination's suffix decides."""
    if compression == "auto":
        return is_path(dest) and os.fspath(dest).lower().endswith(suffixes)
    return bool(compression)
