import importlib
import inspect
import subprocess
import sys

import pytest

import tfrio
from tests.pages import ROOT
from tests.public_api import CORE, lines_of, members, pinned


@pytest.mark.parametrize("module", CORE)
def test_names_signatures_and_flags_are_as_pinned(module):
    assert list(lines_of(module)) == pinned(module)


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
