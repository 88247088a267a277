import pytest

import tfrio
from tests.cli.running import refusal, run
from tests.support import framed

PAYLOADS = [b"0123456789", b"abcdefghij", b"ABCDEFGHIJ"]


@pytest.fixture
def broken(path):
    content = bytearray(framed(*PAYLOADS))
    content[40] ^= 1
    path.write_bytes(content)
    return path


def test_count_is_the_total_of_every_source(path, tmp_path):
    tfrio.write(path, {"x": list(range(1234))}, shards=3)
    (tmp_path / "more").write_bytes(framed(*PAYLOADS))
    assert run("count", path).stdout == "1234\n"
    assert run("count", path, tmp_path / "more").stdout == "1237\n"


def test_verify_passes_an_intact_file(path):
    path.write_bytes(framed(*PAYLOADS))
    assert run("verify", path).stdout == "3 records intact; no damage\n"


def test_verify_lists_damage(broken):
    damage, total = run("verify", broken, code=1).stdout.splitlines()
    assert damage.startswith(f"{broken}: 26 bytes at byte 26: ")
    assert total == "2 records intact; damage in 1 place, 26 bytes"


def test_repair_says_by_its_exit_code_whether_anything_was_lost(broken, tmp_path):
    assert "2 records written" in run("repair", broken, tmp_path / "fixed", code=3).stdout
    run("repair", tmp_path / "fixed", tmp_path / "again", code=0)
    assert (tmp_path / "again").read_bytes() == framed(PAYLOADS[0], PAYLOADS[2])


def test_repair_in_a_pipe_reports_on_stderr(broken):
    result = run("repair", "-", "-", stdin=broken.read_bytes(), code=3)
    assert result.stdout_bytes == framed(PAYLOADS[0], PAYLOADS[2])
    assert "2 records written" in result.stderr


def test_repair_never_replaces_its_source(broken):
    before = broken.read_bytes()
    assert "source" in refusal("repair", broken, broken, "--overwrite")
    assert broken.read_bytes() == before


def test_index_prints_what_it_wrote(path):
    path.write_bytes(framed(b"", b"abc"))
    assert run("index", path).stdout == f"{path.with_suffix('.tfindex')}\n"
    assert path.with_suffix(".tfindex").read_text() == "0 16\n16 19\n"
