"""The table of formats, and the rules that tell a format from a name.

`convert` and the command take everything that they know about formats from `FORMATS`. To add a
converter, write one module and add its row. A reader is a function

    read(inputs: list[Input], options: ConvertOptions) -> Table

and `Writes` lists the forms that a writer can take.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from importlib import import_module
from typing import Any

from tfrio import FormatError
from tfrio._hints import hinted
from tfrio._storage.names import is_hidden
from tfrio.convert._files import files_under, is_folder, is_path
from tfrio.convert._table import Misuse


class Writes(Enum):
    """What a format's writer is given. Its dataset has a schema, and can be read many times."""

    FILE = auto()
    """`write(dataset, file, options)` fills one binary file, which `convert` then publishes."""
    FILES = auto()
    """`write(dataset, dest, options) -> int` writes to a hidden path or URL, or to a stream. It
    returns the number of records that it wrote, as the others do for each split."""
    FOLDERS = auto()
    """`write({name: dataset}, folder, options) -> {name: int}` fills a folder for each split, at
    `options.split_folders` in a hidden local folder. Data that is not split has the name None."""
    FOLDER_OF_SPLITS = auto()
    """`write({name: dataset}, folder, options) -> {name: int}` puts all splits in one empty, hidden
    local folder."""
    FILES_AMONG_IMAGES = auto()
    """As for `FOLDERS`, but each split also has a file at `options.split_files`, and splits may
    share a folder. What is in that folder is published beside the file."""


@dataclass(frozen=True)
class Format:
    """One row of the table.

    Attributes:
        files: A regular expression that finds the names of its files, in any letter case. A format
            without one has to be asked for by name.
        reader, writer: "module.function" in this package. The module is imported on first use.
        read_options, write_options: The arguments of `convert` that it takes as a source and as a
            destination, beyond those that every format takes. The others are refused.
        reads_folder: The reader is given a folder itself, and not the format's files in it.
        has_parts: A source may come with splits of its own, in `Table.parts`.
        copies_payloads: The writer copies records without decoding them.
        needs_schema: If False, the writer also takes records that no schema fits.
        uses_auto_types: Records with no schema are written with the types of "auto".
        belongs: For a folder, "module.function" that tells by a file's path in it whether the
            format has such a file. `overwrite` replaces no folder that holds any other.
        shared_files: The files that go beside the splits' folders, if those share one parent.
        archives: A regular expression for the names of archives that it reads as they are.
        members: For a format without `files`, a regular expression for its files in a folder.
        suffix: For a file that `convert` names itself, if it is not the format's name.
    """

    name: str
    files: str | None = None
    reader: str | None = None
    writer: str | None = None
    writes: Writes = Writes.FILE
    read_options: tuple[str, ...] = ()
    write_options: tuple[str, ...] = ()
    reads_folder: bool = False
    has_parts: bool = False
    copies_payloads: bool = False
    needs_schema: bool = True
    uses_auto_types: bool = False
    belongs: str | None = None
    shared_files: tuple[str, ...] = ()
    archives: str | None = None
    members: str | None = None
    suffix: str | None = None

    def matches(self, file_name: str) -> bool:
        return bool(self.files and re.search(self.files, file_name, re.IGNORECASE))

    def is_member(self, file_name: str) -> bool:
        """Return whether to read this file of a folder that is known to have this format."""
        pattern = self.members or self.files
        return bool(pattern and re.search(pattern, file_name, re.IGNORECASE))

    @property
    def writes_folder(self) -> bool:
        return self.writes not in (Writes.FILE, Writes.FILES)


_SHARDS = ("shards", "max_records", "max_bytes")
_TAR = r"\.(tar(\.(gz|bz2|xz))?|tgz)$"
_TABLE = ("float32", "embed", "images")
_TEXT = (*_TABLE, "encoding")
_ANNOTATIONS = ("images", "label_map", "float32", "encoding", "exif")

_ROWS = [
    Format(
        "tfrecord",  # read by `tfrio.open`
        r"\.tfr|\.rec|-of-\d+(\.gz)?$",
        writer="_tfrecord.write",
        writes=Writes.FILES,
        read_options=("tfds_split", "resize"),
        write_options=(*_SHARDS, "compression"),
        copies_payloads=True,
    ),
    Format(
        "npz",
        r"\.npz$",
        "_numpy.read_npz",
        "_numpy.write_npz",
        read_options=_TABLE,
        archives=r"\.zip$",
    ),
    Format("npy", r"\.npy$", "_numpy.read_npy", "_numpy.write_npy", read_options=_TABLE),
    Format(
        "parquet",
        r"\.(parquet|parq|pq)$",
        "_parquet.read",
        "_parquet.write",
        read_options=_TABLE,
        uses_auto_types=True,
    ),
    Format(
        "jsonl",
        r"\.(jsonl|ndjson|json)(\.gz)?$",
        "_jsonl.read",
        "_jsonl.write",
        read_options=_TEXT,
        write_options=("compression",),
        needs_schema=False,
        uses_auto_types=True,
    ),
    Format(
        "csv",
        r"\.(csv|tsv)(\.gz)?$",
        "_csv.read",
        "_csv.write",
        read_options=(*_TEXT, "delimiter", "decimal", "header_line", "missing", "quoting"),
        write_options=("compression", "delimiter"),
        uses_auto_types=True,
    ),
    Format(
        "images",
        r"\.(jpg|jpeg|jpe|jfif|png|gif|bmp|webp)$",
        "_images_reading.read",
        "_images_writing.write",
        Writes.FOLDERS,
        belongs="_images_reading.is_image_name",
        has_parts=True,
        read_options=("float32", "resize", "label_map"),
        write_options=("image", "label"),
        reads_folder=True,
    ),
    Format(
        "files",
        reader="_whole_files.read",
        read_options=("label_map",),
        reads_folder=True,
        has_parts=True,
    ),
    Format("text", reader="_text.read", read_options=("encoding",), members=r"\.te?xt(\.gz)?$"),
    Format(
        "cifar",
        r"^cifar-100?-python\.(tar|tar\.gz|tgz)$|^(data_batch_\d+|test_batch|train|test)$",
        "_cifar.read",
        read_options=("float32",),
        has_parts=True,
        archives=_TAR,
    ),
    Format("idx", r"idx\d-[a-z]+(\.gz)?$|\.idx\d?(\.gz)?$", "_idx.read", read_options=("float32",)),
    *(
        Format(
            name,
            reader=f"_{name}.read",
            writer=f"_{name}.write",
            writes=Writes.FOLDERS,
            read_options=(*_ANNOTATIONS, *own),
            belongs=f"_{name}.belongs",
            shared_files=("data.yaml",) if name == "yolo" else (),
            write_options=("label_map", "image", "images", *own),
            reads_folder=True,
            has_parts=True,
        )
        for name, own in {"coco": ("masks",), "voc": (), "yolo": ()}.items()
    ),
    Format(
        "boxes",
        reader="_box_csv.read",
        writer="_box_csv.write",
        writes=Writes.FOLDERS,
        read_options=(
            "images",
            "label_map",
            "float32",
            "encoding",
            "exif",
            "delimiter",
            "decimal",
            "header_line",
            "missing",
            "quoting",
        ),
        write_options=("label_map", "image", "images"),
        belongs="_box_csv.belongs",
        reads_folder=True,
        has_parts=True,
    ),
    Format(
        "webdataset",
        r"\.(tar|tar\.gz|tgz)$",
        "_webdataset.read",
        "_webdataset.write",
        Writes.FILES,
        read_options=("float32",),
        write_options=(*_SHARDS, "compression", "image", "label"),
        archives=_TAR,
        suffix="tar",
    ),
    *(
        Format(
            name,  # read as tfrecord
            writer=writer,
            writes=Writes.FOLDER_OF_SPLITS,
            belongs="_tfds.belongs",
            write_options=(*_SHARDS, "image", "label"),
            copies_payloads=True,
        )
        for name, writer in {"tfds": "_tfds.write", "rlds": "_tfds.write_episodes"}.items()
    ),
    Format(
        "tensorboard",
        r"tfevents",
        "_events.read",
        read_options=("float32",),
        reads_folder=True,
    ),
]

FORMATS = {format.name: format for format in _ROWS}
TFRECORD = FORMATS["tfrecord"]
TENSORBOARD = FORMATS["tensorboard"]
READABLE = tuple(format.name for format in _ROWS if format.reader or format is TFRECORD)
WRITABLE = tuple(format.name for format in _ROWS if format.writer)

# A destination with no suffix is TFRecord too.
_TFRECORD_DESTINATION = r"tfr|\.rec|-of-\d|\{shard|^[^.]*(\.\d+)?(\.(gz|zlib|zz))?$"


_ARCHIVE = re.compile(r"(?i)\.(zip|7z|rar|tar|tgz|tar\.gz|tbz2?|txz|bz2|xz|zst)$")


def load(function: str | None) -> Callable[..., Any]:
    """A row's reader or writer. This raises `ImportError` if it needs an extra that is missing."""
    module, _, name = str(function).rpartition(".")
    found: Callable[..., Any] = getattr(import_module(f"tfrio.convert.{module}"), name)
    return found


def source_format(sources: list[Any], asked: str | None, wants_table: bool = False) -> Format:
    """The format that was asked for, or else the one that the sources' own names give.

    TensorBoard's logs are TFRecord files, and are read for their scalars only if `wants_table`.
    """
    if asked:
        format = _asked_for(asked, READABLE, "from_format=")
    else:
        found = sorted({_format_of(source, wants_table).name for source in sources})
        if len(found) != 1:
            raise Misuse(f"give sources of one format, not {' and '.join(found) or 'none'}")
        format = FORMATS[found[0]]
    for source in filter(is_path, sources):
        path = os.fspath(source)
        is_own_kind = format.archives and re.search(format.archives, path, re.IGNORECASE)
        if not is_own_kind and not os.path.isdir(path):
            _refuse_archive(path)
    return format


def _refuse_archive(path: str) -> None:
    if _ARCHIVE.search(path):
        raise FormatError("it is an archive: unpack it, and convert what it holds", path=path)


def dest_format(dest: Any, asked: str | None, may_be_images: bool) -> Format:
    """The format that was asked for, or else the one that the destination's name gives."""
    if asked == "boxes" and is_path(dest) and os.fspath(dest).lower().endswith(".csv"):
        return replace(FORMATS["boxes"], writes=Writes.FILES_AMONG_IMAGES)
    if asked:
        return _asked_for(asked, WRITABLE, "to_format=")
    if is_folder(dest):
        return FORMATS["images"] if may_be_images else TFRECORD
    name = os.path.basename(dest) if is_path(dest) else ""
    for format in map(FORMATS.__getitem__, WRITABLE):
        if format is not TFRECORD and not format.writes_folder and format.matches(name):
            return format
    if not re.search(_TFRECORD_DESTINATION, name, re.IGNORECASE):
        advice = f"set {{}} to one of {', '.join(WRITABLE)}"
        raise Misuse(hinted(f"{name} names no format to write", advice, "to_format="))
    return TFRECORD


def is_table(dest: Any, asked: str | None) -> bool:
    """Return whether a destination is in one of the formats that hold named columns."""
    tables = ("csv", "jsonl", "npz", "parquet")
    if asked:
        return asked in tables
    return is_path(dest) and any(FORMATS[name].matches(os.fspath(dest)) for name in tables)


def _asked_for(name: str, choices: tuple[str, ...], option: str) -> Format:
    if name not in choices:
        advice = f"{{}} is one of {', '.join(choices)}"
        raise Misuse(hinted(f"{name!r} is not a format that works here", advice, option))
    return FORMATS[name]


def _format_of(source: Any, wants_table: bool) -> Format:
    """TFRecord files can have any name, so a name that says nothing means TFRecord."""
    path = os.path.expanduser(source) if is_path(source) else ""
    if os.path.isdir(path):
        return _folder_format(path, wants_table)
    return _file_format(path, wants_table) or TFRECORD


def _file_format(path: str, wants_table: bool) -> Format | None:
    """By the file's own name. CIFAR shares `train`, `test` and `.tar`, so those are looked into."""
    name = os.path.basename(path)
    found = [format for format in _ROWS if format.matches(name)]
    if TENSORBOARD in found and not wants_table:
        found.remove(TENSORBOARD)
    if name.lower() in ("train", "test") or found == [FORMATS["webdataset"]]:
        is_cifar = os.path.isfile(path) and load("_cifar.is_cifar")(path)
        found = [FORMATS["cifar"]] if is_cifar else [f for f in found if f.name != "cifar"]
    return next((format for format in found if format is not TFRECORD), found[0] if found else None)


def _is_checkpoint(path: str) -> bool:
    """Return whether a file is part of a TensorFlow checkpoint, which is named as shards are."""
    shard = re.fullmatch(r"(.*)\.data-\d+-of-\d+", path)
    return shard is not None and os.path.exists(f"{shard[1]}.index")


def _folder_format(folder: str, wants_table: bool) -> Format:
    """A folder with TFRecord files in it is TFRecord. Any other must hold just one format.

    `.json` files are taken for metadata.
    """

    def formats_of(paths: Any) -> dict[str, str]:
        """One file of each format."""
        data = (p for p in paths if not is_hidden(os.path.basename(p)) and not p.endswith(".json"))
        formats = {
            path: _file_format(path, wants_table) for path in data if not _is_checkpoint(path)
        }
        return {format.name: path for path, format in formats.items() if format}

    own = (entry.path for entry in os.scandir(folder) if entry.is_file())
    if TFRECORD.name in formats_of(own):
        return TFRECORD
    found = formats_of(files_under(folder))
    if len(found) > 1:
        listed = " and ".join(f"{n} ({os.path.relpath(found[n], folder)})" for n in sorted(found))
        advice = "choose one with {}"
        if {"csv", "images"} <= found.keys():
            advice += ", which is boxes if the CSV has a row for each box"
        raise Misuse(hinted(f"{folder} holds {listed}", advice, "from_format="))
    if not found:
        names = [name for name in sorted(os.listdir(folder)) if not is_hidden(name)]
        if names and all(map(_ARCHIVE.search, names)):
            _refuse_archive(os.path.join(folder, names[0]))
    return FORMATS[next(iter(found), TFRECORD.name)]
