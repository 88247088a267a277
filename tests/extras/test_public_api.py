import pytest

from tests.public_api import WITH_EXTRAS, find_missing, list_documented, list_offered, read_pinned


@pytest.mark.parametrize("module", WITH_EXTRAS)
def test_what_is_pinned_still_exists(module):
    assert find_missing(read_pinned(module), among=list_offered(module)) == []


@pytest.mark.parametrize("module", WITH_EXTRAS)
def test_what_is_documented_is_pinned(module):
    assert find_missing(list_documented(module), among=read_pinned(module)) == []
