"""The recipes check their own output. These check its files, and what is stored in them."""

import numpy as np
import PIL.Image
import pytest

import tfrio
from tests.recipes import running


def counts(folder):
    paths = sorted(folder.glob("out/[!_]*.tfrecord*"))
    return {path.name: tfrio.open(path).count() for path in paths}


def stored(path):
    return tfrio.read(path, manifest=False)


def test_cifar10_shards(tmp_path, capsys):
    _, labels = running.cifar(tmp_path, "cifar10_shards.py", "--shard-size", "20")
    names = [f"cifar10_data_00{n}.tfrecords" for n in range(3)]
    assert counts(tmp_path) == dict(zip(names, [20, 20, 10], strict=True))
    found = stored(tmp_path / "out")
    assert len(found["image"][0]) == 3072 * 8
    assert sorted(found["label"]) == sorted(labels) and (found["label"] != labels).any()
    assert "100%" in capsys.readouterr().err


def test_cifar10_channels_first(tmp_path):
    images, labels = running.cifar(tmp_path, "cifar10_channels_first.py")
    found = stored(tmp_path / "out" / "train.tfrecords")
    assert found["img"][7] == images[7].transpose(2, 0, 1).astype("<f4").tobytes()
    assert b"".join(found["label"]) == labels.astype("<i8").tobytes()
    with PIL.Image.open(tmp_path / "out" / "batch.png") as picture:
        assert picture.size == (256, 128)
        assert (np.array(picture)[32:64, 64:96] == images).all(axis=(1, 2, 3)).any()


def test_svhn(tmp_path):
    arrays = running.svhn(tmp_path)
    assert counts(tmp_path) == {"test.tfrecords": 4, "train.tfrecords": 9, "valid.tfrecords": 2}
    found = stored(tmp_path / "out" / "valid.tfrecords")
    assert found["image_raw"][1] == arrays["valid_images"][1].tobytes()
    assert [found[name][0] for name in ("height", "width", "depth")] == [8, 6, 3]
    assert found["digit5"].tolist() == arrays["valid_labels"][:, 5].tolist()


def test_npz_as_raw_and_as_a_list(tmp_path):
    X, _ = running.npz_xy(tmp_path, "raw")
    assert b"".join(stored(tmp_path / "out")["X"]) == X.tobytes()
    running.npz_xy(tmp_path, "list")
    assert np.array_equal(stored(tmp_path / "out")["X"], X.astype(np.float32))


def test_npz_of_unequal_lengths_writes_nothing(tmp_path, capsys):
    with pytest.raises(SystemExit, match="1"):
        running.npz_xy(tmp_path, "raw", labels=199)
    assert "199" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_mnist_png(tmp_path):
    images, _ = running.mnist(tmp_path, as_floats=False)
    names = [f"mnist-train-0{n}.tfrecord" for n in range(4)]
    assert counts(tmp_path) == dict(zip(names, [26, 26, 26, 25], strict=True))
    assert set(stored(tmp_path / "out")) == {"image/encoded", "image/class/label"}
    assert np.array_equal(tfrio.read(tmp_path / "out")["image"][..., 0], images)
