import gzip
import io
import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrio
from tests.convert.samples import SCHEMA, payloads, rows, write_everything
from tests.support import assert_same, example, framed
from tfrio import Array, Bytes, Steps, Text, proto
from tfrio.convert import _files, _table, convert, jsonl_lines
from tfrio.convert._jsonl.parsing import parse_each, parse_together


@pytest.fixture
def load(tmp_path, path, monkeypatch):
    monkeypatch.setattr(_table, "TEXT_CHUNK_BYTES", 1)  # so that every row is a late one

    def load(*lines, **options):
        (tmp_path / "a.jsonl").write_text("\n".join(lines), encoding="utf-8")
        convert(tmp_path / "a.jsonl", path, **options)
        return tfrio.open(path)

    return load


def through_a_pipe(content):
    lines = "\n".join(jsonl_lines(tfrio.open(io.BytesIO(content))))
    convert(io.BytesIO(lines.encode()), back := io.BytesIO(), from_format="jsonl")
    return back.getvalue()


def test_lines_are_strict_json_and_safe_to_print(path):
    lines = list(jsonl_lines(tfrio.open(write_everything(path))))
    assert all(line.isprintable() for line in lines)
    first = json.loads(lines[0], parse_constant=pytest.fail)
    assert first["blob"] == {"$base64": "//4AgA=="}
    assert first["narrow"] == [0.10000000149011612, {"$float": "NaN"}, {"$float": "Infinity"}]
    assert (first["tokens"], first["gappy"], first["id"]) == ([], None, 2**63 - 1)


def test_every_value_comes_back_with_no_side_file(load, tmp_path):
    source = write_everything(tmp_path / "all.tfrecord")
    with pytest.warns(UserWarning, match="float64 'wide'"):
        found = load(*jsonl_lines(tfrio.open(source))).read()
    expected = tfrio.read(source)
    widened = {"half": "f4", "pixels": "i8", "gappy": "i8"}
    expected |= {name: expected[name].astype(dtype) for name, dtype in widened.items()}
    assert [row is None or row.tolist() for row in found.pop("grid")] == [[[1, 1]], True, [[]] * 3]
    assert_same(found, {name: expected[name] for name in SCHEMA if name != "grid"})


def test_the_schema_gives_back_the_very_records(load, tmp_path):
    source = write_everything(tmp_path / "all.tfrecord")
    back = load(*jsonl_lines(tfrio.open(source)), schema=tmp_path / "_all.tfrecord.json")
    assert list(back.records()) == payloads(source)


FEATURES = {
    "i": st.lists(st.integers(-(2**63), 2**63 - 1), max_size=3),
    "f": st.lists(st.floats(width=32, allow_nan=False), max_size=3),
    "b": st.lists(st.binary(max_size=3), max_size=3),
}


@given(
    st.lists(
        st.tuples(
            st.fixed_dictionaries({}, optional=FEATURES),
            st.fixed_dictionaries(
                {}, optional={k: st.lists(v, min_size=1, max_size=2) for k, v in FEATURES.items()}
            ),
        ),
        max_size=4,
    )
)
def test_records_with_no_schema_come_back_exactly(records):
    def fill(feature, key, values):
        target = getattr(feature, {"i": "int64_list", "f": "float_list", "b": "bytes_list"}[key])
        target.SetInParent()
        target.value.extend(values)

    messages = []
    for features, lists in records:
        messages.append(message := proto.SequenceExample())
        message.context.SetInParent()
        for key, values in features.items():
            fill(message.context.feature[key], key, values)
        for key, steps in lists.items():
            for values in steps:
                fill(message.feature_lists.feature_list[key].feature.add(), key, values)
    back = through_a_pipe(framed(*(message.SerializeToString() for message in messages)))
    assert list(map(proto.SequenceExample.FromString, payloads(io.BytesIO(back)))) == messages


def test_other_messages_come_back_untouched():
    content = framed(b"\x28\x01", b"text", b"")
    assert through_a_pipe(content) == content


def test_feature_lists_of_times_and_of_nothing_keep_their_kind(load, tmp_path):
    schema = {"t": Steps(Array("timedelta64[s]")), "e": Steps(Array("float32", (2,)))}
    tfrio.write(tmp_path / "a", [{"t": np.array([1, 2], "m8[s]"), "e": []}], schema)
    assert_same(load(*jsonl_lines(tfrio.open(tmp_path / "a"))).read(), tfrio.read(tmp_path / "a"))


@pytest.mark.parametrize(("shape", "dtype"), [((2, 3, 3), "uint8"), ((2, 3, 1), "uint16")])
def test_images_come_back_as_the_same_pixels(load, tmp_path, shape, dtype):
    pixels = {"x": np.full((4, *shape), 200, dtype)}
    tfrio.write(tmp_path / "a", pixels, {"x": tfrio.Image(shape, dtype=dtype)})
    assert_same(load(*jsonl_lines(tfrio.open(tmp_path / "a"))).read(), pixels)


def test_whole_floats_stay_floats():
    content = framed(example(f=[1.0, 2.0], i=[1, 2]))
    assert through_a_pipe(content) == content


@pytest.mark.filterwarnings("ignore:stored as raw bytes")
@pytest.mark.parametrize(
    ("values", "field"),
    [
        (["1", "2.5"], Array("float32")),
        (["[0.5]", "[0.1]"], Array("float64", (1,))),
        (["[0.5]", "[16777217]"], Array("float64", (1,))),
        (["1", "NaN"], Array("float32")),
        (["1", str(2**64 - 1)], Array("uint64")),
        (["1", "null"], Array("int64", optional=True)),
        (["null", "null"], Text(optional=True)),
        (["[]", '["a"]'], Text((None,))),
        (['"a"', '{"$base64": "/w=="}'], Bytes()),
        (["[[1, 2]]", "[[1, 2], [3, 4]]"], Array("int64", (None, 2))),
        (["[[1]]", "[[1, 2], [3, 4]]"], Array("int64", (None, None))),
        (["[[1, 2]]", "[[1], [3, 4]]"], Steps(Array("int64", (None,)))),
    ],
)
def test_a_late_row_widens_its_column(load, values, field, tmp_path):
    found = load(*(f'{{"x": {value}}}' for value in values))
    tfrio.write(tmp_path / "model", [], {"x": field})
    assert found.schema == tfrio.open(tmp_path / "model").schema
    assert len(found.read()["x"]) == 2


def test_nested_objects_become_paths(load, path):
    load('\ufeff{"a": {"b": 1}, "boxes": [{"x": 1, "n": "p"}, {"x": 2, "n": "q"}]}\r', "", "{}")
    assert rows(path)[0] == {"a/b": 1, "boxes/x": [1, 2], "boxes/n": ["p", "q"]}


def test_an_empty_list_of_objects_is_an_empty_list_of_each_part(load, path):
    load('{"b": []}', '{"b": [{"x": 1}]}', '{"b": null}')
    assert rows(path) == [{"b/x": []}, {"b/x": [1]}, {"b/x": None}]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"x": "a"}', "text here, and was a number"),
        ('{"x": [1]}', "a list in one place"),
        ('{"x": true}', "true or false here"),
        ('{"x": 9007199254740993}', "which a float rounds"),
        ('{"x": 1e999}', "too large"),
        ('{"y": 99999999999999999999999}', "64 bits"),
        ('{"y": [1, null]}', "holds null"),
        ('{"x": 1, "x": 2}', "same key twice"),
        ('{"a/b": 1, "a": {"b": 2}}', "would be named"),
        ('{"x": 1', "not one JSON object"),
        ("[1]", "an array"),
        ('{"y": {"$base64": "!"}}', "not one JSON object"),
        ('{"y": {"$array": [], "dtype": "O", "shape": [0]}}', "holds numbers"),
        pytest.param('{"y": ' + "[" * 100_000, "too deeply", id="deep"),
    ],
)
def test_a_bad_line_is_named(load, path, line, cause):
    with pytest.raises(tfrio.Error, match=f"a.jsonl: line 2.*{cause}"):
        load('{"x": 0.5}', line)
    assert not path.exists()


def test_ids_as_keys_are_refused(load):
    with pytest.raises(tfrio.LimitError, match="different keys, so under 1 value in 1000"):
        load(*(f'{{"{n}": 1}}' for n in range(4200)))


def test_too_many_keys_are_refused_before_any_is_surveyed(load):
    line = json.dumps({"x": [1, "a"]} | dict.fromkeys(range(2**16), 1))
    with pytest.raises(tfrio.LimitError, match="65537 different keys, past the limit.*columns="):
        load(line)


def test_a_column_that_is_left_out_need_not_agree(load):
    found = load('{"x": 1, "y": 1}', '{"x": 2, "y": "a"}', columns=["x"])
    assert_same(found.read(), {"x": np.int64([1, 2])})


def test_nested_objects_give_the_features_that_write_gives(load, tmp_path):
    examples = [{"a": {"b": 1, "c": {"d": "x"}}, "e": 0}, {"a": {"b": 2, "c": {"d": "y"}}, "e": 1}]
    tfrio.write(tmp_path / "model", examples)
    assert list(load(*map(json.dumps, examples)).records()) == payloads(tmp_path / "model")


def test_a_name_chooses_the_columns_under_it(load, path):
    load('{"a": {"b": 1, "c": 2}, "ab": 3}', columns=["a"])
    assert rows(path) == [{"a/b": 1, "a/c": 2}]


def test_an_endless_line_is_refused_without_being_held(tmp_path, path, monkeypatch):
    monkeypatch.setattr(_files, "_LONG_LINE", 1 << 16)
    monkeypatch.setattr(_files, "MAX_LINE_CHARACTERS", 1 << 24)
    source = tmp_path / "a.jsonl.gz"
    source.write_bytes(gzip.compress(b'{"x": "') + gzip.compress(b"a" * 2**20) * 1000)
    tracemalloc.start()
    try:
        with pytest.raises(tfrio.LimitError, match="a line is past"):
            convert(source, path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 23
    finally:
        tracemalloc.stop()
    source.write_bytes(gzip.compress(b'{"x": "%b"}\r\n{"x": "b"}' % (b"a" * 2**21)))
    convert(source, path)
    assert tfrio.read(path)["x"].tolist() == ["a" * 2**21, "b"]


KEYS = st.sampled_from(["a", "b", "a/b", "", "$float"])
VALUES = st.recursive(
    st.sampled_from([None, 1, 0.5, "NaN", ":", '":', "$", []]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)
BROKEN = [
    '{"a": 1, "a": 2}',
    '{"a": [{}',
    "{}]}",
    "{}, {}",
    '{}, "$", {}',
    " ",
    '{"a" : 1, "a": 2}',
]


@given(
    st.lists(
        st.dictionaries(KEYS, VALUES, max_size=3).map(json.dumps) | st.sampled_from(BROKEN),
        max_size=3,
    )
)
def test_lines_parsed_together_equal_those_parsed_one_by_one(lines):
    def spelt(parsed):
        columns, count = parsed
        return {name: (list(rows), values) for name, (rows, values) in columns.items()}, count

    if (together := parse_together(lines, "\n".join(lines))) is not None:
        assert spelt(together) == spelt(parse_each(lines, 1, "a.jsonl"))


def test_ordinary_lines_are_parsed_together():
    lines = ['{"t": "12:30", "a": {"b": [1]}, "p": "$5"}', "", '{"a": null}']
    columns, count = parse_together(lines, "\n".join(lines))
    assert (list(columns), count) == (["t", "a/b", "p", "a"], 2)
