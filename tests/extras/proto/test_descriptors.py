import subprocess
import sys
from importlib import resources
from pathlib import Path

GENERATE = Path(__file__).parents[3] / "proto" / "generate.py"


def test_the_shipped_descriptors_are_not_stale(tmp_path):
    subprocess.run([sys.executable, GENERATE, tmp_path / "fresh"], check=True)
    shipped = resources.files("tfrio.proto").joinpath("descriptors.binpb").read_bytes()
    assert (tmp_path / "fresh").read_bytes() == shipped, "run: python proto/generate.py"
