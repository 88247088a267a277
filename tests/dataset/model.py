"""Views as operations on plain lists. Only the random numbers come from the package."""

from functools import partial
from itertools import chain, count, islice, takewhile, zip_longest

import numpy as np
from hypothesis import strategies as st

import tfrio
from tfrio._read.choosing import _assign_classes, _assign_groups
from tfrio._read.draws import Draws
from tfrio._read.hashing import hash_column
from tfrio._read.permutation import choices, key_of, permute, shuffled_range

REREADING = ("endless", "mix", "concat", "select", "split", "distinct")
SHARES = {"a": 0.7, "b": 0.3}

small = st.integers(0, 30)
remainders = st.sampled_from(["keep", "drop", "pad"])
shards = st.sampled_from([(0, 1), (0, 2), (1, 2), (2, 3), (3, 4), (0, 5), (29, 30)])
steps = st.one_of(
    st.tuples(st.just("shuffle"), small, st.integers(0, 2)),
    st.tuples(st.just("buffer"), small, st.sampled_from([1, 4, 100])),
    st.tuples(st.just("shard"), shards, remainders),
    st.tuples(st.just("repeat"), st.sampled_from([2, 3, 1, 0])),
    st.tuples(st.just("take"), small),
    st.tuples(st.just("skip"), st.integers(0, 12)),
    st.tuples(st.just("endless"), st.integers(0, 30), shards, st.integers(0, 40)),
    st.tuples(st.just("filter"), st.sampled_from([2, 3, 11, 100]), st.sampled_from([["id"], None])),
    st.tuples(st.just("select"), st.sampled_from([1, 2, 20]), st.booleans()),
    st.tuples(st.just("split"), small, st.sampled_from("ab"), st.sampled_from([None, "id"])),
    st.tuples(st.just("distinct"), st.sampled_from([["id"], None])),
    st.tuples(st.just("concat"), st.sampled_from([[], [("shuffle", 1, 0)], [("filter", 3, None)]])),
    st.tuples(
        st.just("mix"),
        st.sampled_from([[], [("shuffle", 1, 0)], [("skip", 15)], [("filter", 3, None)]]),
        st.sampled_from(["first", "all", "endless"]),  # "endless" repeats the other view
        st.sampled_from([(1, 1), (3, 1), (1, 2)]),
        small,
    ),
)


@st.composite
def views(draw, can_seek, can_repeat, keeps_random_access=False):
    """Steps that the source allows."""
    chosen, has_access, is_shuffled = [], can_seek, False
    for step in draw(st.lists(steps, min_size=1, max_size=4)):
        name = step[0]
        rereads = name in REREADING or (name == "repeat" and step[1] > 1)
        mixes_in_a_shuffle = name in ("mix", "concat") and ("shuffle", 1, 0) in step[1]
        ends_access = name == "buffer" or (name == "filter" and is_shuffled)
        if (
            (rereads and not can_repeat)
            or (name == "shuffle" and not has_access)
            or (name == "select" and step[2] and not has_access)
            or (mixes_in_a_shuffle and not can_seek)
            or (ends_access and keeps_random_access)
        ):
            continue
        chosen.append(step)
        has_access &= not ends_access
        is_shuffled |= name == "shuffle" or mixes_in_a_shuffle
    return chosen


def has_filter(view):
    return any(s[0] == "filter" or (s[0] in ("mix", "concat") and has_filter(s[1])) for s in view)


def is_one_modulo(divisor, batch):
    return batch["id"] % divisor == 1


def applied(root, view):
    dataset = root
    for step in view:
        match step:
            case "shuffle", seed, epoch:
                dataset = dataset.shuffle(seed, epoch=epoch)
            case "buffer", seed, size:
                dataset = dataset.shuffle(seed, buffer=size)
            case "shard", shard, remainder:
                dataset = dataset.shard(*shard, remainder=remainder)
            case "endless", skipped, shard, taken:
                dataset = dataset.repeat().skip(skipped).shard(*shard).take(taken)
            case "filter", divisor, columns:
                dataset = dataset.filter(partial(is_one_modulo, divisor), columns=columns)
            case "mix", other_view, "endless", weights, seed:
                other = applied(root, other_view).repeat()
                dataset = tfrio.mix([dataset, other], weights, seed=seed)
            case "mix", other_view, until, weights, seed:
                other = applied(root, other_view)
                dataset = tfrio.mix([dataset, other], weights, seed=seed, until=until)
            case "select", stride, is_reversed:
                positions = np.arange(0, dataset.count(), stride).repeat(2)
                dataset = dataset.select(positions[::-1] if is_reversed else positions)
            case "split", seed, part, group:
                dataset = dataset.random_split(SHARES, seed=seed, group=group)[part]
            case "distinct", columns:
                dataset = dataset.drop_duplicates(columns)
            case "concat", other_view:
                dataset = tfrio.concat([dataset, applied(root, other_view)])
            case name, number:
                dataset = getattr(dataset, name)(number)
    return dataset


def expected(files, view, epoch=0):
    if not view:
        return list(chain(*files))
    *before, step = view
    items = expected(files, before, epoch)
    match step:
        case "shuffle", seed, own:
            order = permute(key_of(seed, own + epoch), np.arange(len(items)), len(items))
            return [items[place] for place in order]
        case "buffer", seed, size:
            if not before:
                mixed = [files[n] for n in shuffled_range(key_of(seed, epoch, 1), len(files))]
                items = [item for item in chain(*zip_longest(*mixed)) if item is not None]
            return list(_through_buffer(items, size, seed, epoch))
        case "shard", (index, parts), remainder:
            spare = {"keep": 0, "drop": -(len(items) % parts), "pad": -len(items) % parts}
            return (items * parts)[: len(items) + spare[remainder]][index::parts]
        case "repeat", times:
            return [i for n in range(times) for i in expected(files, before, epoch * times + n)]
        case "endless", skipped, (index, parts), taken:
            own = islice(_for_ever(files, before, epoch), skipped + index, None, parts)
            return list(islice(own, taken))
        case "filter", divisor, _:
            return [item for item in items if item % divisor == 1]
        case "mix", other_view, until, weights, seed:
            other = (_for_ever if until == "endless" else expected)(files, other_view, epoch)
            sources = [iter(items), iter(other)]
            draws, _ = Draws(weights, seed).at(np.arange(4096))
            drawn = (next(sources[source], None) for source in draws)
            first = list(takewhile(lambda item: item is not None, drawn))
            return [*first, *chain(*sources)] if until == "all" else first
        case "concat", other_view:
            return items + expected(files, other_view, epoch)
    items = expected(files, before)  # the other views hold the same records in every epoch
    match step:
        case "select", stride, is_reversed:
            return [item for item in items[::stride] for _ in "ab"][:: -1 if is_reversed else 1]
        case "split", seed, part, group:
            fractions = np.array(list(SHARES.values()))
            if group:
                parts = _assign_groups(hash_column(np.array(items, np.int64))[0], fractions, seed)
            else:
                parts = _assign_classes(np.zeros(len(items), np.uint64), fractions, seed)
            return [item for item, n in zip(items, parts, strict=True) if "ab"[n] == part]
        case "distinct", _:
            return list(dict.fromkeys(items))
        case name, number:
            return items[:number] if name == "take" else items[number:]


def _for_ever(files, view, epoch):
    passes = (expected(files, view, number) for number in count(epoch))
    return chain.from_iterable(takewhile(bool, passes))


def _through_buffer(items, size, seed, epoch):
    held, rest = items[:size], items[size:]
    slots = choices(key_of(seed, epoch, 2), np.arange(len(rest)), len(held))
    for item, slot in zip(rest, slots, strict=True):
        yield held[slot]
        held[slot] = item
    yield from (held[place] for place in shuffled_range(key_of(seed, epoch, 3), len(held)))
