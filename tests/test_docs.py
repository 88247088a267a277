import pytest

from tests.pages import blocks_of, pages, run_page


def case(page):
    needs_bash = any(kind != "python" for kind, _ in blocks_of(page))
    return pytest.param(page, id=page.name, marks=[pytest.mark.posix] * needs_bash)


@pytest.mark.parametrize("page", [case(page) for page in pages(with_extras=False)])
@pytest.mark.slow
def test_examples_run(page, tmp_path):
    done = run_page(page, tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
