"""How staged files become a dataset. The one place that publishes.

Publishing is several renames, in an order that keeps every moment readable or plainly broken:

1. The old manifest becomes the backup, which is an empty file if there was none, and the new one
   takes its name. No data has changed, so a reader gets the old dataset.
2. The files take their names. Until the last one has, neither manifest may fit: a clear error.
3. The old dataset's other files go, and then the backup.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from tfrio._records import manifest as manifests
from tfrio._records.manifest import Manifest
from tfrio._records.reading.data_file import ReadOptions
from tfrio._records.reading.folder import Folder
from tfrio._records.reading.matching import is_unreplaced
from tfrio._storage.names import backup_name, natural_key
from tfrio._storage.store import write_file

if TYPE_CHECKING:
    from tfrio._records.writing.destination import Destination


class Publication:
    """One attempt to publish.

    Args:
        moves: The final name of each file that does not have it yet, by its present name.
    """

    def __init__(
        self,
        destination: Destination,
        manifest: Manifest,
        moves: Mapping[str, str],
        keeps_manifest: bool,
    ) -> None:
        self._destination = destination
        self._store = destination.store
        self._manifest = manifest
        self._moves = moves
        self._keeps_manifest = keeps_manifest
        self._names = [entry.name for entry in manifest.entries]
        self._manifest_name = destination.set_name.manifest
        self._backup = backup_name(self._manifest_name)
        self._staged_manifest = destination.staging_name()
        self._old: list[str] = []
        self._is_swapping = self._is_moving = False

    def run(self) -> None:
        """If it fails before any data has moved, the old dataset is put back."""
        try:
            self._old = self._destination.old_files()
            self._settle_earlier_attempt()
            # Even where none is kept, a manifest tells a half-replaced set from a whole one.
            is_one_step = len(self._names) == 1 and not self._leftovers
            if self._keeps_manifest or not is_one_step or self._has(self._manifest_name):
                self._swap_manifests()
            self._is_moving = True
            self._finish(list(self._moves))
        except BaseException:
            with suppress(OSError):
                self._recover()
            raise

    @property
    def _leftovers(self) -> list[str]:
        """The last first, so that those which a crash leaves are still numbered without a gap."""
        leftovers = set(self._old) - set(self._names) - self._moves.keys()
        return sorted(leftovers, key=natural_key, reverse=True)

    def _has(self, name: str) -> bool:
        return self._destination.file(name) is not None

    def _rename(self, name: str, target: str) -> None:
        self._store.rename(self._destination.path_of(name), self._destination.path_of(target))

    def _write(self, name: str, content: bytes) -> None:
        path = self._destination.path_of(name)
        write_file(self._store, path, lambda sink: sink.write(content), sync=bool(self._old))

    def _delete(self, *names: str) -> None:
        for name in names:
            self._store.delete(self._destination.path_of(name))

    def _sync(self) -> None:
        if self._old:
            self._store.sync_folder(self._destination.folder)

    def _settle_earlier_attempt(self) -> None:
        """Of the two manifests that a killed writer left, keep the one that describes the data."""
        if self._has(self._backup):
            folder = Folder(self._store, self._destination.folder, ReadOptions())
            if is_unreplaced(folder, self._manifest_name):
                self._restore_backup()
            else:
                self._delete(self._backup)

    def _swap_manifests(self) -> None:
        self._write(self._staged_manifest, manifests.dump(self._manifest))
        self._is_swapping = True
        if self._has(self._manifest_name):
            self._rename(self._manifest_name, self._backup)
        else:
            self._write(self._backup, b"")
        self._rename(self._staged_manifest, self._manifest_name)
        self._sync()

    def _restore_backup(self) -> None:
        backup = self._destination.file(self._backup)
        if backup and backup.info.size:
            self._rename(self._backup, self._manifest_name)
        elif backup:
            self._delete(self._manifest_name, self._backup)

    def _finish(self, unmoved: list[str]) -> None:
        self._store.map(lambda name: self._rename(name, self._moves[name]), unmoved)
        self._sync()
        self._destination.remove(self._leftovers, indexes_of=[*self._leftovers, *self._names])
        if self._is_swapping:
            self._delete(self._backup, *([] if self._keeps_manifest else [self._manifest_name]))

    def _recover(self) -> None:
        """Go back while the old dataset is whole. After that, the only way is on."""
        unmoved = list(filter(self._has, self._moves))
        if self._is_moving and (len(unmoved) < len(self._moves) or not self._moves):
            self._finish(unmoved)
            return
        if self._is_swapping:
            self._restore_backup()
        self._delete(self._staged_manifest, *filter(self._destination.is_staged, unmoved))
