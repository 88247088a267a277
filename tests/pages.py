"""Runs the examples of a documentation page, in order, in a folder that holds digits.npz.

`python` blocks share one process. `sh` blocks run in bash and must succeed. `console` blocks are
`$ command` lines with their exact output. Other blocks are not run. A page whose examples need
extras starts with `<!-- extras: torch -->`.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks_of(page):
    return re.findall(r"^```(python|sh|console)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages(with_extras):
    found = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    return [
        p
        for p in found
        if blocks_of(p) and p.read_text("utf-8").startswith("<!-- extras") == with_extras
    ]


def shell(kind, text):
    if kind == "sh":
        subprocess.run(["bash", "-e", "-c", text], check=True)
        return
    for step in re.split(r"^\$ ", text, flags=re.M)[1:]:
        command, _, expected = step.partition("\n")
        done = subprocess.run(
            ["bash", "-c", f"({command}) 2>&1"], stdout=subprocess.PIPE, text=True
        )
        assert done.stdout.split() == expected.split(), f"{command} printed:\n{done.stdout}"


def run_page(page, folder):
    shutil.copy(ROOT / "examples" / "data" / "digits.npz", folder)
    steps = [
        text if kind == "python" else f"_shell({kind!r}, {text!r})"
        for kind, text in blocks_of(page)
    ]
    program = "\n".join(["from tests.pages import shell as _shell", *steps])
    (folder / "page.py").write_text(program, "utf-8")
    programs = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    modules = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PATH": programs, "PYTHONPATH": modules}
    return subprocess.run(
        [sys.executable, "page.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
