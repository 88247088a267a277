"""Records on their way to a parse function, which stay in their blocks until they are looked at.

A parse function sees one record or one batch at a time. Since it nearly always passes the same
spec, the first call parses the whole *group* of records around them, and later calls cut rows from
that result.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from tfrio._row_errors import BadRows
from tfrio._wire.block import BLOCK_BYTES, Block
from tfrio._wire.ranges import Spans, Values, object_array
from tfrio.compat._conversion import STRING, Dense
from tfrio.compat._tensor import Tensor, tensor
from tfrio.compat.errors import InvalidArgumentError

T = TypeVar("T")
Parser = Callable[[Spans], Any]

_GROUP_RECORDS = 4096
_FIRST_GROUP_RECORDS = 256  # so that a look at a tiny, endless dataset reads few passes
_STEP = 16  # records that join a group between two looks at its size
_MOST_SPECS = 4  # for one group; a function whose spec keeps changing gains nothing from groups


class Group:
    """Records that are parsed together.

    Args:
        origin_of: A row's path, record number and offset.
    """

    def __init__(self, payloads: Spans, origin_of: Callable[[int], Sequence[Any]]) -> None:
        self.payloads = payloads
        self._origin_of = origin_of
        self._parsed: list[tuple[Any, Any]] = []

    @classmethod
    def of(cls, records: Sequence[Record]) -> Group:
        payloads = Block.of(list(map(attrgetter("payload"), records))).payloads
        origins = list(map(attrgetter("origin"), records))
        return cls(payloads, origins.__getitem__)

    def parsed(self, spec: Any, parse: Parser, start: int, stop: int) -> tuple[Any, int]:
        """Columns that hold these rows, and where in them the first is."""
        if stop - start < len(self.payloads) and (columns := self._whole(spec, parse)) is not None:
            return columns, start
        try:
            return parse(self.payloads[start:stop]), 0
        except BadRows as bad:
            first = int(bad.rows.argmin())
            error = bad.explain(first)
            path, record, offset = self._origin_of(start + int(bad.rows[first]))
            raise InvalidArgumentError(
                error.args[0], path=path, record=record, offset=offset, feature=error.feature
            ) from None

    def _whole(self, spec: Any, parse: Parser) -> Any:
        """None if some record fails, which must not matter to the others."""
        for known, columns in self._parsed:
            if known == spec:
                return columns
        if len(self._parsed) == _MOST_SPECS:
            return None
        try:
            columns = parse(self.payloads)
        except BadRows:
            columns = None
        self._parsed.append((spec, columns))
        return columns


class Unparsed(Dense):
    """Stands in for a tensor of strings, and becomes one for anything but parsing."""

    __slots__ = ()
    dtype = STRING

    def tensor(self) -> Tensor:
        raise NotImplementedError

    def __array__(self, dtype: Any = None, copy: Any = None) -> Values:
        return np.asarray(self.tensor())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.tensor(), name)

    def __getitem__(self, index: Any) -> Any:
        return self.tensor()[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tensor())

    def __eq__(self, other: object) -> Any:
        return self.tensor() == other

    def __ne__(self, other: object) -> Any:
        return self.tensor() != other

    def __repr__(self) -> str:
        return repr(self.tensor())


class Record(Unparsed):
    """One record, with its path, number and offset, and its row in a group once it has one."""

    __slots__ = ("group", "origin", "payload", "row")

    def __init__(self, payload: bytes, origin: Sequence[Any]) -> None:
        self.payload = payload
        self.origin = origin
        self.group: Group | None = None
        self.row = 0

    def tensor(self) -> Tensor:
        return tensor(self.payload)


class Records(Unparsed):
    """A batch: the rows of a group from `start` to `stop`."""

    __slots__ = ("group", "start", "stop")

    def __init__(self, group: Group, start: int, stop: int) -> None:
        self.group, self.start, self.stop = group, start, stop

    def __len__(self) -> int:
        return self.stop - self.start

    def tensor(self) -> Tensor:
        return tensor(object_array(self.group.payloads[self.start : self.stop].tolist()))


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Lists of `size` items, then the rest. The items before an error come before it."""
    source = iter(items)
    while True:
        chunk: list[T] = []
        try:
            chunk.extend(islice(source, size))
        except Exception:
            if chunk:
                yield chunk
            raise
        if not chunk:
            return
        yield chunk


def grouped(records: Iterable[Record], multiple: int = 1) -> Iterator[list[Record]]:
    """Lists of about a block's worth, each but the last a multiple of `multiple` long."""
    group: list[Record] = []
    size, most = 0, _FIRST_GROUP_RECORDS
    try:
        for chunk in chunks(records, multiple * max(_STEP // multiple, 1)):
            group += chunk
            size += sum(map(len, map(attrgetter("payload"), chunk)))
            if size >= BLOCK_BYTES or len(group) >= most:
                yield group
                group, size, most = [], 0, _GROUP_RECORDS
    except Exception:
        if group:
            yield group
        raise
    if group:
        yield group
