"""open(source, "auto")."""

import gzip
import io
import json
import pickle

import numpy as np
import pytest

import tfrio
from tests.cli.running import refusal, run
from tests.support import example, framed
from tfrio import Array, Text
from tfrio._example.images import encode_image
from tfrio._read import auto
from tfrio.schema import from_json, to_json

USUAL = example(word=[b"a" * 1000], **{"group/n": [1]})
LATE = {
    "new": example(word=[b"a"], new=[1], **{"group/n": [1]}),
    "word": example(word=[b"\xff"], **{"group/n": [1]}),
    "group/n": example(word=[b"a"]),
}
COUNT = 6000  # more than a block


class Pipe(io.BytesIO):
    def seekable(self):
        return False


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def samples(monkeypatch):
    """Every dataset counts as large, so "auto" looks at the first block of each file."""
    monkeypatch.setattr(auto, "MOST_BYTES", 1)
    monkeypatch.setattr(auto, "SAMPLE_BYTES", 1)


def ending_with(path, record):
    path.write_bytes(framed(USUAL) * COUNT + framed(record))
    return path


def test_a_manifest_comes_before_inference(path):
    tfrio.write(path, {"x": np.full((1, 2), 97, np.uint8)})
    assert tfrio.read(path, "auto")["x"].tolist() == [[97, 97]]


def test_a_schema_file_named_auto_needs_its_folder(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path.write_bytes(framed(example(x=[1])))
    (tmp_path / "auto").write_text(to_json({"x": Array("int8")}))
    assert tfrio.read(path, "auto")["x"].dtype == np.int64
    assert tfrio.read(path, "./auto")["x"].dtype == np.int8


def test_every_record_of_a_small_dataset_is_seen(path):
    schema = tfrio.open(ending_with(path, LATE["new"]), "auto").schema
    assert schema["new"] == Array("int64", optional=True)


@pytest.mark.parametrize("feature", LATE)
def test_a_late_surprise_is_an_error_whose_advice_works(feature, path, samples):
    dataset = tfrio.open(ending_with(path, LATE[feature]), "auto")
    with pytest.raises(tfrio.SchemaError, match=r"infer_schema\(source, content=True\)") as caught:
        dataset.read()
    assert (caught.value.record, caught.value.feature) == (COUNT, feature)
    assert len(tfrio.read(path, tfrio.infer_schema(path, content=True))[feature]) == COUNT + 1


WAYS = {
    "one record": lambda ds: ds[-1],
    "indices": lambda ds: ds[[0, COUNT]],
    "iterating": lambda ds: list(ds.skip(COUNT)),
    "batches": lambda ds: list(ds.shuffle(0).batches(500)),
    "pickled": lambda ds: pickle.loads(pickle.dumps(ds))[-1],
    "splits": lambda ds: ds.splits(1 << 20)[-1].read(),
    "transformed": lambda ds: tfrio.transform(ds, io.BytesIO(), dict, workers=1),
    "filtered": lambda ds: ds.filter(lambda b: b["group/n"] > 0, columns=["group/n"]).read(),
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_no_way_of_reading_drops_a_late_feature(way, path, samples):
    with pytest.raises(tfrio.SchemaError, match="'new'"):
        way(tfrio.open(ending_with(path, LATE["new"]), "auto"))


@pytest.mark.parametrize("dest", ["out.jsonl", "out.csv", "out.npz"])
def test_no_conversion_drops_a_late_feature(dest, path, samples):
    line = refusal("convert", ending_with(path, LATE["new"]), dest, "--schema", "auto")
    assert "'new'" in line and "--schema auto --limit all" in line


def test_the_commands_advice_works(path, samples):
    ending_with(path, LATE["new"])
    assert "new" not in from_json(run("schema", path, "--schema", "auto").stdout)
    assert "new" in from_json(run("schema", path, "--schema", "auto", "--limit", "all").stdout)


def test_a_late_feature_matters_only_if_columns_select_it(path, samples):
    ending_with(path, example(word=[b"a"], new=[1], **{"group/n": [1], "group/m": [2]}))
    assert len(tfrio.read(path, "auto", columns=["word", "group/n"])["word"]) == COUNT + 1
    with pytest.raises(tfrio.SchemaError, match="'group/m'"):
        tfrio.read(path, "auto", columns=["group"])
    with pytest.raises(tfrio.SchemaError, match="infer from every record"):
        tfrio.open(path, "auto", columns=["new"])


def test_the_sample_is_spread_over_the_files_and_fixes_no_image_size(tmp_path, samples):
    png = encode_image(np.zeros((2, 2, 3), np.uint8), "png")
    for n in range(100):
        record = example(image=[png], **({"last": [1]} if n == 99 else {}))
        (tmp_path / f"part-{n}").write_bytes(framed(record))
    schema = tfrio.open(tmp_path, "auto").schema
    assert schema == {"image": tfrio.Image(), "last": Array("int64", optional=True)}


@pytest.mark.parametrize("pack", [bytes, lambda content: gzip.compress(content, 1)])
@pytest.mark.parametrize("is_large", [False, True])
def test_a_pipe_loses_no_record_to_inference(pack, is_large, request):
    if is_large:
        request.getfixturevalue("samples")
    columns = tfrio.read(Pipe(pack(framed(USUAL) * COUNT)), "auto")
    assert columns["word"].tolist() == ["a" * 1000] * COUNT


def test_each_loss_is_reported_once(path):
    path.write_bytes(
        framed(example(x=[1]), example(x=[b"a"]), b"\x28\x01", example(x=[2]), b"")[:-1]
    )
    losses = []
    assert tfrio.read(path, "auto", on_error=losses.append)["x"].tolist() == [1, 2]
    assert len(losses) == 3


def test_a_feature_that_changes_kind_can_be_left_out(path):
    path.write_bytes(framed(example(x=[1], y=[b"a"]), example(x=[b"a"], y=[b"b"])))
    with pytest.raises(tfrio.SchemaError, match="columns=") as caught:
        tfrio.open(path, "auto")
    assert (caught.value.record, caught.value.feature) == (1, "x")
    assert tfrio.open(path, "auto", columns=["y"]).schema == {"y": Text()}


@pytest.mark.parametrize("schema", [None, "auto"])
@pytest.mark.parametrize("has_manifest", [True, False])
def test_a_misspelt_column_gets_the_nearest_keys(schema, has_manifest, path):
    tfrio.write(path, {"label": [1], "image": [2]}, manifest=has_manifest)
    with pytest.raises(tfrio.SchemaError, match="nearest key that exists is 'label'"):
        tfrio.open(path, schema, columns=["lable"])[0]


def test_the_schema_command_refuses_a_misspelt_column(path):
    path.write_bytes(framed(example(label=[1])))
    assert "exists is 'label'" in refusal("schema", path, "--columns", "lable")


def test_a_name_selects_the_features_under_it(path):
    tfrio.write(path, {"a/x": [1], "a/y/z": [2], "ab": [3]})
    for manifest in (True, False):
        assert list(tfrio.read(path, "auto", columns=["a"], manifest=manifest)) == ["a/x", "a/y/z"]


def test_a_feature_comes_before_the_group_of_its_name(path):
    path.write_bytes(framed(example(**{"a": [1], "a/b": [2]})))
    assert list(tfrio.infer_schema(tfrio.open(path, columns=["a"]))) == ["a"]
    assert list(tfrio.read(path, "auto", columns=["a"])) == ["a"]


def test_the_commands_take_auto(path):
    path.write_bytes(framed(example(word=[b"cat"]), example()))
    flag = ["--schema", "auto"]
    assert json.loads(run("cat", path, *flag).stdout.splitlines()[0]) == {"word": "cat"}
    assert run("head", "-", *flag, stdin=path.read_bytes()).stdout.startswith('{"word": "cat"}')
    assert "Text(optional=True)" in run("inspect", path, *flag).stdout
    assert "Text(optional=True)" in run("schema", path, *flag, "--format", "python").stdout
    assert run("count", path, *flag).stdout == "2\n"
