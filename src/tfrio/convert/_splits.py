"""Splits: a source's own, and those that `split=` asks for.

A source's own splits are never mixed by `split=`. The shares divide its train split alone, and the
others are written as they are.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import accumulate, pairwise

from tfrio import Dataset, FormatError, SchemaError, Text
from tfrio._columns import Batch
from tfrio._hints import hinted
from tfrio._read.decoding import Decoding
from tfrio.convert._table import Misuse, agreed_class_names
from tfrio.convert._views import with_schema

TRAIN = "train"
UNLISTED = "unlisted"  # the split of records that a source with splits puts in none
SPLIT_FEATURE = "split"
SPLIT_NAME = re.compile(r"\w[\w.-]*")
SPLIT_WORD = re.compile(r"(?<![a-z])(train|val|valid|validation|test)(?![a-z])")

Splits = dict[str | None, Dataset]  # the one name is None if the data is not split


def split_in_name(name: str) -> str | None:
    """Return the split that a file's name mentions, as "instances_val2017.json" does."""
    found = SPLIT_WORD.findall(name.lower())
    return found[-1] if found else None


def name_file_splits(paths: Sequence[str]) -> list[str]:
    """Return each file's split, if the names all mention one, or mention several. Else []."""
    names = [split_in_name(os.path.basename(path)) for path in paths]
    if None in names and len(set(names) - {None}) < 2:
        return []
    return [name or UNLISTED for name in names]


def check_division(
    shares: Mapping[str, float] | None, group: str | None, stratify: str | None
) -> None:
    """Refuse bad values of `split`, `group` and `stratify`."""
    if group is not None and stratify is not None:
        cause = "whole groups cannot keep each class's shares"
        raise Misuse(hinted(cause, "give {} or {} but not both", "group=", "stratify="))
    for option, feature in {"group=": group, "stratify=": stratify}.items():
        if feature is not None and shares is None:
            raise Misuse(hinted("nothing is being divided", "{} goes with {}", option, "split="))
        if feature is not None and not (feature and isinstance(feature, str)):
            raise Misuse(hinted(f"{feature!r} is not a name", "{} takes one feature", option))
    if shares is not None:
        _check_shares(shares)


def _check_shares(shares: Mapping[str, float]) -> None:
    for name, share in shares.items():
        if not SPLIT_NAME.fullmatch(name) or not 0 <= share <= 1:
            raise Misuse(f"a split is a plain name and a share from 0 to 1, not {name}={share}")
    if len({name.casefold() for name in shares}) < len(shares):
        raise Misuse("the names of splits have to differ in more than their letter case")
    total = sum(shares.values())
    if abs(total - 1) > 1e-6:
        raise Misuse(f"the shares of the splits add up to {total:g}, not 1")


def choose_divided(own: Collection[str | None], shares: Mapping[str, float]) -> str | None:
    """Return which of a source's own splits the shares divide: its only one, or else train."""
    if len(own) <= 1:
        return next(iter(own), None)
    cause = f"the source has the splits {', '.join(map(str, own))}"
    if TRAIN not in own:
        advice = "{} divides only a split called train, so leave it out to keep these"
        raise Misuse(hinted(cause, advice, "split="))
    if any(name in own for name in shares if name != TRAIN):
        advice = "{} divides its train split alone, so use new names, or leave it out to keep these"
        raise Misuse(hinted(cause, advice, "split="))
    return TRAIN


def name_splits(
    own: Collection[str | None], shares: Mapping[str, float] | None
) -> list[str | None]:
    """Return the names that `divide` will give."""
    if not shares:
        return list(own) or [None]
    divided = choose_divided(own, shares)
    return [*shares, *(name for name in own if name != divided)]


def divide(
    splits: Splits, shares: Mapping[str, float], seed: int, group: str | None, stratify: str | None
) -> Splits:
    """Divide the source, or its train split: at random by a feature, or else in order."""
    others = dict(splits)
    whole = others.pop(choose_divided(splits, shares))
    if group or stratify:
        parts = whole.random_split(shares, seed=seed, group=group, stratify=stratify)
        return {name: parts[name] for name in shares} | others
    count = whole.count()
    totals = [Fraction(0), *accumulate(Fraction(str(share)) for share in shares.values())]
    bounds = [round(total * count / totals[-1]) for total in totals]
    sizes = [stop - start for start, stop in pairwise(bounds)]
    return cut(whole, dict(zip(shares, sizes, strict=True))) | others


def cut(dataset: Dataset, sizes: Mapping[str, int]) -> Splits:
    """Return consecutive runs of records with these names and sizes."""
    pieces: Splits = {}
    start = 0
    for name, size in sizes.items():
        pieces[name] = dataset.skip(start).take(size)
        start += size
    return pieces


def may_have_split_feature(dataset: Dataset) -> bool:
    stored = dataset._reader.description.schema
    return stored is None or SPLIT_FEATURE in stored


def separate_by_feature(dataset: Dataset) -> Splits:
    """Return a view for each value of the feature `split`, if these are train and some others.

    That is what a source with splits becomes when it is converted to one file. Otherwise return {}.
    """
    reader = dataset._reader
    name_decoding = Decoding({SPLIT_FEATURE: Text(optional=True)})
    names_only = Dataset(replace(reader, decoding=name_decoding, on_error="raise"))
    names: dict[str, None] = {}
    try:
        for batch in names_only.batches(1 << 14):
            names |= dict.fromkeys(_read_names(batch))
    except (SchemaError, FormatError):  # the feature is not one name, or these are no Examples
        return {}
    if TRAIN not in names or len(names) == 1:
        return {}
    views = {name: names_only.filter(partial(_is_in_split, name)) for name in names}
    return {name: Dataset(reader.with_plan(view._reader.plan)) for name, view in views.items()}


def _read_names(batch: Batch) -> list[str]:
    return [(name or UNLISTED).lower() for name in batch[SPLIT_FEATURE]]


def _is_in_split(name: str, batch: Batch) -> list[bool]:
    return [found == name for found in _read_names(batch)]


def share_class_names(splits: Splits) -> Splits:
    """Return the splits with one list of class names for each feature. Raises if they disagree."""
    names = agreed_class_names(
        [dataset._reader.description.class_names for dataset in splits.values()]
    )
    shared: Splits = {}
    for name, dataset in splits.items():
        description = replace(dataset._reader.description, class_names=names)
        shared[name] = Dataset(replace(dataset._reader, description=description))
    return shared


def drop_split_feature(dataset: Dataset) -> Dataset:
    """Return the records without the feature `split`, for a folder that is named after it."""
    if dataset.schema is None or SPLIT_FEATURE not in dataset.schema:
        return dataset
    return with_schema(dataset, {n: f for n, f in dataset.schema.items() if n != SPLIT_FEATURE})
