"""Writes tests/tfds/data with TFDS's own encoders. Needs tensorflow and tensorflow-datasets.

python -m tests.tfds.generate
"""

import json
import shutil

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

from tests.tfds.sample import FOLDER, SPLITS, example

F = tfds.features
FEATURES = F.FeaturesDict(
    {
        "id": np.int32,
        "label": F.ClassLabel(names=["a", "b", "c"]),
        "text": F.Text(),
        "blob": F.Tensor(shape=(), dtype=np.str_),
        "flags": F.Tensor(shape=(2,), dtype=np.bool_),
        "rows": F.Tensor(shape=(None, 2), dtype=np.float16),
        "huge": F.Tensor(shape=(2,), dtype=np.uint64),
        "maybe": F.Scalar(np.int64, optional=True),
        "raw": F.Tensor(shape=(2, 2), dtype=np.float64, encoding="bytes"),
        "zipped": F.Tensor(shape=(None, 3), dtype=np.int16, encoding="zlib"),
        "dynamic": F.Tensor(shape=(None, None, 2), dtype=np.uint8, encoding="zlib"),
        "image": F.Image(shape=(None, None, 3)),
        "deep": F.Image(shape=(2, 3, 1), dtype=np.uint16),
        "depth": F.Image(shape=(2, 3, 1), dtype=np.float32),
        "video": F.Video(shape=(None, 2, 3, 3)),
        "audio": F.Audio(),
        "box": F.BBoxFeature(),
        "pair": F.Translation(["de", "en"]),
        "many": F.TranslationVariableLanguages(["de", "en"]),
        "fixed": F.Sequence(F.Tensor(shape=(2,), dtype=np.int8, encoding="zlib"), length=2),
        "words": F.Sequence(F.Sequence(F.Text())),
        "cube": F.Sequence(F.Sequence(F.Sequence(np.int32))),
        "steps": F.Dataset(
            {
                "reward": np.float32,
                "state": F.Tensor(shape=(2,), dtype=np.float64, encoding="bytes"),
                "points": F.Tensor(shape=(None, None), dtype=np.int32, encoding="bytes"),
                "observation": {"image": F.Image(shape=(2, 3, 3))},
                "views": F.Sequence(F.Image(shape=(2, 3, 1))),
            }
        ),
    }
)


def as_tfds_takes_it(flat):
    steps = {name[6:]: flat.pop(name) for name in list(flat) if name.startswith("steps/")}
    steps["observation"] = [{"image": image} for image in steps.pop("observation/image")]
    flat["steps"] = [
        dict(zip(steps, step, strict=True)) for step in zip(*steps.values(), strict=True)
    ]
    flat["pair"] = {"de": flat.pop("pair/de"), "en": flat.pop("pair/en")}
    flat["many"] = dict(zip(flat.pop("many/language"), flat.pop("many/translation"), strict=True))
    return flat | {"box": F.BBox(*flat["box"]), "video": list(flat["video"])}


shutil.rmtree(FOLDER, ignore_errors=True)
FOLDER.mkdir()
FEATURES.save_config(FOLDER)
for split, shards in SPLITS.items():
    for number, ids in enumerate(shards):
        name = f"sample-{split}.tfrecord-{number:05d}-of-{len(shards):05d}"
        with tf.io.TFRecordWriter(str(FOLDER / name)) as writer:
            for i in ids:
                writer.write(FEATURES.serialize_example(as_tfds_takes_it(example(i))))
splits = [{"name": s, "shardLengths": [str(len(ids)) for ids in SPLITS[s]]} for s in SPLITS]
info = {"name": "sample", "fileFormat": "tfrecord", "version": "1.0.0", "splits": splits}
(FOLDER / "dataset_info.json").write_text(json.dumps(info) + "\n")
features = json.loads((FOLDER / "features.json").read_text())
(FOLDER / "features.json").write_text(json.dumps(features, sort_keys=True) + "\n")
