"""What is saved is what is read, whatever the source and the destination."""

import io
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import tfrio
from tests.convert.samples import picture, rows
from tests.support import example, framed
from tfrio.convert import convert

ROUTES = [("tfrecord", None), ("tfrecord", 0), ("tfds", None), ("tfds", 0), ("jsonl", 0)]


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(source, format, shuffle, **options):
    """Convert a source, and return records that hold all that the output does."""
    convert(source, "out", to_format=format, shuffle=shuffle, **options)
    if format != "jsonl":
        return "out"
    convert("out", "back", from_format="jsonl")
    return "back"


@pytest.mark.parametrize(("format", "shuffle"), ROUTES)
@pytest.mark.parametrize("has_manifest", [True, False])
def test_a_datasets_other_features_are_dropped(format, shuffle, has_manifest):
    tfrio.write("a.gz", {"id": [1, 2], "name": ["secret"] * 2}, manifest=has_manifest)
    saved = tfrio.open(save(tfrio.open("a.gz", columns=["id"]), format, shuffle))
    assert [b"secret" in record for record in saved.records()] == [False, False]


@pytest.mark.parametrize(("format", "shuffle"), ROUTES)
def test_records_that_do_not_fit_are_skipped_and_reported_once(format, shuffle):
    Path("a").write_bytes(framed(example(x=[1]), example(x=[2, 2]), example(x=[3])))
    damage = []
    saved = save("a", format, shuffle, schema={"x": tfrio.Array("int64")}, on_error=damage.append)
    assert (sorted(row["x"] for row in rows(saved)), len(damage)) == ([1, 3], 1)


@pytest.mark.parametrize(("format", "shuffle"), ROUTES)
def test_a_declared_dtype_converts_the_values(format, shuffle):
    tfrio.write("a.gz", {"x": np.int16([[1, 2], [1, 2]])})
    saved = save("a.gz", format, shuffle, schema={"x": tfrio.Array("float16", (2,))})
    assert rows(saved) == [{"x": [1, 2]}] * 2


@pytest.mark.parametrize(("format", "shuffle"), ROUTES[:4])
def test_a_partial_schema_hides_no_feature(format, shuffle):
    Path("a").write_bytes(framed(example(x=[1], y=[2])))
    saved = save("a", format, shuffle, schema={"x": tfrio.Array("int64")})
    assert set(tfrio.open(saved).schema) == {"x", "y"}


def test_a_view_that_resizes_exports_small_images():
    tfrio.write("a", {"image": [picture(size=(8, 8))]})
    convert(tfrio.open("a", {"image": tfrio.Image((2, 2, 3), resize="stretch")}), "out/")
    assert PIL.Image.open(io.BytesIO(Path("out/000000.png").read_bytes())).size == (2, 2)
