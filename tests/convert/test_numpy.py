import gzip
import struct
import zipfile

import numpy as np
import pytest

import tfrio
from tests.convert.samples import SCHEMA, payloads, rows, write_everything
from tests.support import assert_same
from tfrio.convert import _array_files, convert, read_idx


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(_array_files, "CHUNK_BYTES", 100)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_dtypes_and_shapes_are_kept(tmp_path, path, save):
    numbers = np.arange(42).reshape(7, 2, 3)
    arrays = {code: numbers.astype(code) for code in ["?", "u1", "i2", "u8", "f2", "f8", "c16"]}
    arrays |= {"when": np.arange(7).astype("M8[ms]"), "no/width": np.zeros((7, 0), "f4")}
    arrays |= {"text": np.array(list("abcdefé")), "bytes": np.array([[b"a\0b", b""]] * 7)}
    arrays |= {"fortran": np.asfortranarray(numbers)}
    save(tmp_path / "a.npz", **arrays, swapped=numbers.astype(">i4"), scalar=np.int8(3))
    convert(tmp_path / "a.npz", path, shards=2)
    convert(path, tmp_path / "b.npz")
    arrays |= {"swapped": numbers.astype("i4"), "scalar": np.full(7, 3, "i1")}
    with np.load(tmp_path / "b.npz") as found:
        assert_same(dict(found), arrays)


def test_every_field_survives_npz(tmp_path, path):
    with pytest.warns(UserWarning, match="'gappy.valid'"):
        convert(write_everything(path), tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz", allow_pickle=False) as archive:
        found = {name: array.tolist() for name, array in archive.items()}
    assert [found[f"tokens{layer}"] for layer in ("", ".lengths", ".valid")] == [
        [1, 2],
        [0, 0, 2],
        [True, False, True],
    ]
    assert (bytes(found["blob"]), found["blob.sizes"]) == (b"\xff\xfe\0\x80a\0\0", [4, 3, 0])
    convert(tmp_path / "a.npz", tmp_path / "back", schema={"wide": SCHEMA["wide"]})
    assert payloads(tmp_path / "back") == payloads(path)
    assert tfrio.open(tmp_path / "back").schema == tfrio.open(path).schema


def test_no_rows_keep_their_dtype(tmp_path, path):
    tfrio.write(path, {"x": np.zeros((0, 3), "i2")})
    convert(path, tmp_path / "x.npy")
    assert_same(np.load(tmp_path / "x.npy"), np.zeros((0, 3), "i2"))


def test_images_of_one_shape_become_pixels(tmp_path, path):
    pixels = np.arange(24, dtype="u1").reshape(2, 2, 2, 3)
    tfrio.write(path, {"x": pixels}, {"x": tfrio.Image((2, 2, 3))})
    convert(path, tmp_path / "x.npy")
    assert_same(np.load(tmp_path / "x.npy"), pixels)


def test_npy_files_and_structured_parts_are_columns(tmp_path, path):
    np.save(tmp_path / "y.npy", np.arange(30))
    parts = np.array([(n, [n, -n], str(n)) for n in range(30)], "i2,(2,)f4,U2")
    np.save(tmp_path / "parts.npy", parts)
    convert([tmp_path / "y.npy", tmp_path / "parts.npy"], path, columns=["y", "f1", "f2"])
    assert rows(path) == [{"y": n, "f1": [n, -n], "f2": str(n)} for n in range(30)]


@pytest.mark.parametrize(("columns", "cause"), [(None, "one feature"), (["tokens"], "write npz")])
def test_npy_refuses_what_it_cannot_hold(tmp_path, path, columns, cause):
    with pytest.raises(tfrio.SchemaError, match=cause):
        convert(write_everything(path), tmp_path / "out" / "a.npy", columns=columns)
    assert not list(tmp_path.glob("out/*"))


def test_pickled_and_uneven_arrays_can_be_left_out(tmp_path, path):
    np.savez(tmp_path / "a.npz", x=[1, 2], y=[1], z=np.array([{}, {}]))
    with pytest.raises(tfrio.FormatError, match="z: the array is pickled"):
        convert(tmp_path / "a.npz", path)
    with pytest.raises(tfrio.SchemaError, match="'x' has 2, 'y' has 1"):
        convert(tmp_path / "a.npz", path, columns=["x", "y"])
    assert convert(tmp_path / "a.npz", path, columns=["x"]) == {str(path): 2}


def test_a_name_cannot_lead_out_of_the_archive(tmp_path, path):
    tfrio.write(path, {"../x": [1]})
    with pytest.raises(tfrio.SchemaError, match="safely"):
        convert(path, tmp_path / "a.npz")


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_a_damaged_file_is_refused_or_read_right(tmp_path, path, name):
    np.save(tmp_path / "a.npy", np.arange(3))
    np.savez_compressed(tmp_path / "a.npz", a=np.arange(3))
    whole = (tmp_path / name).read_bytes()
    for size in range(0, len(whole), 7):
        (tmp_path / name).write_bytes(whole[:size])
        with pytest.raises(tfrio.FormatError, match=name):
            convert(tmp_path / name, path)
    for at in range(0, len(whole) if name == "a.npz" else 0, 3):
        (tmp_path / name).write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        try:
            convert(tmp_path / name, path, overwrite=True)
        except (tfrio.Error, OSError):
            continue
        assert rows(path) == [{"a": 0}, {"a": 1}, {"a": 2}]


def idx(array, code):
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


def test_idx_images_find_their_labels(tmp_path, path):
    images, labels = np.arange(240, dtype="u1").reshape(40, 2, 3), np.arange(40, dtype=">i4")
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(images, 0x08)))
    (tmp_path / "t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(labels, 0x0C)))
    convert(tmp_path / "t10k-images-idx3-ubyte.gz", path)
    assert_same(tfrio.read(path), {"image": images, "label": labels.astype("i4")})
    assert_same(read_idx(tmp_path / "t10k-labels-idx1-ubyte.gz"), labels.astype("i4"))


@pytest.mark.parametrize(
    "content",
    [b"", b"<html>", b"\0\0\x08\x01\xff\xff\xff\xff\x01", b"\0\0\x08\x01\0\0\0\x01\x01\x02"],
)
def test_a_bad_idx_file_is_refused(tmp_path, content):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(tfrio.FormatError):
        read_idx(tmp_path / "a")


@pytest.mark.parametrize(
    ("shape", "dtype"), [((10**11, 0), "f4"), ((2, 10**11, 0), "u1"), ((10**11,), "V0")]
)
def test_a_huge_array_with_no_data_is_refused(tmp_path, path, shape, dtype):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": dtype, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(tfrio.LimitError, match="a.npz.*holds no data"):
        convert(tmp_path / "a.npz", path)


def test_no_array_is_dropped_silently(tmp_path, path):
    with open(tmp_path / "a.npy", "wb") as file:
        np.save(file, [1])
        np.save(file, [2])
    with pytest.raises(tfrio.FormatError, match="goes on after its first array"):
        convert(tmp_path / "a.npy", path)
    np.savez(tmp_path / "a.npz", **{"s": np.zeros(2, [("x", "i4")]), "s/x": np.ones(2)})
    with pytest.raises(tfrio.FormatError, match="two arrays would be named 's/x'"):
        convert(tmp_path / "a.npz", tmp_path / "b")
