import gzip
import os
import re
import subprocess
import sys
from unittest import mock

import click
import numpy as np
import pytest

import tfrio
from tests.cli.running import PROGRAM, on_terminal, refusal, run
from tests.pages import ROOT
from tests.support import example, framed
from tfrio._hints import hinted
from tfrio.cli import main
from tfrio.cli._reporting import flags_of, with_flags

READERS = ["inspect", "schema", "count", "head", "cat", "show"]
HOSTILE = "\x1b]0;x\x07\x9b2J\u202e\r\n\x7f"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def is_harmless(text):
    return all(line.isprintable() for line in text.split("\n"))


def test_version():
    assert run("--version").stdout == f"tfrio {tfrio.__version__}\n"


@pytest.mark.parametrize("command", main.commands)
def test_help_has_an_example(command):
    assert re.search(rf"Examples:\n +tfrio {command} ", run(command, "-h").stdout)


def test_a_glob_reaches_tfrio_unexpanded_on_windows(path, monkeypatch, capsys):
    tfrio.write(path, {"x": np.arange(3)})
    monkeypatch.setattr(sys, "argv", ["tfrio", "count", str(path.parent / "*")])
    monkeypatch.setattr(click.core, "os", mock.Mock(wraps=os, environ=os.environ, path=os.path))
    click.core.os.name = "nt"
    main(standalone_mode=False)
    assert capsys.readouterr().out == "3\n"


def test_help_loads_nothing_heavy():
    code = (
        "import sys; from tfrio.cli import main; main(['--help'], standalone_mode=False);"
        "print(*sys.modules, file=sys.stderr)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "click" in loaded.split()
    assert not {"PIL", "google.protobuf", "pyarrow", "fsspec", "tqdm"} & set(loaded.split())


@pytest.mark.parametrize("name", main.commands)
def test_the_reference_names_every_flag(name):
    page = (ROOT / "docs" / "command.md").read_text("utf-8")
    sections = dict(re.findall(r"^## ([^\n]+)\n(.*?)(?=^## |\Z)", page, re.M | re.S))
    shared = re.findall(r"^\| `(--[\w-]+)[^|]*\|([^|]*)\|", sections["Shared flags"], re.M)
    named = {flag for flag, commands in shared if commands.strip() == "all" or name in commands}
    for cell in re.findall(r"^\| (`-[^|]*)\|", sections[name], re.M):
        named |= set(re.findall(r"`(-[\w-]+)", cell))
    flags = {flag for parameter in main.commands[name].params for flag in parameter.opts}
    assert named == {flag for flag in flags if flag.startswith("-")}


@pytest.mark.parametrize(
    "arguments", [["nonsense"], ["count"], ["head", "-n", "-1", "x"], ["show", "x", "-o", "x.txt"]]
)
def test_misuse_exits_with_2(arguments):
    assert "Usage:" in run(*arguments, code=2).stderr


@pytest.mark.parametrize("command", [*READERS, "verify", "index"])
def test_a_missing_file_gets_one_sentence(command):
    assert refusal(command, "absent").startswith("Error: absent: No such file")


@pytest.mark.parametrize("command", [*READERS, "index"])
def test_a_foreign_file_gets_one_sentence(command, path):
    path.write_text("<!DOCTYPE html><html>Not found</html>")
    assert "HTML" in refusal(command, path)


@pytest.mark.parametrize("command", ["inspect", "schema", "count", "head", "cat"])
def test_damage_is_an_error_whose_advice_works(command, path):
    path.write_bytes(framed(example(x=[1]), example(x=[2]))[:-1])
    assert "--skip-damaged" in refusal(command, path)
    [warning] = run(command, path, "--skip-damaged").stderr.splitlines()
    assert warning.startswith("Warning: skipped")


def test_advice_on_the_manifest_names_a_flag_that_works(path):
    tfrio.write(path, {"x": np.arange(2) + 1})
    path.write_bytes(framed(example(x=[1])))
    line = refusal("count", path)
    assert "--no-manifest" in line and "manifest=" not in line
    assert run("count", path, "--no-manifest").stdout == "1\n"


def test_other_advice_names_flags_too(path):
    path.write_bytes(framed(example(x=[1], y=[1]), example(x=[1.0], y=[1])))
    line = refusal("count", path, "--max-record-bytes", 5)
    assert "limit of 5" in line and line.endswith("--max-record-bytes")
    assert refusal("schema", path).endswith("; leave it out with --columns")
    assert '"x"' not in run("schema", path, "--columns", "y").stdout
    path.write_bytes(framed(b"\x28\x01"))
    assert "records()" not in refusal("schema", path)


def test_advice_names_only_flags_that_the_command_has():
    tfrio.write("a", {"x": np.arange(2)})
    tfrio.write("b", {"x": np.ones(2, np.float32)})
    assert refusal("cat", "a", "b").endswith("; pass --schema or --no-manifest")
    assert refusal("schema", "a", "b").endswith("; pass --schema or --no-manifest")
    message = hinted("it exists", "pass {}", "overwrite=True")
    assert with_flags(message, flags_of(main.commands["show"])) == "it exists; pass --overwrite"
    assert with_flags(message, flags_of(main.commands["cat"])) == "it exists"


@pytest.mark.parametrize("command", [*READERS, "verify"])
def test_every_kind_of_tfds_feature_is_taken(command):
    assert run(command, ROOT / "tests" / "tfds" / "data" / "*-train.*").output


def test_advice_on_tfds_splits_works(tmp_path):
    for split in ("train", "test"):
        (tmp_path / f"d-{split}.tfrecord-00000-of-00001").write_bytes(framed(b""))
    (tmp_path / "features.json").write_text('{"featuresDict": {"features": {}}}')
    assert "--tfds-split" in refusal("count", tmp_path)
    assert run("count", tmp_path, "--tfds-split", "train").stdout == "1\n"
    assert run("verify", tmp_path, "--tfds-split", "all").stdout.startswith("2 records")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["inspect", "schema", "count", "head", "cat", "verify"])
def test_a_pipe_is_a_source(command, path):
    content = gzip.compress(framed(example(x=[7]), example(x=[8])))
    path.write_bytes(content)
    piped = subprocess.run([*PROGRAM, command, "-"], input=content, capture_output=True, check=True)
    assert piped.stdout.decode().splitlines()[-3:] == run(command, path).stdout.splitlines()[-3:]
    assert not piped.stderr


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["cat"], ["repair", "-"]])
def test_the_end_is_quiet_when_the_reader_leaves(arguments, path):
    tfrio.write(path, {"x": np.arange(100_000)})
    command = [*PROGRAM, arguments[0], path, *arguments[1:]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_damage_still_fails_when_the_reader_leaves(path):
    path.write_bytes(framed(b"a", b"b")[:-1])
    with subprocess.Popen([*PROGRAM, "verify", path], stdout=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.wait() == 1


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.parametrize("command", ["inspect", "schema", "count", "verify"])
def test_progress_is_for_a_terminal_only(command, path):
    path.write_bytes(framed(example(x=[1])))
    done, shown = on_terminal("stderr", command, path)
    assert "0%|" in shown and "B/s" in shown
    logged = run(command, path)
    assert (logged.stdout_bytes, logged.stderr) == (done.stdout, "")


@pytest.mark.posix
def test_records_are_not_written_to_a_terminal(path):
    path.write_bytes(framed(HOSTILE.encode()))
    done, shown = on_terminal("stdout", "repair", path, "-")
    assert (done.returncode, shown) == (2, "")


@pytest.mark.parametrize(
    "arguments",
    [
        *([command] for command in [*READERS, "verify", "index"]),
        ["inspect", "--json"],
        ["schema", "--format", "python"],
        ["schema", "--format", "tensorflow"],
        ["show", "--image", HOSTILE],
        ["cat", "--columns", HOSTILE + "?"],
        ["count", "--" + HOSTILE],
        ["repair", HOSTILE],
        ["repair", "fixed"],
    ],
    ids=ascii,
)
@pytest.mark.posix  # Windows allows no control characters in a file's name
@pytest.mark.parametrize("cut", [None, -1])
def test_control_characters_never_come_out(arguments, cut, tmp_path):
    record = example(**{HOSTILE: [HOSTILE.encode()], "label": ["\x9b\u202e\r".encode()]})
    (tmp_path / HOSTILE).write_bytes(framed(record, record)[:cut])
    result = run(arguments[0], HOSTILE, *arguments[1:], code=None)
    assert result.output and is_harmless(
        result.stdout_bytes.decode() + result.stderr_bytes.decode()
    )


@pytest.mark.parametrize("shards", [None, 3])
def test_an_existing_dataset_needs_overwrite(shards, path):
    tfrio.write(path, {"x": np.arange(3)})
    tfrio.write("out.tfrecord", {"x": np.arange(5)}, shards=shards)
    assert "--overwrite" in refusal("repair", path, "out.tfrecord")
    assert tfrio.open("out.tfrecord").count() == 5
    run("repair", path, "out.tfrecord", "--overwrite")
    assert tfrio.open("out.tfrecord").count() == 3
