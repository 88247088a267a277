"""`Dataset.describe`, and the statistics that it shares with `tfrio inspect`."""

import json
import statistics

import numpy as np
import pytest

import tfrio
from tests.cli.running import run
from tests.support import example
from tfrio import Array


@pytest.mark.parametrize(
    "values",
    [
        np.array([2**62 + 1, 2**62 + 2, 2**62 + 6]),
        np.array([-(2**63), 2**63 - 1, 2**62]),
        np.array([2**64 - 1, 2**64 - 3], np.uint64),
        np.array([-128, 127, 5], np.int8),
        np.array([1e9 + 0.25, 1e9 + 0.5, 1e9 + 0.75, np.nan, np.inf]),
        np.array([1.7e308, 1.6e308, -1e308]),
        np.array([1e-300, 3e-300]),
        np.array([0.1] * 7),
        np.array([60000, 65000], np.float16),
    ],
)
@pytest.mark.parametrize("encoding", [None, "raw", "tensor"])
def test_mean_and_deviation_are_sound(path, values, encoding):
    tfrio.write(path, {"x": values}, {"x": Array(values.dtype, (), encoding)}, shards=2)
    x = tfrio.open(path).describe()["features"]["x"]
    finite = values[np.isfinite(values)].tolist()
    assert x["mean"] == pytest.approx(statistics.mean(finite), rel=1e-12, abs=0)
    assert x["std"] == pytest.approx(statistics.pstdev(finite), rel=1e-12, abs=0)


def test_counts_stop_at_a_thousand_values(path):
    n = np.arange(2002)
    columns = {
        "few": n % 1000 * 7,
        "many": n % 1001,
        "float": np.ones(2002, "f4"),
        "bytes": [b"\xff"] * 2002,
    }
    columns |= {f"{name} words": list(map(str, columns[name])) for name in ("few", "many")}
    tfrio.write(path, columns, shards=3)
    features = tfrio.open(path).describe()["features"]
    assert {name for name in features if "counts" in features[name]} == {"few", "few words"}
    expected = {str(7 * value): 3 if value < 2 else 2 for value in range(1000)}
    assert features["few"]["counts"] == features["few words"]["counts"] == expected


def test_it_equals_inspect_and_shows_the_balance(path):
    columns = {"y": [1, 1, 0, 1], "x": np.ones((4, 2), "u1")}
    tfrio.write(path, columns, class_names={"y": ["cat", "dog", "eel"]})
    assert tfrio.open(path).describe() == json.loads(run("inspect", path, "--json").stdout)
    last = run("inspect", path).stdout.splitlines()[-1]
    assert last == "y        dog: 3 (75.0%), cat: 1 (25.0%), eel: 0 (0%)"


@pytest.mark.parametrize(
    "options", [{}, {"manifest": False}, {"manifest": False, "schema": "auto"}]
)
def test_it_describes_the_view(path, options):
    tfrio.write(path, {"x": np.arange(10), "y": np.arange(10)})
    view = tfrio.open(path, columns=["x"], **options).select([1, 3])
    summary = tfrio.concat([view, view.take(1)]).describe()
    assert (summary["records"], list(summary["features"])) == (3, ["x"])
    assert summary["features"]["x"]["counts"] == {"1": 2, "3": 1}
    with pytest.raises(tfrio.UsageError, match="never end"):
        view.repeat().describe()


def test_a_column_that_no_record_has(path):
    tfrio.write(path, [example(label=[1])])
    with pytest.raises(tfrio.SchemaError, match="'label'"):
        tfrio.open(path, columns=["lable"]).describe()
