"""Where each split goes, and handing the splits to a format's writer.

Writers only ever see hidden paths. `_publishing.py` gives their files the final names.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from operator import methodcaller
from pathlib import PurePath
from typing import IO, TypeAlias

from tfrio import Dataset, Error, SchemaError
from tfrio._hints import hinted
from tfrio._read.progress import Progress
from tfrio._storage import SetName, Store, locate, name_of, write_file
from tfrio._storage.names import is_hidden, is_manifest
from tfrio._warnings import warn
from tfrio.convert._files import Dest, asks_for_gzip, fill_file, is_folder, is_path
from tfrio.convert._formats import TFRECORD, Format, Writes, load
from tfrio.convert._publishing import (
    LooseFiles,
    NumberedFiles,
    Output,
    Plan,
    RecordSet,
    WholeFolder,
    hidden_folder,
)
from tfrio.convert._splits import SPLIT_NAME, Splits
from tfrio.convert._table import ConvertOptions, Misuse
from tfrio.convert._views import has_records, with_progress

PLACEHOLDER = "{split}"

_SUFFIX = re.compile(r"(\.[^./\\]*[^./\\0-9][^./\\]*)?(\.(gz|zlib|zz))?$", re.I)
_SHARD_NUMBER = re.compile(r"\{shard(?::0?([0-9])d)?\}|%0?([0-9])d")

Counts: TypeAlias = dict[str | None, int]  # the number of records of each split


def has_placeholder(dest: Dest) -> bool:
    return is_path(dest) and PLACEHOLDER in os.fspath(dest)


def display_name(where: Dest | Dataset) -> str:
    """Return what messages call a path, a file object or a dataset."""
    if isinstance(where, Dataset):
        return where.files[0]
    return os.fspath(where) if is_path(where) else name_of(where)


class Destinations:
    """The place of each split. Making it checks that nothing is in the way.

    Args:
        beside: Small files, by name, that go in the folder of a TFRecord destination.
    """

    def __init__(
        self,
        dest: Dest,
        names: Sequence[str | None],
        format: Format,
        options: ConvertOptions,
        beside: Mapping[str, bytes] | None = None,
    ) -> None:
        self._dest = dest
        self._format = format
        self._options = options
        self._dests = {name: _choose_dest(dest, name, format) for name in names}
        self._outputs: dict[Dest, Output] = {}  # streams have none
        for place in dict.fromkeys(self._dests.values()):
            output = _make_output(place, format, options)
            if output is not None:
                self._outputs[place] = output
        self._has_shared_folder = (
            format.writes is Writes.FOLDERS and None not in names and not has_placeholder(dest)
        )
        self._shared: list[Output] = []
        if self._has_shared_folder:
            store, folder = locate(display_name(dest))
            self._shared = [Output(store, store.join(folder, n)) for n in format.shared_files]
        self._beside = _place_side_files(beside or {}, list(self._outputs.values()), options)
        self._images: dict[str, LooseFiles] = {}  # by folder
        if format.writes is Writes.FILES_AMONG_IMAGES:
            self._images = _place_images(list(self._outputs.values()))
        outputs = [*self._outputs.values(), *self._shared, *self._beside, *self._images.values()]
        self._plan = Plan(outputs, options.overwrite)

    def write(self, splits: Splits) -> dict[str, int]:
        """Write and publish the splits. Returns the number of records at each destination."""
        with self._publishing():
            if self._images:
                counts = self._write_among_images(splits)
            elif self._format.writes_folder:
                counts = self._write_folders(splits)
            else:
                counts = {name: self._write_split(name, splits[name]) for name in splits}
            if not any(counts.values()) and self._drops_records(splits):
                raise SchemaError(f"none of its records can be written as {self._format.name}")
        return self._by_destination(counts)

    def write_one(self, write: Callable[[Dest], int]) -> dict[str, int]:
        """Publish what `write` puts at the place that it is given, for the only split."""
        [name] = self._dests
        with self._publishing():
            count = write(self._staged(name))
        return self._by_destination({name: count})

    @contextmanager
    def _publishing(self) -> Iterator[None]:
        with self._plan.publishing():
            try:
                yield
            except Error as error:
                for place, output in self._outputs.items():
                    if error.path == output.staged:
                        error.path = display_name(place)
                raise
            for output, content in self._beside.items():
                write_file(output.store, output.staged, methodcaller("write", content))

    def _drops_records(self, splits: Splits) -> bool:
        """Return whether there were records, given that none was written."""
        if self._format is TFRECORD:  # it writes them all, and a pipe cannot be read again
            return False
        return any(map(has_records, splits.values()))

    def _by_destination(self, counts: Counts) -> dict[str, int]:
        written: dict[str, int] = {}
        for name, dest in self._dests.items():
            written[display_name(dest)] = written.get(display_name(dest), 0) + counts[name]
        return written

    def _staged(self, name: str | None) -> Dest:
        dest = self._dests[name]
        return self._outputs[dest].staged if dest in self._outputs else dest

    def _write_split(self, name: str | None, dataset: Dataset) -> int:
        write, options = load(self._format.writer), self._options
        progress = Progress(options.progress)
        dataset = with_progress(dataset, progress)
        if self._format.writes is Writes.FILES:
            return int(write(dataset, self._staged(name), options))

        def fill(file: IO[bytes]) -> None:
            write(dataset, file, options)

        is_gzipped = asks_for_gzip(self._dests[name], options.compression)
        shown = display_name(self._dests[name]) if is_path(self._dest) else ""
        fill_file(self._staged(name), fill, is_gzipped, options.storage_options, shown)
        return progress.records

    def _with_progress(self, splits: Splits) -> Splits:
        shows = self._options.progress
        return {name: with_progress(splits[name], Progress(shows)) for name in splits}

    def _write_among_images(self, splits: Splits) -> Counts:
        """Have the writer fill each split's file, and stage the images that go beside it."""
        outputs = {name: self._outputs[self._dests[name]] for name in splits}
        images = {name: self._images[output.folder] for name, output in outputs.items()}
        options = replace(
            self._options,
            split_files={name: outputs[name].staged for name in splits},
            split_folders={name: os.path.dirname(images[name].staged) for name in splits},
        )
        counts = dict(load(self._format.writer)(self._with_progress(splits), "", options))
        for files in self._images.values():
            files.drop_unchanged()
        return counts

    def _write_folders(self, splits: Splits) -> Counts:
        """Have the writer fill a hidden copy of the folders' layout, and then stage each folder."""
        splits = self._with_progress(splits)
        first = next(iter(self._outputs.values()))
        paths = {name: locate(display_name(dest))[1] for name, dest in self._dests.items()}
        top = self._find_top_folder()
        within = {
            name: "/".join(PurePath(os.path.relpath(paths[name], top)).parts) for name in paths
        }
        with hidden_folder(first.store, first.folder, first.name) as hidden:
            root = os.path.join(hidden, "new")
            folders = {name: os.path.normpath(os.path.join(root, within[name])) for name in splits}
            for folder in folders.values():
                os.makedirs(folder, exist_ok=True)
            counts = self._call_folder_writer(splits, root, folders, within)
            for dest, folder in {self._dests[name]: folders[name] for name in splits}.items():
                shutil.move(folder, self._outputs[dest].staged)
            for output in self._shared:
                shutil.move(os.path.join(root, output.name), output.staged)
        return counts

    def _find_top_folder(self) -> str:
        """Return the destination, or with a placeholder the folder above that."""
        path = locate(display_name(self._dest))[1]
        if PLACEHOLDER not in path:
            return path
        return os.path.dirname(path.partition(PLACEHOLDER)[0]) or os.curdir

    def _call_folder_writer(
        self,
        splits: Splits,
        root: str,
        folders: Mapping[str | None, str],
        within: Mapping[str | None, str],
    ) -> Counts:
        write = load(self._format.writer)
        if self._format.writes is Writes.FOLDERS:
            options = replace(
                self._options, split_folders=within, has_shared_folder=self._has_shared_folder
            )
            return dict(write(splits, root, options))
        counts: Counts = {}
        for dest in self._outputs:
            together = {name: splits[name] for name in splits if self._dests[name] == dest}
            folder = folders[next(iter(together))]
            typed = locate(display_name(dest))[1]
            counts |= write(together, folder, replace(self._options, dest=typed))
        return counts


def _choose_dest(dest: Dest, split: str | None, format: Format) -> Dest:
    """Return the destination of one split, or with None of data that is not split."""
    if not is_path(dest):
        if split is not None:
            raise Misuse("splits need a path to write to, not a stream")
        return dest
    path = os.fspath(dest)
    if split is not None and not SPLIT_NAME.fullmatch(split):  # it may come from the source
        raise Misuse(f"the split {split!r} cannot be part of a file's name")
    if PLACEHOLDER in path:
        if split is None:
            cause = f"the destination holds {PLACEHOLDER}, but the source has no splits"
            raise Misuse(hinted(cause, "give {} as well", "split="))
        return _choose_dest(path.replace(PLACEHOLDER, split), None, format)
    if format.writes_folder and format.writes is not Writes.FILES_AMONG_IMAGES:
        if split is None or format.writes is Writes.FOLDER_OF_SPLITS:
            return path
        return os.path.join(path, split)
    if is_folder(path):
        return os.path.join(path, f"{split or 'data'}.{format.suffix or format.name}")
    if split is None:
        return path
    return _SUFFIX.sub(lambda end: f"-{split}{end[0]}", path, count=1)


def _make_output(dest: Dest, format: Format, options: ConvertOptions) -> Output | None:
    """Return what is published at `dest`, or None for a stream, which is written directly."""
    if not is_path(dest):
        return None
    store, path = locate(dest, options.storage_options)
    if format.writes is Writes.FILES_AMONG_IMAGES:
        return Output(store, path)
    if format.writes_folder:
        return WholeFolder(store, path, format.name, load(format.belongs))
    info = store.info(path)
    if info and info.kind == "stream":
        return None
    if format is TFRECORD:
        return RecordSet(store, path)
    folder, name = store.split(path)
    is_sharded = (
        options.shards or options.max_records or options.max_bytes or _SHARD_NUMBER.search(name)
    )
    if format.writes is Writes.FILES and is_sharded:
        return NumberedFiles(store, store.join(folder, _name_shards(name)))
    return Output(store, path)


def _place_images(files: Sequence[Output]) -> dict[str, LooseFiles]:
    """Return the images' output in each folder. It may replace those that the old files name."""
    from tfrio.convert._box_csv import list_named_images  # these load protobuf
    from tfrio.convert._label_map import FILE_NAME

    named: dict[str, set[str]] = {}
    for file in files:
        named.setdefault(file.folder, set()).update(list_named_images(file.path))
    store = files[0].store
    return {
        folder: LooseFiles(store, store.join(folder, FILE_NAME), names)
        for folder, names in named.items()
    }


def _name_shards(name: str) -> str:
    """Return a name with `{shard:0Nd}` where its number goes: before its suffix, by default."""
    if not _SHARD_NUMBER.search(name):
        name = re.sub(r"(?i)(\.tar\.gz|\.tar|\.tgz)?$", r"-{shard}\1", name, count=1)
    name = _SHARD_NUMBER.sub(lambda found: f"{{shard:0{found[1] or found[2] or 6}d}}", name)
    SetName(name).check()
    return name


def _place_side_files(
    files: Mapping[str, bytes], outputs: Sequence[Output], options: ConvertOptions
) -> dict[Output, bytes]:
    """Return where small files, such as a label map, go in the folders of the outputs.

    A different file of the same name may describe other data in that folder. Without `overwrite`
    it is kept, and the new file is named after the destination.
    """
    placed: dict[Output, bytes] = {}
    firsts = {output.folder: output for output in reversed(outputs)}
    for output in firsts.values():
        store = output.store
        for name, content in files.items():
            path = output.path_of(name)
            if store.info(path) and not _holds(store, path, content):
                if options.overwrite:
                    _warn_of_other_records(path, output, outputs)
                else:
                    old, path = path, output.path_of(f"{_stem(output.name)}_{name}")
                    cause = f"{old} differs and was kept, so the one for {output.path} is {path}"
                    warn(hinted(cause, "{} makes two sets share their ids", "label_map="))
            if not _holds(store, path, content):
                placed[Output(store, path)] = content
    return placed


def _holds(store: Store, path: str, content: bytes) -> bool:
    info = store.info(path)
    if info is None or info.kind != "file":
        return False
    return store.read_head(path, len(content) + 1) == content


def _stem(name: str) -> str:
    """Return how the names of a destination's files start: "train" for `train{shard}.record`."""
    return re.sub(r"\{.*\}|\..*", "", name)


def _warn_of_other_records(path: str, output: Output, outputs: Sequence[Output]) -> None:
    own = tuple(_stem(each.name) for each in outputs)
    for name in sorted(output.store.names(output.folder) or ()):
        is_data = TFRECORD.matches(name) and not is_hidden(name) and not is_manifest(name)
        if is_data and not name.startswith(own):
            cause = f"replaced {path} by a different one, which may not fit {name}"
            warn(hinted(cause, "{} makes two sets share their ids", "label_map="))
            return
