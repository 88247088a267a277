import io
import json
import os
import subprocess
import sys
import tracemalloc
import zlib

import pytest

import tfrio
from tests.damage.files import compressed, manifest_of, outcome
from tests.support import framed, header
from tfrio import _limits

UNDER_A_CAP = """
import io, os, resource, struct, sys, zlib
resource.setrlimit(resource.RLIMIT_AS, (1500 << 20, 1500 << 20))
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy, tfrio
from tests.damage.files import compressed, outcome, rescued
from tests.fuzz.payloads import png
from tests.support import example, framed, header
from tfrio import proto

def show(name, error):
    print(name, type(error).__name__)

def failure(value, field):
    try:
        tfrio.read(io.BytesIO(framed(example(x=[value]))), {"x": field})
    except tfrio.Error as error:
        return error

for compression in (None, "gzip"):
    for name, length in (("huge", 2**40), ("allowed", 2**31 - 1)):
        file = io.BytesIO(compressed(header(length) + bytes(9000), compression))
        show(name, outcome(file)[1])

ballast = numpy.empty(1000 << 20, "u1")  # so that a smaller record is enough not to fit
with open(sys.argv[1], "wb") as sparse:
    sparse.write(header(2**29))
    sparse.seek(2**29 + 16)
    sparse.write(framed(b"after"))
show("real", outcome(sys.argv[1])[1])
print(*rescued(sys.argv[1], threads=1)[0])
del ballast

head = struct.pack(">II5B", 30_000, 30_000, 8, 6, 0, 0, 0)
show("image", failure(png((b"IHDR", head), (b"IDAT", zlib.compress(b""))), tfrio.Image()))
for name, sizes in (("shape", [2**20, 2**20]), ("filled", [2**14, 2**14]), ("rank", [1] * 40)):
    dims = {"dim": [{"size": size} for size in sizes]}
    tensor = proto.TensorProto(dtype=1, tensor_shape=dims, float_val=[1]).SerializeToString()
    show(name, failure(tensor, tfrio.Array("float32", (None, None), encoding="tensor")))
"""


@pytest.mark.posix  # it sets a resource limit
@pytest.mark.slow
def test_claims_are_refused_in_a_small_address_space(path, pytestconfig):
    done = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, path],
        cwd=pytestconfig.rootpath,
        # Free-threaded Python's allocator would reserve a gigabyte of the space as it starts.
        env=os.environ | {"MIMALLOC_ARENA_RESERVE": "65536"},
        capture_output=True,
        text=True,
    )
    path.unlink(missing_ok=True)
    assert done.stdout.splitlines() == [
        *["huge LimitError", "allowed TruncatedError"] * 2,
        "real LimitError",
        "b'after'",
        *(f"{name} LimitError" for name in ("image", "shape", "filled", "rank")),
    ], done.stderr


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_memory_follows_the_bytes_and_not_the_claim(compression):
    file = io.BytesIO(compressed(header(2**30) + bytes(2**20), compression))
    outcome(io.BytesIO(framed(b"so that costs which come once are not counted")))
    tracemalloc.start()
    try:
        _, error = outcome(file)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert f"needs {2**30 + 16} bytes, {2**20 + 12} remain" in str(error)
    assert peak < 2**24


@pytest.mark.parametrize("read", [lambda ds: list(ds.records()), lambda ds: ds[2]])
def test_max_record_bytes_is_exact(path, read):
    tfrio.write(path, [b"", b"1234", b"12345"])
    assert len(outcome(path, max_record_bytes=5)[0]) == 3
    with pytest.raises(tfrio.LimitError, match="max_record_bytes=4") as caught:
        read(tfrio.open(path, max_record_bytes=4))
    assert (caught.value.record, caught.value.offset) == (2, 36)


def test_a_false_length_leaves_no_index_behind(path):
    path.write_bytes(framed(b"a") + header(2**40))
    with pytest.raises(tfrio.LimitError):
        tfrio.index(path)
    assert list(path.parent.iterdir()) == [path]


def test_a_manifest_past_the_size_limit_is_not_read(path):
    tfrio.write(path, [b"a"])
    with manifest_of(path).open("r+b") as file:
        file.truncate(_limits.MAX_JSON_BYTES + 1)
    with pytest.raises(tfrio.LimitError, match="larger than the limit.*manifest=False"):
        tfrio.open(path)


@pytest.mark.parametrize("depth", [_limits.MAX_JSON_DEPTH, 100_000])
def test_a_manifest_past_the_nesting_limit_is_refused(path, depth):
    tfrio.write(path, [b"a"])
    text = json.dumps(json.loads(manifest_of(path).read_text()) | {"extra": "here"})
    manifest_of(path).write_text(text.replace('"here"', "[" * depth + "]" * depth))
    with pytest.raises(tfrio.LimitError, match="nests deeper"):
        tfrio.open(path)


def test_deeply_nested_groups_in_a_payload_are_an_error():
    with pytest.raises(tfrio.FormatError):
        tfrio.read(io.BytesIO(zlib.compress(framed(b"\x1b" * 100_000 + b"\x1c" * 100_000))))


def test_a_name_that_claims_countless_shards_is_refused_quickly(path):
    path.with_name("data-00000-of-999999999999999.tfrecord").write_bytes(framed(b"a"))
    assert len(tfrio.verify(path).damage) == 1000
