import pytest

from tests.pages import pages, run_page


@pytest.mark.parametrize("page", pages(with_extras=True), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    for name in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "huggingface"))
    done = run_page(page, tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
