import os
import pickle
import tarfile

import numpy as np
import pytest

import tfrio
from tests.support import assert_same
from tfrio.convert import convert, read_cifar

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 32, 32, 3), np.uint8)
PLANES = IMAGES.transpose(0, 3, 1, 2).reshape(6, 3072)


@pytest.fixture
def archive(tmp_path):
    (folder := tmp_path / "cifar-10-batches-py").mkdir()
    with tarfile.open(tmp_path / "cifar.tar.gz", "w:gz") as tar:
        for name, at in [("data_batch_2", 2), ("test_batch", 4), ("data_batch_1", 0)]:
            batch = {b"data": PLANES[at : at + 2], b"labels": [at, at + 1]}
            (folder / name).write_bytes(pickle.dumps(batch | {b"filenames": [b"a", b"b"]}))
            tar.add(folder / name, f"{folder.name}/{name}")
    return tmp_path / "cifar.tar.gz"


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_cifar_100_in_any_protocol(tmp_path, path, protocol):
    batch = {"data": PLANES, "fine_labels": list(np.arange(6)), "coarse_labels": [1] * 6}
    (tmp_path / "train").write_bytes(pickle.dumps(batch, protocol))
    convert(tmp_path / "train", path)
    expected = {
        "image": IMAGES,
        "label": np.arange(6, dtype="i8"),
        "coarse_label": np.ones(6, "i8"),
    }
    assert_same(tfrio.read(path), expected)


def test_a_batch_as_python_2_pickles_it(tmp_path):
    (tmp_path / "test_batch").write_bytes(
        b"\x80\x02}q\x01(U\x04dataq\x02cnumpy.core.multiarray\n_reconstruct\nq\x03cnumpy\nndarray\n"
        b"q\x04K\x00\x85U\x01b\x87Rq\x05(K\x01K\x01M\x00\x0c\x86cnumpy\ndtype\nq\x06U\x02u1K\x00K"
        b"\x01\x87Rq\x07(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T\x00\x0c\0\0"
        + PLANES[0].tobytes()
        + b"tbU\x06labels]q\x08K\x09au."
    )
    assert_same(read_cifar(tmp_path / "test_batch"), {"image": IMAGES[:1], "label": np.int64([9])})


def test_the_archive_and_its_folder_agree(archive):
    found = read_cifar(archive)
    assert_same(found["image"], IMAGES)
    assert found["split"].tolist() == ["train"] * 4 + ["test"] * 2
    assert_same(read_cifar(archive.parent / "cifar-10-batches-py"), found)
    assert read_cifar(archive, "test")["label"].tolist() == [4, 5]


def test_train_and_test_are_not_mixed_unawares(archive, tmp_path, path):
    with pytest.warns(UserWarning, match="train and test"):
        convert(archive, path)
    convert(archive, tmp_path / "{split}.tfrecord", shuffle=1)
    assert sorted(tfrio.read(tmp_path / "train.tfrecord")["label"]) == [0, 1, 2, 3]
    assert sorted(tfrio.read(tmp_path / "test.tfrecord")["label"]) == [4, 5]


def test_no_code_runs(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for data in (Maker(), np.array([Maker()])):
        (tmp_path / "data_batch_1").write_bytes(pickle.dumps({b"data": data}))
        with pytest.raises(tfrio.FormatError, match="mkdir"):
            read_cifar(tmp_path / "data_batch_1")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\x80\x02}r\xff\xff\xff\x7f.",
        b"\x80\x04\x8e" + (2**60).to_bytes(8, "little"),
        pickle.dumps([1]),
        pickle.dumps({"data": np.array([None])}),
        pickle.dumps({"data": PLANES, "labels": [1]}),
        pickle.dumps({"data": PLANES[:, :5]}),
    ],
    ids=range(7),
)
def test_a_bad_batch_is_refused(tmp_path, content):
    (tmp_path / "data_batch_1").write_bytes(content)
    with pytest.raises(tfrio.FormatError, match="data_batch_1"):
        read_cifar(tmp_path / "data_batch_1")


@pytest.mark.parametrize("size", [0, 10, 9000, -1500, -20])
def test_a_cut_archive_is_refused(archive, size):
    archive.write_bytes(archive.read_bytes()[:size])
    with pytest.raises(tfrio.FormatError):
        read_cifar(archive)


def test_class_names_come_from_the_meta_file(archive, tmp_path, path):
    folder = archive.parent / "cifar-10-batches-py"
    (folder / "batches.meta").write_bytes(pickle.dumps({b"label_names": [b"plane", b"car"]}))
    with tarfile.open(tmp_path / "any.tar", "w") as tar:
        tar.add(folder, folder.name)
    for source in (folder, tmp_path / "any.tar"):
        convert(source, tmp_path / "{split}.tfrecord", overwrite=True)
        assert tfrio.open(tmp_path / "test.tfrecord").class_names == {"label": ["plane", "car"]}
