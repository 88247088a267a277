"""The files of outside formats: finding them, reading them twice, and writing them whole."""

from __future__ import annotations

import errno
import gzip
import io
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

from tfrio import FormatError, LimitError
from tfrio._row_errors import UsageError
from tfrio._storage import Deflating, ObjectSink, Sink, StorageOptions, locate, name_of, natural_key
from tfrio._writing import Destination

MAX_LINE_CHARACTERS = 2**28
CLUTTER = (".ds_store", "thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r")
_BUFFER_BYTES = 1 << 18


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
    """A local file or folder, and what the user calls it."""

    name: str
    path: str

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> Input:
        return cls(os.fspath(path), os.path.expanduser(path))

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Its bytes, inflated if its name ends in .gz."""
        opener: Any = gzip.open if self.name.lower().endswith(".gz") else open
        try:
            with opener(self.path, "rb") as file:
                yield file
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise FormatError(f"the gzip stream is broken ({error})", path=self.name) from None

    def lines(self, encoding: str | None) -> Generator[str, None, None]:
        """Its lines, with their endings and without a byte-order mark."""
        encoding = encoding or "UTF-8"
        try:
            with self.open() as file, io.TextIOWrapper(file, encoding, newline="") as text:
                line = text.readline(MAX_LINE_CHARACTERS).removeprefix("\ufeff")
                while line:
                    if len(line) >= MAX_LINE_CHARACTERS - 1:
                        raise LimitError(
                            f"a line is past the limit of {MAX_LINE_CHARACTERS} characters",
                            path=self.name,
                        )
                    yield line
                    line = text.readline(MAX_LINE_CHARACTERS)
        except UnicodeError:
            raise FormatError(
                f"the text is not {encoding}: name its encoding with encoding=, as in cp1252",
                path=self.name,
            ) from None
        except LookupError:
            raise UsageError(f"{encoding!r} is not the name of a text encoding") from None


def find_inputs(
    sources: Sequence[Any], is_member: Callable[[str], bool] | None, scratch: str, options: Any
) -> list[Input]:
    """The files that sources name. Streams and remote files are copied into `scratch`.

    Args:
        is_member: Picks a folder's files by name. With None, a folder stands for itself.
        options: For fsspec.
    """
    inputs = []
    for source in sources:
        if not is_path(source):
            inputs.append(_copied(name_of(source), source, scratch))
            continue
        store, pattern = locate(source, options)
        info = store.info(pattern)
        paths = [pattern] if info else store.glob(pattern)
        if info and info.kind == "folder" and is_member:
            names = [name for name in store.names(pattern) or () if name[0] not in "._"]
            paths = [store.join(pattern, name) for name in names if is_member(name)]
        if not paths:
            raise FileNotFoundError(errno.ENOENT, "No such file or match", pattern)
        for path in sorted(paths, key=natural_key):
            if store.is_local and not (info and info.kind == "stream"):
                inputs.append(Input(path, path))
                continue
            with store.open(path, 0, None) as reader:
                inputs.append(_copied(path, _Readable(reader.readinto), scratch))
    return inputs


def _copied(name: str, file: Any, scratch: str) -> Input:
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy:
        shutil.copyfileobj(file, copy)
    return Input(name, copy.name)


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


def write_whole(
    dest: Any, write: Callable[[IO[bytes]], None], gzipped: bool, options: StorageOptions
) -> None:
    """Have `write` fill a stream, or a file that appears whole or not at all."""

    def fill(sink: Sink, is_terminal: bool = False) -> None:
        deflating = Deflating(ObjectSink(sink), "gzip") if gzipped else None
        raw = _Writable(deflating or sink, os.fspath(dest) if is_path(dest) else "", is_terminal)
        file = io.BufferedWriter(raw, _BUFFER_BYTES)
        try:
            write(file)
            file.flush()
        finally:
            raw.sink = None  # what is still buffered after a failure goes nowhere
        if deflating:
            deflating.close()
        sink.flush()

    if not is_path(dest):
        name_of(dest)  # refuses text mode
        fill(ObjectSink(dest), getattr(dest, "isatty", bool)())
        return
    store, path = locate(dest, options)
    if (info := store.info(path)) and info.kind == "stream":
        with open(path, "wb") as stream:
            write_whole(stream, write, gzipped, options)
    else:
        Destination(store, path).write_beside(store.split(path)[1], fill)
