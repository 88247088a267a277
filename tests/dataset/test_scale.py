"""Memory and file descriptors stay flat as the data grows."""

import subprocess
import sys
from collections import deque

import numpy as np
import pytest

import tfrio
from tests.support import peak_of
from tfrio._read import views
from tfrio._threads import has_gil

MIB = 1 << 20
RESIDENT_PEAK = """
def peak():
    return int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]) >> 10
"""


def run(code, folder):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """200 MiB in rows of 4 KiB."""
    path = tmp_path_factory.mktemp("large") / "data.tfrecord"
    tfrio.write(path, {"x": np.broadcast_to(np.uint8(1), (51_200, 4096))})
    yield path
    path.unlink()


@pytest.mark.parametrize(
    "stream",
    [
        lambda dataset: dataset.batches(256),
        lambda dataset: dataset.shuffle(0).batches(256),
        lambda dataset: dataset.shuffle(0, buffer=1000).batches(256),
    ],
    ids=["batches", "shuffle", "buffer"],
)
@pytest.mark.slow
def test_streaming_memory_is_the_same_at_ten_times_the_data(large, stream, monkeypatch):
    monkeypatch.setattr(views, "_WINDOW_BLOCKS", 1)  # so that the smaller data fills a window too
    dataset = tfrio.open(large, threads=1)
    small, whole = (peak_of(lambda d=d: deque(stream(d), 0)) for d in (dataset.take(5120), dataset))
    assert whole < small + 2 * MIB
    assert whole < 50 * MIB


@pytest.fixture
def table(path):
    """300 MB in rows of 40 numbers. Decoded rows are smaller, so a piece could span a window."""
    numbers = np.random.default_rng(0).integers(2**31, size=(40, 1000))
    tfrio.write(path, {f"feature_{i}": column for i, column in enumerate(numbers)})
    table = path.with_name("table")
    table.write_bytes(path.read_bytes() * (300_000_000 // path.stat().st_size))
    yield table
    table.unlink()


@pytest.mark.slow
@pytest.mark.parametrize("file", ["large", "table"])
def test_the_windows_of_a_global_shuffle_add_under_150_mb(file, request):
    dataset = tfrio.open(request.getfixturevalue(file), threads=2)
    in_order = peak_of(lambda: deque(dataset.batches(256), 0))
    assert peak_of(lambda: deque(dataset.shuffle(0).batches(256), 0)) < in_order + 150e6


@pytest.mark.posix  # it reads /proc
@pytest.mark.parametrize("manifest", [True, False])
@pytest.mark.slow
def test_read_never_holds_its_result_twice(large, manifest):
    if np.lib.NumpyVersion(np.__version__) < "2.5.0":  # which traces both sides of a `realloc`
        dataset = tfrio.open(large, {"x": tfrio.Array("uint8", (4096,))}, manifest=manifest)
        assert 200 * MIB < peak_of(dataset.read) < 260 * MIB
    threads = None if has_gil() else 1  # without the GIL, every core holds blocks of its own
    code = f"""
import tfrio
before = peak()
schema = {{"x": tfrio.Array("uint8", (4096,))}}
tfrio.read("data.tfrecord", schema, manifest={manifest}, threads={threads})
print(peak() - before)
"""
    assert 200 < int(run(RESIDENT_PEAK + code, large.parent)) < 280


@pytest.mark.parametrize("manifest", [True, False])
def test_a_global_shuffle_adds_at_most_32_bytes_a_record(path, manifest):
    peaks = []
    for count in (200_000, 400_000):
        tfrio.write(path, {"id": np.arange(count)}, manifest=manifest)
        view = tfrio.open(path, threads=1).shuffle(0).take(2000)
        peaks.append(peak_of(lambda: deque(view.batches(256), 0)))  # noqa: B023
    assert peaks[1] - peaks[0] <= 32 * 200_000


@pytest.mark.posix  # it reads /proc
@pytest.mark.slow
def test_a_memory_map_is_written_without_becoming_resident(tmp_path):
    code = """
import numpy as np, os, tfrio
with open("x", "wb") as file:
    file.truncate(150 << 20)
before = peak()
with open(os.devnull, "wb") as sink:
    tfrio.write(sink, {"x": np.memmap("x", np.uint8, "r", shape=(150 << 8, 4096))})
print(peak() - before)
"""
    assert int(run(RESIDENT_PEAK + code, tmp_path)) < 75


@pytest.mark.posix  # it sets a resource limit
@pytest.mark.slow
def test_a_thousand_shards_with_a_hundred_file_descriptors(tmp_path):
    code = """
import numpy as np, resource, tfrio
resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
tfrio.write("plain/data", {"id": np.arange(3000)}, shards=1000)
tfrio.write("gzip/data.gz", {"id": np.arange(3000)}, shards=1000)
plain, gzip = tfrio.open("plain/data"), tfrio.open("gzip/data.gz")
batches = [view.read() for view in (plain, plain.shuffle(0), gzip.shuffle(0, buffer=10))]
print([sorted(batch["id"].tolist()) == list(range(3000)) for batch in [*batches, plain[::-1]]])
"""
    assert run(code, tmp_path).strip() == str([True] * 4)
