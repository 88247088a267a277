"""Every command on every real file, against what files.json says of it."""

import json
import shutil

from PIL import Image

import tfrio
from tests.cli.running import refusal, run

MESSAGES = {"example": "Example", "sequence_example": "SequenceExample", "other": "other"}
WITH_IMAGES = (
    *("od-roboflow", "od-datumaro-train", "tfds-", "rlu-atari", "bair", "starcraft"),
    *("dmlab", "tensor2robot", "tfrecorder", "go-tfdata"),
)


def files_of(corpus):
    files = json.loads((corpus / "files.json").read_text())
    assert files
    return [(corpus / file["name"], file) for file in files]


def test_inspect(corpus):
    for source, file in files_of(corpus):
        summary = json.loads(run("inspect", source, "--json").stdout)
        assert (summary["records"], summary["bytes"]) == (file["records"], file["bytes"]), source
        assert (summary["files"][0]["compression"] or "none") == file["compression"], source
        assert summary["record_bytes"] == file["record_bytes_min_max"], source
        assert MESSAGES[file["kind"]] in summary["messages"], source
        assert len(summary["features"]) == (file.get("feature_count") or 0), source
        table = run("inspect", source).stdout
        assert all(f"\n{name} " in table for name in summary["features"]), source


def test_count_cat_and_head(corpus):
    for source, file in files_of(corpus):
        assert run("count", source).stdout == f"{file['records']}\n", source
        whole, short = (
            list(map(json.loads, run(command, source).stdout.splitlines()))
            for command in ("cat", "head")
        )
        assert len(whole) == file["records"], source
        assert list(map(list, short)) == list(map(list, whole[:10])), source


def test_schema(corpus):
    for source, file in files_of(corpus):
        if file["kind"] == "other":
            assert "not a well-formed Example" in refusal("schema", source)
            continue
        schema = tfrio.schema.from_json(run("schema", source).stdout)
        exec(run("schema", source, "--format", "python").stdout, names := {})
        assert names["schema"] == schema, source
        assert {len(c) for c in tfrio.read(source, schema).values()} == {file["records"]}, source


def test_show(corpus, tmp_path):
    sheet = tmp_path / "sheet.png"
    for source, file in files_of(corpus):
        arguments = ("show", source, "-n", 4, "-o", sheet, "--overwrite")
        if file["name"].startswith(WITH_IMAGES):
            assert f": {min(file['records'], 4)} image" in run(*arguments).stderr, source
            with Image.open(sheet) as picture:
                assert picture.format == "PNG"
            with_auto = run(*arguments, "--schema", "auto").stderr
            assert f": {min(file['records'], 4)} image" in with_auto, source
        else:
            reason = "not a well-formed Example" if file["kind"] == "other" else "no images"
            assert reason in refusal(*arguments)


def test_verify_repair_and_index(corpus, tmp_path):
    for number, (source, file) in enumerate(files_of(corpus)):
        assert run("verify", source).stdout.startswith(f"{file['records']:,} record"), source
        copy, repaired = shutil.copy(source, tmp_path / f"{number}.in"), tmp_path / f"{number}.out"
        run("repair", copy, repaired)
        assert list(tfrio.open(repaired).records()) == list(tfrio.open(source).records()), source
        if file["compression"] == "none":
            with open(run("index", copy).stdout.strip()) as index:
                assert len(index.readlines()) == file["records"], source
        else:
            assert "uncompressed" in refusal("index", copy)
