import pytest

from tests.damage.flips_and_cuts import CompressedCases
from tfrio._storage import compression


@pytest.fixture(autouse=True)
def without_isal(monkeypatch):
    monkeypatch.setattr(compression, "_isal", lambda: None)


class TestWithZlib(CompressedCases):
    pass
