import gzip
import io
import json
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
from types import SimpleNamespace

import numpy as np
import pytest

import tfrio
from tests.convert.samples import payloads, picture, rows, write_everything
from tests.support import example, framed, peak_of
from tfrio.cli import main
from tfrio.convert import _formats, convert

RAW = [b"\x28%c" % n for n in range(10)]


@pytest.fixture
def run(tmp_path, monkeypatch, capsysbinary):
    monkeypatch.chdir(tmp_path)
    tfrio.write("a.tfrecord", {"id": np.arange(10), "x": np.ones((10, 2), "u1")})

    def run(line, input=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(input)))
        with pytest.raises(SystemExit) as end:
            main(["convert", *line.split()])
        out, err = capsysbinary.readouterr()
        return SimpleNamespace(exit_code=end.value.code, stdout=out, stderr=err.decode())

    return run


def test_payloads_are_untouched(tmp_path, path):
    (tmp_path / "a").write_bytes(gzip.compress(framed(*RAW[:4])))
    (tmp_path / "b").write_bytes(framed(*RAW[4:]))
    sources = [tmp_path / "a", tmp_path / "b"]
    convert(sources, path, shards=3, compression="zlib")
    assert payloads(path) == RAW
    assert [tfrio.open(file).count() for file in tfrio.open(path).files] == [4, 3, 3]
    convert(sources, tmp_path / "mixed", shuffle=5)
    tfrio.write(tmp_path / "plain", RAW)
    expected = list(tfrio.open(tmp_path / "plain").shuffle(5).records())
    assert payloads(tmp_path / "mixed") == expected != RAW


@pytest.mark.parametrize("suffix", ["tfrecord", "tfrecord.gz", "npz", "csv", "jsonl"])
def test_splits_are_exact_and_go_by_the_seed_alone(tmp_path, suffix):
    np.savez(tmp_path / "a.npz", id=np.arange(101))
    split = {"train": 0.7, "val": 0.2, "test": 0.1}
    written = convert(tmp_path / "a.npz", tmp_path / f"b.{suffix}", shuffle=3, split=split)
    assert written == {
        str(tmp_path / f"b-{name}.{suffix}"): n for name, n in zip(split, (71, 20, 10), strict=True)
    }
    convert(list(written), tmp_path / "joined")
    convert(tmp_path / "a.npz", tmp_path / "whole", shuffle=3)
    ids = tfrio.read(tmp_path / "joined")["id"].tolist()
    assert ids == tfrio.read(tmp_path / "whole")["id"].tolist() != sorted(ids) == list(range(101))


def test_columns_are_really_dropped(tmp_path, path):
    path.write_bytes(framed(example(a=[1], b=[b"secret"]), example(a=[], b=[1]), example(b=[2])))
    convert(path, tmp_path / "out", columns=["a"])
    assert payloads(tmp_path / "out") == [example(a=[1]), example(a=[]), example()]
    with pytest.raises(tfrio.SchemaError, match="'c'"):
        convert(path, tmp_path / "other", columns=["a", "c"])


def test_kept_columns_keep_their_fields(tmp_path, path):
    names = ["pixels", "photo", "uneven", "never"]
    convert(write_everything(path), tmp_path / "out", columns=names)
    assert rows(tmp_path / "out") == [{name: row[name] for name in names} for row in rows(path)]
    assert set(tfrio.infer_schema(tmp_path / "out")) == set(names)


@pytest.mark.parametrize("name", ["b.tfrecord", "b.npz", "b.csv", "b.jsonl"])
def test_a_failure_leaves_the_older_file_and_nothing_else(tmp_path, path, name):
    tfrio.write(path, {"x": np.arange(1000)})
    content = path.read_bytes()
    path.write_bytes(content[:9000] + b"\xff" + content[9001:])
    (tmp_path / name).write_text("older")
    before = sorted(tmp_path.iterdir())
    with pytest.raises(tfrio.CorruptError):
        convert(path, tmp_path / name, overwrite=True)
    assert (sorted(tmp_path.iterdir()), (tmp_path / name).read_text()) == (before, "older")


def test_skipped_damage_is_reported_once(tmp_path, path):
    path.write_bytes(framed(example(a=[1]), example(a=[2]))[:-1])
    damage = []
    convert(path, tmp_path / "a.csv", on_error=damage.append, shuffle=0)
    assert (len(damage), (tmp_path / "a.csv").read_bytes()) == (1, b"a\r\n1\r\n")


@pytest.mark.slow
def test_memory_does_not_grow_with_the_source(tmp_path, monkeypatch):
    # A shuffle's full windows would be a large part of so small a source.
    monkeypatch.setattr("tfrio._read.views._WINDOW_BLOCKS", 1)
    np.savez(tmp_path / "a.npz", x=np.zeros((12_000, 10_000), "u1"))
    split = {"a": 0.9, "b": 0.1}
    peak = peak_of(lambda: convert(tmp_path / "a.npz", tmp_path / "b.npz", shuffle=0, split=split))
    assert peak < 80_000_000


@pytest.mark.parametrize("format", ["tfrecord", "npz", "jsonl", "csv"])
def test_pipes(run, format):
    piped = run(f"a.tfrecord - --to {format}").stdout
    result = run(f"- b.tfrecord --from {format} --shards 2", input=piped)
    assert result.stderr == "Wrote 10 records to b.tfrecord\n"
    assert tfrio.read("b.tfrecord")["id"].ravel().tolist() == list(range(10))


@pytest.mark.slow
def test_a_real_pipe_ends_quietly(path):
    tfrio.write(path, {"x": np.arange(100_000)})
    command = [sys.executable, "-m", "tfrio", "convert", "-", "-", "--to", "csv", "--shuffle", "1"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        process.stdin.write(path.read_bytes())
        process.stdin.close()
        assert process.stdout.readline() == b"x\r\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_no_split_is_written_if_one_exists(run, tmp_path):
    assert run("a.tfrecord out/test.tfrecord --max-bytes 100").exit_code == 0
    result = run("a.tfrecord out/ --split train=0.5,test=0.5")
    assert (result.exit_code, "--overwrite" in result.stderr) == (1, True)
    assert not (tmp_path / "out" / "train.tfrecord").exists()
    assert run("a.tfrecord out/ --split train=0.5,test=0.5 --overwrite").exit_code == 0
    assert tfrio.read("out/test.tfrecord")["id"].tolist() == [5, 6, 7, 8, 9]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("b.xlsx", "--to"),
        ("b.npz --shards 2", "--shards is for"),
        ("- --shards 2", "--shards is for"),
        ("b --shards 2 --max-bytes 1MB", "not both"),
        ("b --max-bytes lots", "100MB"),
        ("b --split a=0.5,b=0.6", "add up to 1.1"),
        ("b --split ../a=1", "plain name"),
        ("b --split a", "train=0.9"),
        ("- --split a=1", "not a stream"),
        ("{split}.csv", "--split"),
        ("b --encoding ascii", "--encoding does not apply"),
        ("b.npz --compression gzip", "does not take"),
        ("b.npz.gz", "--to"),
        ("x.csv b", "one format"),
        ("b.csv --embed id", "--embed does not apply"),
        ("b.csv --images .", "--images does not apply"),
        ("b.csv --label-map x", "--label-map does not apply"),
        ("b.npz --image x", "--image is for"),
        ("b --label id", "--label is for"),
        ("- --to tfds", "local folder"),
    ],
)
def test_misuse(run, line, words):
    result = run(f"a.tfrecord {line}")
    assert (result.exit_code, words in result.stderr) == (2, True), result.stderr


def test_warnings_speak_of_flags(run):
    result = run("- b.tfrecord --from csv", input=b"x\n1\nNA")
    assert "with --missing" in result.stderr


def test_the_command_offers_every_format():
    options = {option.name: option for option in main.commands["convert"].params}
    assert tuple(options["from_format"].type.choices) == _formats.READABLE
    assert tuple(options["to_format"].type.choices) == _formats.WRITABLE


def test_a_format_goes_by_the_files_own_name(tmp_path):
    tfrio.write(source := tmp_path / "batch_jobs.csv" / "train", {"x": [1, 2]})
    assert list(convert(source, tmp_path / "a.jsonl").values()) == [2]
    with tarfile.open(tmp_path / "cifar-000000.tar", "w"):
        pass
    assert _formats.source_format([tmp_path / "cifar-000000.tar"], None).name == "webdataset"


@pytest.mark.parametrize("other", ["plot.png", "figures/plot.png", "b.npz"])
def test_a_folder_of_two_formats_asks_which(run, tmp_path, other):
    (tmp_path / "f" / other).parent.mkdir(parents=True)
    (tmp_path / "f" / other).write_bytes(picture())
    (tmp_path / "f" / "a.csv").write_text("x\n1\n")
    (tmp_path / "f" / "info.json").write_text("{}")
    result = run("f b.tfrecord")
    assert (result.exit_code, "choose one with --from" in result.stderr) == (2, True)
    assert run("f b.tfrecord --from csv").exit_code == 0
    assert rows("b.tfrecord") == [{"x": 1}]


def test_files_in_subfolders_are_not_passed_over_silently(tmp_path, path):
    (tmp_path / "f" / "more").mkdir(parents=True)
    (tmp_path / "f" / "more" / "b.csv").write_text("x\n2\n")
    with pytest.raises(tfrio.Error, match="give a glob"):
        convert(tmp_path / "f", path)
    (tmp_path / "f" / "a.csv").write_text("x\n1\n")
    with pytest.warns(UserWarning, match="more are not read"):
        convert(tmp_path / "f", path)


def test_a_dataset_is_a_source(tmp_path, path):
    tfrio.write(path, {"x": np.arange(6)})
    even = tfrio.open(path).filter(lambda batch: batch["x"] % 2 == 0)
    convert(even, tmp_path / "a.npy", shuffle=0)
    assert sorted(np.load(tmp_path / "a.npy")) == [0, 2, 4]
    with pytest.raises(tfrio.Error, match="would never end"):
        convert(even.repeat(), tmp_path / "b.npy")


FOREIGN = framed(example(n=[1], t=[b"a"], b=[b"x"]), *[example(t=[b"b"], b=[b"y"])] * 200)
FOREIGN += framed(example(t=[b"c"], b=[b"\xff"]))


@pytest.mark.parametrize("more", ["", "--shuffle 0", "--columns n,t"])
def test_the_auto_schema_gives_natural_types(run, more):
    result = run(f"- b.npz --schema auto {more}", input=gzip.compress(FOREIGN))
    assert "--schema" not in result.stderr
    with np.load("b.npz") as arrays:
        assert (arrays["t"].dtype, arrays["n.valid"].sum(), arrays["n"].shape) == ("U1", 1, (202,))


def test_the_auto_schema_changes_nothing_for_a_table(run):
    assert run("- b --from csv --schema auto", input=b"x\n1").exit_code == 0
    assert rows("b") == [{"x": 1}]


def test_bytes_that_are_all_text_bring_a_mention_of_the_auto_schema(run):
    assert "bytes of 't' are all text; --schema auto" in run("- b.npz", input=FOREIGN).stderr
    assert "auto" not in run("- c.npz --columns b", input=FOREIGN).stderr
    assert "auto" not in run("- d.tfrecord", input=FOREIGN).stderr


def test_class_names_are_kept_or_their_loss_is_told(tmp_path, path):
    names = {"y": ["cat", "dog"]}
    tfrio.write(path, {"x": np.arange(2), "y": np.arange(2)}, class_names=names)
    convert(path, tmp_path / "a.gz", columns=["y"])
    convert(tmp_path / "a.gz", tmp_path / "b.npz", shuffle=0)
    convert(tmp_path / "b.npz", tmp_path / "c", split={"all": 1})
    assert tfrio.open(tmp_path / "c-all").class_names == names
    convert(path, tmp_path / "d", columns=["x"])
    assert tfrio.open(tmp_path / "d").class_names == {}
    for suffix in ("csv", "jsonl", "npy", "tar"):
        with pytest.warns(UserWarning, match="no place for the class names of 'y'"):
            convert(path, tmp_path / f"e.{suffix}", columns=["y"])


STOPPED_WHILE_WRITING = """
import os, sys
from tfrio.cli import main
from tfrio.convert import _jsonl

def write(dataset, file, options):
    file.write(b"{}")
    file.flush()
    os.kill(os.getpid(), int(sys.argv[1]))

_jsonl.write = write
main(["convert", "a.tfrecord", "out/b.jsonl", "--skip-damaged"])
"""


@pytest.mark.posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_stopped_conversion_leaves_nothing_for_good(run, tmp_path, monkeypatch, name):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    command = [sys.executable, "-c", STOPPED_WHILE_WRITING, str(getattr(signal, name).value)]
    assert subprocess.run(command, check=False).returncode in (128 + 15, -9)
    assert len(os.listdir("out")) == len(os.listdir(scratch)) == (name == "SIGKILL")
    before = signal.getsignal(signal.SIGTERM)
    assert run("a.tfrecord out/b.jsonl").exit_code == 0
    assert (os.listdir("out"), os.listdir(scratch)) == (["b.jsonl"], [])
    assert signal.getsignal(signal.SIGTERM) == before


KILLED_BEFORE_PUBLISHING = """
import os, signal, sys
from tfrio.cli import main

os.rename = os.replace = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
main(["convert", *sys.argv[1:]])
"""


@pytest.mark.posix
@pytest.mark.parametrize(
    ("dest", "left"),
    [("out/b/", ["b"]), ("out/b.tar --shards 2", ["b-000000.tar", "b-000001.tar"])],
)
def test_the_next_run_removes_a_killed_runs_folder_or_shards(
    run, monkeypatch, tmp_path, dest, left
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    tfrio.write("c.tfrecord", {"image": np.zeros((2, 8, 8, 3), np.uint8)})
    command = [sys.executable, "-c", KILLED_BEFORE_PUBLISHING, "c.tfrecord", *dest.split()]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert os.listdir("out")
    assert run(f"c.tfrecord {dest}").exit_code == 0
    assert sorted(os.listdir("out")) == left


@pytest.mark.parametrize("name", ["a.zip", "a.7z", "a.csv.zst", "a.tar.xz"])
@pytest.mark.parametrize("format", ["", "--from coco", "--from images", "--from csv"])
def test_an_archive_is_called_one(run, tmp_path, name, format):
    (tmp_path / name).write_bytes(b"PK")
    result = run(f"{name} b {format}")
    assert (result.exit_code, "unpack it" in result.stderr) == (1, True)


@pytest.mark.parametrize("source", ["f", "f/*"])
@pytest.mark.parametrize(("suffix", "text"), [("csv", "x\n%d\n"), ("jsonl", '{"x": %d}')])
def test_an_underscore_hides_no_rows(run, tmp_path, source, suffix, text):
    (tmp_path / "f" / "_temporary").mkdir(parents=True)
    (tmp_path / "f" / "_SUCCESS").touch()
    for number, name in enumerate(["_a", "b", "_temporary/c", ".d"]):
        (tmp_path / "f" / f"{name}.{suffix}").write_text(text % number)
    assert run(f"{source} b --from {suffix}").exit_code == 0
    assert rows("b") == [{"x": 0}, {"x": 1}]


def test_a_table_has_the_types_of_auto_from_all_records(run):
    lines = run("- - --to jsonl", input=FOREIGN).stdout.splitlines()
    assert json.loads(lines[0]) == {"n": 1, "t": "a", "b": "x"}
    assert json.loads(lines[-1]) == {"n": None, "t": "c", "b": {"$base64": "/w=="}}


def test_a_conversion_that_writes_none_of_its_input_fails(run, tmp_path):
    tfrio.write("blank.tfrecord", {"image/encoded": [b"", b""]})
    (tmp_path / "junk.tfrecord").write_bytes(framed(example(a=[1]))[:-1])
    before = sorted(os.listdir())
    for line in ("blank.tfrecord out/", "junk.tfrecord out --skip-damaged"):
        result = run(line)
        assert (result.exit_code, "none of its records" in result.stderr) == (1, True)
    assert sorted(os.listdir()) == before
    (tmp_path / "empty.tfrecord").touch()
    assert run("empty.tfrecord out.jsonl").exit_code == 0


def test_files_that_number_their_classes_differently_are_not_joined(tmp_path, path):
    for name, names in {"a": ["cat", "dog"], "b": ["dog", "cat"]}.items():
        tfrio.write(path, {"y": np.arange(2)}, class_names={"y": names})
        convert(path, tmp_path / f"{name}.npz")
    with pytest.raises(tfrio.SchemaError, match="number its classes differently"):
        convert(tmp_path / "*.npz", tmp_path / "both")
