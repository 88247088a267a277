"""The manifest: a dataset's schema, and what each of its files holds. docs/formats.md defines it.

Each file's entry has a `Tally`, which is worked out from all of its records, and a `Fingerprint`,
which two small reads can check. Neither uses file times, so a copy of a dataset still matches.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from tfrio._hints import hinted
from tfrio._limits import MAX_JSON_BYTES, parse_json
from tfrio._storage.store import File, FileChangedError
from tfrio._wire.framing import FRAME_BYTES, HEADER_BYTES, checked_length, crc_function
from tfrio._wire.ranges import Ints, Values
from tfrio.errors import Error, FormatError, LimitError
from tfrio.schema._description import ClassNames, Description
from tfrio.schema._json import from_document, to_document

SAMPLE_BYTES = 4096
_PREFIXES = (HEADER_BYTES, 32, 64, 256, 1024, SAMPLE_BYTES)
# Unrelated files with the same features often start alike, for up to this many bytes.
_COMMON_PREFIX = 256


class Likeness(Enum):
    """How a file compares with a fingerprint."""

    SAME = auto()
    SHORTER = auto()  # it starts the same, and ends sooner
    LONGER = auto()
    ALTERED = auto()  # its start or its end is the same
    UNRELATED = auto()


class Fingerprint(NamedTuple):
    """A file's size, the (length, CRC-32C) of some of its prefixes, and the CRC-32C of its tail.

    Several prefixes are checksummed so that a copy that was cut short is still recognised.
    """

    size: int
    head: list[tuple[int, int]]
    tail: int

    @classmethod
    def of(cls, file: File) -> Fingerprint:
        head = file.head(SAMPLE_BYTES)
        lengths = set(_PREFIXES)
        if len(head) >= HEADER_BYTES and (first := checked_length(head)) is not None:
            lengths.add(first + FRAME_BYTES)
        crc = crc_function()
        prefixes = [(n, crc(head[:n])) for n in sorted(lengths) if n <= len(head)]
        return cls(file.info.size or 0, prefixes, _tail_checksum(file, head) or 0)

    def has_head(self, head: bytes) -> bool:
        """Whether these are the first bytes of the fingerprinted file."""
        crc = crc_function()
        is_long_enough = len(head) == min(self.size, SAMPLE_BYTES)
        return is_long_enough and all(crc(head[:n]) == checksum for n, checksum in self.head)

    def is_start_of(self, file: File) -> bool:
        """Whether the file is the fingerprinted one, with or without more bytes at its end."""
        start = replace(file, info=file.info._replace(size=self.size))
        return (file.info.size or 0) >= self.size and self.compare(start) is Likeness.SAME

    def compare(self, file: File) -> Likeness:
        head, crc = file.head(SAMPLE_BYTES), crc_function()
        differing = [n for n, checksum in self.head if n <= len(head) and crc(head[:n]) != checksum]
        if differing:
            is_related = min(differing) > _COMMON_PREFIX or _tail_checksum(file, head) == self.tail
            return Likeness.ALTERED if is_related else Likeness.UNRELATED
        if file.info.size not in (None, self.size):
            return Likeness.SHORTER if (file.info.size or 0) < self.size else Likeness.LONGER
        is_same = _tail_checksum(file, head) in (None, self.tail)
        return Likeness.SAME if is_same else Likeness.ALTERED


def _tail_checksum(file: File, head: bytes) -> int | None:
    """None if the file cannot seek, or its size is unknown."""
    size = file.info.size
    if size == len(head):
        return crc_function()(head)
    if size is None or not file.can_seek:
        return None
    return crc_function()(file.read(max(size - SAMPLE_BYTES, 0), min(size, SAMPLE_BYTES)))


VERSION = 1


def with_way_to_ignore(cause: str) -> str:
    """A message that ends by saying how to read without the manifest."""
    return hinted(cause, "{} reads the files as they are", "manifest=False")


# Marks start close together and are thinned as a file grows, until they are this far apart.
_MARKS = 32
_LEAST_MARK_SPACING = 1 << 10
_MOST_MARK_SPACING = 1 << 24

_MAX_DEFLATE_RATIO = 1032


@dataclass
class Tally:
    """Totals of a file's records, which are kept up to date as it is written or read.

    Attributes:
        length: Their bytes, before any compression.
        digest: The CRC-32C of their stored payload checksums, in order.
        marks: (record, offset) pairs of records that are spread through the file.
    """

    records: int = 0
    length: int = 0
    digest: int = 0
    marks: list[tuple[int, int]] = field(default_factory=list)

    def add(self, bounds: Ints, checksums: Values) -> None:
        """Count records that follow the last, from their n+1 offsets in any buffer."""
        starts = bounds[:-1].astype(np.int64, copy=False) + (self.length - int(bounds[0]))
        self.length += int(bounds[-1] - bounds[0])
        spacing = _LEAST_MARK_SPACING
        while spacing * _MARKS < self.length and spacing < _MOST_MARK_SPACING:
            spacing *= 2
        # A mark is the first record to start in each stretch of `spacing` bytes.
        firsts = np.searchsorted(
            starts,
            np.arange(starts[0] // spacing, starts[-1] // spacing + 1, dtype=np.int64) * spacing,
        )
        new = list(zip((self.records + firsts).tolist(), starts[firsts].tolist(), strict=True))
        is_thinned = spacing == _MOST_MARK_SPACING and len(self.marks) > 2 * _MARKS
        kept = len(self.marks) - 1 if is_thinned else 0
        by_stretch = {mark[1] // spacing: mark for mark in reversed(self.marks[kept:] + new)}
        self.marks[kept:] = sorted(by_stretch.values())
        self.records += len(starts)
        self.digest = crc_function()(checksums, self.digest)


@dataclass
class Entry:
    """One file of a manifest."""

    name: str
    compression: str | None
    tally: Tally
    fingerprint: Fingerprint


@dataclass
class Manifest:
    """A dataset's description and files.

    Attributes:
        is_open: The files are being written in place: they may have grown, and there may be more.
    """

    description: Description
    entries: list[Entry]
    is_open: bool = False

    @cached_property
    def names(self) -> set[str]:
        """The names of its files."""
        return {entry.name for entry in self.entries}


def dump(manifest: Manifest) -> bytes:
    """A manifest's bytes. Marks are dropped if that is what it takes to stay within the limit."""
    head = {"version": VERSION, **({"open": True} if manifest.is_open else {})}
    description = manifest.description
    schema = None if description.schema is None else to_document(description.schema)
    notes = {"class_names": description.class_names, "tfds_features": description.tfds_features}
    notes = {key: value for key, value in notes.items() if value}
    start = json.dumps({**head, "schema": schema, **notes}, allow_nan=False)[:-1]
    for most_marks in (None, 1):
        entries = [
            replace(entry, tally=replace(entry.tally, marks=entry.tally.marks[:most_marks]))
            for entry in manifest.entries
        ]
        files = ",\n".join(json.dumps(_entry_document(entry)) for entry in entries)
        text = f'{start}, "checksum": {_checksum(entries)}, "files": [\n{files}\n]}}\n'
        if len(text) <= MAX_JSON_BYTES:
            return text.encode()
    raise LimitError(
        f"the manifest would be past the limit of {MAX_JSON_BYTES} bytes: use fewer shards"
    )


def _checksum(entries: list[Entry]) -> int:
    """Protects the counts and offsets that `len()` and `skip()` use without reading the files."""
    tallies = (entry.tally for entry in entries)
    figures = [n for t in tallies for n in (t.records, t.length, *chain.from_iterable(t.marks))]
    return crc_function()(np.array(figures, "<u8"))


def _entry_document(entry: Entry) -> dict[str, Any]:
    tally, fingerprint = entry.tally, entry.fingerprint
    return {
        "name": entry.name,
        "size": fingerprint.size,
        "records": tally.records,
        "compression": entry.compression,
        "length": tally.length,
        "marks": tally.marks,
        "fingerprint": {
            "head": fingerprint.head,
            "tail": fingerprint.tail,
            "records": tally.digest,
        },
    }


def read_json(file: File) -> bytes:
    """A JSON file's bytes, refused unread if there are too many."""
    if (file.info.size or 0) > MAX_JSON_BYTES:
        raise LimitError(
            f"the JSON is larger than the limit of {MAX_JSON_BYTES} bytes", path=file.path
        )
    return file.head(MAX_JSON_BYTES + 1)


def load(file: File) -> Manifest:
    """The manifest in a file. Every error says how to read without it."""
    try:
        return parse(read_json(file))
    except FileChangedError:
        raise
    except Error as error:
        kind = LimitError if isinstance(error, LimitError) else FormatError
        message = with_way_to_ignore(f"the manifest cannot be used: {error.args[0]}")
        raise kind(message, path=file.path, feature=error.feature) from None


def parse(content: bytes) -> Manifest:
    """Return the manifest that these bytes hold."""
    document = parse_json(content)
    version = document.get("version") if isinstance(document, dict) else None
    if not isinstance(version, int | float) or not VERSION <= version < VERSION + 1:
        raise FormatError(f"its version is {version!r:.20}, and this tfrio reads version {VERSION}")
    try:
        entries = [_entry_from(entry) for entry in document["files"]]
    except KeyError as error:
        raise FormatError(f"it lacks the key {error}") from None
    except (TypeError, ValueError) as error:
        raise FormatError(f"its list of files is malformed ({error!s:.80})") from None
    if not entries or len({entry.name for entry in entries}) < len(entries):
        raise FormatError("it lists no file, or one file twice")
    if "checksum" in document and document["checksum"] != _checksum(entries):
        raise FormatError("its counts do not match their checksum")
    schema = document.get("schema")
    fields = None if schema is None else from_document(schema, ignore_unknown=True)
    description = Description(fields, _class_names_from(document), document.get("tfds_features"))
    return Manifest(description, entries, document.get("open") is True)


def _class_names_from(document: Any) -> ClassNames:
    found = document.get("class_names", {})
    if not isinstance(found, dict) or not all(
        isinstance(names, list) and all(isinstance(name, str) for name in names)
        for names in found.values()
    ):
        raise FormatError("its class_names are not a list of strings for each feature")
    return found


def _natural(value: Any) -> int:
    if type(value) is not int or not 0 <= value < 2**62:
        raise ValueError(f"{value!r:.20} is not a count")
    return value


def _pairs(values: Any) -> list[tuple[int, int]]:
    return [(_natural(first), _natural(second)) for first, second in values]


def _entry_from(document: Any) -> Entry:
    name, compression, prints = document["name"], document["compression"], document["fingerprint"]
    if not isinstance(name, str) or name in ("", ".", "..") or set(name) & set("/\\\0"):
        raise ValueError(f"{name!r:.40} is not a file's name")
    size, records, length = (_natural(document[key]) for key in ("size", "records", "length"))
    marks = _pairs(document["marks"])
    points = [*marks, (records, length)]
    is_rising = all(
        0 < (r2 - r1) * FRAME_BYTES <= o2 - o1 for (r1, o1), (r2, o2) in pairwise(points)
    )
    is_sized = length <= size * _MAX_DEFLATE_RATIO if compression else length == size
    is_known = compression in (None, "gzip", "zlib")
    if not (is_known and is_sized and is_rising and points[0] == (0, 0)):
        raise ValueError(f"the sizes and counts of {name!r:.40} disagree")
    tally = Tally(records, length, _natural(prints["records"]) % 2**32, marks)
    fingerprint = Fingerprint(size, _pairs(prints["head"]), _natural(prints["tail"]))
    return Entry(name, compression, tally, fingerprint)
