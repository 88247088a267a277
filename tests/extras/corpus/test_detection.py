"""A real export from Roboflow goes to each detection format and back."""

from contextlib import nullcontext

import numpy as np
import pytest

import tfrio
from tests.convert.detection import EDGES, OBJECT
from tfrio.convert import convert


@pytest.mark.parametrize("format", ["coco", "voc", "yolo", "boxes"])
def test_the_chess_set_keeps_its_images_classes_and_boxes(corpus, tmp_path, path, format):
    source = corpus / "od-roboflow-chess.tfrecord"
    convert(source, tmp_path / "out", to_format=format)
    with pytest.warns(match="1 images have no row") if format == "boxes" else nullcontext():
        convert(tmp_path / "out", path, from_format=format)
    before, after = (
        {example["image/filename"][0]: example for example in tfrio.open(each, manifest=False)}
        for each in (source, path)
    )
    assert before.keys() == after.keys()
    for name, example in before.items():
        for key in ("image/encoded", "image/width", f"{OBJECT}class/text", f"{OBJECT}class/label"):
            assert after[name][key].tolist() == example[key].tolist()
        for key in EDGES:
            np.testing.assert_allclose(after[name][key], example[key], atol=2e-6)
