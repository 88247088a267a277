"""pycocotools and webdataset read what `convert` writes."""

import numpy as np
import pytest
import webdataset
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import tfrio
from tests.convert.detection import JPEG, record
from tests.convert.samples import rows
from tfrio.convert import convert


def test_pycocotools_loads_and_scores_our_annotations(tmp_path, path):
    tfrio.write(path, [record(text=["cat", "dog"], label=[1, 5]), record("b.jpg", (), ())])
    convert(path, tmp_path / "out", to_format="coco")
    truth = COCO(tmp_path / "out" / "annotations.json")
    assert {n: category["name"] for n, category in truth.cats.items()} == {1: "cat", 5: "dog"}
    assert [image["file_name"] for image in truth.imgs.values()] == ["a.jpg", "b.jpg"]
    found = [{"image_id": 1, "category_id": n, "bbox": [4, 2, 20, 8], "score": 1} for n in (1, 5)]
    scoring = COCOeval(truth, truth.loadRes(found), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1)


def test_webdataset_decodes_our_shards(tmp_path, path):
    columns = {"image": [JPEG] * 3, "label": [4, 5, 6], "caption": ["é", "b", "c"]}
    tfrio.write(path, columns | {"points": np.ones((3, 2), "f4")})
    convert(path, tmp_path / "a.tar", shards=2)
    shards = webdataset.WebDataset(f"{tmp_path}/a-{{000000..000001}}.tar", shardshuffle=False)
    samples = list(shards.decode("rgb8").to_tuple("jpg", "cls", "caption.txt", "points.npy"))
    assert [sample[1:3] for sample in samples] == [(4, "é"), (5, "b"), (6, "c")]
    assert (samples[0][0].shape, samples[0][3].tolist()) == ((20, 40, 3), [1, 1])


def test_we_read_webdataset_s_shards(tmp_path, path):
    sample = {"__key__": "x/1", "jpg": JPEG, "cls": 2, "txt": "é"}
    with webdataset.TarWriter(str(tmp_path / "a.tar")) as writer:
        writer.write(dict(sample))
    convert(tmp_path / "a.tar", path)
    assert rows(path) == [sample]


@pytest.mark.parametrize("value", [b"\xffab", "ab"])
def test_webdataset_decodes_a_feature_of_any_name(tmp_path, path, value):
    names = [*webdataset.autodecode.decoders, "gz", "png", "tiff", "ID2", "user.id", "__url__"]
    for name in names:
        tfrio.write(path, [{name: value, "n": 1}])
        convert(path, tmp_path / "a.tar", label="n", overwrite=True)
        shard = webdataset.WebDataset(str(tmp_path / "a.tar"), shardshuffle=False)
        [sample] = shard.decode("rgb8")
        assert value in sample.values(), name
