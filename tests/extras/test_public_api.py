import pytest

from tests.public_api import WITH_EXTRAS, lines_of, pinned


@pytest.mark.parametrize("module", WITH_EXTRAS)
def test_names_and_signatures_are_as_pinned(module):
    assert list(lines_of(module)) == pinned(module)
