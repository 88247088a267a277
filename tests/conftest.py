import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TFRIO_EXAMPLES", "60")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def path(tmp_path):
    """Where a test's dataset goes."""
    return tmp_path / "data.tfrecord"


@pytest.fixture(scope="session")
def corpus():
    """The folder of real files that the tests under tests/extras read."""
    folder = Path(os.environ.get("TFRIO_CORPUS", Path(__file__).parents[2] / "shared" / "corpus"))
    assert (folder / "files.json").exists(), "set TFRIO_CORPUS to the corpus folder"
    return folder


def pytest_runtest_setup(item):
    if os.name == "nt" and item.get_closest_marker("posix"):
        pytest.skip("needs POSIX")
