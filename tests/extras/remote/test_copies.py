"""Publishing on stores that have no move, and whose copies are slow, fail, or do not exist."""

import threading

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import tfrio

URL = "slow://bucket/a"


class SlowCopies(MemoryFileSystem):
    """As on Azure, `cp_file` only starts a copy, which fails if its source is deleted."""

    protocol = "slow"
    seconds, empties_target, can_copy = 0.02, True, True

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("slow://"))

    def cp_file(self, path1, path2):
        if not self.can_copy:
            raise NotImplementedError
        if self.empties_target:
            self.pipe_file(path2, b"")
        if self.seconds is not None:
            finish = super().cp_file
            threading.Timer(
                self.seconds, lambda: self.exists(path1) and finish(path1, path2)
            ).start()


@pytest.fixture
def slow():
    fsspec.register_implementation("slow", SlowCopies, clobber=True)
    yield (fs := fsspec.filesystem("slow"))
    fs.rm("bucket", recursive=True)
    SlowCopies.clear_instance_cache()


@pytest.mark.parametrize("trait", [{}, {"empties_target": False}, {"can_copy": False}])
def test_a_write_waits_for_its_copies(slow, monkeypatch, trait):
    for name, value in trait.items():
        monkeypatch.setattr(SlowCopies, name, value)
    for value in (1, 2):  # of the same size
        tfrio.write(URL, {"x": np.full(4, value)}, shards=2)
        assert tfrio.read(URL)["x"].tolist() == [value] * 4
    tfrio.write(URL, {"x": np.full(1, 3)}, append=True)
    assert tfrio.read(URL)["x"].tolist() == [2, 2, 2, 2, 3]
    assert len(slow.ls("bucket")) == 4


def test_a_file_whose_copy_never_ends_is_kept(slow, monkeypatch, path):
    monkeypatch.setattr("tfrio._storage.remote._COPY_SECONDS", 0)
    monkeypatch.setattr(SlowCopies, "seconds", None)
    with pytest.raises(TimeoutError, match=r"not finished copying .*\.tmp"):
        tfrio.write(URL, {"x": np.arange(4)}, manifest=False)
    tfrio.write(path, {"x": np.arange(4)})
    [staged] = slow.glob("bucket/.*.tmp")
    assert slow.cat_file(staged) == path.read_bytes()
