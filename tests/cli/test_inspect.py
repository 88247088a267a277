import gzip
import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrio
from tests.cli.running import run
from tests.support import example, framed
from tfrio import proto
from tfrio._example.images import encode_image
from tfrio._example.tensors import encode_tensor

PIXELS = np.zeros((2, 3, 3), np.uint8)


def summary_of(*payloads):
    return json.loads(run("inspect", "-", "--json", stdin=framed(*payloads)).stdout)


def sequence(*steps):
    message = proto.SequenceExample()
    for values in steps:
        feature = proto.Example.FromString(example(s=values)).features.feature["s"]
        message.feature_lists.feature_list["s"].feature.append(feature)
    return message.SerializeToString()


def test_the_table(tmp_path):
    records = [example(n=[1, 5], word=[b"cat"]), example(n=[-2], f=[0.1, float("nan")])]
    (tmp_path / "a.gz").write_bytes(content := gzip.compress(framed(*records)))
    assert run("inspect", tmp_path / "a.gz").stdout.splitlines() == [
        f"files        {tmp_path / 'a.gz'}",
        "compression  gzip",
        f"size         {len(content)} bytes",
        f"records      2 (Example), {len(records[0])} to {len(records[1])} bytes each",
        "",
        "feature  kind   length  missing  range               mean   std    content",
        "f        float  2       50.0%    0.1 (1 not finite)  0.1    0",
        "n        int64  1 to 2  0%       -2 to 5             1.333  2.867",
        'word     bytes  1       50.0%                                      text, 3 B, e.g. "cat"',
    ]


def test_shards_and_the_manifests_fields(path):
    tfrio.write(path, {"x": np.arange(-4, 6, dtype=np.int16).reshape(5, 2)}, shards=2)
    summary = json.loads(run("inspect", path, "--json").stdout)
    assert (summary["records"], [file["records"] for file in summary["files"]]) == (5, [3, 2])
    assert summary["bytes"] == sum(file.stat().st_size for file in path.parent.glob("data*"))
    x = summary["features"]["x"]
    assert (x["field"], x["range"]) == ('Array("int16", (2,), encoding="raw")', [-4, 5])


def test_manifests_that_disagree_only_lose_their_fields(tmp_path):
    tfrio.write(tmp_path / "a", {"x": np.arange(2)})
    tfrio.write(tmp_path / "b", {"x": np.ones(2, np.float32)})
    result = run("inspect", tmp_path / "a", tmp_path / "b")
    assert "disagree" in result.stderr and "mixed: int64, float" in result.stdout


@pytest.mark.parametrize(
    ("value", "name", "sample"),
    [
        (encode_image(PIXELS, "png"), "PNG", "3x2 RGB"),
        (encode_image(PIXELS, "jpeg"), "JPEG", "3x2 RGB"),
        (encode_tensor(PIXELS), "tensor", "uint8 (2, 3, 3)"),
        (b"RIFF\0\0\0\0WAVEfmt ", "WAV", None),
        (b"BMW and others", "text", '"BMW and others"'),
        (("a" + "é" * 3000).encode(), "text", '"a' + "é" * 29 + '..."'),
        (b"caf\xe9", "binary", "636166e9"),
        (b"\0\0\0\x18ftypheic", "HEIF", None),
        (b"\0\0\0\x18ftypisom", "MP4", None),
        (b"II*\0\x08\0\0\0", "TIFF", None),
        (b"P1 2 pieces", "text", '"P1 2 pieces"'),
    ],
    ids=range(11),
)
def test_what_bytes_look_like(value, name, sample):
    x = summary_of(example(x=[value]))["features"]["x"]
    assert (x["looks_like"], x["sample"], x["value_bytes"]) == ([name], sample, [len(value)] * 2)


def test_one_png_among_many_jpegs_is_seen():
    jpegs = [example(x=[encode_image(PIXELS, "jpeg")])] * 200
    summary = summary_of(*jpegs, example(x=[encode_image(PIXELS, "png")]), *jpegs)
    assert summary["features"]["x"]["looks_like"] == ["JPEG", "PNG"]


def test_an_empty_file(path):
    path.touch()
    assert "records      0" in run("inspect", path).stdout
    assert (summary_of()["records"], summary_of()["features"]) == (0, {})


def test_other_messages_are_described_beside_examples():
    payloads = [b"\x28\x01", example(x=[3]), b"\x28\x02"]
    summary = summary_of(*payloads)
    assert summary["messages"] == {"Example": 1, "other": 2}
    assert (summary["other"]["looks_like"], summary["other"]["sample"]) == (
        ["protobuf"],
        "fields 5",
    )
    assert summary["features"]["x"]["missing"] == 0
    assert "not an Example" in run("inspect", "-", stdin=framed(*payloads)).stdout


def test_feature_lists():
    summary = summary_of(sequence([5], [6, 7, 8]), sequence([1]), example(s=[b"context"]))
    assert summary["messages"] == {"Example": 1, "SequenceExample": 2}
    steps = summary["features"]["s/steps"]
    assert (steps["steps"], steps["lengths"], steps["range"]) == ([1, 2], [1, 3], [1, 8])


def test_steps_of_mixed_kinds():
    s = summary_of(sequence([5]), sequence([0.5]), sequence([1], [b"a"]))["features"]["s"]
    assert (s["kind"], s["kinds"]) == ("mixed", {"int64": 2, "float": 1, "bytes": 1})


def test_records_that_share_no_keys():
    summary = summary_of(*(example(**{f"k{n}": [n]}) for n in range(1100)))
    assert sorted(feature["range"][0] for feature in summary["features"].values()) == [*range(1100)]


LISTS = st.one_of(
    st.lists(values, max_size=4)
    for values in (
        st.integers(-(2**63), 2**63 - 1),
        st.integers(-99, 99).map(lambda n: n / 4),
        st.binary(max_size=4),
    )
)


@given(st.lists(st.dictionaries(st.sampled_from("abc"), LISTS), max_size=12))
def test_figures_agree_with_plain_python(records):
    features = summary_of(*(example(**record) for record in records))["features"]
    assert features.keys() == {key for record in records for key in record}
    for key, found in features.items():
        rows = [record[key] for record in records if key in record]
        numbers = [value for row in rows for value in row if not isinstance(value, bytes)]
        assert found["missing"] == (len(records) - len(rows)) / len(records)
        assert found["lengths"] == [min(map(len, rows)), max(map(len, rows))]
        assert found["range"] == ([min(numbers), max(numbers)] if numbers else None)
        assert sum(found["kinds"].values()) == len(rows)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_file(path):
    block = framed(example(x=[bytes(100_000)], n=[1])) * 100
    with path.open("wb") as file:
        file.writelines([block] * 15)
    tracemalloc.start()
    try:
        assert "1,500" in run("inspect", path).stdout
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 2
