import os
import subprocess
import sys

import pytest

import tfrio
from tests.damage.files import contents, ids_in


def started(path, **options):
    writer = tfrio.Writer(path, **options)
    writer.write_batch({"id": [1, 2, 3]})
    return writer


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}, {"atomic": False}])
def test_a_collected_writer_publishes_if_it_replaces_nothing(path, options):
    with pytest.warns(UserWarning, match="never closed; its records have been written"):
        started(path, **options)
    assert ids_in(path) == [1, 2, 3]


@pytest.mark.parametrize("atomic", [True, False])
def test_a_collected_append_replaces_nothing(path, atomic):
    tfrio.write(path, {"id": [0]})
    with pytest.warns(UserWarning, match="never closed; its records have been written"):
        started(path, append=True, atomic=atomic)
    assert ids_in(path) == [0, 1, 2, 3]


@pytest.mark.parametrize("atomic", [True, False])
@pytest.mark.parametrize("shards", [None, 2])
def test_a_collected_writer_keeps_its_records_beside_older_data(path, shards, atomic):
    tfrio.write(path, {"id": [7, 8]}, shards=shards)
    before = contents(path.parent)
    writer = tfrio.Writer(path, atomic=atomic)
    writer.write({"id": 1})
    with pytest.warns(UserWarning, match="older data is left as it was") as caught:
        del writer
    kept = str(caught[0].message).rpartition("records are in ")[2]
    assert (kept.endswith(".unclosed"), ids_in(kept), ids_in(path.parent)) == (True, [1], [7, 8])
    assert {name: contents(path.parent)[name] for name in before} == before


def test_records_that_are_kept_aside_read_as_one_dataset_with_its_description(path):
    tfrio.write(path, {"id": [7]})
    names = {"id": ["a", "b", "c", "d"]}
    with pytest.warns(UserWarning, match="older data is left as it was") as caught:
        started(path, schema={"id": tfrio.Array("uint8")}, max_records=2, class_names=names)
    kept = tfrio.open(str(caught[0].message).rpartition("records are in ")[2])
    ids = kept.read()["id"]
    assert (ids.tolist(), ids.dtype.name, kept.class_names) == ([1, 2, 3], "uint8", names)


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


@pytest.mark.parametrize("ending", ["", "1 / 0"])
def test_the_end_of_a_program(tmp_path, ending):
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
    assert (ids_in(tmp_path / "new.gz"), ids_in(tmp_path / "older")) == ([1, 2, 3], [0])


def test_an_exit_handler_may_still_close_a_writer(tmp_path):
    tfrio.write(tmp_path / "older", {"id": [0]})
    program = """
import atexit, tfrio
atexit.register(lambda: writer.close())
writer = tfrio.Writer("older")
writer.write({"id": 1})
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (done.stderr, ids_in(tmp_path / "older")) == (b"", [1])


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
