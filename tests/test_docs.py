import pytest

from tests.pages import pages, run_page


@pytest.mark.parametrize("page", pages(with_extras=False), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    done = run_page(page, tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
