import zlib

import numpy as np
import pytest

import tfrio
from tests.damage.files import contents, flipped, ids_in, manifest_of, outcome, shard_of
from tests.support import example, framed


def ids(*values):
    return {"id": np.array(values, np.int16)}


@pytest.mark.parametrize(
    ("name", "first", "later"),
    [
        ("a", {}, {}),
        ("a", {}, {"atomic": False}),
        ("a", {"compression": "gzip"}, {}),
        ("a.gz", {}, {"atomic": False}),
        ("a.zlib", {}, {}),
        ("a", {"shards": 2}, {}),
        ("a", {}, {"max_records": 1}),
        ("a{shard}", {"shards": 2}, {}),
        ("a{shard}", {"shards": 2}, {"atomic": False}),
    ],
)
def test_the_manifest_stays_true(tmp_path, name, first, later):
    path = tmp_path / name
    tfrio.write(path, ids(0, 1), append=True, **first)
    for more in (ids(2, 3), ids(), ids(4)):
        tfrio.write(path, more, append=True, **later)
    dataset = tfrio.open(path)
    assert (len(dataset), dataset.read()["id"].dtype) == (5, np.int16)
    assert ids_in(path) == ids_in(tmp_path) == [0, 1, 2, 3, 4]
    assert tfrio.verify(path).ok
    assert len(contents(tmp_path)) == len(dataset.files) + 1


def test_appending_gives_the_files_of_one_write(tmp_path):
    values = np.arange(5000)
    tfrio.write(tmp_path / "once" / "a", {"id": values})
    for part in np.array_split(values, [1, 70, 3000]):
        tfrio.write(tmp_path / "parts" / "a", {"id": part}, append=True)
    assert contents(tmp_path / "parts") == contents(tmp_path / "once")


@pytest.mark.parametrize("name", ["a", "a.gz", "a.zlib"])
def test_small_appends_to_many_shards_extend_the_last_one(tmp_path, name, monkeypatch):
    def append(*values, **options):
        tfrio.write(tmp_path / name, ids(*values), append=True, **options)
        return len(tfrio.open(tmp_path / name).files)

    tfrio.write(tmp_path / name, ids(*range(15)), shards=15)
    assert [append(15), append(16), append(), append(17, 18)] == [16] * 4
    assert append(19, max_records=5) == 17
    monkeypatch.setattr("tfrio._writer.outputs._SMALL_SHARD_BYTES", 10)
    assert append(20) == 18
    assert (ids_in(tmp_path), tfrio.verify(tmp_path).ok) == (list(range(21)), True)


def test_an_append_never_changes_a_numbered_shard(tmp_path):
    tfrio.write(tmp_path / "a{shard}", ids(*range(20)), shards=20)
    opened = tfrio.open(tmp_path / "a{shard}")
    tfrio.write(tmp_path / "a{shard}", ids(20), append=True)
    assert opened.read()["id"].tolist() == list(range(20))


@pytest.mark.parametrize("atomic", [True, False])
@pytest.mark.parametrize("first", [ids(), ids(0)])
def test_a_writers_class_names_must_agree_with_the_datasets(path, first, atomic):
    with tfrio.Writer(path, class_names={"id": ["cat"]}) as writer:
        writer.write_batch(first)
    tfrio.write(path, ids(0), append=True, atomic=atomic)
    assert tfrio.open(path).class_names == {"id": ["cat"]}
    with pytest.raises(tfrio.SchemaError, match="classes differently"):
        tfrio.Writer(path, append=True, atomic=atomic, class_names={"id": ["dog"]})
    with tfrio.Writer(path, append=True, atomic=atomic, class_names={"id": ["cat", "dog"]}) as more:
        more.write({"id": 1})
    assert (tfrio.open(path).class_names, len(contents(path.parent))) == ({"id": ["cat", "dog"]}, 2)


def test_compressed_files_stay_as_tensorflow_can_read_them(tmp_path):
    """It stops at an empty gzip member, and after the first zlib stream."""
    for name in ("a.gz", "a.zlib"):
        for payloads in ([], [b"a"], [], [b"b"]):
            tfrio.write(tmp_path / name, payloads, append=True)
    assert zlib.decompress((tmp_path / "a.zlib").read_bytes()) == framed(b"a", b"b")
    first = zlib.decompressobj(31)
    assert first.decompress((tmp_path / "a.gz").read_bytes()) == framed(b"a")
    assert zlib.decompress(first.unused_data, 31) == framed(b"b")


@pytest.mark.parametrize("atomic", [True, False])
@pytest.mark.parametrize("manifest", [True, False])
@pytest.mark.parametrize("name", ["a", "a.gz", "a{shard}"])
@pytest.mark.parametrize("harm", [lambda c: c[:-1], lambda c: flipped(c, len(c) - 5)])
def test_a_bad_tail_is_refused_and_nothing_changes(tmp_path, name, manifest, atomic, harm):
    tfrio.write(tmp_path / name, {"id": range(400)}, manifest=manifest)
    [file] = tmp_path.glob("a*")
    file.write_bytes(harm(file.read_bytes()))
    before = contents(tmp_path)
    with pytest.raises(tfrio.CorruptError):
        tfrio.Writer(tmp_path / name, append=True, atomic=atomic)
    assert contents(tmp_path) == before


def test_a_cut_between_records_is_refused_unless_the_manifest_is_given_up(path):
    tfrio.write(path, [b"a", b"b"])
    path.write_bytes(framed(b"a"))
    with pytest.raises(tfrio.TruncatedError, match="manifest=False"):
        tfrio.write(path, [b"c"], append=True)
    tfrio.write(path, [b"c"], append=True, manifest=False)
    assert contents(path.parent) == {path.name: framed(b"a", b"c")}


def test_appending_to_another_programs_file_claims_no_schema(path):
    path.write_bytes(framed(example(other=[1.5])))
    tfrio.write(path, {"id": [1]}, append=True)
    dataset = tfrio.open(path)
    assert (dataset.schema, [list(found) for found in dataset]) == (None, [["other"], ["id"]])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"id": ["text"]}, {}, "id"),
        (ids(1), {"compression": "gzip"}, "its compression is None"),
        (ids(1), {"atomic": False, "max_records": 1}, "needs atomic=True"),
    ],
)
def test_an_append_that_does_not_fit_changes_nothing(path, data, options, message):
    tfrio.write(path, ids(0))
    before = contents(path.parent)
    with pytest.raises(tfrio.Error, match=message):
        tfrio.write(path, data, append=True, **options)
    assert contents(path.parent) == before


def test_one_shard_of_a_set_is_not_appended_to(path):
    tfrio.write(path, ids(0, 1), shards=2)
    with pytest.raises(tfrio.Error, match="append under the set's name"):
        tfrio.write(shard_of(path, 1, 2), ids(2), append=True)


def test_an_append_never_deletes_a_file_that_the_manifest_does_not_list(path):
    tfrio.write(path, ids(0))
    shard_of(path, 0, 1).write_bytes(framed(b"mine"))
    with pytest.warns(UserWarning), pytest.raises(tfrio.Error, match="move it, then append"):
        tfrio.write(path, ids(1), append=True)


@pytest.mark.parametrize(("shards", "is_new"), [(None, False), (2, False), (None, True)])
def test_the_slower_of_two_appends_is_refused(path, shards, is_new):
    if not is_new:
        tfrio.write(path, ids(0), shards=shards)
    slower = tfrio.Writer(path, append=True)
    slower.write_batch(ids(1))
    tfrio.write(path, ids(2), append=True)
    with pytest.raises(tfrio.Error, match="another writer"):
        slower.close()
    assert ids_in(path) == [0] * (not is_new) + [2]


def test_flushed_records_can_be_read_while_the_writer_is_open(path):
    tfrio.write(path, {"old": [1, 2, 3]}, shards=2)
    with tfrio.Writer(path, atomic=False) as writer:
        for known in ([0, 1], [0, 1, 2, 3]):
            writer.write_batch(ids(*known[-2:]))
            writer.flush()
            assert ids_in(path) == known
            assert (len(tfrio.open(path)), tfrio.read(path)["id"].dtype) == (len(known), np.int16)
    assert b'"open"' not in manifest_of(path).read_bytes()
    assert len(contents(path.parent)) == 2


def test_a_flushed_gzip_file_gives_its_records_and_then_an_error(path):
    with tfrio.Writer(path, atomic=False, compression="gzip") as writer:
        writer.write(b"a")
        writer.write(b"b")
        writer.flush()
        records, error = outcome(path)
        assert (records, type(error)) == ([b"a", b"b"], tfrio.TruncatedError)
    assert outcome(path) == ([b"a", b"b"], None)


@pytest.mark.parametrize("name", ["a", "a{shard}"])
def test_shards_written_in_place_can_be_read_as_they_come(tmp_path, name):
    with tfrio.Writer(tmp_path / name, atomic=False, max_records=2) as writer:
        for count in range(1, 6):
            writer.write({"id": count})
            writer.flush()
            assert ids_in(tmp_path / name) == ids_in(tmp_path) == list(range(1, count + 1))
    assert len(tfrio.open(tmp_path / name).files) == 3


def test_an_exception_completes_a_file_that_is_written_in_place(path):
    with (
        pytest.raises(RuntimeError),
        tfrio.Writer(path, atomic=False, compression="gzip") as writer,
    ):
        writer.write({"id": 1})
        raise RuntimeError
    assert ids_in(path) == [1]


def test_flush_publishes_nothing_of_a_staged_write(path):
    tfrio.write(path, ids(0))
    with tfrio.Writer(path) as writer:
        writer.write({"id": 1})
        writer.flush()
        assert ids_in(path) == [0]
