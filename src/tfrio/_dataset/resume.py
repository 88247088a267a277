"""The resume state: a position, and digests of the data and the view that it is a position in."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from tfrio._dataset.plan.base import ENDLESS, Plan
from tfrio._faults import UsageError
from tfrio._json import parse_json
from tfrio._records.fingerprint import SAMPLE_BYTES, Fingerprint
from tfrio._records.reading.data_file import DataFile
from tfrio.errors import FormatError

VERSION = 1


class Resumption:
    """Makes and checks the states of one view. Paths play no part, so the data may be moved."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @cached_property
    def _digests(self) -> dict[str, str]:
        files = [_identity(data) for data in self._plan.data_files().values()]
        return {"data": _digest(files), "view": _digest(self._plan.describe())}

    def state_at(self, position: int) -> dict[str, Any]:
        return {"version": VERSION, "position": position, **self._digests}

    def position_of(self, state: Mapping[str, Any] | str) -> int:
        found = parse_json(state) if isinstance(state, str) else state
        position = found.get("position") if isinstance(found, Mapping) else None
        if type(position) is not int or not 0 <= position < ENDLESS:
            raise FormatError("the state is not one that an iterator's state() gave")
        if found.get("version") != VERSION:
            raise FormatError(f"the state's version is {found.get('version')!r:.20}, not {VERSION}")
        if found.get("data") != self._digests["data"]:
            raise UsageError("the state was saved from other data")
        if found.get("view") != self._digests["view"]:
            raise UsageError(
                "the state was saved from another view: a seed, epoch, shard or count differs"
            )
        return position


def _identity(data: DataFile) -> list[Any]:
    if data.entry:
        return [data.entry.fingerprint.size, data.entry.fingerprint.tail, data.entry.tally.digest]
    if data.file.info.kind == "stream":
        return [data.file.head(SAMPLE_BYTES).hex()]
    return list(Fingerprint.of(data.file))


def _digest(document: Any) -> str:
    from hashlib import sha256

    return sha256(json.dumps(document).encode()).hexdigest()[:16]
