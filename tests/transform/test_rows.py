"""Features that the function does not see follow the right rows, or the call fails."""

import random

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


def shifted_in_place(batch):
    batch["id"] *= -1
    batch["id"] += 9
    return batch


def edited_in_place(batch):
    batch["id"][batch["id"] > 5] = 0
    for row in IDS:
        batch["id"][row] += 1
    return batch


def shuffled(shuffle):
    def fn(batch):
        shuffle(batch["id"])
        return {"id": batch["id"] / 3}

    return fn


def sorted_in_place(batch):
    batch["label"].sort()
    return batch


@pytest.mark.parametrize(
    ("fn", "columns", "rows"),
    [
        (lambda b: b["id"] > 6, ["id"], [7, 8, 9]),
        (lambda b: [3, 3, -1], ["id"], [3, 3, 9]),
        (lambda b: b["score"] >= 0, ["score"], [0, 3, 6, 9]),
        (lambda b: every(b, b["label"] == 1), ["label"], [1, 3, 5, 7, 9]),
        (lambda b: every(b, slice(2, 4)), ["label"], [2, 3]),
        (lambda b: every(b, [2, 2, 0]), ["label"], [2, 2, 0]),
        (lambda b: every(b, [4, 1]), ["words"], [4, 1]),
        (lambda b: every(b, [4, 1]), ["score"], [4, 1]),
        (lambda b: {"id": b["id"][::-1]}, ["id"], IDS[::-1]),
        (lambda b: {"id": 9 - b["id"]}, ["id"], IDS),
        (shifted_in_place, ["id"], IDS),
        (lambda b: {"id": b["id"][b["id"] >= 5] - 5}, ["id"], [5, 6, 7, 8, 9]),
        (lambda b: {"half": b["id"][7:].astype("float32") / 2}, ["id"], [7, 8, 9]),
        (lambda b: {"label": np.where(b["label"], 0, 1)}, ["label"], IDS),
        (lambda b: {}, ["id"], IDS),
        (lambda b: {"label": np.take(b["label"], IDS // 2)}, ["label"], IDS // 2),
        (lambda b: {"label": np.repeat(b["label"], 2, 0)}, ["label"], IDS.repeat(2)),
        (lambda b: {"id": np.round(b["id"][::-1] / 3, 1)}, ["id"], IDS[::-1]),
        (lambda b: {"id": b["id"][::-1].copy() / 3}, ["id"], IDS[::-1]),
        (lambda b: {"y": b["id"][::-1].reshape(-1, 1).sum(axis=1)}, ["id"], IDS[::-1]),
        (lambda b: {"id": np.where((x := b["id"][::-1]) > 4, x, 0)}, ["id"], IDS[::-1]),
        (lambda b: {"id": b["id"] - np.median(b["id"][b["id"] > 3])}, ["id"], IDS),
        (lambda b: {"id": np.array([b["id"][i] * 3 for i in IDS])}, ["id"], IDS),
        (lambda b: {"id": np.array([20, 30])[b["id"] % 2]}, ["id"], IDS),
        (lambda b: {"score": b["score"][::-1].filled(-1)}, ["score"], IDS[::-1]),
        (lambda b: b | {"words": (w := b["words"][::-1]), "y": w.lengths}, ["words"], IDS[::-1]),
        (edited_in_place, ["id"], IDS),
    ],
)
def test_hidden_features_follow_their_rows(run, fn, columns, rows):
    found = run(fn, columns)
    assert found["secret"].tolist() == [b"%d" % row for row in rows]
    assert found["words"].lengths.tolist() == list(rows)


@pytest.mark.parametrize(
    ("fn", "columns"),
    [
        (lambda b: every(plain(b), [1, 3]), ["label"]),
        (lambda b: {"id": [i - 5 for i in b["id"].tolist() if i >= 5]}, ["id"]),
        (lambda b: {"id": b["id"][::-1], "label": b["label"]}, ["id", "label"]),
        (lambda b: {"id": b["id"][:3], "label": b["label"][3:6]}, ["id", "label"]),
        (lambda b: {"label": np.sort(b["label"])}, ["label"]),
        (sorted_in_place, ["label"]),
        (lambda b: {"total": [b["id"].sum()]}, ["id"]),
    ],
)
def test_doubtful_rows_are_refused(run, tmp_path, fn, columns):
    with pytest.raises(tfrio.Error, match="not clear which is which.*return a mask"):
        run(fn, columns)
    assert not list(tmp_path.glob("*out*"))


@pytest.mark.parametrize(
    "fn",
    [
        lambda b: every(plain(b), IDS[::-1]),
        lambda b: every(plain(b), IDS // 2),
        lambda b: {"y": np.random.default_rng(0).permutation(b["id"])},
        lambda b: {"id": np.sort(-b["id"]) / 3},
        lambda b: {"id": np.asarray(b["id"][::-1]) / 3},
        lambda b: {"id": np.asarray(b["id"])[np.argsort(-b["id"])] / 3},
        lambda b: {"id": np.roll(b["id"], 1) / 3},
        lambda b: {"id": [b["id"][row] / 3 for row in IDS[::-1]]},
        shuffled(np.random.default_rng(0).shuffle),
        shuffled(random.Random(0).shuffle),
        shuffled(lambda column: np.random.default_rng(0).shuffle(np.asarray(column))),
    ],
)
def test_pairing_by_position_after_a_reordering_is_warned_of(run, fn):
    with pytest.warns(UserWarning, match="by position.*return an index array") as caught:
        found = run(fn, ["id"])
    assert sum("by position" in str(warning.message) for warning in caught) == 1
    assert found["secret"].tolist() == [b"%d" % row for row in IDS]


def test_the_warning_comes_once_for_all_batches(run):
    with pytest.warns(UserWarning, match="by position") as caught:
        run(lambda b: {"id": np.asarray(b["id"][::-1]) / 3}, ["id"], batch_size=2)
    assert sum("by position" in str(warning.message) for warning in caught) == 1


@pytest.mark.filterwarnings("ignore:.*by position")
@pytest.mark.parametrize("size", range(1, 11))
def test_a_lookup_table_works_at_any_batch_size(run, size):
    found = run(lambda b: {"label": np.array([1, 0])[b["label"]]}, ["label"], batch_size=size)
    assert (found["label"] == 1 - found["id"] % 2).all()


def test_a_file_with_no_schema_is_followed_through_its_values(path, tmp_path):
    tfrio.write(path, {"id": IDS, "secret": IDS}, manifest=False)
    for fn in (lambda b: {"y": b["id"].values[::-1]}, lambda b: {"y": b["id"][::-1].to_padded(0)}):
        tfrio.transform(path, tmp_path / "out", fn, columns=["id"], workers=1)
        found = tfrio.read(tmp_path / "out")
        assert found["y"].ravel().tolist() == found["secret"].tolist() == IDS[::-1].tolist()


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
