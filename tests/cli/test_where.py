"""`--where`."""

import json
import pickle

import numpy as np
import pytest

import tfrio
from tests.cli.running import refusal, run
from tfrio._read.conditions import keep_where

BIG = 2**53
COLUMNS = {
    "id": np.arange(4),
    "big": np.array([BIG, BIG + 1, -(2**63), 2**63 - 1]),
    "huge": np.array([0, 1, 2**64 - 2, 2**64 - 1], np.uint64),
    "score": np.array([0.1, 0, np.nan, np.inf], np.float32),
    "ok": np.array([True, False, True, False]),
    "when": np.array(["2020-01-01", "2020-01-01T12:00:00.5", "2021", "NaT"], "datetime64[ns]"),
    "income": ["<=50K", ">50K", "", "é"],
    "label": np.array([0, 1, 2, 1]),
    "digit": np.array([0, 1, 2, 2]),
    "pair": np.zeros((4, 2), np.int64),
}
CLASSES = {"label": ["cat", "dog", "eel"], "digit": ["1", "2", "10"]}


@pytest.fixture
def path(tmp_path):
    tfrio.write(tmp_path / "a.tfrecord", COLUMNS, class_names=CLASSES)
    return tmp_path / "a.tfrecord"


def find_ids(path, *flags, stdin=None):
    lines = run("cat", path, "--columns", "id", *flags, stdin=stdin).stdout.splitlines()
    return [np.ravel(json.loads(line)["id"]).item() for line in lines]


WITH_OR_WITHOUT_SCHEMA = {
    "id >= 2": [2, 3],
    "id==2": [2],
    "id<1.5": [0, 1],
    "id=1.5": [],
    "id>1e-999999999": [1, 2, 3],
    "id<1e999999999": [0, 1, 2, 3],
    f"big={BIG + 1}": [1],
    f"big>{BIG}.5": [1, 3],
    f"big<{2**63}": [0, 1, 2, 3],
    "score=0.1": [0],
    "score>0.1": [3],
    "score>1e300": [3],
    "score=1e-60": [],
    "score=nan": [2],
    "income=<=50K": [0],
    "income!=>50K": [0, 2, 3],
    'income=""': [2],
    "income>z": [3],
    "ok=1": [0, 2],
}
WITH_SCHEMA = {
    f"huge={2**64 - 1}": [3],
    "huge>-1": [0, 1, 2, 3],
    "ok=False": [1, 3],
    "when<9999-01-01": [0, 1, 2],
    "when!=2020-01-01": [1, 2],
    "when=2020-01-01 14:00:00.5+02:00": [1],
    "label=dog": [1, 3],
    "label>cat": [1, 2, 3],
    "label!=1": [0, 2],
    "digit=10": [2, 3],
    'digit="1"': [0],
    "digit=+1": [1],
}


@pytest.mark.parametrize(("condition", "ids"), (WITH_OR_WITHOUT_SCHEMA | WITH_SCHEMA).items())
def test_a_condition_keeps_its_records(path, condition, ids):
    assert find_ids(path, "--where", condition) == ids
    if condition in WITH_OR_WITHOUT_SCHEMA:
        assert find_ids(path, "--where", condition, "--no-manifest") == ids


@pytest.mark.parametrize("flags", [[], ["--no-manifest"], ["--no-manifest", "--schema", "auto"]])
def test_a_missing_value_never_passes(tmp_path, flags):
    path = tmp_path / "a.tfrecord"
    tfrio.write(path, [{"id": 0, "n": 1, "s": "a"}, {"id": 1}, {"id": 2, "n": 2, "s": "b"}])
    assert find_ids(path, "--where", "n!=1", *flags) == [2]
    assert find_ids(path, "--where", "s!=b", *flags) == [0]


def test_conditions_combine_on_every_command_and_on_a_pipe(path):
    flags = ["--where", "id>0", "--where", "ok=0"]
    assert run("count", path, *flags).stdout == "2\n"
    assert run("head", path, "-n", 1, "--columns", "id", *flags).stdout == '{"id": 1}\n'
    assert find_ids("-", *flags, stdin=path.read_bytes()) == [1, 3]
    shown = run("show", path, "-o", "-", "--where", "id>9", code=1)
    assert "no records to show" in shown.stderr


@pytest.mark.parametrize("condition", ["id", "=1", "id=", "id<>1", "id!1", ""])
def test_a_condition_that_does_not_parse_is_misuse(condition):
    assert "is not a condition" in run("count", "absent", "--where", condition, code=2).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["lable=1"], "'label'"),
        (["lable=1", "--no-manifest"], "no record has it"),
        (["label=cow"], "'cat', 'dog', 'eel'"),
        (["digit=1"], "in quotes"),
        (["id=1+1"], "give a number"),
        (["id=x", "--no-manifest"], "give a number"),
        (["pair=0"], "needs a scalar"),
        (["pair=0", "--no-manifest"], "needs a scalar"),
        (["when>2020-13-01"], "give a time"),
        (["ok=maybe"], "true or false"),
    ],
)
def test_a_condition_that_cannot_apply_is_refused(path, flags, words):
    assert words in refusal("count", path, "--where", *flags)


def test_the_view_pickles(path):
    view = tfrio.Dataset(keep_where(tfrio.open(path)._reader, ["label=dog"]))
    assert pickle.loads(pickle.dumps(view)).read()["id"].tolist() == [1, 3]
