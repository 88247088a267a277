"""The hidden names of files that are not published yet: `.<set>.<host>-<process>.<random>.tmp`."""

from __future__ import annotations

import os
import platform
import re
import zlib

from tfrio._storage.names import SetName

_MOST_NAME_BYTES = 100  # of the set's name; a whole file name may have 255


class StagingNames:
    """Those of one dataset."""

    def __init__(self, set_name: SetName) -> None:
        stem = os.fsencode(set_name.manifest[1 : -len(".json")])[:_MOST_NAME_BYTES]
        self._prefix = f".{stem.decode(errors='ignore')}."
        self._pattern = re.compile(
            rf"{re.escape(self._prefix)}(\w{{8}})-(\d{{1,7}})\.\w{{12}}\.tmp"
        )

    def new(self) -> str:
        return f"{self._prefix}{_host()}-{os.getpid()}.{os.urandom(6).hex()}.tmp"

    def __contains__(self, name: str) -> bool:
        return self._pattern.fullmatch(name) is not None

    def is_orphan(self, name: str) -> bool:
        """Whether it was staged by a process of this machine that has since died."""
        found = self._pattern.fullmatch(name)
        if not found or found[1] != _host() or os.name != "posix":
            return False
        try:
            os.kill(int(found[2]), 0)  # no signal is sent
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False


def _host() -> str:
    return f"{zlib.crc32(platform.node().encode()):08x}"
