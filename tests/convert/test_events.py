import csv
import gzip
import os
import struct
from pathlib import Path

import numpy as np
import pytest

import tfrio
from tfrio.convert import _events_scalars, convert, read_events
from tfrio.proto import Event, TensorProto

NAME = "events.out.tfevents.1.host"
SCALARS = {"plugin_data": {"plugin_name": "scalars"}}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_event(step, *values):
    return Event(wall_time=step + 0.5, step=step, summary={"value": values}).SerializeToString()


def make_losses(count):
    return [make_event(step, {"tag": "loss", "simple_value": step}) for step in range(count)]


def write_log(path, events):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    first = Event(wall_time=1, file_version="brain.Event:2").SerializeToString()
    tfrio.write(path, [first, *events], manifest=False)
    return Path(path)


def write_tensor(**tensor):
    write_log(NAME, [make_event(1, {"tag": "a", "metadata": SCALARS, "tensor": tensor})])


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_scalars_come_in_file_order_with_repeated_steps():
    both = make_event(2**40, {"tag": "é", "simple_value": 0}, {"tag": "a", "simple_value": np.nan})
    write_log(NAME, [both, *make_losses(1), *make_losses(1)])
    found = read_events(NAME)
    expected = {
        "run": np.array(["."] * 4, object),
        "step": np.array([2**40, 2**40, 0, 0], np.int64),
        "wall_time": np.array([2**40, 2**40, 0, 0]) + 0.5,
        "tag": np.array(["é", "a", "loss", "loss"], object),
        "value": np.array([0, np.nan, 0, 0]),
    }
    assert list(found) == list(expected)
    for name, column in expected.items():
        assert found[name].dtype == column.dtype
        np.testing.assert_array_equal(found[name], column)


@pytest.mark.parametrize(
    ("dtype", "stored", "expected"),
    [
        ("DT_FLOAT", {"tensor_content": struct.pack("<f", 0.25)}, 0.25),
        ("DT_FLOAT", {"float_val": [0.25], "tensor_shape": {"dim": [{"size": 1}]}}, 0.25),
        ("DT_FLOAT", {}, 0),
        ("DT_DOUBLE", {"tensor_content": struct.pack("<d", 0.1)}, 0.1),
        ("DT_DOUBLE", {"double_val": [0.1]}, 0.1),
        ("DT_HALF", {"half_val": [0x3E00]}, 1.5),
        ("DT_BFLOAT16", {"half_val": [0x3FC0]}, 1.5),
        ("DT_BFLOAT16", {"tensor_content": b"\xc0\xbf"}, -1.5),
        ("DT_INT8", {"tensor_content": b"\xff"}, -1),
        ("DT_UINT64", {"uint64_val": [2**63]}, 2**63),
        ("DT_BOOL", {"bool_val": [True]}, 1),
    ],
)
def test_a_tensor_of_any_real_dtype_is_exact(dtype, stored, expected):
    write_tensor(dtype=dtype, **stored)
    assert read_events(NAME)["value"].tolist() == [expected]


def test_a_rounded_integer_is_counted():
    write_tensor(dtype="DT_INT64", int64_val=[2**53 + 1])
    with pytest.warns(UserWarning, match="rounded 1 integers"):
        assert read_events(NAME)["value"].tolist() == [2**53]


def test_a_plugin_holds_for_its_tag_throughout_one_run():
    value = {"tag": "a", "tensor": TensorProto(dtype="DT_FLOAT", float_val=[3])}
    write_log("runs/a/tfevents.1", [make_event(1, value | {"metadata": SCALARS})])
    write_log("runs/a/tfevents.2", [make_event(2, value)])
    write_log("runs/b/tfevents.1", [make_event(3, value), make_event(4, {"tag": "image"})])
    with pytest.warns(UserWarning, match="left out 2 summaries that are not scalars") as caught:
        assert read_events("runs")["step"].tolist() == [1, 2]
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("source", "runs"),
    [
        ("runs", [".", "lr=2/train", "lr=10"]),
        (["runs/lr=10", "runs/lr=2"], ["lr=10", "lr=2/train"]),
        ("runs/lr=2", ["train"]),
        ("runs/*/*/*tfevents*", ["."]),
    ],
)
def test_a_run_is_named_by_its_folder(source, runs):
    for folder in ("runs", "runs/lr=10", "runs/lr=2/train"):
        write_log(f"{folder}/{NAME}", make_losses(1))
    assert read_events(source)["run"].tolist() == runs


def test_a_log_cut_anywhere_ends_at_its_last_whole_record():
    start = write_log("short", make_losses(2)).stat().st_size
    whole = write_log(NAME, make_losses(3)).read_bytes()
    for size, steps in [(5, []), *((size, [0, 1]) for size in range(start + 1, len(whole), 3))]:
        Path(NAME).write_bytes(whole[:size])
        with pytest.warns(UserWarning, match="unfinished last record"):
            assert read_events(NAME)["step"].tolist() == steps


def test_a_log_may_grow_while_it_is_converted(monkeypatch):
    more = write_log("more", make_losses(2)).read_bytes()
    write_log(NAME, [make_event(1, {"tag": "a" * 1000, "simple_value": 1})] * 600)  # two blocks
    parse = _events_scalars.ScalarParser.parse

    def append_and_parse(parser, payloads):
        with open(NAME, "ab") as file:
            file.write(more)
        return parse(parser, payloads)

    monkeypatch.setattr(_events_scalars.ScalarParser, "parse", append_and_parse)
    assert convert(NAME, "out.npz") == {"out.npz": 600}


def test_damage_names_the_file_and_record_and_writes_nothing():
    content = bytearray(write_log(NAME, make_losses(3)).read_bytes())
    content[-6] ^= 1
    Path(NAME).write_bytes(content)
    with pytest.raises(tfrio.CorruptError, match=f"{NAME}: record 3"):
        convert(NAME, "out.csv")
    assert os.listdir() == [NAME]


def test_a_cut_gzip_stream_is_damage():
    content = gzip.compress(write_log(NAME, make_losses(300)).read_bytes())
    Path("tfevents.gz").write_bytes(content[:-100])
    with pytest.raises(tfrio.TruncatedError):
        read_events("tfevents.gz")


SHORT_TENSOR = {"tag": "a", "metadata": SCALARS, "tensor": {"dtype": 1, "tensor_content": b"1"}}


@pytest.mark.parametrize(
    "payload",
    [b"\xff", b"\x0a\x00", make_event(1, {"tag": "b", "simple_value": 1}, SHORT_TENSOR)],
    ids=["noise", "example", "short tensor"],
)
def test_a_record_that_is_not_a_valid_event_follows_on_error(payload):
    write_log(NAME, [payload, *make_losses(2)])
    with pytest.raises(tfrio.FormatError, match=f"{NAME}: record 1"):
        read_events(NAME)
    with pytest.warns(UserWarning, match=NAME):
        assert convert(NAME, "out.csv", on_error="skip") == {"out.csv": 2}


def test_a_folder_of_runs_converts_and_tags_stay_text():
    write_log(f"runs/a/{NAME}", [make_event(1, {"tag": "=1+1", "simple_value": -2})])
    for name in ("ckpt.index", "ckpt.data-00000-of-00001", "hparams.yaml"):
        Path("runs", name).write_text("other")
    with pytest.warns(UserWarning, match="apostrophe"):
        convert("runs", "out.csv")
    assert read_csv("out.csv") == [
        ["run", "step", "wall_time", "tag", "value"],
        ["a", "1", "1.5", "'=1+1", "-2.0"],
    ]


def test_a_folder_with_another_table_needs_its_format_named():
    write_log(f"runs/{NAME}", make_losses(1))
    Path("runs/results.csv").write_text("a\n1\n")
    with pytest.raises(tfrio.UsageError, match="from_format"):
        convert("runs", "out.csv")
    convert("runs", "out.csv", from_format="tensorboard", columns=["tag", "step"])
    assert read_csv("out.csv") == [["tag", "step"], ["loss", "0"]]


def test_a_log_is_copied_to_tfrecord_as_it_is():
    write_log(NAME, make_losses(2))
    convert(NAME, "copy.tfrecord")
    assert Path("copy.tfrecord").read_bytes() == Path(NAME).read_bytes()


def test_a_log_without_scalars_gives_an_empty_table():
    Path(NAME).touch()
    assert [len(column) for column in read_events(NAME).values()] == [0] * 5
    convert(NAME, "out.csv")
    assert read_csv("out.csv") == [["run", "step", "wall_time", "tag", "value"]]


def test_a_folder_or_list_without_logs_is_an_error():
    with pytest.raises(FileNotFoundError, match="tfevents"):
        read_events(".")
    with pytest.raises(tfrio.UsageError, match="empty"):
        read_events([])


@pytest.mark.posix
def test_a_link_out_of_the_folder_is_followed_only_if_asked():
    write_log(f"elsewhere/{NAME}", make_losses(1))
    os.mkdir("runs")
    os.symlink("../elsewhere", "runs/a")
    with pytest.raises(tfrio.FormatError, match="follow_links"):
        read_events("runs")
    assert read_events("runs", follow_links=True)["run"].tolist() == ["a"]
