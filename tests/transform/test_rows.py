"""Features that the function does not see stay with their rows, or the call fails."""

import numpy as np
import pytest

import tfrio
from tests.support import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*is float64")

IDS = np.arange(10)


@pytest.fixture
def run(path, tmp_path):
    tfrio.write(
        path,
        {
            "id": IDS,
            "label": IDS % 2,
            "words": [["w"] * i for i in IDS],
            "score": [None if i % 3 else int(i) for i in IDS],
            "secret": [b"%d" % i for i in IDS],
        },
    )

    def run(fn, columns, **options):
        tfrio.transform(path, tmp_path / "out", fn, columns=columns, workers=1, **options)
        return tfrio.read(tmp_path / "out")

    return run


def every(batch, rows):
    return {name: column[rows] for name, column in batch.items()}


def plain(batch):
    return {name: np.array(column.tolist()) for name, column in batch.items()}


def edited_in_place(batch):
    batch["id"][batch["id"] > 5] = 0
    for row in IDS:
        batch["id"][row] += 1
    return batch


def sorted_in_place(batch):
    batch["label"].sort()
    return batch


@pytest.mark.parametrize(
    ("fn", "columns", "rows"),
    [
        (lambda b: b["id"] > 6, ["id"], [7, 8, 9]),
        (lambda b: [3, 3, -1], ["id"], [3, 3, 9]),
        (lambda b: b["score"] >= 0, ["score"], [0, 3, 6, 9]),
        (lambda b: {}, ["id"], IDS),
        (lambda b: {"id": 20 - b["id"]}, ["id"], IDS),
        (lambda b: {"id": b["id"] - np.median(b["id"][b["id"] > 3])}, ["id"], IDS),
        (lambda b: {"id": np.array([20, 30])[b["id"] % 2]}, ["id"], IDS),
        (lambda b: {"id": b["id"].tolist()}, ["id"], IDS),
        (lambda b: {"id": b["id"][np.maximum(IDS - 1, 0)]}, ["id"], IDS),
        (lambda b: {"previous": b["id"][np.maximum(IDS - 1, 0)]}, ["id"], IDS),
        (lambda b: b | {"next": np.roll(b["id"], -1)}, ["id"], IDS),
        (lambda b: b | {"mirrored": b["words"][::-1].lengths}, ["words"], IDS),
        (edited_in_place, ["id"], IDS),
    ],
)
def test_hidden_features_stay_with_their_rows(run, fn, columns, rows):
    found = run(fn, columns)
    assert found["secret"].tolist() == [b"%d" % row for row in rows]
    assert found["words"].lengths.tolist() == list(rows)


@pytest.mark.parametrize(
    ("fn", "columns", "cause"),
    [
        (lambda b: {"id": b["id"][b["id"] >= 5] - 5}, ["id"], "5 rows for a batch of 10"),
        (lambda b: {"label": np.repeat(b["label"], 2)}, ["label"], "20 rows"),
        (lambda b: {"total": [b["id"].sum()]}, ["id"], "1 rows"),
        (lambda b: every(b, [1, 3]), ["id", "label", "words", "score", "secret"], "2 rows"),
        (lambda b: {"id": b["id"][::-1], "label": b["label"]}, ["id", "label"], "'id'.*order"),
        (lambda b: {"label": np.sort(b["label"])}, ["label"], "another order"),
        (sorted_in_place, ["label"], "another order"),
        (lambda b: every(plain(b), IDS[::-1]), ["id"], "another order"),
        (lambda b: {"id": b["id"][::-1].tolist()}, ["id"], "another order"),
        (lambda b: {"id": b["id"][::-1, np.newaxis].astype("float32")}, ["id"], "another order"),
        (lambda b: every(b, IDS[::-1]), ["words"], "another order"),
        (lambda b: every(b, IDS[::-1]), ["score"], "another order"),
        (lambda b: {"secret": list(b["secret"])[::-1]}, ["secret"], "another order"),
    ],
)
def test_moved_rows_are_refused(run, tmp_path, fn, columns, cause):
    with pytest.raises(tfrio.Error, match=f"{cause}.*return a mask or an index array"):
        run(fn, columns)
    assert not list(tmp_path.glob("*out*"))


@pytest.mark.parametrize(
    "fn", [lambda b: {"id": b["id"][::-1]}, lambda b: {"id": b["id"].values[::-1]}]
)
def test_moved_rows_are_refused_with_no_schema(path, tmp_path, fn):
    tfrio.write(path, {"id": IDS, "secret": IDS}, manifest=False)
    with pytest.raises(tfrio.Error, match="another order"):
        tfrio.transform(path, tmp_path / "out", fn, columns=["id"])


def test_features_outside_the_schema_are_hidden_too(path, tmp_path):
    tfrio.write(path, {"id": IDS, "secret": IDS}, manifest=False)
    source = tfrio.open(path, {"id": tfrio.Array("int64")})
    with pytest.raises(tfrio.Error, match="2 rows"):
        tfrio.transform(source, tmp_path / "out", lambda b: every(b, [4, 1]))


@pytest.mark.parametrize("rows", [IDS[::-1], [4, 4, 1]])
def test_a_function_that_sees_everything_may_move_rows(run, path, rows):
    assert_same(run(lambda b: every(b, rows), None), tfrio.open(path)[rows])


def test_any_rows_will_do_when_nothing_is_hidden(run):
    found = run(lambda b: {"total": [int(b["id"].sum())]}, None, batch_size=4)
    assert_same(found, {"total": np.int64([6, 22, 17])})


@pytest.mark.parametrize("nothing", [None, [], {"id": IDS[:0]}, np.zeros(5, bool)])
def test_a_batch_can_be_dropped(run, nothing):
    found = run(lambda b: nothing if b["id"][0] == 0 else b, ["id"], batch_size=5)
    assert found["id"].tolist() == [5, 6, 7, 8, 9]


def test_dropping_everything_leaves_the_schema(run, path):
    assert_same(run(lambda b: None, None), tfrio.open(path).take(0).read())


@pytest.mark.parametrize("returned", [np.ones(3, bool), [10], [0.5], "text", 3])
def test_other_results_are_refused(run, returned):
    with pytest.raises(tfrio.Error, match="fn return"):
        run(lambda b: returned, None)


def test_an_unknown_column_is_refused(run):
    with pytest.raises(tfrio.SchemaError, match="'absent'"):
        run(lambda b: b, ["absent"])
