"""Records that are not Examples: their fields by number, and `--message`."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrio
from tests.cli.running import run
from tests.support import example, framed
from tfrio import proto
from tfrio._example.images import encode_image
from tfrio._example.proto_bytes import header

JPEG = encode_image(np.zeros((2, 3, 3), np.uint8), "jpeg")


def field(number, content):
    return header(number << 3 | 2, len(content)) + content


def find_fields(*payloads):
    other = json.loads(run("inspect", "-", "--json", stdin=framed(*payloads)).stdout)["other"]
    return other and other["fields"]


def head(*payloads):
    return json.loads(run("head", "-", "-n", 1, stdin=framed(*payloads)).stdout)


def test_nested_text_images_and_examples():
    record = field(3, field(1, b"front") + field(2, JPEG)) + b"\x20\x07"
    record += b"".join(field(5, example(score=[n])) for n in range(5))
    fields = find_fields(record, record)
    looks = {path: found["looks_like"] for path, found in fields.items()}
    assert looks == {
        "3": ["protobuf"],
        "3.1": ["text"],
        "3.2": ["JPEG"],
        "4": ["integer"],
        "5": ["Example"],
    }
    assert (fields["5"]["most_repeats"], fields["5"]["features"]["score"]["range"]) == (5, [0, 4])
    assert "\nscore " in run("inspect", "-", stdin=framed(record)).stdout
    assert head(record)["$payload"] == {
        "3": {"1": "front", "2": f"<JPEG 3x2 RGB, {len(JPEG)} bytes>"},
        "4": 7,
        "5": [*({"$example": {"score": [n]}} for n in range(3)), "... 2 more"],
    }


def test_depth_and_work_are_bounded():
    deep = b"\x08\x01"
    for _ in range(2000):
        deep = field(3, deep)
    assert list(find_fields(deep))[-1] == ".".join("3" * 8)
    assert head(b"\x28\x01" * 200_000)["$payload"].startswith("<unread")


@given(st.binary(max_size=12))
def test_any_bytes_can_be_shown(content):
    record = field(3, content)
    assert "3" in find_fields(record) and "3" in head(record)["$payload"]


def test_a_class_gives_protobufs_json(path):
    tfrio.write(path, [proto.Event(wall_time=1.5, step=n).SerializeToString() for n in (1, 2)])
    flags = ["--message", "tfrio.proto:Event"]
    lines = run("cat", path, *flags).stdout.splitlines()
    assert list(map(json.loads, lines)) == [{"wallTime": 1.5, "step": s} for s in "12"]
    assert run("head", path, "-n", 1, *flags).stdout.splitlines() == lines[:1]
    assert tfrio.open(path, {"e": tfrio.Message(proto.Event)}).describe()["records"] == 2


def test_a_class_in_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "local_pb2.py").write_text("from google.protobuf.timestamp_pb2 import Timestamp")
    monkeypatch.chdir(tmp_path)
    command = ["cat", "-", "--message", "local_pb2:Timestamp"]
    result = run(*command, stdin=framed(b"\x08\x01\x28\x01"))
    assert result.stdout == '"1970-01-01T00:00:01Z"\n' and "left out of 1" in result.stderr
    for bad in (b"\xff", b"\x08" + b"\xff" * 8 + b"\x01"):
        assert "record 1" in run(*command, stdin=framed(b"", bad), code=1).stderr


@pytest.mark.parametrize("name", ["Event", "no_such_module:A", "tfrio.proto:No", "json:loads"])
def test_a_name_that_is_not_a_class_is_misuse(name):
    assert "--message" in run("cat", "absent", "--message", name, code=2).stderr
