"""What a write's files go to, and the simplest such thing: a file object."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

from tfrio._records.writing.record_file import RecordFile
from tfrio._storage.objects import ObjectSink
from tfrio.schema._fields import Schema


class Output(ABC):
    """Hands out a dataset's files in order, and then commits or aborts them all."""

    is_live = True  # whether others can read the records before the commit
    replaces = False  # whether a commit would now replace older data

    @abstractmethod
    def new_file(self) -> RecordFile: ...

    def end_file(self, file: RecordFile) -> None:
        file.close(sync=False)

    def flush(self, schema: Schema | None) -> None:  # noqa: B027
        """Called once the open file has been flushed."""

    @abstractmethod
    def commit(self, schema: Schema | None) -> None:
        """Called once every file has ended."""

    @abstractmethod
    def abort(self) -> None:
        """Never raises."""

    def is_overtaken(self) -> bool:
        """Whether another writer has changed the destination since this one began."""
        return False

    def set_aside(self) -> list[str]:
        """Keep the ended files under other names, in place of a commit. Returns their paths."""
        return []


class ObjectOutput(Output):
    """One file, in a file object, with no manifest."""

    def __init__(self, file: Any, compression: str | None, is_ours: bool) -> None:
        self._object, self._is_ours = file, is_ours
        self._file = RecordFile(ObjectSink(file), compression, threaded=False)

    def new_file(self) -> RecordFile:
        return self._file

    def commit(self, schema: Schema | None) -> None:
        if self._is_ours:
            self._object.close()

    def abort(self) -> None:
        self._file.abandon()
        with suppress(OSError):
            self.commit(None)
