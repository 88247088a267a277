"""Where each split goes and how many records it gets, and handing the splits to a writer."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import partial
from itertools import accumulate, pairwise
from typing import IO, Any

from tfrio import Dataset
from tfrio._hints import hinted
from tfrio._reading import Progress, watched
from tfrio._storage import StorageOptions, Store, locate, name_of
from tfrio._warnings import warn
from tfrio._writing import Destination
from tfrio.convert._files import asks_for_gzip, is_folder, is_path, write_whole
from tfrio.convert._formats import TFRECORD, Format, Misuse, Writes, load
from tfrio.convert._table import Options

PLACEHOLDER = "{split}"

_SUFFIX = re.compile(r"(\.[^./\\]*[^./\\0-9][^./\\]*)?(\.(gz|zlib|zz))?$", re.I)
_SPLIT_NAME = re.compile(r"\w[\w.-]*")


def check_split(split: Mapping[str, float]) -> None:
    for name, share in split.items():
        if not _SPLIT_NAME.fullmatch(name) or not 0 <= share <= 1:
            raise Misuse(f"a split is a plain name and a share from 0 to 1, not {name}={share}")
    if abs((total := sum(split.values())) - 1) > 1e-6:
        raise Misuse(f"the shares of the splits add up to {total:g}, not 1")


def split_sizes(split: Mapping[str, float], count: int) -> dict[str, int]:
    """Sizes that add up to `count`, each less than one record from its share."""
    totals = [Fraction(0), *accumulate(Fraction(str(share)) for share in split.values())]
    bounds = [round(total * count / totals[-1]) for total in totals]
    return dict(zip(split, (stop - start for start, stop in pairwise(bounds)), strict=True))


def has_placeholder(dest: Any) -> bool:
    return is_path(dest) and PLACEHOLDER in os.fspath(dest)


def dest_of(dest: Any, split: str | None, format: Format) -> Any:
    """The destination of one split, or with None of data that is not split."""
    if not is_path(dest):
        if split is not None:
            raise Misuse("splits need a path to write to, not a stream")
        return dest
    path = os.fspath(dest)
    if split is not None and not _SPLIT_NAME.fullmatch(split):  # it may come from the source
        raise Misuse(f"the split {split!r} cannot be part of a file's name")
    if PLACEHOLDER in path:
        if split is None:
            cause = f"the destination holds {PLACEHOLDER}, but the source has no splits"
            raise Misuse(hinted(cause, "give {} as well", "split="))
        return dest_of(path.replace(PLACEHOLDER, split), None, format)
    if format.writes_folder:
        is_apart = split is not None and format.writes is Writes.FOLDER
        return os.path.join(path, split or "") if is_apart else path
    if is_folder(path):
        return os.path.join(path, f"{split or 'data'}.{format.suffix or format.name}")
    return path if split is None else _SUFFIX.sub(lambda end: f"-{split}{end[0]}", path, count=1)


def display_name(where: Any) -> str:
    """What messages call a path, a file object or a dataset."""
    if isinstance(where, Dataset):
        return where.files[0]
    return os.fspath(where) if is_path(where) else name_of(where)


def refuse_existing(dest: Any, storage_options: StorageOptions = None) -> None:
    """Stop if a file, a shard set or a folder with anything in it is at `dest`."""
    if not is_path(dest):
        return
    store, path = locate(dest, storage_options)
    if (info := store.info(path)) is None:
        destination = Destination.resolved(store, path.rstrip("/"))
        taken = [destination.path_of(name) for name in destination.old_files()]
    else:
        is_taken = store.names(path) if info.kind == "folder" else info.kind == "file"
        taken = [path] if is_taken else []
    if taken:
        message = hinted("It exists", "{} replaces it", "overwrite=True")
        raise FileExistsError(errno.EEXIST, message, min(taken))


def write_splits(
    splits: Mapping[str | None, Dataset],
    dests: Mapping[str | None, Any],
    format: Format,
    options: Options,
) -> dict[str, int]:
    """Write each split to its destination. Returns the number of records in each of those."""
    write = load(format.writer)
    progress = {name: Progress(options.progress) for name in splits}
    splits = {name: watched(dataset, progress[name]) for name, dataset in splits.items()}
    written: dict[str, int] = {}
    for name, dataset in splits.items():
        dest = dests[name]
        if display_name(dest) in written:
            continue
        if format.writes is Writes.FOLDER_OF_SPLITS:
            together = {other: splits[other] for other in splits if dests[other] == dest}
            count = sum(write(together, locate(dest)[1], options).values())
        elif format.writes is Writes.FOLDER:
            count = write(dataset, locate(dest)[1], options)
        elif format.writes is Writes.FILES:
            count = write(dataset, dest, options)
        else:
            _write_file(write, dataset, dest, options)
            count = progress[name].records
        written[display_name(dest)] = count
    return written


def _write_file(write: Any, dataset: Dataset, dest: Any, options: Options) -> None:
    is_gzipped = asks_for_gzip(dest, options.compression)
    write_whole(
        dest, lambda file: write(dataset, file, options), is_gzipped, options.storage_options
    )


def write_beside(files: Mapping[str, bytes], dests: list[Any], options: Options) -> None:
    """Put small files, such as a label map, in the folder of each destination.

    A different file of the same name may describe other data in that folder, so it is replaced only
    with `overwrite`, and then with a warning if there is such data. Otherwise the new file is named
    after the destination, and a warning says so.
    """
    places = [locate(dest, options.storage_options) for dest in dests if files and is_path(dest)]
    for folder, (store, path) in {s.split(p)[0]: (s, p) for s, p in reversed(places)}.items():
        if (info := store.info(path)) and info.kind == "stream":
            continue
        for name, content in files.items():
            target = store.join(folder, name)
            if store.info(target):
                if store.read_head(target, len(content) + 1) == content:
                    continue
                if not options.overwrite:
                    old, target = target, store.join(folder, f"{_stem(store, path)}_{name}")
                    cause = f"{old} differs and was kept, so the one for {path} is {target}"
                    warn(hinted(cause, "{} makes two sets share their ids", "label_map="))
                elif others := _other_records(store, folder, [p for _, p in places]):
                    cause = f"replaced {target} by a different one, which may not fit {min(others)}"
                    warn(hinted(cause, "{} makes two sets share their ids", "label_map="))
            write_whole(target, partial(_put, content), False, options.storage_options)


def _stem(store: Store, path: str) -> str:
    """How the names of a destination's files start: "train" for `train{shard}.record`."""
    return re.sub(r"\{.*\}|\..*", "", store.split(path)[1])


def _other_records(store: Store, folder: str, dests: list[str]) -> list[str]:
    """The TFRecord files in a folder that do not belong to these destinations."""
    own = ("_", ".", *(_stem(store, path) for path in dests))
    return [n for n in store.names(folder) or () if TFRECORD.matches(n) and not n.startswith(own)]


def _put(content: bytes, file: IO[bytes]) -> None:
    file.write(content)
