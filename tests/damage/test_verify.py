"""`verify` and `repair`."""

import io

import numpy as np
import pytest

import tfrio
from tests.cli.running import run
from tests.damage.files import compressed, contents, flipped, ids_in, manifest_of, outcome, shard_of
from tests.damage.flips_and_cuts import whole_records_in
from tests.support import framed
from tfrio._example.images import encode_image


@pytest.mark.parametrize("records", [0, 3])
def test_a_sound_dataset_is_ok(path, records):
    tfrio.write(path, [b"not an Example"] * records, shards=2)
    report = tfrio.verify(path)
    assert (report.ok, report.records, report.damage) == (True, records, [])


def test_verify_reports_every_kind_of_damage_in_a_set(path):
    tfrio.write(path, [bytes([n]) * 10 for n in range(8)], shards=4)
    gone, flip, cut = (shard_of(path, n, 4) for n in range(3))
    gone.unlink()
    flip.write_bytes(flipped(flip.read_bytes(), 40))
    cut.write_bytes(cut.read_bytes()[:26])
    report = tfrio.verify(path)
    assert (report.ok, report.records) == (False, 4)
    found = [(lost.path, lost.offset, lost.length) for lost in report.damage]
    assert found == [(str(gone), 0, 0), (str(flip), 26, 26), (str(cut), 26, 0)]
    for lost, words in zip(report.damage, ["missing", "checksum", "lists 2 records"], strict=True):
        assert words in lost.reason


def test_a_broken_manifest_is_damage(path):
    tfrio.write(path, [b"a"])
    manifest_of(path).write_text("{")
    report = tfrio.verify(path)
    assert (report.records, [lost.path for lost in report.damage]) == (1, [str(manifest_of(path))])


def test_a_missing_file_is_not_a_report(path):
    with pytest.raises(FileNotFoundError):
        tfrio.verify(path)


@pytest.mark.parametrize(
    "harm",
    [
        lambda c: flipped(c, 20),
        lambda c: c[:3] + c[9:],
        lambda c: bytes(16) + c[16:],
        lambda c: c[:-1],
    ],
)
def test_repair_keeps_the_schema_and_leaves_its_source_alone(tmp_path, harm):
    source = tmp_path / "source" / "a.tfrecord"
    tfrio.write(source, {"id": np.arange(500, dtype=np.uint16)})
    source.write_bytes(harm(source.read_bytes()))
    before = contents(source.parent)
    report = tfrio.repair(source, tmp_path / "fixed.gz")
    assert (report.ok, report.records, len(report.damage)) == (False, 499, 1)
    assert contents(source.parent) == before
    assert tfrio.read(tmp_path / "fixed.gz")["id"].dtype == np.uint16
    assert ids_in(tmp_path / "fixed.gz", compression="gzip") in [[*range(499)], [*range(1, 500)]]


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_repair_keeps_all_that_inflates(path, compression):
    payloads = [b"%d" % n**3 for n in range(3000)]
    stored = compressed(framed(*payloads), compression)
    half = stored[: len(stored) // 2]
    bad_trailer = flipped(stored, len(stored) - 1)
    for broken, kept in [
        (half, whole_records_in(half, compression, payloads)),
        (bad_trailer, payloads),
    ]:
        assert not tfrio.repair(io.BytesIO(broken), path).ok
        assert outcome(path) == (kept, None)


def test_repair_refuses_to_replace_its_source(path):
    tfrio.write(path, [b"a", b"b"], shards=2)
    shard = shard_of(path, 0, 2)
    before = contents(path.parent)
    with shard.open("rb") as file:
        for source, dest in [
            (path, path),
            (shard, path),
            (path, shard),
            (file, shard),
        ]:
            with pytest.raises(tfrio.Error, match="never touches its source"):
                tfrio.repair(source, dest)
    assert contents(path.parent) == before


@pytest.mark.posix
def test_repair_refuses_to_replace_what_its_source_links_to(path):
    tfrio.write(path, [b"a", b"b"], shards=2)
    (link := path.with_name("link")).symlink_to(shard_of(path, 0, 2))
    before = contents(path.parent)
    with pytest.raises(tfrio.Error, match="never touches its source"):
        tfrio.repair(link, path)
    assert contents(path.parent) == before


def test_repair_makes_nothing_of_a_foreign_file(path):
    with pytest.raises(tfrio.FormatError, match="HTML"):
        tfrio.repair(io.BytesIO(b"<html>Not Found</html>"), path)
    assert not contents(path.parent)


@pytest.mark.parametrize("manifest", [True, False])
def test_a_schema_finds_each_cut_jpeg(path, manifest):
    jpeg = encode_image(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8), "jpeg")
    images = [jpeg, jpeg[:-200], jpeg[:-200], jpeg]
    schema = {"image": tfrio.Image(format="jpeg")}
    tfrio.write(path, [{"image": image} for image in images], schema, manifest=manifest)
    assert tfrio.verify(path).ok
    report = tfrio.verify(path, schema="auto")
    assert report.records == 2
    assert [damage.reason[:25] for damage in report.damage] == [
        f"record {n}: feature 'image'" for n in (1, 2)
    ]
    assert tfrio.verify(path, schema=schema) == report
    assert "record 2" in run("verify", path, "--schema", code=1).stdout
