import pytest

from tests.dataset.sources import write_sources


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """Opens one of `sources.KINDS`."""
    return write_sources(tmp_path_factory.mktemp("sources"))
