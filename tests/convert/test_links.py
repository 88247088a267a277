"""No source is read through a link that leaves the folders that were named."""

import numpy as np
import pytest

import tfrio
from tests.convert.samples import picture
from tfrio.convert import convert

pytestmark = pytest.mark.posix

IDX_IMAGES = bytes([0, 0, 8, 3, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 5])


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("in/cat", "private/cat"):
        (tmp_path / name).mkdir(parents=True)
    private = tmp_path / "private"
    (private / "a.csv").write_text("x\n1\n")
    (private / "cat" / "a.png").write_bytes(picture())
    (private / "labels").write_bytes(bytes([0, 0, 8, 1, 0, 0, 0, 1, 7]))
    np.savez(private / "a.npz", x=[1])
    tfrio.write(private / "a.tfrecord", {"x": [1]}, manifest=False)


@pytest.mark.parametrize(
    ("link", "target", "source"),
    [
        ("a.csv", "a.csv", "in"),
        ("a.csv", "a.csv", "in/*.csv"),
        ("a.npz", "a.npz", "in"),
        ("a.tfrecord", "a.tfrecord", "in"),
        ("cat/a.png", "cat/a.png", "in"),
        ("dog", "cat", "in"),
    ],
)
def test_a_link_that_leaves_needs_the_option(tmp_path, link, target, source):
    (tmp_path / "in" / link).symlink_to(tmp_path / "private" / target)
    with pytest.raises(tfrio.FormatError, match="outside.*follow_links"):
        convert(source, "out")
    assert convert(source, "out", follow_links=True) == {"out": 1}


def test_files_beside_a_source_follow_the_rule(tmp_path):
    (tmp_path / "in" / "images-idx3-ubyte").write_bytes(IDX_IMAGES)
    (tmp_path / "in" / "labels-idx1-ubyte").symlink_to("../private/labels")
    (tmp_path / "in" / "t.csv").write_text("file\nlabels-idx1-ubyte\n")
    for source, embed in {"in/images-idx3-ubyte": [], "in/t.csv": ["file"]}.items():
        with pytest.raises(tfrio.FormatError, match="outside.*follow_links"):
            convert(source, "out", embed=embed, overwrite=True)
        assert convert(source, "out", embed=embed, overwrite=True, follow_links=True) == {"out": 1}


def test_a_link_that_was_typed_or_stays_inside_is_read(tmp_path):
    (tmp_path / "in" / "a.csv").symlink_to("../private/a.csv")
    assert convert("in/a.csv", "a") == {"a": 1}
    (tmp_path / "private" / "cat" / "b.png").symlink_to("a.png")
    (tmp_path / "typed").symlink_to("private/cat")
    assert convert("typed", "b") == {"b": 2}
