"""Half of a surrogate pair is not text. Wherever it comes from, it gets one of tfrio's errors."""

import json

import pytest

import tfrio
from tfrio import Array, Bytes, Text
from tfrio._limits import parse_json

HALVES = pytest.mark.parametrize("half", ["\ud800", "\udc80"], ids=ascii)


@HALVES
def test_in_a_schemas_json(half):
    for document in [
        {half: {"type": "text"}},
        {"x": {"type": "text", "key": half}},
        {"x": {"type": "text", "default": half}},
        {"x": {"type": "text", "shape": [half]}},
    ]:
        with pytest.raises(tfrio.Error, match="valid Unicode"):
            tfrio.schema.from_json(json.dumps(document))


def test_json_keeps_whole_pairs_and_the_bytes_of_file_names():
    document = {"\U0001f600": [{"name": "caf\udce9.tfrecord"}]}
    assert parse_json(json.dumps(document)) == document
    with pytest.raises(tfrio.FormatError, match=r"a\.json.*valid Unicode"):
        parse_json(json.dumps({"class_names": {"label": ["\ud800"]}}), "a.json")


@HALVES
def test_in_python(path, half):
    tfrio.write(path, {"x": range(20)})
    for call in [
        lambda: Bytes(default=half),
        lambda: Array("int64", key=half),
        lambda: tfrio.read(path, {half: Text(optional=True)}),
        lambda: tfrio.read(path, columns=[half]),
        lambda: tfrio.read(path, columns=[half], manifest=False),
        lambda: tfrio.write(path, {half: [1]}),
        lambda: tfrio.write(path, [{"x": {half: 1}}]),
        lambda: tfrio.write(path, {"x": ["a", half]}),
        lambda: tfrio.write(path, [{"x": ["a"]}, {"x": [half]}]),
    ]:
        with pytest.raises(tfrio.SchemaError):
            call()
