"""What the names of a set's files say about the set, with no manifest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tfrio._faults import UsageError
from tfrio._storage.names import SetName, ShardName, renumbered

_MOST_MISSING = 1000  # a file's name can claim any number of shards


def check_is_one_write(set_name: SetName, names: Sequence[str], path: str) -> None:
    """Refuse a lone file beside shards, or shards of two counts."""
    by_write = {"" if set_name.has_placeholder else renumbered(name, 0): name for name in names}
    if len(by_write) > 1:
        one, other, *_ = by_write.values()
        raise UsageError(
            f"{one} and {other} are from different writes of one set: delete the old files, or "
            "list the ones to read",
            path=path,
        )


def missing_shards(set_name: SetName, names: Sequence[str]) -> Iterator[str]:
    """The gaps among the files of one write."""
    shards = [shard for name in names if (shard := set_name.shard_of(name))]
    numbers = {shard.number for shard in shards}
    count = shards[0].of or max(numbers)
    for number in range(min(count, len(numbers) + _MOST_MISSING)):
        if number not in numbers:
            is_named = set_name.has_placeholder
            yield (
                set_name.file_name(ShardName(number, 0))
                if is_named
                else renumbered(names[0], number)
            )
