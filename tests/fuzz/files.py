"""Targets that are whole files: framing and manifests. Each mutated file is one case."""

import io
import json
import struct
import zlib
from contextlib import suppress

import numpy as np

import tfrio
from tests.fuzz.mutations import EDGE_NUMBERS, mutate_bytes, mutate_json
from tests.support import framed, header, masked_crc


def reference_records(content):
    """The records before the first fault, and whether there is none."""
    records, at = [], 0
    while at + 16 <= len(content):
        [length] = struct.unpack_from("<Q", content, at)
        payload = content[at + 12 : at + 12 + length]
        if not content.startswith(header(length) + payload + masked_crc(payload), at):
            break
        records.append(payload)
        at += length + 16
    return records, at == len(content)


def framing(random, folder):
    sizes = [random.choice((0, 1, 5, 5, 5, 40)) for _ in range(random.randint(1, 6))]
    records = [framed(random.randbytes(size)) for size in sizes]
    place = random.randrange(len(records))
    match random.randrange(4):
        case 0:  # a false length with a true checksum
            length = random.choice([*EDGE_NUMBERS, *range(60)])
            records[place] = header(length) + records[place][12:]
        case 1:
            records[place] = mutate_bytes(framed(records[place] * 2), random)
        case _:
            records = [mutate_bytes(b"".join(records), random)]
    content = b"".join(records)
    expected, is_intact = reference_records(content)
    bits = random.choice((0, 0, 15, 31))
    stored = zlib.compress(content, wbits=bits) if bits else content
    is_stream_changed = bits and random.random() < 0.3
    stored = mutate_bytes(stored, random) if is_stream_changed else stored

    found, damage, has_failed = [], [], False
    try:
        found.extend(tfrio.open(io.BytesIO(stored), threads=1).records())
    except tfrio.Error as error:
        assert "fit in memory" not in str(error), "a large allocation"
        has_failed = True
    rescued = list(tfrio.open(io.BytesIO(stored), on_error=damage.append, threads=1).records())

    assert bool(damage) == has_failed
    assert rescued[: len(found)] == found
    if is_stream_changed:
        assert has_failed or not stored or (found, is_intact) == (expected, True)
    else:
        assert (found, has_failed) == (expected, not is_intact)
        assert all(framed(payload) in content for payload in rescued)
    return 1


def _dataset_in(folder, name):
    path = folder / name
    if not (manifest := folder / f"{name}.original").exists():
        columns = {"id": np.arange(60), "x": np.zeros((60, 2, 20), np.uint8), "text": "a"}
        tfrio.write(path, columns, shards=2)
        (folder / f"_{name}.json").rename(manifest)
    return path, manifest.read_bytes()


def manifests(random, folder):
    """Whatever the manifest says, the records and their number are the true ones, or an error."""
    path, text = _dataset_in(folder, random.choice(("a.tfrecord", "a.tfrecord", "b.gz")))
    is_guarded = True
    if random.random() < 0.2:
        text = mutate_bytes(text, random)
    else:
        document = json.loads(text)
        if not (is_guarded := random.random() < 0.5):  # so that false counts reach the reader
            del document["checksum"]
        text = json.dumps(mutate_json(document, random)).encode()
    (folder / f"_{path.name}.json").write_bytes(text)
    expected = list(tfrio.open(path, manifest=False, threads=1).records())
    start = random.randrange(60)
    with suppress(tfrio.Error):
        dataset = tfrio.open(path, threads=1)
        found = dataset.count(), list(dataset.skip(start).records())
        split = [record for part in dataset.splits(1500) for record in part.records()]
        assert not is_guarded or (*found, split) == (60, expected[start:], expected)
        dataset.read()
        dataset[start % dataset.count()]
    return 1
