"""Strategies for blocks of records. Hypothesis picks the structure, and a seed fills it in."""

import random
from typing import NamedTuple

from hypothesis import strategies as st

from tests.differential.wire import BYTES, FLOAT, INT

# On both sides of the counts at which the vectorised code changes method.
counts = st.sampled_from([8, 23, 24, 25, 47, 48, 49, 130])
seeds = st.integers(0, 2**32).map(random.Random)
keys = st.one_of(
    st.sampled_from(["", "a", "aa", "ab", "B", "image", "image/encoded", "a\0", "é"]),
    st.text(max_size=6),
    # Long keys that differ only at the end, around the edges of a word.
    st.builds(lambda n, end: "k" * n + end, st.sampled_from([5, 6, 13, 14, 40, 126]), st.just("x")),
    st.builds(lambda n, end: "k" * n + end, st.sampled_from([5, 6, 13, 14, 40, 126]), st.just("y")),
)

_FLOAT_BITS = [0, 0x80000000, 0x7F800000, 0xFF800000, 0x7FC00000, 0x7F800001, 1, 0x3F800000]


class Kind(NamedTuple):
    """How one key's lists come out. `bits` bounds an integer, and scales a string's size."""

    kind: int
    lengths: tuple[int, ...]
    bits: int
    missing: float
    unset: float

    def draw(self, rng):
        if rng.random() < self.unset:
            return None, []
        return self.kind, [self._value(rng) for _ in range(rng.choice(self.lengths))]

    def _value(self, rng):
        if self.kind == FLOAT:
            return rng.choice(_FLOAT_BITS) if rng.random() < 0.2 else rng.getrandbits(32)
        if self.kind == BYTES:
            size = 16 if self.bits == 14 else rng.randrange(self.bits**2 // 12 + 2)
            return rng.randbytes(size) if rng.random() < 0.8 else bytes(size)
        edge = 1 << rng.randint(0, self.bits)
        value = rng.choice([edge - 1, edge // 2, rng.randrange(edge)])
        return value - 2**64 if value >= 2**63 else value


def kinds(gaps=True):
    shares = st.sampled_from([0, 0, 0.1, 0.9] if gaps else [0])
    return st.builds(
        Kind,
        st.sampled_from([INT, FLOAT, BYTES]),
        st.sampled_from([(1,), (1,), (3,), (0,), (0, 1), (1, 2), (0, 1, 2, 5), (1, 1, 1, 1, 40)]),
        st.sampled_from([1, 7, 14, 28, 35, 56, 63, 64]),
        shares,
        shares,
    )


@st.composite
def blocks(draw, steps=True, keys=keys):
    """Records in the usual wire form. Half of the blocks share one layout."""
    is_regular = draw(st.booleans())
    features = draw(st.dictionaries(keys, kinds(not is_regular), min_size=1, max_size=5))
    has_steps = steps and draw(st.booleans())
    feature_lists = draw(st.dictionaries(keys, kinds(not is_regular), max_size=2 * has_steps))
    step_counts = draw(st.sampled_from([(2,), (0, 1, 3), (1, 1, 1, 1, 1, 30)]))
    is_shuffled, rng = not is_regular and draw(st.booleans()), draw(seeds)

    def present(by_key):
        items = [item for item in by_key.items() if rng.random() >= item[1].missing]
        return rng.sample(items, len(items)) if is_shuffled else items

    return [
        (
            {key: kind.draw(rng) for key, kind in present(features)},
            {
                key: [kind.draw(rng) for _ in range(rng.choice(step_counts))]
                for key, kind in present(feature_lists)
            },
        )
        for _ in range(draw(counts))
    ]
