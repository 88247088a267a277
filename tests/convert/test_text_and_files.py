"""Lines of text, folders of any files, the frames of videos, and RLDS."""

import gzip
import io
import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import tfrio
from tests.convert.samples import picture
from tfrio.cli import main
from tfrio.convert import convert
from tfrio.proto import Event

LINES = ["one, two", "", '"three"\t ', "f\u00fcnf\u2028\x0csechs"]


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


def list_files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.*"))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("start", "ends"), [("", True), ("\ufeff", False)])
def test_each_line_is_a_record(ending, start, ends):
    put({"a.txt": (start + ending.join(LINES) + ending * ends).encode()})
    convert("a.txt", "a.tfrecord", from_format="text")
    assert list(tfrio.open("a.tfrecord")) == [{"text": line} for line in LINES]


def test_a_folder_of_text_files_keeps_its_splits():
    put({"in/train.txt.gz": gzip.compress(b"a\n\nb\n"), "in/test.txt": b"c"})
    convert("in", "{split}.tfrecord", from_format="text", where='text!=""')
    assert tfrio.read("train.tfrecord")["text"].tolist() == ["a", "b"]
    assert tfrio.read("test.tfrecord")["text"].tolist() == ["c"]


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 3), ("utf-16-le", 1)])
def test_another_encoding_is_asked_for_by_line(encoding, line):
    text = "a\nb\n\u00e9\n" if encoding == "cp1252" else "a\nb\nc\n"
    put({"a.txt": text.encode(encoding)})
    with pytest.raises(tfrio.FormatError, match=rf"a\.txt: line {line} .*encoding="):
        convert("a.txt", "a.tfrecord", from_format="text")
    assert list_files(".") == ["a.txt"]
    convert("a.txt", "a.tfrecord", from_format="text", encoding=encoding)
    assert tfrio.read("a.tfrecord")["text"].tolist() == text.split()


def test_files_keep_their_bytes_and_classes():
    put({"in/oboe/b.wav": b"2", "in/harp/a.wav": b"", "in/.DS_Store": b"x"})
    convert("in", "a.tfrecord", from_format="files")
    dataset = tfrio.open("a.tfrecord")
    assert list(dataset) == [
        {"content": b"", "filename": "a.wav", "label": 0},
        {"content": b"2", "filename": "b.wav", "label": 1},
    ]
    assert dataset.class_names == {"label": ["harp", "oboe"]}
    convert("in/oboe", "b.tfrecord", from_format="files")
    assert list(tfrio.open("b.tfrecord")) == [{"content": b"2", "filename": "b.wav"}]


@pytest.mark.parametrize(("format", "key"), [("images", "image/class/label"), ("files", "label")])
def test_splits_share_their_class_ids_which_a_label_map_can_fix(format, key):
    folders = ["train/cat", "train/dog", "val/dog", "test/emu"]
    put({f"in/{folder}/1.png": picture() for folder in folders})

    def read_labels(**options):
        convert("in", "{split}.tfrecord", from_format=format, overwrite=True, **options)
        return [tfrio.read(f"{name}.tfrecord")[key].tolist() for name in ("train", "val", "test")]

    assert read_labels() == [[0, 1], [1], [2]]
    items = 'item { name: "dog" id: 1 } item { name: "cat" id: 4 }'
    Path("map.pbtxt").write_text(items)
    with pytest.raises(tfrio.SchemaError, match=r"map\.pbtxt.*lacks.*'emu'"):
        read_labels(label_map="map.pbtxt")
    Path("map.pbtxt").write_text(items + ' item { name: "emu" id: 2 }')
    assert read_labels(label_map="map.pbtxt") == [[4, 1], [1], [2]]
    assert tfrio.open("val.tfrecord").class_names == {key: ["", "dog", "emu", "", "cat"]}


@pytest.mark.parametrize("schema", [{}, {"video": tfrio.Steps(tfrio.Bytes())}])
@pytest.mark.parametrize(("label", "folders"), [(7, "77"), ([1, 2], "12")])
def test_each_frame_is_exported(schema, label, folders):
    tfrio.write("a.tfrecord", [{"video": [picture(), picture()], "label": label}], schema)
    assert convert("a.tfrecord", "out/") == {"out/": 1}
    names = [f"{folder}/000000_0000{n}.png" for n, folder in enumerate(folders)]
    assert list_files("out") == names
    assert Path("out", names[1]).read_bytes() == picture()


def test_frames_of_pixels_are_exported():
    tfrio.write("a.tfrecord", [{"video": np.ones((2, 4, 4, 3), "u1"), "filename": "v"}])
    convert("a.tfrecord", "out/")
    assert list_files("out") == ["v_00000.png", "v_00001.png"]


@pytest.mark.parametrize("is_from_tfds", [False, True])
def test_the_steps_of_rlds_are_a_dataset(is_from_tfds):
    episodes = [{"id": n, "steps": {"action": np.full((n, 2), n, "f4")}} for n in (2, 3)]
    tfrio.write("a.tfrecord", episodes)
    convert("a.tfrecord", "plain", to_format="tfds")
    convert("plain" if is_from_tfds else "a.tfrecord", "robot", to_format="rlds")
    steps = json.loads(Path("robot/features.json").read_text())["featuresDict"]["features"]["steps"]
    assert steps["pythonClassName"].endswith("dataset_feature.Dataset")
    found = [episode["steps/action"].tolist() for episode in tfrio.open("robot")]
    assert found == [episode["steps"]["action"].tolist() for episode in episodes]


@pytest.mark.parametrize(
    ("episode", "cause"),
    [
        ({"action": [1]}, "needs features under steps/"),
        ({"steps": {"action": [1], "task": "lift"}}, "'steps/task'.*one for each step"),
        (
            {"steps": {"action": [1], "reward": [1, 2]}},
            "record 0.*2 steps, but 'steps/action' has 1",
        ),
    ],
)
def test_what_is_not_an_episode_is_refused(episode, cause):
    tfrio.write("a.tfrecord", [episode])
    with pytest.raises(tfrio.SchemaError, match=cause):
        convert("a.tfrecord", "robot", to_format="rlds")
    assert not Path("robot").exists()


def test_messages_are_exported_in_their_json_mapping():
    schema = {"event": tfrio.Message(Event)}
    tfrio.write("a.tfrecord", [{"event": Event(step=n, wall_time=0.5)} for n in (1, 2)], schema)
    line = "convert a.tfrecord a.jsonl --message tfrio.proto:Event --limit 1"
    assert CliRunner().invoke(main, line).exit_code == 0
    assert json.loads(Path("a.jsonl").read_text()) == {"step": "1", "wallTime": 0.5}


def test_a_message_that_does_not_parse_can_be_skipped():
    payloads = [Event(step=1).SerializeToString(), b"\xff", Event(step=2).SerializeToString()]
    tfrio.write("a.tfrecord", payloads)
    lost = []
    convert("a.tfrecord", "a.jsonl", schema={"event": tfrio.Message(Event)}, on_error=lost.append)
    assert Path("a.jsonl").read_text().splitlines() == ['{"step": "1"}', '{"step": "2"}']
    assert len(lost) == 1


@pytest.mark.parametrize("options", [{}, {"shuffle": 0, "shards": 2}, {"split": {"all": 1}}])
@pytest.mark.parametrize("is_pipe", [False, True])
def test_skipping_damage_keeps_records_that_are_not_examples(options, is_pipe):
    payloads = [Event(step=n, wall_time=0.5).SerializeToString() for n in (1, 2, 3)]
    tfrio.write("a.tfrecord", payloads, manifest=False)
    content = bytearray(Path("a.tfrecord").read_bytes())
    content[13] ^= 1
    Path("a.tfrecord").write_bytes(content)
    lost = []
    source = io.BytesIO(content) if is_pipe else "a.tfrecord"
    [written] = convert(source, "b.tfrecord", on_error=lost.append, **options)
    assert sorted(tfrio.open(written).records()) == payloads[1:]
    assert len(lost) == 1
