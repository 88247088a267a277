"""What is saved is what the view reads, however the batches are grouped."""

import numpy as np
import pytest

import tfrio
from tests.support import assert_same, example, framed
from tests.transform.test_features import JPEGS
from tfrio import Array, Image


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.tfrecord"


def choose_all(batch):
    return np.arange(len(next(iter(batch.values()))))


def add_one(batch):
    return batch | {"new": 1}


every_result = pytest.mark.parametrize("fn", [dict, choose_all, add_one])


@every_result
@pytest.mark.parametrize("manifest", [True, False])
def test_features_that_the_view_leaves_out_are_dropped(path, out, fn, manifest):
    tfrio.write(path, {"email": ["a@b.c", "d@e.f"], "label": [0, 1]}, manifest=manifest)
    view = tfrio.open(path, columns=["label"])
    tfrio.transform(view, out, fn)
    assert b"a@b.c" not in out.read_bytes()
    assert tfrio.read(out)["label"].tolist() == [0, 1]
    with pytest.raises(tfrio.SchemaError, match="'email'"):
        tfrio.transform(view, out, fn, columns=["email"])


@every_result
def test_a_bad_record_is_skipped_even_if_the_function_does_not_see_why(path, out, fn):
    photos = [JPEGS[0], JPEGS[1][:-30], JPEGS[2]]
    tfrio.write(path, {"photo": photos, "id": [0, 1, 2]}, manifest=False)
    lost = []
    view = tfrio.open(path, {"photo": Image(), "id": Array("int64")}, on_error=lost.append)
    tfrio.transform(view, out, fn, columns=["id"])
    assert tfrio.read(out)["id"].tolist() == [0, 2]
    assert len(lost) == 1


@every_result
@pytest.mark.parametrize("columns", [None, ["id"]])
def test_values_are_stored_as_the_view_reads_them(path, out, fn, columns):
    data = {"photo": JPEGS, "id": np.arange(6), "x": np.ones((6, 2), np.uint8)}
    tfrio.write(path, data, {"photo": Image((8, 8, 3), "jpeg")})
    fields = {"photo": Image((4, 4, 3), resize="crop"), "x": Array("float32", (2,))}
    view = tfrio.open(path, fields | {"id": Array("int64")})
    tfrio.transform(view, out, fn, columns=columns)
    assert_same(tfrio.read(out, columns=list(data)), view.read())
    assert tfrio.open(out, {"photo": Image()}, manifest=False)[0]["photo"].shape == (4, 4, 3)


@every_result
@pytest.mark.parametrize("manifest", [True, False])
def test_the_manifest_describes_features_that_the_view_does_not_name(path, out, fn, manifest):
    tfrio.write(path, {"id": [0, 1], "other": [b"a", b"b"]}, manifest=manifest)
    tfrio.transform(tfrio.open(path, {"id": Array("int64")}), out, fn)
    assert tfrio.read(out)["other"].tolist() == [b"a", b"b"]


def test_a_new_column_replaces_a_feature_that_the_view_does_not_name(path, out):
    tfrio.write(path, {"id": [0, 1], "new": [b"a", b"b"]})
    tfrio.transform(tfrio.open(path, {"id": Array("int64")}), out, add_one)
    assert_same(tfrio.read(out), {"id": np.int64([0, 1]), "new": np.int64([1, 1])})


def test_appending_goes_by_the_output_and_not_by_the_source(path, out):
    tfrio.write(path, {"x": [1, 2]})
    for _ in range(2):
        tfrio.transform(path, out, lambda b: {"x": list(map(str, b["x"]))}, append=True)
    assert tfrio.read(out)["x"].tolist() == ["1", "2"] * 2


def test_a_misspelt_column_with_no_schema_is_refused(path, out):
    path.write_bytes(framed(example(id=[0]), example(id=[1], rare=[1])))
    tfrio.transform(path, out, dict, columns=["rare"], batch_size=1)
    with pytest.raises(tfrio.SchemaError, match="'rear'.*no record has it"):
        tfrio.transform(path, out, dict, columns=["rear"])


@pytest.mark.parametrize("columns", [None, ["id"]])
def test_batches_that_are_encoded_together_give_the_same_records(path, tmp_path, columns):
    tfrio.write(path, {"id": np.arange(100), "name": list(map(str, range(100)))})
    reused = np.zeros(3, np.int64)

    def fn(batch):
        number = batch["id"][0] // 3
        reused[:] = number
        if number % 11 == 5:
            return None if number == 5 else [2, 0]
        if number % 7 == 3:
            return {"id": batch["id"] + 1000}
        return batch | {"number": reused[: len(batch["id"])]}

    for name, atomic in (("together", True), ("apart", False)):
        tfrio.transform(path, tmp_path / name, fn, columns=columns, batch_size=3, atomic=atomic)
    assert (tmp_path / "together").read_bytes() == (tmp_path / "apart").read_bytes()
    assert tfrio.open(tmp_path / "together").schema == tfrio.open(tmp_path / "apart").schema
    assert tfrio.read(tmp_path / "together")["number"][:7].tolist() == [0, 0, 0, 1, 1, 1, 2]
