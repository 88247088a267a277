"""The pages for contributors match the code."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tfrio
from tests.pages import ROOT, blocks_of

PACKAGE = Path(tfrio.__file__).parent


@pytest.mark.slow
def test_the_steps_add_a_converter(tmp_path):
    (_, module), (_, row) = blocks_of(ROOT / "CONTRIBUTING.md")
    converters = shutil.copytree(PACKAGE, tmp_path / "tfrio") / "convert"
    (converters / "_lines.py").write_text(module, "utf-8")
    table = (converters / "_formats.py").read_text("utf-8")
    (converters / "_formats.py").write_text(table.replace("_ROWS = [", f"_ROWS = [{row}"), "utf-8")
    (tmp_path / "in.lines").write_bytes(b"a\nbc\n")
    for arguments in (
        ["in.lines", "a.tfrecord", "--shards=2"],
        ["a.tfrecord", "out", "--to=lines"],
    ):
        command = [sys.executable, "-m", "tfrio", "convert", *arguments]
        done = subprocess.run(command, cwd=tmp_path, input=b"", capture_output=True)
        assert done.returncode == 0, done.stderr
    assert (tmp_path / "out").read_bytes() == b"a\nbc\n"


def test_the_files_that_they_name_exist():
    paths = [
        path.as_posix() for folder in (PACKAGE, ROOT / "tests") for path in folder.rglob("*.py")
    ]
    for page in ("CONTRIBUTING.md", "docs/design.md"):
        names = re.findall(r"`(?:src/)?([\w/]+\.py)`", (ROOT / page).read_text("utf-8"))
        absent = {name for name in names if not any(p.endswith(f"/{name}") for p in paths)}
        assert names and absent <= {"_lines.py"}
