"""Files that TensorFlow wrote read as TensorFlow read them, and are written again byte for byte."""

import json
import zlib

import pytest

import tfrio
from tests.conformance.expected import FOLDER, described

PLAIN = ["table.tfrecord", "extremes.tfrecord", "sequences.tfrecord"]
COMPRESSED = ["table.tfrecord.gz", "table.tfrecord.zlib"]


def expected_for(name):
    return json.loads((FOLDER / f"{name.partition('.')[0]}.json").read_text())


@pytest.mark.parametrize("reference", ["", "1"], ids=["vectorised", "reference"])
@pytest.mark.parametrize("name", PLAIN + COMPRESSED)
def test_values(name, reference, monkeypatch):
    monkeypatch.setenv("TFRIO_REFERENCE", reference)
    assert described(tfrio.open(FOLDER / name)) == expected_for(name)


@pytest.mark.parametrize("name", PLAIN)
def test_the_same_values_give_the_same_file(name, path):
    golden = tfrio.open(FOLDER / name)
    tfrio.write(path, golden.read(), tfrio.infer_schema(golden))
    assert path.read_bytes() == (FOLDER / name).read_bytes()
    tfrio.write(path, list(golden))
    assert path.read_bytes() == (FOLDER / name).read_bytes()


@pytest.mark.parametrize("name", COMPRESSED)
def test_compressed_files_have_the_same_header_and_content(name, tmp_path):
    """The stream between them depends on the zlib build, so the TensorFlow tests compare it."""
    tfrio.write(tmp_path / name, tfrio.read(FOLDER / name))
    ours, golden = (tmp_path / name).read_bytes(), (FOLDER / name).read_bytes()
    header = 10 if name.endswith(".gz") else 2
    assert ours[:header] == golden[:header]
    assert zlib.decompress(ours, 47) == (FOLDER / "table.tfrecord").read_bytes()


def test_tensors_raw_arrays_and_images():
    [expected] = expected_for("encoded")
    schema = {
        name: tfrio.Image(array["shape"])
        if name.startswith("image")
        else tfrio.Array(array["dtype"], array["shape"], "raw" if "raw" in name else "tensor")
        for name, array in expected.items()
    }
    assert described(tfrio.open(FOLDER / "encoded.tfrecord", schema)[0]) == expected
