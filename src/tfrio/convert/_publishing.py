"""The one way in which conversions make, replace and delete files.

A `Plan` lists every `Output` of a conversion, and refuses at once if any is in the way. Writers
fill hidden folders beside the outputs. When all have finished, the plan is published:

1. Each output gets a marker, `.<name>.unfinished`. `convert` refuses to read what is marked,
   and `open` refuses a folder or a glob that includes it.
2. Everything old moves to `.<name>.replaced/`, so old and new files never stand side by side.
3. The new files take their names. Sets of records go through the publisher in `_records`.
4. The markers are deleted, and then the old files.

After an error or Ctrl-C in step 1 or 2, the old files are put back. In step 3, the rest is
finished. A process that is killed leaves the markers and the old files, which only a later
conversion with `overwrite` removes. One file or one set of records alone needs only step 3.
"""

from __future__ import annotations

import errno
import filecmp
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from tfrio._hints import hinted
from tfrio._records import manifest as manifests
from tfrio._records.markers import marker_name
from tfrio._records.publish import Destination, Publication
from tfrio._storage import PathLike, SetName, StorageOptions, Store, locate, write_file
from tfrio._storage.names import is_hidden
from tfrio.errors import UsageError


class Output:
    """One file that a conversion makes. The subclasses stand for several files under one name.

    Attributes:
        staged: Where the writer puts it, once the plan is being staged.
    """

    is_atomic = True  # whether `place` alone swaps the old for the new

    def __init__(self, store: Store, path: str) -> None:
        self.store = store
        self.path = path
        self.folder, self.name = store.split(path)
        self.staged = ""
        marker = marker_name(self.name)
        self._marker = self.path_of(marker)
        self._aside = os.path.splitext(self._marker)[0] + ".replaced"
        self._hidden = ""
        self._withdrawn: list[str] = []

    def path_of(self, name: str) -> str:
        return self.store.join(self.folder, name)

    def list_old(self) -> list[str]:
        """Return the names in the folder that publishing would replace or delete."""
        info = self.store.info(self.path)
        if info and info.kind == "folder":
            raise IsADirectoryError(errno.EISDIR, "Give a file's name, not a folder's", self.path)
        is_broken_link = self.store.is_local and os.path.islink(self.path)
        return [self.name] if info or is_broken_link else []

    def check(self, overwrite: bool) -> None:
        """Raise if something is in the way."""
        taken = [self.path_of(name) for name in self.list_old()]
        if self.store.info(self._marker) and self.store.names(self._aside):
            taken.append(self._aside)
        if taken and not overwrite:
            message = hinted("It exists", "{} replaces it", "overwrite=True")
            raise FileExistsError(errno.EEXIST, message, self._as_typed(taken[0]))

    def _as_typed(self, path: str) -> str:
        return path

    @contextmanager
    def stage(self) -> Iterator[None]:
        """Give it a hidden folder, which is removed at the end."""
        with hidden_folder(self.store, self.folder, self.name) as self._hidden:
            self.staged = self.store.join(self._hidden, self.name)
            yield

    def mark(self) -> None:
        write_file(self.store, self._marker, lambda sink: None)

    def is_marked(self) -> bool:
        return self.store.info(self._marker) is not None

    def unmark(self) -> None:
        self.store.delete(self._marker)

    def prepare(self) -> None:
        """Make sure that the old files can go, and that the new ones will survive a power cut."""
        old = self.list_old()
        for name in old:
            self.store.check_replaceable(self.path_of(name))
        if not (old and self.store.is_local):
            return
        for entry in list(os.scandir(self._hidden)):
            if entry.is_file():
                with open(entry.path, "rb+") as file:
                    os.fsync(file.fileno())
            with suppress(FileNotFoundError):  # what is private stays private
                shutil.copymode(self.path_of(entry.name), entry.path)

    def withdraw(self) -> None:
        """Move the old files aside."""
        self._withdrawn = self.list_old()
        if self._withdrawn and self.store.is_local:
            os.makedirs(self._aside, 0o700, exist_ok=True)
        for name in self._withdrawn:
            self._rename(self.path_of(name), self.store.join(self._aside, name))

    def restore(self) -> None:
        """Put back what `withdraw` has moved."""
        for name in self._withdrawn:
            aside = self.store.join(self._aside, name)
            if self.store.info(aside) and not self.store.info(self.path_of(name)):
                self._rename(aside, self.path_of(name))

    def place(self) -> None:
        """Give the new files their names. Calling it again goes on where it stopped."""
        for name in sorted(self.store.names(self._hidden) or ()):
            self._rename(self.store.join(self._hidden, name), self.path_of(name))

    def discard_old(self) -> None:
        delete_folder(self.store, self._aside)

    def _rename(self, path: str, target: str) -> None:
        self.store.rename(path, target)


class NumberedFiles(Output):
    """Files whose name has `{shard:06d}` or the like. All files that fit the name are its own."""

    is_atomic = False

    def list_old(self) -> list[str]:
        return SetName(self.name).files_among(self.store.names(self.folder) or [])


class RecordSet(Output):
    """A TFRecord file or shard set, with its manifest."""

    def __init__(self, store: Store, path: str) -> None:
        self._destination = Destination.resolved(store, path)
        self._is_placed = False
        super().__init__(store, self._destination.path)

    def list_old(self) -> list[str]:
        return self._destination.old_files()

    def check(self, overwrite: bool) -> None:
        self._destination.check_manifest_is_free()
        super().check(overwrite)

    def place(self) -> None:
        if self._is_placed:
            return
        written = Destination(self.store, self.staged)
        manifest_file = written.file(written.manifest_name)
        assert manifest_file is not None
        manifest = manifests.load(manifest_file)
        hidden = self.store.split(self._hidden)[1]
        moves = {f"{hidden}/{n}": n for n in sorted(manifest.names) if written.file(n)}
        with self._destination.lock():
            Publication(self._destination, manifest, moves, keeps_manifest=True).run()
        self._destination.remove([], indexes_of=self._withdrawn)
        self._is_placed = True


class WholeFolder(Output):
    """A local folder, which is replaced as a whole.

    Args:
        format: Its format's name, for messages.
        belongs: Whether a file, by its path within the folder, is one that this format has. A
            folder with any other file is never replaced.
    """

    is_atomic = False

    def __init__(
        self, store: Store, path: str, format: str, belongs: Callable[[str], object]
    ) -> None:
        super().__init__(store, store.identity(path))
        self._typed = path
        self._format = format
        self._belongs = belongs

    def list_old(self) -> list[str]:
        return [self.name] if os.path.lexists(self.path) else []

    def check(self, overwrite: bool) -> None:
        if os.path.isfile(self.path) or self.path == os.path.realpath(os.getcwd()):
            raise UsageError(f"give a new folder to write {self._format} to", path=self._typed)
        for parent, _, names in os.walk(self.path):
            for name in names:
                path = os.path.join(parent, name)
                within = os.path.relpath(path, self.path).replace(os.sep, "/")
                if not (is_clutter(name) or self._belongs(within)):
                    cause = f"only a folder of {self._format} is replaced, and this has {path}"
                    raise UsageError(f"{cause}; give a new folder", path=self._typed)
        if self.store.names(self.path) != [] or self.is_marked():
            super().check(overwrite)

    def _as_typed(self, path: str) -> str:
        return self._typed if path == self.path else path

    def _rename(self, path: str, target: str) -> None:
        if os.path.isdir(target):  # an empty one, or what an earlier attempt has put aside
            shutil.rmtree(target)
        os.rename(path, target)


class LooseFiles(Output):
    """Files that go among others in a local folder. Their names are known once they are staged.

    Args:
        path: One of the files, which gives the output its hidden names.
        replaceable: The names that `overwrite` may replace. Any other file may be part of another
            dataset, or the user's own.
    """

    is_atomic = False

    def __init__(self, store: Store, path: str, replaceable: Collection[str]) -> None:
        super().__init__(store, path)
        self._replaceable = {self.name, *replaceable}

    def drop_unchanged(self) -> None:
        """Unstage the files that the folder already has, byte for byte."""
        for name in self.list_old():
            staged = os.path.join(self._hidden, name)
            with suppress(FileNotFoundError):  # a broken link
                if filecmp.cmp(staged, self.path_of(name), shallow=False):
                    os.remove(staged)

    def list_old(self) -> list[str]:
        staged = sorted(os.listdir(self._hidden)) if self._hidden else []
        return [name for name in staged if os.path.lexists(self.path_of(name))]

    def check(self, overwrite: bool) -> None:
        for name in self.list_old():
            if name not in self._replaceable or os.path.isdir(self.path_of(name)):
                cause = "a different file of this name has to go here; write to a new folder"
                raise UsageError(cause, path=self.path_of(name))
        super().check(overwrite)


def is_clutter(name: str) -> bool:
    """Return whether a file browser left this file. Other hidden files may be the user's."""
    return name.lower() == ".ds_store" or (is_hidden(name) and not name.startswith("."))


class Plan:
    """All the outputs of one conversion. Making it checks that none is in the way."""

    def __init__(self, outputs: Sequence[Output], overwrite: bool) -> None:
        self._outputs = outputs
        self._overwrite = overwrite
        self._check()

    def _check(self) -> None:
        for output in self._outputs:
            output.check(self._overwrite)

    @contextmanager
    def publishing(self) -> Iterator[None]:
        """Stage the outputs, and publish them if the block ends without an error."""
        is_one_step = len(self._outputs) == 1 and self._outputs[0].is_atomic
        if is_one_step and isinstance(self._outputs[0], RecordSet):
            [records] = self._outputs
            records.staged = records.path  # the writer of records stages and publishes them
            yield
            self._clean_up()
            return
        with ExitStack() as stack:
            for output in self._outputs:
                stack.enter_context(output.stage())
            yield
            for output in sorted(self._outputs, key=lambda output: output.path):
                stack.enter_context(_anchor(output.store, output.folder, output.name).lock())
            self._check()  # again, since a long time may have passed
            for output in self._outputs:
                output.prepare()
            if is_one_step:
                self._outputs[0].place()
                self._clean_up()
            else:
                self._swap()

    def _swap(self) -> None:
        unmarked = [output for output in self._outputs if not output.is_marked()]
        try:
            for output in unmarked:
                output.mark()
            for output in self._outputs:
                output.withdraw()
        except BaseException:
            with suppress(OSError):
                for output in self._outputs:
                    output.restore()
                for output in unmarked:
                    output.unmark()
                    output.discard_old()
            raise
        try:
            self._finish()
        except BaseException:
            with suppress(OSError):
                self._finish()
            raise

    def _finish(self) -> None:
        for output in self._outputs:
            output.place()
        self._clean_up()

    def _clean_up(self) -> None:
        marked = [output for output in self._outputs if output.is_marked()]
        for output in marked:
            output.unmark()
        for output in self._outputs:
            output.discard_old()


def refuse_existing(dest: PathLike, storage_options: StorageOptions = None) -> None:
    """Raise if a file or a set of records is at `dest`."""
    store, path = locate(dest, storage_options)
    info = store.info(path)
    if info is None or info.kind != "stream":
        RecordSet(store, path).check(overwrite=False)


def _anchor(store: Store, folder: str, name: str) -> Destination:
    """Return what gives an output its hidden names and its lock."""
    return Destination(store, store.join(folder, f"{marker_name(name)[1:]}.tfrio"))


@contextmanager
def hidden_folder(store: Store, folder: str, name: str) -> Iterator[str]:
    """Give a folder that is removed at the end. Those that killed processes left go first."""
    anchor = _anchor(store, folder, name)
    with suppress(OSError):  # such as another user's
        anchor.remove_orphans()
    hidden = anchor.path_of(anchor.staging_name())
    if store.is_local:
        os.makedirs(hidden, 0o700)
    try:
        yield hidden
    finally:
        delete_folder(store, hidden)


def delete_folder(store: Store, folder: str) -> None:
    """Delete one of our hidden folders, as far as that is possible."""
    if store.is_local:
        shutil.rmtree(folder, ignore_errors=True)
        return
    with suppress(OSError):
        for name in store.names(folder) or ():
            store.delete(store.join(folder, name))
        if store.info(folder):
            store.delete(folder)
