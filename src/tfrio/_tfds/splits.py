"""Split expressions, such as "train[:10%]+test", and the records that they select.

    train                a whole split
    all                  every split, in the order of dataset_info.json
    train[100:200]       a slice of its records; a negative bound counts from the end
    train[:10%]          a slice in percent, rounded to the nearest record
    train[2shard]        one shard, or a slice of them such as [1shard:3shard]
    train[:50]+test      several parts, one after another

The arithmetic follows `tensorflow_datasets.core.splits`, so that both select the same records.
The one exception is a slice that ends before it starts, which is empty here.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from tfrio._hints import hinted
from tfrio.errors import UsageError

# Each shard's path within the folder, and its number of records if dataset_info.json lists it.
Shards = dict[str, int | None]

_BOUND = re.compile(r"(-?[0-9_.]{1,30})(%|shard)?")
_PART = re.compile(r"([\w-]+)(?:\[([^\[\]]*)\])?")


class Selection(NamedTuple):
    """Records of one shard: those from `records[0]` up to `records[1]`, or with None all."""

    shard: str
    records: tuple[int, int] | None


def select(splits: dict[str, Shards], expression: str | None) -> list[Selection]:
    """The shards that hold an expression's records, in order. None is the only split."""
    if expression is None:
        if len(splits) > 1:
            advice = "choose one with {}, or 'all'"
            cause = f"it has the splits {_listed(splits)}"
            raise UsageError(hinted(cause, advice, "split=", command=advice.format("--tfds-split")))
        expression = next(iter(splits))
    parts = [expression] if expression in splits else expression.split("+")
    selections = [each for part in parts for each in _select_part(splits, part.strip())]
    # An empty selection keeps one shard, so that the dataset still has a file and a schema.
    return [each for each in selections if each.records != (0, 0)] or selections[:1]


def _listed(splits: dict[str, Shards]) -> str:
    return ", ".join(map(repr, sorted(splits)[:50]))


def _select_part(splits: dict[str, Shards], part: str) -> list[Selection]:
    if part in splits:
        return [Selection(shard, None) for shard in splits[part]]
    if part == "all":
        return [Selection(shard, None) for shards in splits.values() for shard in shards]
    match = _PART.fullmatch(part)
    if match is None:
        raise _malformed(part)
    name, selector = match.groups()
    if name == "all":
        raise UsageError("'all' cannot be sliced: slice each split, as in 'train[:5%]+test[:5%]'")
    if name not in splits:
        raise UsageError(f"it has no split {name!r:.100}, only {_listed(splits)}")
    lengths = {shard: length for shard, length in splits[name].items() if length is not None}
    if len(lengths) < len(splits[name]):
        raise UsageError(f"{part!r:.100} needs the numbers of records in dataset_info.json")
    try:
        first, stop = _bounds(selector, list(lengths.values()))
    except ValueError:
        raise _malformed(part) from None
    total = sum(lengths.values())
    if max(abs(first), abs(stop)) > total:
        raise UsageError(f"{part!r:.100} is out of range: {name!r} has {total} records")
    return list(_by_shard(lengths, *slice(first, stop).indices(total)[:2]))


def _malformed(part: str) -> UsageError:
    return UsageError(
        f"{part!r:.100} is not a split's name, or a slice of one such as 'train[100:200]', "
        "'train[:10%]' or 'train[2shard]'"
    )


def _bounds(selector: str, lengths: list[int]) -> tuple[int, int]:
    """A slice in records, which may be negative. A malformed one is a `ValueError`."""
    words = [word.strip() for word in selector.split(":")]
    matches = [_BOUND.fullmatch(word) for word in words]
    if not any(words) or any(word and not m for word, m in zip(words, matches, strict=True)):
        raise ValueError
    unit = next((match[2] for match in matches if match and match[2]), None)
    numbers = [match[1] if match else "" for match in matches]
    if len(numbers) == 1 and unit == "shard":
        numbers.append(str(int(numbers[0]) + 1))
    first, stop = numbers
    total = sum(lengths)
    if unit == "%":
        percents = float(first or 0), float(stop or 100)
        if max(map(abs, percents)) > 100:
            raise ValueError
        return round(percents[0] * total / 100), round(percents[1] * total / 100)
    if unit == "shard":
        end = int(stop or 0)
        end += len(lengths) if end <= 0 else 0  # 0 is the end, so that [-1shard] is the last shard
        return sum(lengths[: int(first or 0)]), sum(lengths[:end])
    return int(first or 0), int(stop or total)


def _by_shard(lengths: dict[str, int], first: int, stop: int) -> Iterator[Selection]:
    """Each shard's share of the records from `first` up to `stop`, with (0, 0) for none."""
    for shard, length in lengths.items():
        records = max(first, 0), min(stop, length)
        if records[0] >= records[1]:
            yield Selection(shard, (0, 0))
        else:
            yield Selection(shard, None if records == (0, length) else records)
        first, stop = first - length, stop - length
