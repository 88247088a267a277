"""Every operation equals TensorFlow's in value, dtype and shape, or says what to use instead.

operations.txt lists the calls. Each runs under both libraries, and a sixth of them under
`compat.v1` too. It counts as equal if both fail. Run with `-s` to see the counts.
"""

import inspect
import re
from collections import Counter
from functools import reduce

import pytest
import tensorflow

import tfrio.compat
from tests.extras.compat.arguments import CHOICES
from tests.extras.compat.differential import Failure, judge, names_for, read_table, run
from tests.public_api import members

TABLE = read_table()
VERDICTS = ["equal", "refused", "unsupported", "different"]


def describe(counts):
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS)


@pytest.fixture(scope="module")
def totals():
    counts = Counter()
    yield counts
    print(f"\nall calls: {describe(counts)}")


@pytest.mark.parametrize("heading", TABLE)
def test_calls(heading, totals):
    counts, faults = Counter(), []
    for row in TABLE[heading]:
        has_worked = False
        for call, version in row.calls():
            theirs = run(tensorflow, call, version, row.uses_files)
            has_failed = isinstance(theirs, Failure)
            if has_failed and version == "v1":  # which lacks some names and keywords
                continue
            has_worked |= not has_failed
            ours = run(tfrio.compat, call, version, row.uses_files)
            verdict = judge(ours, theirs, row.levels)
            counts[verdict] += 1
            if verdict == "different":
                faults.append(f"{version} {call}\n  ours: {ours!r:.300}\n  theirs: {theirs!r:.300}")
        if has_worked == row.must_fail:
            faults.append(f"TensorFlow {'runs' if has_worked else 'never runs'} {row.text}")
    totals.update(counts)
    print(f"\n{heading}: {describe(counts)}")
    assert not faults, "\n".join(faults[:20])
    # Refusing everything would pass otherwise.
    assert counts["equal"] > 2 * counts["refused"]


def test_every_public_name_has_a_row():
    """A module's member must be named under some spelling. A class's must appear as a word."""
    texts = [row.text for rows in TABLE.values() for row in rows]
    text = " ".join([*texts, *(choice for choices in CHOICES.values() for choice in choices)])
    names = names_for(tfrio.compat)
    named = [names[short] for short in "TRD"]
    for root, path in re.findall(r"\b(tf|v1|[IGE])((?:\.\w+)+)", text):
        parts = path.split(".")[1:]
        named += [reduce(getattr, parts[: n + 1], names[root]) for n in range(len(parts))]

    public = dict(members("tf", tfrio.compat, set()))
    missing = []
    for name, value in public.items():
        owner, _, word = name.rpartition(".")
        if word.startswith("__"):  # operators and indexing have rows, but no words
            continue
        if inspect.isclass(public.get(owner)):
            has_row = re.search(rf"\b{word}\b", text)
        else:
            has_row = inspect.ismodule(value) or any(value is other for other in named)
        if not has_row:
            missing.append(name)
    assert not missing, " ".join(missing)
