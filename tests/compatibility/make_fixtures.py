"""Write the fixtures of this version, once: python -m tests.compatibility.make_fixtures

Those of earlier versions are never written again. Every later version has to read them.
Writing them needs the `torch` extra and torchdata.
"""

import json
from pathlib import Path

import numpy as np

import tfrio
from tests.compatibility.converted import write_converted
from tests.compatibility.saved_states import (
    mix_until_first,
    write_loader_states,
    write_view_states,
)

FIXTURES = Path(__file__).parent / "fixtures"
SINCE_0_2 = [folder for folder in sorted(FIXTURES.iterdir()) if folder.name != "0.1.0"]

SCHEMA = {
    "picture": tfrio.Image((2, 2, 3)),
    "tensor": tfrio.Array("int16", (None, None), encoding="tensor"),
    "steps": tfrio.Steps(tfrio.Array("float32", (2,))),
    "renamed": tfrio.Array("int64", key="a/b", default=-1),
}

VIEWS = {
    "in order": lambda data: data,
    "shuffled": lambda data: data.shuffle(7, epoch=1).shard(1, 2).repeat(2),
    "buffered": lambda data: data.shuffle(7, buffer=5).skip(1),
}


# What versions since 0.2 store as well.
NEW_VIEWS = {
    "filtered": lambda data: data.shuffle(7).filter(lambda b: b["id"] % 3 > 0, columns=["id"]),
    "mixed": lambda data: mix_until_first([data.shuffle(7).repeat(2), data], [3, 1]),
}
MASK_SCHEMA = {"mask": tfrio.Image((2, 2, 1), indices=True, resize="crop")}


def example(n):
    return {
        "id": np.int32(n),
        "raw": np.arange(n, n + 6, dtype=np.uint8).reshape(2, 3),
        "double": np.array([n / 3, -0.0]),
        "tokens": np.arange(n % 4, dtype=np.int64) - 1,
        "text": f"é{n}",
        "bytes": bytes([n, 0]),
        "sometimes": np.float32(n) if n % 2 else None,
        "picture": np.arange(n, n + 12, dtype=np.uint8).reshape(2, 2, 3),
        "tensor": np.full((n % 2 + 1, n % 3 + 1), -n, np.int16),
        "steps": np.full((n % 3, 2), n, np.float32),
        "renamed": np.int64(n),
    }


EXAMPLES = [example(n) for n in range(16)]


def write_fixtures(folder):
    tfrio.write(folder / "set.tfrecord", EXAMPLES, SCHEMA, shards=2)
    tfrio.index(folder / "set.tfrecord")
    tfrio.write(folder / "numbered_{shard:02d}.tfrecord.zlib", EXAMPLES, SCHEMA, max_records=10)
    for half in (EXAMPLES[:8], EXAMPLES[8:]):
        tfrio.write(folder / "appended.tfrecord.gz", half, SCHEMA, append=True)
    masks = {"mask": np.full((2, 4, 6, 1), 7, np.uint8), "label": np.int64([0, 1])}
    tfrio.write(folder / "labelled.tfrecord", masks, MASK_SCHEMA)
    saved = {}
    for name, view in (VIEWS | NEW_VIEWS).items():
        batches = view(tfrio.open(folder / "set.tfrecord")).batches(3)
        next(batches)
        state = batches.state()
        saved[name] = {"state": state, "rest": [n for b in batches for n in b["id"].tolist()]}
    (folder / "states.json").write_text(json.dumps(saved) + "\n")
    write_view_states(folder)
    write_loader_states(folder)
    write_converted(folder / "converted")


if __name__ == "__main__":
    (FIXTURES / tfrio.__version__).mkdir(parents=True)
    write_fixtures(FIXTURES / tfrio.__version__)
