import io
import os

import numpy as np
import pytest

import tfrio
from tests.damage.files import compressed, ids_in, outcome, shard_of
from tests.support import assert_same, framed
from tfrio._records.listing import find_matches
from tfrio._storage import locate


def make(folder, *names):
    """Files that each hold one record: their own name."""
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_bytes(framed(name.encode()))


def names_read(source):
    return [record.decode() for record in tfrio.open(source).records()]


@pytest.mark.parametrize("manifest", [True, False])
def test_every_form_of_a_source(path, manifest, monkeypatch):
    tfrio.write(path, {"id": range(4)}, shards=2, manifest=manifest)
    monkeypatch.chdir(path.parent)
    monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", str(path.parent))
    first, second = shard_of(path, 0, 2), shard_of(path, 1, 2)
    for source in [
        *(path, str(path), path.name, f"~/{path.name}", f"file://{path}", "data@2.tfrecord"),
        *(".", f"{path.parent}/", "*", "data*", "data-?????-of-00002.tfrecord", "**/*"),
        *([first, second], (first.name, "*1-of*"), iter([[first], second]), [path]),
    ]:
        assert ids_in(source) == [0, 1, 2, 3], source
    with second.open("rb") as file:
        assert tfrio.open([first, file, first], manifest=False).count() == 6


@pytest.mark.parametrize("source", ["absent", "absent*", "a@3", "", "*.txt", []])
def test_no_match_is_an_error(tmp_path, source):
    make(tmp_path, "notes.txt", "folder/a")
    with pytest.raises(FileNotFoundError):
        tfrio.open(source if source == [] else tmp_path / source)


@pytest.mark.parametrize("source", [b"bytes", 3, None, {"a": 1}, io.StringIO()])
def test_what_is_no_source_is_a_type_error(source):
    with pytest.raises(TypeError):
        tfrio.open(source)


def test_files_come_in_natural_order_and_a_list_in_its_own(tmp_path):
    make(tmp_path, "part-10", "part-2", "part-1")
    assert names_read(tmp_path) == names_read(tmp_path / "p*") == ["part-1", "part-2", "part-10"]
    assert names_read([tmp_path / "part-2", tmp_path / "part-1"]) == ["part-2", "part-1"]


def test_an_existing_file_wins_over_a_pattern(tmp_path):
    make(tmp_path, "a[1]", "a1", "b@1", "b-00000-of-00001")
    assert names_read([tmp_path / "a[1]", tmp_path / "b@1"]) == ["a[1]", "b@1"]


def test_companions_are_passed_over_unless_they_are_named(tmp_path):
    make(tmp_path, "part-0.tfrecord", "_SUCCESS", ".part-0.crc", "_temporary/0/part-0.tfrecord")
    make(tmp_path, "a.json", "a.txt", "a.CSV", "a.pbtxt", "part-9.idx", "README")
    (tmp_path / "part-1.tfrecord").touch()
    tfrio.index(tmp_path)
    for source in (tmp_path, tmp_path / "*", tmp_path / "**" / "part*"):
        assert names_read(source) == ["part-0.tfrecord"]
    assert names_read(tmp_path / "a.json") == ["a.json"]
    assert len(names_read(tmp_path / "_temporary" / "*" / "part*")) == 1


def test_an_underscore_hides_no_records(tmp_path):
    make(tmp_path, "_a.rec", "b.rec", "_more/_c.rec")
    make(tmp_path, "_metadata", "_started_12", "_committed_12", "_more_$folder$", "Thumbs.db")
    make(tmp_path, "_temporary/e.rec", ".old/f.rec", "__MACOSX/g.rec")
    assert names_read(tmp_path) == names_read(tmp_path / "*") == ["_a.rec", "b.rec"]
    assert names_read(tmp_path / "*" / "*") == ["_more/_c.rec"]


def test_a_set_may_start_with_an_underscore(tmp_path):
    tfrio.write(tmp_path / "_a.rec", {"id": np.uint8([0, 1])}, shards=2)
    (tmp_path / "_DONE").touch()
    for source in (tmp_path, tmp_path / "*", tmp_path / "_a.rec"):
        assert_same(tfrio.read(source), {"id": np.uint8([0, 1])})


def test_only_a_spec_beside_its_file_is_passed_over(tmp_path):
    make(tmp_path, "a.rec", "a.rec.spec", "b.spec")
    assert names_read(tmp_path) == names_read(tmp_path / "*") == ["a.rec", "b.spec"]
    assert names_read(tmp_path / "a.rec.spec") == ["a.rec.spec"]


def test_other_formats_tell_a_manifest_from_rows(tmp_path):
    tfrio.write(tmp_path / "typed", {"id": [1]})
    tfrio.write(tmp_path / "raw", [b"\xff"])
    (tmp_path / "_rows.json").write_text('{"version": 1, "id": 2}\n')
    (tmp_path / "_SUCCESS").touch()
    found = find_matches(*locate(tmp_path / "_*"))
    assert found == [str(tmp_path / "_rows.json")]


@pytest.mark.posix
def test_a_broken_link_is_not_passed_over(tmp_path):
    make(tmp_path, "part-0")
    (tmp_path / "part-1").symlink_to("absent")
    for source in (tmp_path, tmp_path / "part*"):
        with pytest.raises(FileNotFoundError, match="part-1"):
            tfrio.open(source)


@pytest.mark.parametrize("manifest", [True, False])
def test_a_folder_of_several_sets_warns_and_names_them(tmp_path, manifest):
    tfrio.write(tmp_path / "train.rec", {"id": [0, 1]}, shards=2, manifest=manifest)
    tfrio.write(tmp_path / "test.rec", {"id": [2, 3]}, shards=2, manifest=manifest)
    (tmp_path / "labels.json").write_text("{}")
    assert ids_in(tmp_path / "train.rec") == [0, 1]
    with pytest.warns(UserWarning, match="several datasets.*test.rec, train.rec"):
        assert ids_in(tmp_path) == [2, 3, 0, 1]


@pytest.mark.parametrize("manifest", [True, False])
@pytest.mark.parametrize("absent", [0, 2])
def test_a_sets_name_demands_every_shard(path, manifest, absent):
    tfrio.write(path, {"id": range(3)}, shards=3, manifest=manifest)
    shard_of(path, absent, 3).unlink()
    with pytest.raises(FileNotFoundError, match=f"{absent}-of-00003.*a glob or a list") as caught:
        tfrio.open(path)
    assert isinstance(caught.value, tfrio.Error)
    others = [n for n in range(3) if n != absent]
    assert ids_in([shard_of(path, n, 3) for n in others]) == others
    assert ids_in(path.with_name("data*")) == others
    with pytest.raises(tfrio.Error) if manifest else pytest.warns(UserWarning, match="missing"):
        tfrio.open(path.parent)


def test_a_gap_among_numbered_files_is_a_missing_shard(tmp_path):
    make(tmp_path, "a00", "a02")
    with pytest.raises(FileNotFoundError, match="a01"):
        tfrio.open(tmp_path / "a{shard:02d}")


def test_the_number_may_follow_the_extension(tmp_path):
    make(tmp_path, *(names := ["a.rec-00000-of-00002", "a.rec-00001-of-00002"]))
    assert names_read(tmp_path / "a.rec") == names


@pytest.mark.parametrize("other", ["a.rec", "a-00000-of-00002.rec", "a.rec-00000-of-00001"])
def test_two_writes_of_one_set_are_an_error(tmp_path, other):
    make(tmp_path, "a-00000-of-00001.rec", other)
    for source in (tmp_path / "a.rec", tmp_path / "a*", tmp_path):
        with pytest.raises(tfrio.Error, match="different writes"):
            tfrio.open(source)
    assert names_read([tmp_path / other]) == [other]


@pytest.mark.parametrize("stray", ["a.rec", "a-00000-of-00001.rec"])
def test_a_manifest_settles_which_write_is_read(tmp_path, stray):
    tfrio.write(tmp_path / "a.rec", {"id": [0, 1]}, shards=2)
    make(tmp_path, stray)
    for source in (tmp_path / "a.rec", tmp_path / "a*", tmp_path):
        with pytest.warns(UserWarning, match="not in its set's manifest"):
            assert ids_in(source) == [0, 1]
    assert names_read([tmp_path / stray]) == names_read(tmp_path / f"[a]{stray[1:]}") == [stray]


class Trickle:
    """Gives three bytes a call, and cannot seek."""

    def __init__(self, content):
        self._file = io.BytesIO(content)

    def read(self, size):
        return self._file.read(min(size, 3))


@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
def test_a_stream_of_short_reads(compression):
    stored = compressed(framed(b"a", bytes(5000)), compression)
    dataset = tfrio.open(Trickle(stored))
    assert list(dataset.records()) == [b"a", bytes(5000)]
    with pytest.raises(tfrio.Error, match="cannot go back"):
        list(dataset.records())
    assert type(outcome(Trickle(stored[:-1]))[1]) is tfrio.TruncatedError


def test_a_file_object_is_read_from_its_position_and_left_open():
    file = io.BytesIO(b"skip" + framed(b"a", b"b"))
    file.seek(4)
    dataset = tfrio.open(file)
    assert [sorted(dataset.shuffle(0).records()), list(dataset.records())] == [[b"a", b"b"]] * 2
    assert not file.closed


def test_a_dataset_notices_that_its_files_were_replaced_or_deleted(path):
    tfrio.write(path, {"id": [0, 1]})
    dataset = tfrio.open(path)
    os.utime(path, (0, 0))
    assert dataset.read()["id"].tolist() == [0, 1]
    tfrio.write(path, {"id": [2, 3]})
    for use in (dataset.read, lambda: dataset[0]):
        with pytest.raises(tfrio.CorruptError, match="open it again"):
            use()
    path.unlink()
    with pytest.raises(FileNotFoundError):
        dataset.read()
