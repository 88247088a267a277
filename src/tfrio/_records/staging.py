"""The hidden names of files that are not published yet: `.<set>.<host>-<process>.<random>.tmp`.

A name says which process made the file, so a later writer can delete what a dead one left.
"""

from __future__ import annotations

import os
import platform
import re
import sys
import zlib

from tfrio._storage.names import SetName

_MOST_NAME_BYTES = 100  # of the set's name; a whole file name may have 255


class StagingNames:
    """The hidden names of one dataset.

    Attributes:
        prefix: What they all start with.
    """

    def __init__(self, set_name: SetName) -> None:
        stem = os.fsencode(set_name.manifests[-1][1 : -len(".json")])[:_MOST_NAME_BYTES]
        self.prefix = f".{stem.decode(errors='ignore')}."
        self._pattern = re.compile(
            rf"{re.escape(self.prefix)}(\w{{8}})-(\d{{1,10}})\.\w{{12}}\.tmp"
        )

    def new(self) -> str:
        return f"{self.prefix}{_host()}-{os.getpid()}.{os.urandom(6).hex()}.tmp"

    def __contains__(self, name: str) -> bool:
        return self._pattern.fullmatch(name) is not None

    def is_orphan(self, name: str) -> bool:
        """Whether a name was given out to a process of this machine that has since ended."""
        found = self._pattern.fullmatch(name)
        return found is not None and found[1] == _host() and has_ended(int(found[2]))


def _host() -> str:
    return f"{zlib.crc32(platform.node().encode()):08x}"


def has_ended(process: int) -> bool:
    """Return whether no process of this machine has the number."""
    if sys.platform == "win32":  # where `os.kill` would end the process
        import _winapi

        try:
            handle = _winapi.OpenProcess(0x1000, False, process)  # to query limited information
        except OSError as error:
            return not isinstance(error, PermissionError)
        try:
            return _winapi.GetExitCodeProcess(handle) != _winapi.STILL_ACTIVE
        finally:
            _winapi.CloseHandle(handle)
    try:
        os.kill(process, 0)  # no signal is sent
    except (OSError, OverflowError) as error:
        return isinstance(error, ProcessLookupError)
    return False
