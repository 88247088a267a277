import pytest

from tests.fuzz.rounds import run_round


@pytest.mark.parametrize(
    ("target", "rounds"),
    [("framing", 600), ("examples", 30), ("tensors", 40), ("pngs", 150), ("manifests", 150)],
)
def test_a_short_run_finds_nothing(target, rounds, tmp_path):
    assert sum(run_round(target, number, tmp_path) for number in range(rounds)) >= rounds
