"""The folder that a job writes to.

part-00000.tfrecord[.gz]               a part
_part-NNN.tfrecord[.gz].json           the manifest of them all
.part-NNN.tfrecord.job-<id>.<n>.tmp    a file that a task has staged
"""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Sequence

import tfrio
from tfrio._records.outputs import Existing
from tfrio._records.publish import Destination, Staged
from tfrio._row_errors import UsageError
from tfrio._storage import StorageOptions, locate
from tfrio._storage.names import SetName, backup_name, is_companion
from tfrio.errors import Error
from tfrio.schema._fields import Schema

_SET_NAMES = {
    compression: SetName(f"part-{{shard:05d}}.tfrecord{suffix}")
    for compression, suffix in {None: "", "gzip": ".gz", "zlib": ".zlib"}.items()
}
_ANY_PART = re.compile(r"part-([mr]-)?[0-9]")  # as Spark and Hadoop name them


class Parts(Destination):
    """One job's view of the folder.

    Args:
        compression: "auto" is none, or when appending that of the parts already there.
    """

    def __init__(
        self, folder: str, compression: str | None, overwrite: bool, storage_options: StorageOptions
    ) -> None:
        store, folder = locate(folder, storage_options)
        if (info := store.info(folder)) and info.kind != "folder":
            raise NotADirectoryError(errno.ENOTDIR, "Spark writes a folder of parts", folder)
        names = store.names(folder) or []
        before = [kind for kind, name in _SET_NAMES.items() if name.manifest in names]
        if before and not overwrite and compression not in ("auto", before[0]):
            raise UsageError(f"its compression is {before[0]}, not {compression}", path=folder)
        if compression == "auto":
            compression = before[0] if before and not overwrite else None
        super().__init__(store, store.join(folder, _SET_NAMES[compression].name))
        self.compression = compression
        self.overwrite = overwrite
        self._storage_options = storage_options
        self._job_prefix = f".{self.set_name.manifest[1:-5]}.job-{os.urandom(8).hex()}."

    def staging_name(self) -> str:
        """Owned by the job: the process that wrote it may be gone long before the commit."""
        return f"{self._job_prefix}{os.urandom(6).hex()}.tmp"

    def _names(self) -> list[str]:
        return self.store.names(self.folder) or []

    def data_names(self) -> list[str]:
        """What a read of the folder would take, and its subfolders."""
        return sorted(name for name in self._names() if not is_companion(name))

    def old_files(self) -> list[str]:
        """What an overwrite replaces is every part, whoever wrote it."""
        if not self.overwrite:
            return super().old_files()
        return [name for name in self.data_names() if _ANY_PART.match(name) and self.file(name)]

    def check_holds_only_parts(self) -> None:
        """Other records are not ours to delete, and would be read along with the new ones."""
        for name in self.data_names():
            if not _ANY_PART.match(name) and self.file(name) and self._holds_records(name):
                raise UsageError(
                    "an overwrite replaces only part-* files, so these records would be read along "
                    "with the new ones: delete the file, or save to another folder",
                    path=self.path_of(name),
                )

    def _holds_records(self, name: str) -> bool:
        dataset = tfrio.open(
            [self.path_of(name)], manifest=False, storage_options=self._storage_options
        )
        try:
            return bool(dataset.take(1).count())
        except Error:
            return False

    def appended_to(self) -> tuple[list[Staged], Schema | None]:
        """The parts that stay before the new ones, and their manifest's schema."""
        if self.overwrite:
            return [], None
        if strays := set(self.set_name.files_among(self._names())) - set(self.old_files()):
            message = "it is not one of the dataset's parts, and an append could take its name"
            raise UsageError(message, path=self.path_of(min(strays)))
        existing = Existing.at(self, self._storage_options)
        return (existing.as_staged(self), existing.schema) if existing else ([], None)

    def commit(self, files: Sequence[Staged], schema: Schema | None) -> None:
        if unseen := {file.name for file in files} - set(self._names()):
            message = "The driver cannot see a task's file; is the folder shared by all machines?"
            raise FileNotFoundError(errno.ENOENT, message, self.path_of(min(unseen)))
        old = self.old_files() if self.overwrite else []
        self.publish(files, True, schema, True)
        others = [name.manifest for name in _SET_NAMES.values() if name != self.set_name]
        stale = [*others, *map(backup_name, others), *(f".{name}.crc" for name in old)]
        self.remove([*(stale if self.overwrite else ()), *self.staged_names()])

    def staged_names(self) -> list[str]:
        """Every file of this job that is not published, those of lost and repeated tasks too."""
        return [name for name in self._names() if name.startswith(self._job_prefix)]
