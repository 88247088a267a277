"""TensorFlow and TFDS read what `convert` writes, and agree about split expressions."""

import json
import os
import random

os.environ["NO_GCE_CHECK"] = "true"

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils import gcs_utils

import tfrio
from tests.convert.detection import EDGES, JPEG, OBJECT, PNG, tree, voc
from tests.tfds.sample import FOLDER, UNUSUAL_FIELDS, image_files, unusual_example
from tests.tfds.test_features import plain
from tfrio.convert import convert

gcs_utils._is_gcs_disabled = True


def examples(folder, split):
    """What TFDS reads, shard after shard, under flat names and as lists."""

    def flat(value, name=""):
        if isinstance(value, tf.data.Dataset):
            steps = [flat(step, name) for step in value]
            return {key: [step[key] for step in steps] for key in (steps[0] if steps else ())}
        if isinstance(value, dict):
            return {k: v for key in value for k, v in flat(value[key], f"{name}/{key}").items()}
        is_ragged = isinstance(value, tf.RaggedTensor)
        return {name[1:]: value.to_list() if is_ragged else plain(value.numpy())}

    in_order = tfds.ReadConfig(interleave_cycle_length=1)
    builder = tfds.builder_from_directory(folder)
    return [flat(example) for example in builder.as_dataset(split, read_config=in_order)]


def encoded(value):
    if isinstance(value, list):
        return list(map(encoded, value))
    return value.encode() if isinstance(value, str) else value


def test_detection_records_parse_with_the_usual_spec(tmp_path, path):
    files = {"a.xml": voc(), "a.jpg": JPEG, "b.xml": "<annotation/>", "b.png": PNG}
    convert(tree(tmp_path / "in", files), path, from_format="voc")
    strings = ("image/encoded", "image/format", "image/filename", "image/source_id")
    spec = dict.fromkeys(strings, tf.io.FixedLenFeature((), tf.string))
    spec |= dict.fromkeys(("image/height", "image/width"), tf.io.FixedLenFeature((), tf.int64))
    spec |= dict.fromkeys((*EDGES, f"{OBJECT}area"), tf.io.VarLenFeature(tf.float32))
    spec[f"{OBJECT}class/text"] = tf.io.VarLenFeature(tf.string)
    for key in ("class/label", "is_crowd", "difficult", "truncated"):
        spec[OBJECT + key] = tf.io.VarLenFeature(tf.int64)
    one, bare = (tf.io.parse_single_example(r, spec) for r in tf.data.TFRecordDataset(str(path)))
    assert tf.io.decode_image(one["image/encoded"]).shape == (20, 40, 3)
    assert [one[key].values[0].numpy() for key in EDGES] == pytest.approx([0.1, 0.1, 0.6, 0.5])
    assert one[f"{OBJECT}area"].values.numpy().tolist() == pytest.approx([160])
    assert one[f"{OBJECT}class/text"].values.numpy().tolist() == [b"cat"]
    assert (len(bare[EDGES[0]].values), bare["image/width"]) == (0, 10)


def test_split_expressions_select_the_same_records(tmp_path, path):
    tfrio.write(path, {"id": np.arange(250)})
    out = tmp_path / "numbers"
    convert(path, out, to_format="tfds", shards=4, split={"train": 0.6, "test": 0.1, "a-b": 0.3})
    splits = tfds.builder_from_directory(out).info.splits
    ids = {file: tfrio.read(file)["id"].tolist() for file in tfrio.open(out, split="all").files}
    choose = random.Random(0).choice
    bounds = {
        "": [0, 1, 7, 25, 38, 75, 150, 151, "1_0"],
        "%": [0, 1, 2, 3, 10, 33, 50, 99.5, 100, 101],
        "shard": [0, 1, 3, 4, 5],
    }

    def part():
        unit = choose(list(bounds))
        ends = [choose(["", f"{choose(['', '-'])}{choose(bounds[unit])}{unit}"]) for _ in "ab"]
        return f"{choose(list(splits))}[{':'.join(ends[: choose([1, 2, 2, 2, 2])])}]"

    expressions = ["+".join(part() for _ in range(choose([1, 1, 2]))) for _ in range(400)]
    agreed = 0
    for expression in ["all", "all+test", "train + a-b", "train[10:20%]", *expressions]:
        try:
            instructions = splits[expression].file_instructions
        except (ValueError, TypeError):
            with pytest.raises(tfrio.Error):
                tfrio.open(out, split=expression)
            continue
        parts = tfds.core.splits.AbstractSplit.from_spec(expression).to_absolute(splits)
        if any(each.to is not None and (each.from_ or 0) > each.to for each in parts):
            continue  # a backward slice: TFDS reads to the end of a shard, and tfrio nothing
        expected = [
            n for each in instructions for n in ids[each.filename][each.skip :][: len_of(each)]
        ]
        assert tfrio.read(out, split=expression)["id"].tolist() == expected, expression
        agreed += bool(expected)
    assert agreed > 100
    read = [example["id"] for example in examples(out, "train[13%:-20%]+test[:3]")]
    assert tfrio.read(out, split="train[13%:-20%]+test[:3]")["id"].tolist() == read


def len_of(instruction):
    return None if instruction.take < 0 else instruction.take


def test_an_image_set_has_splits_class_names_and_pairs(tmp_path):
    files = {f"{name}/{n}.jpg": JPEG for name in ("cat", "dog") for n in range(2)}
    out = tmp_path / "pets"
    shares = {"train": 0.75, "test": 0.25}
    convert(tree(tmp_path / "in", files), out, to_format="tfds", split=shares, shuffle=0)
    info = tfds.builder_from_directory(out).info
    assert {name: split.num_examples for name, split in info.splits.items()} == {
        "train": 3,
        "test": 1,
    }
    assert info.features["image"]["class"]["label"].names == ["cat", "dog"]
    assert np.shape(examples(out, "test")[0]["image/encoded"]) == (20, 40, 3)

    tfrio.write(path := tmp_path / "a.tfrecord", {"image": [PNG], "label": [3]}, manifest=False)
    convert(path, out, to_format="tfds", overwrite=True)
    [(image, label)] = tfds.builder_from_directory(out).as_dataset("train", as_supervised=True)
    assert (image.shape, label) == ((10, 10, 3), 3)


def test_a_detection_set_has_a_class_label_for_each_box(tmp_path):
    source = tree(tmp_path / "in", {"a.xml": voc(), "a.jpg": JPEG})
    convert(source, tmp_path / "out", from_format="voc", to_format="tfds")
    features = tfds.builder_from_directory(tmp_path / "out").info.features
    [number] = examples(tmp_path / "out", "train")[0][f"{OBJECT}class/label"]
    assert features["image"]["object"]["class"]["label"].int2str(number) == "cat"


def test_every_kind_of_field_has_its_values_in_tfds(tmp_path, path):
    tfrio.write(path, map(unusual_example, range(3)), UNUSUAL_FIELDS)
    convert(path, tmp_path / "out", to_format="tfds")
    for found, expected in zip(examples(tmp_path / "out", "train"), tfrio.open(path), strict=True):
        assert found.keys() == expected.keys()
        for name, value in expected.items():
            assert value is None or found[name] == encoded(plain(value)), name


def test_every_kind_of_image_file_has_its_pixels_in_tfds(tmp_path, path):
    files = image_files()
    fields = {
        f"{dtype} in {channels}": tfrio.Image((None, None, channels), dtype=dtype)
        for dtype in ("uint8", "uint16")
        for channels in (None, 1, 2, 3, 4)
    }
    tfrio.write(path, [dict.fromkeys(fields, file) for file in files.values()], fields)
    convert(path, tmp_path / "out", to_format="tfds")
    all_found = examples(tmp_path / "out", "train")
    for kind, found, expected in zip(files, all_found, tfrio.open(path), strict=True):
        for name, pixels in expected.items():
            step = np.iinfo(pixels.dtype).max // 255
            most = 4 * step if kind in ("JPEG L", "JPEG RGB") else 0  # TensorFlow's faster DCT
            assert np.shape(found[name]) == pixels.shape, (kind, name)
            assert np.abs(np.array(found[name]) - pixels).max() <= most, (kind, name)


def test_masks_have_their_class_ids_in_tfds(tmp_path, path):
    files = image_files()
    names = ["PNG 1", "PNG L", "PNG LA", "PNG P", "PNG of four colours", "GIF P", "JPEG L"]
    fields = {d: tfrio.Image((6, 8, 1), dtype=d, indices=True) for d in ("uint8", "uint16")}
    tfrio.write(path, [dict.fromkeys(fields, files[name]) for name in names], fields)
    convert(path, tmp_path / "out", to_format="tfds")
    expected = [{name: ids.tolist() for name, ids in each.items()} for each in tfrio.open(path)]
    assert examples(tmp_path / "out", "train") == expected


def test_curated_episodes_are_still_rlds(corpus, tmp_path, path):
    source = corpus / "tfds-rlds-bridge" / "1.0.0"
    tfrio.write(path, tfrio.open(source).filter(lambda batch: [True], columns=["steps/reward"]))
    convert(path, out := tmp_path / "bridge" / "1.0.0", to_format="tfds")
    written, original = (json.loads((each / "features.json").read_text()) for each in (out, source))
    assert written == original
    assert examples(out, "train") == examples(source, "train")


def test_a_changed_raw_feature_of_the_steps_has_one_value_for_each(tmp_path, path):
    def doubled(batch):
        state = batch["steps/state"]
        twice = tfrio.Ragged(state.values * 2, state.offsets)
        return {"steps/state": twice, "steps/reward": batch["steps/reward"]}

    source = tfrio.open(FOLDER, split="train[2:3]")
    tfrio.transform(source, path, doubled, columns=["steps/state", "steps/reward"], workers=1)
    convert(path, tmp_path / "out", to_format="tfds", columns=["steps/state", "steps/reward"])
    features = tfds.builder_from_directory(tmp_path / "out").info.features
    assert isinstance(features["steps"], tfds.features.Dataset)
    [episode] = examples(tmp_path / "out", "train")
    assert episode["steps/state"] == (source[0]["steps/state"] * 2).tolist()


def test_tfds_loops_over_the_steps_of_rlds(tmp_path, path):
    def make_steps(count):
        return {
            "action": np.arange(2 * count, dtype="f4").reshape(count, 2),
            "is_last": np.arange(count) == count - 1,
            "instruction": ["lift"] * count,
            "observation": {
                "image": np.full((count, 4, 6, 3), count, "u1"),
                "state": np.full((count, 3), 0.1),
            },
        }

    episodes = [{"id": count, "steps": make_steps(count)} for count in (3, 1, 5)]
    tfrio.write(path, episodes, {"steps/observation/image": tfrio.Image((None, 4, 6, 3))})
    convert(path, tmp_path / "robot", to_format="rlds")
    found = tfds.builder_from_directory(tmp_path / "robot").as_dataset("train")
    for episode, expected in zip(found, episodes, strict=True):
        assert isinstance(episode["steps"], tf.data.Dataset)
        steps = list(episode["steps"].as_numpy_iterator())
        assert len(steps) == episode["id"].numpy() == expected["id"]
        assert {step["instruction"] for step in steps} == {b"lift"}
        for name in ("action", "is_last"):
            assert np.array_equal([step[name] for step in steps], expected["steps"][name])
        for name, values in expected["steps"]["observation"].items():
            assert np.array_equal([step["observation"][name] for step in steps], values)
