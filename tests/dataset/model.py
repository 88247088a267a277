"""Views as operations on plain lists. Only the random numbers come from the package."""

from itertools import chain, count, islice, zip_longest

import numpy as np
from hypothesis import strategies as st

from tfrio._dataset.permutation import choices, key_of, permute, shuffled_range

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
)


@st.composite
def views(draw, can_seek, can_repeat):
    """Steps that the source allows."""
    chosen = []
    for step in draw(st.lists(steps, min_size=1, max_size=4)):
        repeats = step[0] == "endless" or (step[0] == "repeat" and step[1] > 1)
        if (can_seek or step[0] != "shuffle") and (can_repeat or not repeats):
            chosen.append(step)
            can_seek &= step[0] != "buffer"
    return chosen


def applied(dataset, view):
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
            passes = (expected(files, before, n) for n in count(epoch)) if items else []
            own = islice(chain.from_iterable(passes), skipped + index, None, parts)
            return list(islice(own, taken))
        case name, number:
            return items[:number] if name == "take" else items[number:]


def _through_buffer(items, size, seed, epoch):
    held, rest = items[:size], items[size:]
    slots = choices(key_of(seed, epoch, 2), np.arange(len(rest)), len(held))
    for item, slot in zip(rest, slots, strict=True):
        yield held[slot]
        held[slot] = item
    yield from (held[place] for place in shuffled_range(key_of(seed, epoch, 3), len(held)))
