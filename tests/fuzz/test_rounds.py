import pytest

from tests.fuzz.rounds import run_round


@pytest.mark.parametrize(
    ("target", "rounds"),
    [("framing", 400), ("examples", 15), ("tensors", 30), ("pngs", 100), ("manifests", 100)],
)
def test_a_short_run_finds_nothing(target, rounds, tmp_path):
    assert sum(run_round(target, number, tmp_path) for number in range(rounds)) >= rounds
