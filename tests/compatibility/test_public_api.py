import builtins
import importlib
import inspect
import re
import subprocess
import sys

import pytest

import tfrio
from tests.pages import ROOT
from tests.public_api import (
    CORE,
    WITH_EXTRAS,
    find_last_word,
    find_missing,
    list_documented,
    list_offered,
    members,
    parse_arguments,
    read_pinned,
    split_line,
)


@pytest.mark.parametrize("module", CORE)
def test_what_is_pinned_still_exists(module):
    assert find_missing(read_pinned(module), among=list_offered(module)) == []


@pytest.mark.parametrize("module", CORE)
def test_what_is_documented_is_pinned(module):
    assert find_missing(list_documented(module), among=read_pinned(module)) == []


@pytest.mark.parametrize(
    ("today", "missing"),
    [
        ("tfrio.f(a, b=1, new=0, *, d=2, c=3)", []),
        ("tfrio.g(a, b=1, *, c=3)", ["tfrio.f"]),
        ("tfrio.f(a, new=0, b=1, *, c=3)", ["tfrio.f: b=1 at 1"]),
        ("tfrio.f(a, b=1, *, c=4)", ["tfrio.f: c=3"]),
    ],
)
def test_only_a_change_that_breaks_callers_is_missed(today, missing):
    assert find_missing(["tfrio.f(a, b=1, *, c=3)"], among=[today]) == missing


def name_arguments(arguments):
    return {re.match(r"\w+", argument)[0] for argument in arguments}


def find_unpinned(page):
    """Return the names and arguments that a page shows as code, and that are not pinned."""
    modules = [
        module for module in CORE + WITH_EXTRAS if module not in ("tfrio.cli", "tfrio.compat")
    ]
    pinned = {"compat": set()}  # each name's arguments
    for module in modules:
        for name, arguments in map(split_line, read_pinned(module)):
            pinned.setdefault(find_last_word(name), set()).update(name_arguments(arguments))
    known = {*pinned, *set().union(*pinned.values()), *dir(builtins)}
    unpinned = []
    for code in re.findall(r"`([^`]+)`", page):
        found = re.fullmatch(r"(?!np\.)([a-zA-Z_][\w.]+)(\([^()]*(?:\(.*\))?[^()]*\))?", code, re.S)
        if not found or f"**{code}" in page:
            continue
        name, signature = find_last_word(found[1]), found[2]
        if name not in known:
            unpinned.append(name)
        elif signature and name in pinned:
            shown = name_arguments(parse_arguments(signature.replace("...", "")))
            unpinned += [f"{name}: {argument}" for argument in sorted(shown - pinned[name])]
    return unpinned


def test_the_reference_shows_only_what_is_pinned():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert find_unpinned(page) == []
    added = "`frobnicate(x)`, `take(n, *, colour=None)`, `tfrio.Widget`"
    assert find_unpinned(page + added) == ["frobnicate", "take: colour", "Widget"]


@pytest.mark.parametrize("module", CORE)
def test_every_public_function_and_class_has_a_docstring(module):
    found = members(module, importlib.import_module(module), set())
    kinds = (
        inspect.isfunction,
        inspect.isclass,
        inspect.ismodule,
        lambda v: isinstance(v, property),
    )
    undocumented = [
        name
        for name, value in found
        if any(kind(value) for kind in kinds)
        and not hasattr(value, "DESCRIPTOR")
        and not value.__doc__
        and not name.endswith("__")
    ]
    assert undocumented == []


def test_the_reference_names_everything():
    page = (ROOT / "docs" / "api.md").read_text()
    methods = [name for cls in (tfrio.Dataset, tfrio.Writer, tfrio.Ragged) for name in dir(cls)]
    names = [*tfrio.__all__, *importlib.import_module("tfrio.convert").__all__, *methods]
    assert [name for name in names if not name.startswith("_") and f"`{name}" not in page] == []


def test_importing_loads_numpy_and_little_else():
    code = "import sys, tfrio; print(*{name.partition('.')[0] for name in sys.modules})"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    heavy = {"PIL", "click", "crc32c", "fsspec", "multiprocessing", "pyarrow", "torch", "tqdm"}
    assert heavy.isdisjoint(done.stdout.split())


@pytest.mark.parametrize(
    ("package", "extra", "code"),
    [
        ("torch", "torch", "import tfrio.torch"),
        ("pyspark", "spark", "import tfrio.spark; tfrio.spark.register(None)"),
        ("fsspec", "remote", "tfrio.open('memory://data.tfrecord')"),
        ("pyarrow", "arrow", "import tfrio.convert as c; c.convert('data.tfrecord', 'x.parquet')"),
    ],
)
def test_a_missing_extra_is_named(package, extra, code, path):
    tfrio.write(path, {"x": [1]})
    script = f"import sys; sys.modules[{package!r}] = None; import tfrio; {code}"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=path.parent, capture_output=True, text=True
    )
    assert f"tfrio[{extra}]" in done.stderr.splitlines()[-1]
