import base64
import json

import numpy as np

import tfrio
from tests.cli.running import run
from tests.support import example, framed


def lines(*arguments):
    return [json.loads(line) for line in run(*arguments).stdout.splitlines()]


def test_cat_keeps_every_value(path):
    binary, many = b"\xff\xfe\x00\x80", list(range(500))
    path.write_bytes(framed(example(b=[binary], n=[2**63 - 1], many=many), example(n=[1])))
    tagged = {"$base64": base64.b64encode(binary).decode()}
    assert lines("cat", path) == [{"b": [tagged], "many": many, "n": [2**63 - 1]}, {"n": [1]}]
    assert lines("cat", path, "--columns", "n") == [{"n": [2**63 - 1]}, {"n": [1]}]


def test_a_schema_file_gives_dtypes_and_shapes(path, tmp_path):
    path.write_bytes(framed(example(x=[b"\1\2\3\4"])))
    (tmp_path / "s.json").write_text(tfrio.schema.to_json({"x": tfrio.Array("uint8", (2, 2))}))
    assert lines("cat", path, "--schema", tmp_path / "s.json") == [{"x": [[1, 2], [3, 4]]}]


def test_head_stops_at_n(path):
    tfrio.write(path, {"x": np.arange(20)})
    assert lines("head", path) == [{"x": x} for x in range(10)]
    assert lines("head", "-n", 2, path) == [{"x": 0}, {"x": 1}]
    assert lines("head", "-n", 0, path) == []


def test_head_shortens_and_says_by_how_much(path):
    record = {"ids": np.arange(1000), "text": "a" * 100, "f": np.float32(0.1), "b": b"\xff" * 99}
    tfrio.write(path, [{**record, "image": np.zeros((2, 3, 3), "u1")}], {"image": tfrio.Image()})
    [line] = lines("head", path)
    *ids, rest = line["ids"]
    assert (ids, rest) == (list(range(len(ids))), f"... {1000 - len(ids)} more") and len(ids) < 30
    assert line["text"] == "a" * 60 + "... 40 more"
    assert line["f"] == 0.1
    assert line["b"] == "<binary ffffffffffffffff..., 99 bytes>"
    assert line["image"].startswith("<PNG 3x2 RGB, ")


def test_head_describes_other_messages(path):
    path.write_bytes(framed(b"\x28\x01", b"plain words"))
    assert [line["$payload"] for line in lines("head", path)] == [
        {"5": 1},
        "plain words",
    ]
