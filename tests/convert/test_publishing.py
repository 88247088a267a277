"""Nothing is replaced without `overwrite`, and an interrupted export is old, new or refused."""

import itertools
import os
import shutil
from pathlib import Path

import pytest

import tfrio
from tests.convert.samples import picture
from tfrio.convert import convert
from tfrio.convert._publishing import RecordSet

HALVES = {"a": 0.5, "b": 0.5}
# The destination and options of each kind of export, and the sources that read it back.
EXPORTS = {
    "shards": ("out/w.tar", {"shards": 3}, ["out/w-*.tar"]),
    "files": ("out/{split}.npz", {"split": HALVES}, ["out/*.npz"]),
    "records": ("out/", {"split": HALVES, "shards": 2}, ["out"]),
    "folder": ("out/f", {"to_format": "images"}, ["out/f"]),
    "folders": ("out/", {"to_format": "images", "split": HALVES}, ["out/a", "out/b"]),
}


@pytest.fixture(autouse=True)
def versions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for version in (0, 1):
        tfrio.write(f"{version}.tfrecord", {"image": [picture(seed=version)] * 4})


def snapshot(folder="out"):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def read_back(sources):
    """Return the version of each record, or None if reading is refused."""
    try:
        convert(sources, "back", overwrite=True)
    except (tfrio.Error, FileNotFoundError):
        return None
    return [int(picture(seed=1) in record) for record in tfrio.open("back").records()]


@pytest.mark.parametrize("kind", EXPORTS)
def test_any_one_old_file_stops_the_conversion(kind):
    dest, options, _ = EXPORTS[kind]
    convert("0.tfrecord", dest, **options)
    for path, content in snapshot().items():
        if path.endswith(".json"):  # a manifest whose files were deleted is no data
            continue
        shutil.rmtree("out")
        Path(path).parent.mkdir(parents=True)
        Path(path).write_bytes(content)
        with pytest.raises(FileExistsError, match="overwrite="):
            convert("1.tfrecord", dest, **options)
        assert snapshot() == {path: content}


def test_overwriting_removes_every_shard_of_the_old_set():
    os.mkdir("out")
    for name in ("w-000007.tar", "other-000000.tar"):
        Path("out", name).touch()
    convert("0.tfrecord", "out/w.tar", shards=1, overwrite=True)
    assert sorted(os.listdir("out")) == ["other-000000.tar", "w-000000.tar"]


class Interrupter:
    """Raises at one rename. Before each, it notes the files that a kill would have left."""

    def __init__(self, monkeypatch, step):
        self.count = 0
        self.step = step
        for name in ("rename", "replace"):
            monkeypatch.setattr(os, name, self.wrap(getattr(os, name)))

    def wrap(self, rename):
        def interrupted(source, target):
            self.count += 1
            if self.count == self.step:
                shutil.copytree("out", "killed/out")
                raise KeyboardInterrupt
            rename(source, target)

        return interrupted


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*several datasets")
@pytest.mark.parametrize("kind", EXPORTS)
def test_an_export_that_stops_at_any_step_is_old_or_new_or_refused(kind, monkeypatch):
    dest, options, sources = EXPORTS[kind]
    outcomes = set()
    for step in itertools.count(1):
        shutil.rmtree("killed", ignore_errors=True)
        convert("0.tfrecord", dest, overwrite=True, **options)
        names = sorted(os.listdir("out"))
        with monkeypatch.context() as patch:
            Interrupter(patch, step)
            try:
                convert("1.tfrecord", dest, overwrite=True, **options)
                break
            except KeyboardInterrupt:
                pass
        found = read_back(sources)
        assert found in ([0] * 4, [1] * 4)
        assert sorted(os.listdir("out")) == names
        outcomes.add(found[0])

        assert read_back([f"killed/{source}" for source in sources]) in (None, [0] * 4, [1] * 4)
        with pytest.raises(FileExistsError):
            convert("1.tfrecord", f"killed/{dest}", **options)
        convert("1.tfrecord", f"killed/{dest}", overwrite=True, **options)
        assert read_back([f"killed/{source}" for source in sources]) == [1] * 4
        assert not list(Path("killed/out").glob(".*.replaced"))
    assert outcomes == {0, 1}


@pytest.mark.parametrize("shards", [None, 2])
@pytest.mark.parametrize("source", ["out", "out/*", "*/*.tfrecord*"])
def test_open_refuses_the_splits_of_a_killed_conversion(source, shards, monkeypatch):
    place = RecordSet.place

    def place_only_the_first(output):
        if output.name.startswith("b"):
            raise OSError("killed")
        place(output)

    with monkeypatch.context() as patch:
        patch.setattr(RecordSet, "place", place_only_the_first)
        with pytest.raises(OSError, match="killed"):
            convert("0.tfrecord", "out/", split=HALVES, shards=shards)
    with pytest.raises(tfrio.FormatError, match="has not finished"):
        tfrio.open(source)
    tfrio.write("out/other.tfrecord", {"x": [1]})
    assert len(tfrio.open("out/other*")) == 1
    convert("0.tfrecord", "out/", split=HALVES, shards=shards, overwrite=True)
    assert len(tfrio.open("out/[ab]*")) == 4


def test_a_failure_in_the_last_split_leaves_every_split_as_it_was():
    convert("0.tfrecord", "out/", to_format="images", split=HALVES)
    before = snapshot()
    tfrio.write("bad.tfrecord", {"image": [picture(seed=1), b"junk"]})
    with pytest.raises(tfrio.SchemaError):
        convert("bad.tfrecord", "out/", to_format="images", split=HALVES, overwrite=True)
    assert (snapshot(), sorted(os.listdir("out"))) == (before, ["a", "b"])


def test_a_source_can_be_replaced_by_its_own_splits():
    tfrio.write("a.tfrecord", {"x": range(4)})
    convert("a.tfrecord", "{split}.tfrecord", split=HALVES, overwrite=True)
    assert [tfrio.read(f"{name}.tfrecord")["x"].tolist() for name in HALVES] == [[0, 1], [2, 3]]


@pytest.mark.posix
def test_a_private_file_stays_private():
    convert("0.tfrecord", "{split}.npz", split=HALVES)
    os.chmod("b.npz", 0o600)
    convert("1.tfrecord", "{split}.npz", split=HALVES, overwrite=True)
    assert os.stat("b.npz").st_mode & 0o777 == 0o600


def test_a_side_file_is_never_replaced_without_overwrite():
    def convert_class(name, dest, **options):
        Path("in").mkdir(exist_ok=True)
        Path("in/a.png").write_bytes(picture())
        Path("in/a.txt").write_text("0 .5 .5 .2 .2")
        Path("in/classes.txt").write_text(name)
        convert("in", f"out/{dest}", from_format="yolo", **options)

    convert_class("cat", "a.record")
    convert_class("cat", "b.record")
    with pytest.warns(UserWarning, match="c_label_map.pbtxt"):
        convert_class("dog", "c.record")
    os.remove("out/c.record")
    before = snapshot()
    with pytest.warns(UserWarning, match="kept"), pytest.raises(FileExistsError, match="c_label"):
        convert_class("bird", "c.record")
    assert snapshot() == before
    assert b"cat" in before[os.path.join("out", "label_map.pbtxt")]
