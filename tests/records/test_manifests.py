import json
import shutil
import struct

import numpy as np
import pytest
from crc32c import crc32c

import tfrio
from tests.damage.files import ids_in, manifest_of, offsets_of, outcome, shard_of
from tests.support import example, framed, masked_crc
from tfrio._records import manifest as manifests


def write_typed(path, **options):
    tfrio.write(path, {"id": np.arange(4, dtype=np.int8)}, **options)


def edit(path, change):
    document = json.loads(manifest_of(path).read_text())
    change(document)
    manifest_of(path).write_text(json.dumps(document))


def is_applied(source):
    return tfrio.open(source).schema is not None


def test_the_manifest_is_as_documented(path):
    payloads = [b"%d" % n * 9 for n in range(300)]
    tfrio.write(path, payloads)
    content, offsets = path.read_bytes(), offsets_of(payloads)
    firsts = {offset // 1024: [n, offset] for n, offset in reversed([*enumerate(offsets[:-1])])}
    marks = sorted(firsts.values())
    figures = [300, len(content), *np.ravel(marks)]
    assert json.loads(manifest_of(path).read_text()) == {
        "version": 1,
        "schema": None,
        "checksum": crc32c(struct.pack(f"<{len(figures)}Q", *figures)),
        "files": [
            {
                "name": path.name,
                "size": len(content),
                "records": 300,
                "compression": None,
                "length": len(content),
                "marks": marks,
                "fingerprint": {
                    "head": [[n, crc32c(content[:n])] for n in (12, 25, 32, 64, 256, 1024, 4096)],
                    "tail": crc32c(content[-4096:]),
                    "records": crc32c(b"".join(map(masked_crc, payloads))),
                },
            }
        ],
    }


def test_marks_stay_sparse_and_even_in_a_huge_file():
    tally = manifests.Tally()
    for _ in range(500):
        tally.add(np.arange(5) * 2**20, np.zeros(4, np.uint32))
    assert tally.marks == [(n, n * 2**20) for n in range(0, 2000, 16)]


def test_marks_are_dropped_rather_than_pass_the_size_limit(path, monkeypatch):
    monkeypatch.setattr(manifests, "MAX_JSON_BYTES", 500)
    tfrio.write(path, {"id": np.arange(2000)})
    assert manifest_of(path).stat().st_size <= 500
    assert tfrio.open(path)[1999] == {"id": 1999}
    with pytest.raises(tfrio.LimitError, match="fewer shards"):
        tfrio.write(path, {"id": np.arange(9)}, shards=9)
    assert len(tfrio.open(path)) == 2000


def test_a_copy_keeps_its_manifest_and_data_needs_none(path, tmp_path_factory):
    write_typed(path, shards=2)
    copy = tmp_path_factory.mktemp("copy")
    shutil.copytree(path.parent, copy, copy_function=shutil.copyfile, dirs_exist_ok=True)
    assert is_applied(copy)
    assert is_applied(shard_of(copy / path.name, 1, 2))
    assert tfrio.read(path, manifest=False)["id"].dtype == np.int64
    manifest_of(path).unlink()
    assert ids_in(path) == [0, 1, 2, 3]


def test_unknown_keys_and_a_newer_minor_version_are_ignored(path):
    def extend(document):
        [file] = document["files"]
        for node in (document, file, file["fingerprint"], document["schema"]["id"]):
            node["future"] = {"a": [1]}
        document["version"] = 1.5

    write_typed(path)
    edit(path, extend)
    assert tfrio.read(path)["id"].dtype == np.int8


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.update(version=2),
        lambda d: d.clear(),
        lambda d: d.update(files=[]),
        lambda d: d.update(files=d["files"] * 2),
        lambda d: d.update(files="text"),
        lambda d: d.update(schema=[]),
        lambda d: d["schema"]["id"].update(dtype="object"),
        lambda d: d["files"][0].update(name="../elsewhere"),
        lambda d: d["files"][0].update(records=2**50),
        lambda d: d["files"][0].update(size=-1),
        lambda d: d["files"][0].update(marks=[[0, 0], [0, 0]]),
        lambda d: d["files"][0].pop("fingerprint"),
    ],
)
def test_a_newer_or_malformed_manifest_says_how_to_read_without_it(path, change):
    write_typed(path)
    edit(path, change)
    with pytest.raises(tfrio.FormatError, match="manifest=False") as caught:
        tfrio.open(path)
    assert caught.value.path == str(manifest_of(path))
    assert ids_in(path, manifest=False) == [0, 1, 2, 3]
    write_typed(path)
    assert is_applied(path)


@pytest.mark.parametrize("ids", [[9], [9, 8, 7, 6], [0, 1, 2, 3, 4], [0, 1, 2, 9]])
def test_another_programs_file_is_read_as_it_is(path, ids):
    write_typed(path)
    path.write_bytes(framed(*(example(id=[n]) for n in ids)))
    with pytest.warns(UserWarning, match="not applied"):
        dataset = tfrio.open(path)
    assert (dataset.schema, len(dataset), dataset.read()["id"].tolist()) == (None, len(ids), ids)


@pytest.mark.parametrize(
    "names", [["a"], ["a-00000-of-00001"], ["a-00000-of-00002", "a-00001-of-00002"]]
)
def test_another_programs_set_is_read_as_it_is(tmp_path, names):
    write_typed(tmp_path / "a", shards=2)
    for file in tmp_path.glob("a*"):
        file.unlink()
    for name in names:
        (tmp_path / name).write_bytes(framed(example(id=[9])))
    for source in (tmp_path / "a", tmp_path / "a*", tmp_path):
        with pytest.warns(UserWarning, match="not applied") as caught:
            assert ids_in(source) == [9] * len(names)
        assert len(caught) == 1


def test_a_renamed_file_does_not_lose_its_schema_silently(path):
    write_typed(path)
    manifest_of(path).rename(manifest_of(renamed := path.rename(path.with_name("b"))))
    with pytest.warns(UserWarning, match="renamed"):
        assert not is_applied(renamed)
    edit(renamed, lambda document: document["files"][0].update(name="b"))
    assert is_applied(renamed)


def test_a_set_that_matches_in_part_is_an_error(path):
    write_typed(path, shards=2)
    (odd := shard_of(path, 1, 2)).write_bytes(framed(example(id=[9])))
    for source in (path, path.parent, path.with_name("data*"), odd):
        with pytest.raises(tfrio.CorruptError, match="manifest=False") as caught:
            tfrio.open(source)
        assert caught.value.path == str(odd)
    assert ids_in(shard_of(path, 0, 2)) == [0, 1]
    assert ids_in(path, manifest=False) == [0, 1, 9]


def test_a_shortened_copy_has_no_length(path):
    write_typed(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    for use in (len, tfrio.Dataset.count, lambda dataset: dataset[0]):
        with pytest.raises(tfrio.CorruptError, match="lists 4 records.*manifest=False"):
            use(tfrio.open(path))


def test_other_records_in_the_middle_show_at_the_end_of_a_pass(path):
    payloads = [b"%04d" % n for n in range(1000)]
    tfrio.write(path, payloads)
    payloads[500:502] = payloads[501], payloads[500]
    path.write_bytes(framed(*payloads))
    assert "not the records that the manifest lists" in str(outcome(path)[1])


def test_the_schemas_of_several_manifests_are_joined(tmp_path):
    tfrio.write(tmp_path / "a", {"x": np.zeros((1, 2)), "only": [1]})
    tfrio.write(tmp_path / "b", {"x": np.zeros((1, 3))})
    data = tfrio.read(tmp_path)
    assert (data["x"].lengths.tolist(), data["only"].tolist()) == ([2, 3], [1, None])
    tfrio.write(tmp_path / "c", {"x": ["text"]})
    assert tfrio.open(tmp_path).count() == 3
    with pytest.raises(tfrio.SchemaError, match="manifests disagree"):
        tfrio.read(tmp_path)


@pytest.mark.parametrize("text", ['"id"', '"data.tfrecord"'])
def test_half_a_surrogate_pair_in_a_manifest_is_a_typed_error(path, text):
    tfrio.write(path, {"id": [1]})
    manifest = path.with_name(f"_{path.name}.json")
    manifest.write_text(manifest.read_text().replace(text, r'"\ud800"'))
    with pytest.raises(tfrio.FormatError, match="manifest=False"):
        tfrio.read(path)
    tfrio.write(path, {"id": [2]})
    assert tfrio.read(path)["id"].tolist() == [2]
