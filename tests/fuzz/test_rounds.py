"""A short run of each target finds nothing in tfrio, and does find a fault that is planted."""

import os

import numpy as np
import pytest

import tfrio
from tests.fuzz.rounds import TARGETS, run_round

ROUNDS = {"framing": 400, "examples": 15, "tensors": 30, "pngs": 100, "manifests": 100}


def failing_rounds(target, folder):
    for number in range(ROUNDS[target]):
        try:
            run_round(target, number, folder)
        except AssertionError as finding:
            yield number, finding


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.slow
def test_a_short_run_finds_nothing(target, tmp_path):
    assert list(failing_rounds(target, tmp_path)) == []


def lose_the_first_record(monkeypatch):
    records = tfrio.Dataset.records
    monkeypatch.setattr(tfrio.Dataset, "records", lambda self: iter(list(records(self))[1:]))


def count_one_too_many(monkeypatch):
    count = tfrio.Dataset.count
    monkeypatch.setattr(tfrio.Dataset, "count", lambda self: count(self) + 1)


def zero_the_values_on_the_fast_path(monkeypatch):
    examples = tfrio.Dataset.__iter__

    def zeroed(self):
        for example in examples(self):
            if not os.environ.get("TFRIO_REFERENCE"):
                example |= {
                    key: np.zeros_like(example[key]) for key in example.keys() & {"id", "x"}
                }
            yield example

    monkeypatch.setattr(tfrio.Dataset, "__iter__", zeroed)


FAULTS = {
    "framing": lose_the_first_record,
    "examples": zero_the_values_on_the_fast_path,
    "tensors": zero_the_values_on_the_fast_path,
    "pngs": zero_the_values_on_the_fast_path,
    "manifests": count_one_too_many,
}


@pytest.mark.parametrize("target", TARGETS)
def test_a_short_run_finds_a_planted_fault(target, tmp_path, monkeypatch):
    monkeypatch.delenv("TFRIO_REFERENCE", raising=False)
    FAULTS[target](monkeypatch)
    assert next(failing_rounds(target, tmp_path), None) is not None
