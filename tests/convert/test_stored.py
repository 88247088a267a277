"""What earlier versions of `convert` wrote still converts back. Never write these files again.

stored/0.1.0 holds `samples.write_everything`, and some records with no schema, as that release
converted them. stored/class_names holds the first files with class names in them. The Parquet files
are tested in tests/extras/arrow.
"""

import pytest

import tfrio
from tests.convert.samples import STORED, payloads, rows
from tfrio.convert import convert

FIRST = STORED / "0.1.0"


def test_npz(path):
    convert(FIRST / "everything.npz", path, schema={"wide": tfrio.Array("float64")})
    assert payloads(path) == payloads(FIRST / "everything.tfrecord")


def test_json_lines_with_the_schema(path):
    convert(FIRST / "everything.jsonl", path, schema=FIRST / "_everything.tfrecord.json")
    assert payloads(path) == payloads(FIRST / "everything.tfrecord")


def test_json_lines_alone(path):
    with pytest.warns(UserWarning, match="float64 'wide'"):
        convert(FIRST / "everything.jsonl", path)
    assert payloads(path) == payloads(FIRST / "from_jsonl.tfrecord")


@pytest.mark.parametrize("name", ["foreign.jsonl", "foreign.npz", "other_messages.jsonl"])
def test_records_that_had_no_schema(path, name):
    convert(FIRST / name, path)
    assert payloads(path) == payloads((FIRST / name).with_suffix(".tfrecord"))


def test_class_names_in_npz(path):
    convert(STORED / "class_names" / "labelled.npz", path)
    assert rows(path) == [{"y": 1}, {"y": 0}]
    assert tfrio.open(path).class_names == {"y": ["cat", "dög"]}
