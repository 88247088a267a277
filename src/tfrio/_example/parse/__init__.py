"""Payloads to stored lists: by the vectorised parser, and by the reference where it declines."""

from __future__ import annotations

import os
from collections import Counter

import numpy as np

from tfrio._example.parse import reference, vectorised
from tfrio._example.parse.merge import merge
from tfrio._example.stored import Stored, Wanted
from tfrio._faults import BadRows, blaming
from tfrio._wire.ranges import Spans

# Under both of these, the vectorised parser's fixed cost is more than the reference's whole cost
# (`ds[i]` on `table` and on `tokens`).
_TINY_RECORDS = 4
_TINY_BYTES = 2048

# Each decline costs another pass over the block, so they are bounded.
_MAX_DECLINES = 16

# How many records each path has parsed in this process, for tests and benchmarks.
records_parsed: Counter[str] = Counter()


def is_tiny(payloads: Spans) -> bool:
    return len(payloads) < _TINY_RECORDS and int(payloads.sizes.sum()) < _TINY_BYTES


def parse(payloads: Spans, wanted: Wanted) -> Stored:
    """Parse a block's payloads. Rejects those that are not an Example or a SequenceExample.

    Only the records that the vectorised parser declines go to the reference.
    """
    count = len(payloads)
    usual = np.arange(count)
    parts = []
    is_vectorised = not is_tiny(payloads) and not os.environ.get("TFRIO_REFERENCE")
    for _ in range(_MAX_DECLINES if is_vectorised else 0):
        try:
            stored = vectorised.parse(payloads if len(usual) == count else payloads[usual], wanted)
        except BadRows as declined:
            usual = np.delete(usual, declined.rows)
            if not len(usual):
                break
        else:
            records_parsed["vectorised"] += len(usual)
            if len(usual) == count:
                return stored
            parts.append((usual, stored))
            break

    unusual = np.delete(np.arange(count), usual) if parts else np.arange(count)
    with blaming(unusual.take):
        stored = reference.parse(payloads[unusual].tolist(), wanted)
    records_parsed["reference"] += len(unusual)
    return merge(count, [*parts, (unusual, stored)]) if parts else stored
