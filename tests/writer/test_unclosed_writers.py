import gc
import os
import subprocess
import sys

import pytest

import tfrio
from tests.damage.files import ids_in


def started(path, **options):
    writer = tfrio.Writer(path, **options)
    writer.write_batch({"id": [1, 2, 3]})
    return writer


@pytest.mark.parametrize("has_older_data", [False, True])
@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}, {"atomic": False}])
def test_a_collected_writer_delivers_its_records(path, has_older_data, options):
    def forget():
        writer = tfrio.Writer(path, **options)
        writer.write({"id": 1})

    if has_older_data:
        tfrio.write(path, {"id": [0]})
    with pytest.warns(UserWarning, match="never closed"):
        forget()
    assert ids_in(path) == [1]


def test_a_deleted_writer_delivers_its_records_through_a_wrapper(path):
    class Wrapper:
        def __init__(self):
            self.writer = tfrio.Writer(path)

    tfrio.write(path, {"id": [0]})
    wrapper = Wrapper()
    wrapper.writer.write({"id": 1})
    with pytest.warns(UserWarning, match="never closed"):
        del wrapper
    assert ids_in(path) == [1]


@pytest.mark.parametrize("atomic", [True, False])
@pytest.mark.parametrize("shards", [None, 2])
def test_data_that_an_unclosed_writer_replaces_is_kept_with_its_schema(path, shards, atomic):
    def handle_an_exception():
        try:
            writer = tfrio.Writer(path, atomic=atomic)
            writer.write({"id": 1})
            raise RuntimeError
        except RuntimeError:
            pass

    tfrio.write(path, {"id": [0.5, 1.5]}, schema={"id": tfrio.Array("float64")}, shards=shards)
    with pytest.warns(UserWarning, match="never closed") as caught:
        handle_an_exception()
    kept = str(caught[0].message).rpartition("is kept as ")[2]
    assert os.path.basename(kept).startswith(".")
    assert (ids_in(kept), ids_in(path), ids_in(path.parent)) == ([0.5, 1.5], [1], [1])


def test_a_writer_left_by_an_exception_keeps_its_records_aside(path):
    def fail():
        writer = tfrio.Writer(path)
        writer.write({"id": 1})
        raise RuntimeError

    tfrio.write(path, {"id": [0]})
    with pytest.warns(UserWarning, match="older data is left as it was") as caught:
        with pytest.raises(RuntimeError):
            fail()
        gc.collect()
    assert ids_in(path) == [0]
    assert ids_in(str(caught[0].message).rpartition("records are in ")[2]) == [1]


@pytest.mark.parametrize(
    "options", [{}, {"append": True}, pytest.param({"atomic": False}, marks=pytest.mark.posix)]
)
def test_a_forgotten_writer_never_replaces_a_later_write(path, options):
    """Windows refuses the later write if the first writer has the file itself open."""
    forgotten = started(path, **options)
    tfrio.write(path, {"id": [7]})
    with pytest.warns(UserWarning, match="another writer has since"):
        del forgotten
    assert (ids_in(path), len(tfrio.open(path))) == ([7], 1)


@pytest.mark.parametrize(
    ("ending", "expected"), [("", [1, 2, 3]), ("1 / 0", [0]), ("sys.exit(1)", [0])]
)
def test_the_end_of_a_program(tmp_path, ending, expected):
    tfrio.write(tmp_path / "older", {"id": [0]})
    program = f"""
import sys, tfrio
writers = tfrio.Writer("new.gz"), tfrio.Writer("older")
for writer in writers:
    for n in (1, 2, 3):
        writer.write({{"id": n}})
{ending}
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stderr.count("was never closed") == 2, done.stderr
    assert (ids_in(tmp_path / "new.gz"), ids_in(tmp_path / "older")) == ([1, 2, 3], expected)


def test_a_programs_first_write_may_be_in_an_exit_handler(tmp_path):
    program = "import atexit, tfrio; atexit.register(tfrio.write, 'last.gz', {'id': [1, 2]})"
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (done.stderr, ids_in(tmp_path / "last.gz")) == (b"", [1, 2])


def test_a_second_close_does_nothing(path):
    writer = started(path)
    writer.close()
    tfrio.write(path, {"id": [7]})
    writer.close()
    assert ids_in(path) == [7]
    with pytest.raises(tfrio.Error, match="is closed"):
        writer.write({"id": 4})


@pytest.mark.posix
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of forking with threads
@pytest.mark.parametrize("options", [{}, {"atomic": False, "compression": "gzip"}])
def test_a_forked_child_never_touches_its_parents_file(path, options):
    writer = started(path, **options)
    writer.write({"id": 4})
    if not (child := os.fork()):
        status = 1
        try:
            with pytest.raises(tfrio.Error, match="another process"), writer:
                writer.write({"id": 9})
            writer.close()
            del writer
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    writer.close()
    assert ids_in(path) == [1, 2, 3, 4]
