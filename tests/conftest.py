import os
import tracemalloc
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from tfrio._example.decode import images
from tfrio._records import window

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TFRIO_EXAMPLES", "60")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def trace_spare_buffers_too():
    """A measure of memory starts with no spares, or it would miss the buffers that it reuses."""

    def start(trace=tracemalloc.start):
        window._spares._spares.clear()
        images._spares._spares.clear()
        trace()

    with mock.patch.object(tracemalloc, "start", start):
        yield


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
