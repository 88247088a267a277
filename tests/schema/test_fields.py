"""Fields check their arguments, and schemas go to JSON and back."""

import json
import pickle

import numpy as np
import pytest

import tfrio
from tfrio import Array, Bytes, Image, Steps, Text
from tfrio.schema import from_json, to_json


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Array(str), "use Bytes or Text"),
        (lambda: Array("int65"), "not a numpy dtype"),
        (lambda: Array("datetime64"), "give the unit"),
        (lambda: Array("int64", (-1,)), "a dimension is"),
        (lambda: Array("int64", (), "zip"), "encoding must be"),
        (lambda: Array("complex64", (), "list"), "no list encoding"),
        (lambda: Array("datetime64[s]", (), "tensor"), "no tensors"),
        (lambda: Array("int8", (None, None), "raw"), 'encoding="tensor"'),
        (lambda: Array("int8", default=300), "does not fit"),
        (lambda: Array("int8", (2,), default=[1, 2, 3]), "does not fit"),
        (lambda: Array("int8", optional="yes"), "True or False"),
        (lambda: Bytes(encoding="raw"), "encoding must be"),
        (lambda: Text(default=b"a"), "must be str"),
        (lambda: Image((2, 2, 5)), "channels"),
        (lambda: Image(quality=50), "jpeg"),
        (lambda: Image(format="jpeg", dtype="uint16"), "uint8 only"),
        (lambda: Steps(Steps(Text())), "a step is"),
        (lambda: Steps(Text(key="a")), "give key= to Steps"),
        (lambda: Steps(Array("int64"), default=np.array(1)), "list of steps"),
    ],
)
def test_bad_arguments(make, complaint):
    with pytest.raises(tfrio.SchemaError, match=complaint):
        make()


@pytest.mark.parametrize("shape", [(2**20, 2**20), (1,) * 31])
def test_shapes_past_the_limits(shape):
    with pytest.raises(tfrio.LimitError):
        Array("uint8", shape)


def test_fields_are_immutable_values():
    field = Array(">i4", [2], default=(1, 2))
    assert field == Array(np.int32, 2, default=np.array([1, 2])) != Array("int32", 2)
    with pytest.raises(AttributeError):
        field.optional = True
    with pytest.raises(ValueError, match="read-only"):
        field.default[0] = 5


def test_json_is_strict_whatever_the_defaults():
    schema = {
        "nan": Array("float32", default=np.nan),
        "never": Array("datetime64[s]", default=np.datetime64("NaT", "s")),
        "no span": Array("timedelta64[s]", default=np.timedelta64("NaT", "s")),
        "false": Array("bool", default=False),
        "largest": Array("uint64", default=2**64 - 1),
        "nothing": Array("int8", (None, None), default=np.zeros((0, 2))),
        "files": Bytes(default=b"\xff\0", key=""),
        "photo": Image(format="JPG", quality=50.0),
    }
    text = to_json(schema)
    json.loads(text, parse_constant=pytest.fail)
    assert from_json(text) == schema


@pytest.mark.parametrize(
    "field", [3, {"type": "os.system"}, {"type": "array"}, {"type": "text", "shap": [1]}]
)
def test_bad_json_names_the_feature(field):
    with pytest.raises(tfrio.SchemaError) as caught:
        from_json(json.dumps({"x": field}))
    assert caught.value.feature == "x"


def test_schema_takes_the_path_of_json_or_of_a_manifest(path):
    schema = {"x": Array("uint8", (2,), "raw")}
    (schema_file := path.with_name("schema.json")).write_text(to_json(schema))
    tfrio.write(path, {"x": [[1, 2]]}, schema_file)
    for given in (schema_file, str(path.with_name(f"_{path.name}.json"))):
        assert tfrio.open(path, given, manifest=False).schema == schema


@pytest.mark.parametrize(
    "name", ["Error", "CorruptError", "TruncatedError", "FormatError", "SchemaError", "LimitError"]
)
def test_errors_pickle_and_can_be_built_from_a_message(name):
    kind = getattr(tfrio, name)
    error = pickle.loads(pickle.dumps(kind("why", path="a", record=0, offset=0, feature="x")))
    assert (type(error), str(error)) == (kind, "a: record 0 at byte 0: feature 'x': why")
    assert (str(kind("why")), kind("why").record, str(kind())) == ("why", None, "")


@pytest.mark.parametrize("name", tfrio.proto.__all__)
def test_messages_pickle(name):
    kind = getattr(tfrio.proto, name)
    message = kind.FromString(b"\xf8\x07\x01")
    assert pickle.loads(pickle.dumps((kind, message))) == (kind, message)


def test_wall_clock_is_kept_and_only_for_times():
    field = Array("datetime64[us]", wall_clock=True)
    assert repr(field) == 'Array("datetime64[us]", wall_clock=True)'
    assert tfrio.schema.from_json(tfrio.schema.to_json({"t": field})) == {"t": field}
    assert "wall_clock" not in tfrio.schema.to_json({"t": Array("datetime64[us]")})
    with pytest.raises(tfrio.SchemaError, match="wall_clock"):
        Array("int64", wall_clock=True)
