"""Another program changes a file in place while a dataset is open."""

import os
import threading

import numpy as np
import pytest

import tfrio

COUNT = 3000  # so that the middle is far from both ends

USES = {
    "read": lambda dataset: dataset.read(),
    "one": lambda dataset: dataset[COUNT // 2],
    "many": lambda dataset: dataset[[0, COUNT // 2]],
}


def rewrite(path, middle, count=COUNT):
    """Give `path` other records through the same inode, as `cp` does."""
    ids = np.zeros(count, np.int64)
    ids[COUNT // 2] = middle
    tfrio.write(path.with_name("new"), {"id": ids}, manifest=False)
    path.write_bytes(path.with_name("new").read_bytes())


def opened(path, manifest, **options):
    tfrio.write(path, {"id": np.zeros(COUNT, np.int64)}, manifest=manifest)
    os.utime(path, (1, 1))
    return tfrio.open(path, {"id": tfrio.Array("int64")}, **options)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("was_read", [True, False])
@pytest.mark.parametrize("manifest", [True, False])
@pytest.mark.parametrize("count", [COUNT, COUNT - 1])
def test_a_rewrite_of_the_middle_is_noticed(path, count, manifest, was_read, use):
    dataset = opened(path, manifest)
    dataset.read() if was_read else dataset[0]
    rewrite(path, 1, count)
    with pytest.raises(tfrio.CorruptError, match="open it again"):
        USES[use](dataset)


@pytest.mark.parametrize("manifest", [True, False])
def test_a_longer_rewrite_is_not_taken_for_growth_after_a_pass(path, manifest):
    dataset = opened(path, manifest, on_error="skip")
    dataset.read()
    rewrite(path, 1, COUNT + 1)
    with pytest.raises(tfrio.CorruptError, match="open it again"):
        dataset.read()


@pytest.mark.parametrize("manifest", [True, False])
def test_a_file_whose_records_are_known_may_be_touched(path, manifest):
    dataset = opened(path, manifest)
    if not manifest:
        dataset.read()
    for time in (2, 3):
        os.utime(path, (time, time))
        assert dataset[COUNT // 2]["id"] == 0


@pytest.mark.parametrize("manifest", [True, False])
def test_a_large_file_stays_readable_while_a_writer_extends_it(path, manifest):
    with tfrio.Writer(path, atomic=False, manifest=manifest) as writer:
        writer.write_batch({"id": np.arange(COUNT)})
        writer.flush()
        dataset = tfrio.open(path, {"id": tfrio.Array("int64")})

        def extend():
            for number in range(COUNT, COUNT + 20):
                writer.write({"id": number})
                writer.flush()

        extending = threading.Thread(target=extend)
        extending.start()
        try:
            while extending.is_alive():
                assert dataset.read()["id"][:COUNT].tolist() == list(range(COUNT))
                assert dataset[7]["id"] == 7
        finally:
            extending.join()
    assert dataset.read()["id"].tolist() == list(range(COUNT + 20))
