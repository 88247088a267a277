import multiprocessing
import pickle
from pathlib import Path

import numpy as np
import pytest

import tfrio
from tests.frames import Frame, frame_file, has_even_time, list_times, make_frames
from tfrio import Message
from tfrio.proto import Example

SCHEMA = {"frame": Message(Frame)}
BAD = b"\x0a\x05ab"


def open_frames(path, times=range(6), **options):
    return tfrio.open(frame_file(path, times), SCHEMA, **options)


def test_every_way_to_read_gives_messages(path):
    dataset, frames = open_frames(path), make_frames(range(6))
    assert [example["frame"] for example in dataset] == frames
    assert dataset[-1] == {"frame": frames[5]}
    assert dataset[[4, 1]]["frame"].tolist() == [frames[4], frames[1]]
    assert dataset.read()["frame"].tolist() == frames
    assert [batch["frame"].tolist() for batch in dataset.batches(4)] == [frames[:4], frames[4:]]
    assert dataset[:0]["frame"].dtype == object
    assert repr(dataset).endswith("with {'frame': Message(test.Frame)}>")
    assert "Message(test.Frame)" in dataset._repr_html_()


def test_with_no_class_a_record_is_bytes(path):
    payloads = [BAD, b"", b"ends\0", BAD]
    tfrio.write(path, {"raw": payloads}, {"raw": Message()})
    dataset = tfrio.open(path, {"raw": Message()})
    assert dataset.read()["raw"].tolist() == payloads
    assert dataset[1] == {"raw": b""}
    assert list(dataset.drop_duplicates().records()) == payloads[:3]


def test_views(path):
    dataset = open_frames(path)
    assert list_times(dataset.filter(has_even_time, columns=["frame"])) == [0, 2, 4]
    assert list_times(dataset.select([3, 0])) == [3, 0]
    assert list_times(tfrio.concat([dataset.skip(4), dataset.take(1)])) == [4, 5, 0]
    mixed = tfrio.mix([dataset.take(2), dataset.skip(2)], seed=0, until="all")
    assert sorted(list_times(mixed)) == list(range(6))
    parts = dataset.random_split({"a": 0.5, "b": 0.5}, seed=0)
    assert sorted(list_times(parts["a"]) + list_times(parts["b"])) == list(range(6))


def test_resume(path):
    view = open_frames(path).shuffle(0).filter(has_even_time)
    batches = view.batches(1)
    next(batches)
    rest = [batch["frame"][0].time for batch in view.batches(1, state=batches.state())]
    assert rest == list_times(view)[1:]


def test_duplicates_go_by_value_and_saved_payloads_are_untouched(path, tmp_path):
    name, time = b"\x0a\x01a", b"\x10\x07"
    tfrio.write(path, [time + name, name + time, time])
    tfrio.write(tmp_path / "copy", tfrio.open(path, SCHEMA).drop_duplicates(), float32=True)
    copy = tfrio.open(tmp_path / "copy")
    assert list(copy.records()) == [time + name, time]
    assert copy.schema is None


def test_a_copy_of_examples_keeps_their_manifest(path, tmp_path):
    tfrio.write(path, {"x": np.arange(3, dtype="uint8")}, class_names={"x": ["a", "b", "c"]})
    view = tfrio.open(path, {"e": Message(Example)})
    tfrio.write(tmp_path / "copy", view.skip(1))
    tfrio.transform(view, tmp_path / "chosen", lambda batch: [1, 2])
    for name in ("copy", "chosen"):
        copy = tfrio.open(tmp_path / name)
        assert copy.schema == tfrio.open(path).schema
        assert copy.class_names == {"x": ["a", "b", "c"]}
        assert copy.read()["x"].tolist() == [1, 2]


@pytest.mark.parametrize("bad", [BAD, b"\x0a\x01\xff"])
def test_a_record_that_does_not_parse_has_a_place_and_follows_on_error(path, tmp_path, bad):
    first, last = make_frames([1, 2])
    tfrio.write(path, [first, bad, last])
    dataset = tfrio.open(path, SCHEMA)
    for job in (dataset.read, lambda: dataset[1], lambda: tfrio.write(tmp_path / "no", dataset)):
        with pytest.raises(tfrio.FormatError, match=r"does not parse as test\.Frame") as caught:
            job()
        error = caught.value
        assert (Path(error.path), error.record, error.offset) == (path, 1, 16 + first.ByteSize())
    losses = []
    skipping = tfrio.open(path, SCHEMA, on_error=losses.append)
    assert list_times(skipping) == [1, 2]
    assert len(losses) == 1
    tfrio.write(tmp_path / "copy", skipping, shards=2)
    assert list_times(tfrio.open(tmp_path / "copy", SCHEMA)) == [1, 2]


@pytest.mark.parametrize(
    "shape",
    [
        lambda frames: frames,
        lambda frames: {"frame": frames},
        lambda frames: {"frame": np.array(frames, object)},
        lambda frames: [{"frame": frame} for frame in frames],
        lambda frames: [{"frame": frame.SerializeToString()} for frame in frames],
    ],
)
def test_writing_under_a_message_schema(path, shape):
    frames = make_frames(range(3))
    tfrio.write(path, shape(frames), SCHEMA, shards=2)
    assert list(tfrio.open(path).records()) == [frame.SerializeToString() for frame in frames]
    assert tfrio.open(path).schema is None


def test_a_rejected_value_changes_nothing(path):
    [frame] = make_frames([1])
    with tfrio.Writer(path, SCHEMA) as writer:
        writer.write(frame)
        for bad in (Example(), BAD, {"frame": None}, {"frame": frame, "x": 1}, {}):
            with pytest.raises(tfrio.Error) as caught:
                writer.write(bad)
            assert (caught.value.record, caught.value.feature) == (1, "frame")
        with pytest.raises(tfrio.SchemaError, match=r"expected test\.Frame") as caught:
            writer.write_batch({"frame": [frame, 3]})
        assert caught.value.record == 2
        writer.write_batch({"frame": []})
        writer.write_batch({"frame": [frame, frame]})
    assert list_times(tfrio.open(path, SCHEMA)) == [1, 1, 1]


def test_messages_in_columns_need_the_field(path):
    with pytest.raises(tfrio.SchemaError, match=r"tfrio\.Message"):
        tfrio.write(path, {"frame": make_frames([1])})


def test_transform_chooses_records(path, tmp_path):
    dataset = open_frames(path)
    tfrio.transform(dataset, tmp_path / "even", has_even_time, batch_size=4)
    assert list_times(tfrio.open(tmp_path / "even", SCHEMA)) == [0, 2, 4]
    with pytest.raises(tfrio.UsageError, match="returns a mask"):
        tfrio.transform(dataset, tmp_path / "other", lambda batch: batch)


def test_what_cannot_work_is_refused(path):
    dataset = open_frames(path)
    refusals = {
        "only field": lambda: tfrio.open(path, SCHEMA | {"x": tfrio.Text()}),
        "protobuf class": lambda: Message(Frame()),
        "JSON cannot": lambda: tfrio.schema.to_json(SCHEMA),
        "differ": lambda: tfrio.concat([dataset, tfrio.open(path, {"frame": Message()})]),
        "no such feature": lambda: tfrio.open(path, SCHEMA, columns=["time"]),
        "whole record": lambda: dataset.random_split({"a": 1}, seed=0, group="frame"),
    }
    for words, job in refusals.items():
        with pytest.raises(tfrio.SchemaError, match=words):
            job()


def test_pickling_keeps_the_class(path):
    dataset = pickle.loads(pickle.dumps(open_frames(path)))
    assert dataset.schema["frame"].cls is Frame
    assert pickle.loads(pickle.dumps(dataset[2])) == {"frame": make_frames([2])[0]}


@pytest.mark.slow
def test_a_process_that_never_saw_the_class_reads_and_returns_messages(path):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        batch = pool.apply(tfrio.Dataset.read, [open_frames(path)])
    assert batch["frame"].tolist() == make_frames(range(6))
    assert type(batch["frame"][0]) is Frame
