"""CIFAR-10 and CIFAR-100 in their Python form: pickled batches, loose or in a tar.gz.

A batch is a dict. `data` is uint8 of shape (n, 3072): the red, green and blue planes of a 32x32
image. `labels`, or `fine_labels` and `coarse_labels`, and `filenames` are lists of n.
"""

from __future__ import annotations

import gzip
import os
import pickle
import pickletools
import re
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any

import numpy as np

from tfrio import Array, FormatError, LimitError, Text
from tfrio._columns import Batch
from tfrio.convert._files import Input, find_inputs
from tfrio.convert._links import check_links, list_named_paths
from tfrio.convert._table import CHUNK_BYTES, ConvertOptions, Table
from tfrio.errors import UsageError
from tfrio.schema._fields import Schema

MAX_BATCH_BYTES = 2**28  # CIFAR-100's training batch takes 155 MB

_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar")
_META_NAMES = ("batches.meta", "meta")
_CLASS_NAMES = {
    "label_names": "label",
    "fine_label_names": "label",
    "coarse_label_names": "coarse_label",
}
_LABELS = {"labels": "label", "fine_labels": "label", "coarse_labels": "coarse_label"}
_MOST_MEMBERS = 20  # CIFAR-10's archive has 9, and twice that if a Mac packed it
_IMAGE_BYTES = 3 * 32 * 32


def is_batch_name(name: str) -> bool:
    return bool(re.fullmatch(r"data_batch_\d+|test_batch|train|test", name))


def is_cifar(path: str) -> bool:
    """Whether a file is a pickled dict, or a tar file with a batch among its first members."""
    if not path.lower().endswith(_ARCHIVE_SUFFIXES):
        with open(path, "rb") as file:
            return bool(re.match(rb"\x80[\x02-\x05][}\x95]", file.read(3)))
    damage = (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile)
    with suppress(*damage), tarfile.open(path) as archive:
        first = islice(archive, _MOST_MEMBERS)
        return any(item.isfile() and is_batch_name(os.path.basename(item.name)) for item in first)
    return False


def read_cifar(source: str | os.PathLike[str], split: str | None = None) -> dict[str, Any]:
    """CIFAR-10 or CIFAR-100 as columns, ready for `tfrio.write`. No code in the pickles can run.

    Args:
        source: The "python version" tar.gz, the folder that it unpacks to, or one batch file.
        split: "train" or "test". By default, all that the source holds, with "train" first.

    Returns:
        `image`, uint8 of shape (n, 32, 32, 3); `label`, int64; `coarse_label` for CIFAR-100;
        `filename`; and, if both splits were read, `split`.
    """
    with tempfile.TemporaryDirectory(prefix="tfrio-") as scratch:
        options = ConvertOptions(scratch=scratch, named_paths=list_named_paths([os.fspath(source)]))
        table = read(find_inputs([source], is_batch_name, options), options, split)
        batches = [batch for batch, _ in table.batches]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in table.schema}


def read(inputs: list[Input], options: ConvertOptions, split: str | None = None) -> Table:
    """Each batch is read once to check it and count its rows, and then again to give them."""
    found = [
        (_split_of(name), place, name, len(batch["image"]), list(batch))
        for place, source in enumerate(inputs)
        for name, batch in _batches(source, split)
    ]
    if not found:
        error = UsageError if split else FormatError
        raise error(f"it holds no CIFAR {split or 'Python'} batch", path=inputs[0].name)
    found.sort(key=lambda item: (item[0] == "test", item[1], len(item[2]), item[2]))
    parts: dict[str, int] = {}
    for part, place, _, count, names in found:
        parts[part] = parts.get(part, 0) + count
        if names != found[0][-1]:
            raise FormatError("the batches differ in their labels", path=inputs[place].name)
    fields: Schema = {name: Array("int64") for name in found[0][-1]}
    fields["image"] = Array("uint8", (32, 32, 3))
    if "filename" in fields:
        fields["filename"] = Text()
    if len(parts) > 1:
        fields["split"] = Text()
    schema = {name: fields[name] for name in options.chosen(fields, inputs[0].name)}

    def batches() -> Iterator[tuple[Batch, int]]:
        for part, place, name, count, _ in found:
            [(_, batch)] = _batches(inputs[place], only=name)
            batch["split"] = np.full(count, part, object)
            step = CHUNK_BYTES // _IMAGE_BYTES
            for at in range(0, count, step):
                yield {n: batch[n][at : at + step].copy() for n in schema}, min(step, count - at)
            del batch

    class_names = _class_names(inputs[0], options)
    return Table(schema, sum(parts.values()), batches(), parts, class_names=class_names)


def _class_names(source: Input, options: ConvertOptions) -> dict[str, list[str]]:
    """From the file `batches.meta` or `meta`, in the archive or beside the batches."""
    content: dict[str, Any] = {}
    if _is_archive(source):
        with tarfile.open(source.path) as archive:
            for member in archive:
                if member.isfile() and os.path.basename(member.name) in _META_NAMES:
                    file: Any = archive.extractfile(member)
                    content = _unpickled(file, member.size, f"{source.name}: {member.name}")
                    break
    elif not source.is_copy:
        paths = (os.path.join(os.path.dirname(source.path), name) for name in _META_NAMES)
        for path in filter(os.path.isfile, paths):
            check_links(path, options)
            with open(path, "rb") as file:
                content = _unpickled(file, os.path.getsize(path), path)
    return {
        feature: [_text(name) for name in content[key]]
        for key, feature in _CLASS_NAMES.items()
        if isinstance(content.get(key), list)
    }


def _text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _split_of(name: str) -> str:
    return "test" if os.path.basename(name).startswith("test") else "train"


def _is_archive(source: Input) -> bool:
    """By its name, or as gzip by its first bytes, since an archive from a pipe has no name."""
    with open(source.path, "rb") as file:
        return source.name.lower().endswith(_ARCHIVE_SUFFIXES) or file.read(2) == b"\x1f\x8b"


def _batches(
    source: Input, split: str | None = None, only: str | None = None
) -> Iterator[tuple[str, Batch]]:
    """A file's batches and their names. Nothing is unpacked under a name from an archive."""
    if not _is_archive(source):
        if split in (None, _split_of(source.name)):
            with open(source.path, "rb") as file:
                yield source.name, _batch(file, os.path.getsize(source.path), source.name)
        return
    try:
        with tarfile.open(source.path) as archive:
            for member in archive:
                name = member.name
                is_wanted = split in (None, _split_of(name)) and only in (None, name)
                if is_wanted and member.isfile() and is_batch_name(os.path.basename(name)):
                    content: Any = archive.extractfile(member)
                    yield name, _batch(content, member.size, f"{source.name}: {name}")
                    if only:
                        return
            while archive.fileobj and archive.fileobj.read(CHUNK_BYTES):
                pass  # gzip's checksum is at the very end
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise FormatError(f"the archive is damaged ({cause})", path=source.name) from None


def _unpickled(file: IO[bytes], size: int, path: str) -> dict[str, Any]:
    if size > MAX_BATCH_BYTES:
        raise LimitError(f"a CIFAR batch is at most {MAX_BATCH_BYTES} bytes", path=path)
    with tempfile.TemporaryFile() as copy:  # it is read twice, and an archive seeks slowly
        shutil.copyfileobj(file, copy)
        return _load_arrays(copy, path)


def _batch(file: IO[bytes], size: int, path: str) -> Batch:
    content = _unpickled(file, size, path)
    data = content.get("data")
    if not isinstance(data, np.ndarray) or (data.dtype, data.shape[1:]) != ("u1", (_IMAGE_BYTES,)):
        raise FormatError("not a CIFAR batch: it has no uint8 'data' of shape (n, 3072)", path=path)
    batch: Batch = {"image": data.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)}
    for key, name in _LABELS.items():
        if key in content:
            labels = _column(content, key, (int, np.integer), path)
            if any(not 0 <= label < 2**63 for label in labels):
                raise FormatError(f"{key!r} holds a number that is no label", path=path)
            batch[name] = np.array(labels, np.int64)
    if "filenames" in content:
        names = _column(content, "filenames", (bytes, str), path)
        batch["filename"] = np.array(list(map(_text, names)), object)
    return batch


def _column(content: dict[str, Any], key: str, types: tuple[type, ...], path: str) -> Any:
    values, count = content[key], len(content["data"])
    is_list = isinstance(values, list) or getattr(values, "ndim", 0) == 1
    if not is_list or len(values) != count or not all(isinstance(v, types) for v in values):
        raise FormatError(f"{key!r} does not have one value for each of {count} images", path=path)
    return values


# Loading a pickle of arrays and lists without calling anything that it names. numpy's names lead to
# stand-ins that only record their arguments. The arrays are built afterwards, from plain bytes.

_NUMPY_NAMES = ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar")
_MOST_TUPLES = 2**16  # one for each numpy scalar; hashing a deeper nest would exhaust the stack


class _Noted:
    """Stands in for a numpy object: the arguments and the state that the pickle gave it."""

    __slots__ = ("arguments", "state")

    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        is_numpy = re.fullmatch(r"numpy(\._?core\.(multiarray|numeric))?", module)
        is_array = is_numpy and name in _NUMPY_NAMES
        if not is_array and (module, name) != ("_codecs", "encode"):
            raise pickle.UnpicklingError(f"it asks for {module + '.' + name!r:.80}")
        return type(name, (_Noted,), {})


def _load_arrays(file: IO[bytes], path: str) -> dict[str, Any]:
    """The dict in a seekable file, with its keys as text."""
    try:
        file.seek(0)
        _check_sizes(file)
        file.seek(0)
        content = _Unpickler(file, encoding="bytes").load()
        if not isinstance(content, dict):
            raise pickle.UnpicklingError("it is not a dict")
        arrays = {}
        for key, value in content.items():
            name = _built(key)
            if isinstance(name, bytes):
                name = name.decode()
            arrays[name] = list(map(_built, value)) if isinstance(value, list) else _built(value)
        return arrays
    except OSError:
        raise
    except Exception as error:  # a broken pickle may raise anything
        raise FormatError(f"not a pickle of arrays alone ({error!s:.120})", path=path) from None


def _check_sizes(file: IO[bytes]) -> None:
    """Refuse a pickle that would make the unpickler allocate far more than the file's size."""
    tuples = 0
    for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        tuples += opcode.name.startswith("TUPLE")
        if tuples > _MOST_TUPLES or (opcode.name.endswith("PUT") and (argument or 0) > count + 1):
            raise pickle.UnpicklingError("it would take far more memory than its size")


def _built(value: Any) -> Any:
    if not isinstance(value, _Noted):
        return value
    match type(value).__name__, value.arguments, value.state:
        case "encode", (str(text), _), None:  # bytes, as Python 3 writes them for Python 2
            return text.encode("latin-1")
        case "scalar", (dtype, content), None:
            return _array(content, dtype, (), "C")[()]
        case "_frombuffer", (content, dtype, shape, order), None:
            return _array(content, dtype, shape, order)
        case "_reconstruct", _, (_, shape, dtype, is_fortran, content):
            return _array(content, dtype, shape, "F" if is_fortran else "C")
    raise pickle.UnpicklingError("an array has an unknown form")


def _array(content: Any, dtype: Any, shape: Any, order: Any) -> Any:
    parts = (dtype.state[1], dtype.arguments[0])
    code = "".join(part.decode() if isinstance(part, bytes) else part for part in parts)
    if not re.fullmatch(r"[<>|=][iuf][1248]", code):
        raise pickle.UnpicklingError(f"an array holds {code!r:.20}, not numbers")
    return np.frombuffer(_built(content), code).reshape(shape, order=order)
