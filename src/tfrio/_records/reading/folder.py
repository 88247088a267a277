"""One folder's files, each looked up once."""

from __future__ import annotations

import errno
from functools import cached_property

from tfrio._faults import MissingShardError
from tfrio._records.reading.data_file import DataFile, ReadOptions
from tfrio._storage.names import backup_name, is_companion, manifests_for
from tfrio._storage.store import File, Info, Store


class Folder:
    """Lists a folder at most once, however many files are read from it."""

    def __init__(self, store: Store, path: str, options: ReadOptions) -> None:
        self.store = store
        self.path = path
        self._options = options
        self._infos: dict[str, Info | None] = {}

    @cached_property
    def names(self) -> list[str] | None:
        return self.store.names(self.path)

    @cached_property
    def _name_set(self) -> set[str] | None:
        return None if self.names is None else set(self.names)

    def path_of(self, name: str) -> str:
        return self.store.join(self.path, name)

    def _info(self, name: str) -> Info | None:
        if name not in self._infos:
            is_possible = self._name_set is None or name in self._name_set
            self._infos[name] = self.store.info(self.path_of(name)) if is_possible else None
        return self._infos[name]

    def file(self, name: str) -> File | None:
        """The regular file of that name, if there is one."""
        info = self._info(name)
        return File(self.store, self.path_of(name), info) if info and info.kind == "file" else None

    def is_data(self, name: str) -> bool:
        """Whether a folder or a glob takes a name. A broken link is taken, so it is an error."""
        return not is_companion(name) and (
            (info := self._info(name)) is None or info.kind == "file"
        )

    def data_file(self, name: str) -> DataFile:
        path = self.path_of(name)
        # A file system may take spellings that it does not list, as in another letter case.
        if (info := self._info(name) or self.store.info(path)) is None:
            raise FileNotFoundError(errno.ENOENT, "No such file", path)
        return DataFile(File(self.store, path, info), self._options)

    def has_backup(self, manifest_name: str) -> bool:
        """Whether a write has started to publish under this manifest, and has not finished."""
        return self.names is not None and self.file(backup_name(manifest_name)) is not None

    def has_manifest(self, name: str) -> bool:
        return self.file(name) is not None or self.has_backup(name)

    def manifest_of(self, file_name: str) -> str | None:
        """The name of the manifest that should list a file."""
        return next(filter(self.has_manifest, manifests_for(file_name)), None)

    def missing_shard(self, name: str) -> MissingShardError:
        return MissingShardError(
            "this shard of the set is missing; a glob or a list of the others reads just those",
            path=self.path_of(name),
        )
