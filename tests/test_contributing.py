"""The pages for contributors match the code."""

import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import tfrio
from tests.pages import ROOT, blocks_of

PACKAGE = Path(tfrio.__file__).parent


USE_THE_VIEW = """
import pickle, tfrio
tfrio.write("a.tfrecord", {"id": [0, 1, 2]})
view = pickle.loads(pickle.dumps(tfrio.open("a.tfrecord").twice()))
assert len(view) == 6 and view[3]["id"] == 1
assert sorted(view.shuffle(0).read()["id"]) == [0, 0, 1, 1, 2, 2]
batches = view.batches(3)
next(batches)
assert next(view.batches(3, state=batches.state()))["id"].tolist() == [1, 2, 2]
tfrio.write("b.tfrecord", view)
assert tfrio.read("b.tfrecord")["id"].tolist() == [0, 0, 1, 1, 2, 2]
"""


def test_the_steps_add_a_view(tmp_path):
    (_, view), (_, method), *_ = blocks_of(ROOT / "CONTRIBUTING.md")
    package = shutil.copytree(PACKAGE, tmp_path / "tfrio")
    [views] = package.rglob("views.py")
    views.write_text(views.read_text("utf-8") + view, "utf-8")
    module = ".".join(views.relative_to(tmp_path).with_suffix("").parts)
    face = package / Path(tfrio.Dataset.skip.__code__.co_filename).relative_to(PACKAGE)
    method = textwrap.indent(method, "    ")
    source = face.read_text("utf-8").replace("    def skip(", f"{method}\n    def skip(")
    face.write_text(f"{source}\nfrom {module} import Twice\n", "utf-8")
    command = [sys.executable, "-c", USE_THE_VIEW]
    done = subprocess.run(command, cwd=tmp_path, input=b"", capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.slow
def test_the_steps_add_a_converter(tmp_path):
    _, _, (_, module), (_, row) = blocks_of(ROOT / "CONTRIBUTING.md")
    converters = shutil.copytree(PACKAGE, tmp_path / "tfrio") / "convert"
    (converters / "_hex.py").write_text(module, "utf-8")
    table = (converters / "_formats.py").read_text("utf-8")
    (converters / "_formats.py").write_text(table.replace("_ROWS = [", f"_ROWS = [{row}"), "utf-8")
    (tmp_path / "in.hex").write_bytes(b"0a\nbcde\n")
    for arguments in (
        ["in.hex", "a.tfrecord", "--shards=2"],
        ["a.tfrecord", "out", "--to=hex"],
    ):
        command = [sys.executable, "-m", "tfrio", "convert", *arguments]
        done = subprocess.run(command, cwd=tmp_path, input=b"", capture_output=True)
        assert done.returncode == 0, done.stderr
    assert (tmp_path / "out").read_bytes() == b"0a\nbcde\n"


def test_the_files_that_they_name_exist():
    paths = [
        path.as_posix() for folder in (PACKAGE, ROOT / "tests") for path in folder.rglob("*.py")
    ]
    for page in ("CONTRIBUTING.md", "docs/design.md"):
        names = re.findall(r"`(?:src/)?([\w/]+\.py)`", (ROOT / page).read_text("utf-8"))
        absent = {name for name in names if not any(p.endswith(f"/{name}") for p in paths)}
        assert names and absent <= {"_hex.py"}
