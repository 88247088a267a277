"""Lists of lists that are stored flat, with the inner lists' lengths in another feature."""

from __future__ import annotations

import numpy as np

from tfrio._faults import blaming, reject
from tfrio._wire.ranges import offsets_from_lengths, owners
from tfrio.errors import SchemaError
from tfrio.ragged import Ragged


def nested(items: Ragged, lengths: Ragged) -> Ragged:
    """Each record's items, divided into rows. Rejects records whose lengths do not add up.

    Items `[[1, 2, 3], [4]]` and lengths `[[2, 0, 1], [1]]` give `[[[1, 2], [], [3]], [[4]]]`.
    """
    counts = items.lengths
    with blaming(lambda rows: owners(lengths.offsets, rows)):
        reject(  # checked one by one first, so that their sum cannot wrap
            (lengths.values < 0) | (lengths.values > np.repeat(counts, lengths.lengths)),
            lambda i: SchemaError(f"the row length {lengths.values[i]} does not fit its values"),
        )
    offsets = offsets_from_lengths(lengths.values)
    totals = np.diff(offsets[lengths.offsets])
    reject(
        totals != counts,
        lambda i: SchemaError(f"its row lengths add up to {totals[i]}, but it has {counts[i]}"),
    )
    return Ragged._of(Ragged._of(items.values, offsets), lengths.offsets)
