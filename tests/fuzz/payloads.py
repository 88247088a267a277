"""Targets inside a record: Examples, tensors and small PNGs. Each mutated record is one case.

The records are framed afresh, so that their checksums hold, and are read a block at a time with
`on_error`, which is how the vectorised code meets them.
"""

import io
import os
import struct
import zlib
from unittest import mock

import numpy as np

import tfrio
from tests.fuzz.mutations import fields_of, message_of, mutate_bytes, mutate_message
from tests.support import assert_same, example, framed
from tfrio import proto
from tfrio._example.images import decode_image
from tfrio._example.tensors import decode_tensor, encode_tensor

BLOCK = 48

SCHEMA = {
    "id": tfrio.Array("int64"),
    "ids": tfrio.Array("int64", (None,), optional=True),
    "image/x": tfrio.Array("float32", (2,), default=[0, 0]),
    "image": tfrio.Bytes((None,), optional=True),
    "steps": tfrio.Steps(tfrio.Array("int64", (None,)), optional=True),
}


def read_skipping(payloads, schema):
    """The examples that decode, and the rows of the records that do not."""
    damage = []
    file = io.BytesIO(framed(*payloads))
    examples = list(tfrio.open(file, schema, on_error=damage.append, threads=1))
    assert not any("fit in memory" in lost.reason for lost in damage), "a large allocation"
    offsets = np.cumsum([0] + [len(payload) + 16 for payload in payloads]).tolist()
    return examples, sorted(offsets.index(lost.offset) for lost in damage)


def _an_example(random):
    def some(make):
        return [make() for _ in range(random.choice((0, 1, 1, 3, 20)))]

    features = {
        "id": [random.randrange(300)],
        "ids": some(lambda: random.getrandbits(random.choice((6, 14, 63))) - 3),
        "image/x": [random.random(), -1.5],
        "image": some(lambda: random.randbytes(random.choice((0, 3, 130)))) or [b""],
    }
    payload = example(**{key: v for key, v in features.items() if random.random() < 0.95})
    if random.random() < 0.25:
        message = proto.SequenceExample()
        for _ in range(random.randrange(4)):
            step = message.feature_lists.feature_list["steps"].feature.add()
            step.int64_list.value.extend(some(lambda: random.randrange(999)))
        payload += message.SerializeToString()
    return payload


def _only_wanted(payload):
    """Like TensorFlow's, the vectorised parser does not look inside an unwanted feature."""
    keys = {
        tag: tuple(message_of([(0x0A, key.encode())]) for key in keys)
        for tag, keys in ((0x0A, SCHEMA.keys() - {"steps"}), (0x12, {"steps"}))
    }
    return message_of(
        (tag, message_of(entry for entry in fields_of(entries) if entry[1].startswith(keys[tag])))
        for tag, entries in fields_of(payload)
    )


def examples(random, folder):
    """The vectorised parser gives what protobuf gives, and loses the same records."""
    originals = [_an_example(random) for _ in range(4)]
    payloads = [mutate_message(random.choice(originals), random) for _ in range(BLOCK)]
    payloads[:0] = originals[: random.randrange(3)]  # the first record sets the expected layout
    schema = random.choice((SCHEMA, SCHEMA, None))
    found, lost = read_skipping(payloads, schema)
    with mock.patch.dict(os.environ, TFRIO_REFERENCE="1"):
        expected, expected_lost = read_skipping(payloads, schema)
        if schema and (spared := set(expected_lost) - set(lost)):
            payloads = [_only_wanted(p) if row in spared else p for row, p in enumerate(payloads)]
            expected, expected_lost = read_skipping(payloads, schema)
    assert_same((found, lost), (expected, expected_lost))
    return BLOCK


def _compare_one_by_one(values, field, reference):
    """A record is either lost, or decoded to what `reference` makes of its value alone."""
    payloads = [example(x=[value]) for value in values]
    found, lost = read_skipping(payloads, {"x": field})
    kept = [value for row, value in enumerate(values) if row not in lost]
    for decoded, value in zip(found, kept, strict=True):
        assert_same(np.asarray(decoded["x"], field.dtype), reference(value))


def tensors(random, folder):
    dtype = np.dtype(random.choice(("int32", "float32", "uint8", "bool", "complex64", "float16")))
    array = np.arange(6).reshape(2, 3).astype(dtype)
    typed = proto.TensorProto.FromString(encode_tensor(array))
    typed.ClearField("tensor_content")
    for name in ("int_val", "float_val", "half_val", "scomplex_val"):
        getattr(typed, name).extend([1, 2, 3])
    strings = encode_tensor(np.array([[b"a", b""]], object))
    originals = [encode_tensor(array)] * 3 + [typed.SerializeToString(), strings]
    values = [mutate_message(random.choice(originals), random) for _ in range(BLOCK)]
    field = tfrio.Array(dtype, random.choice(((2, 3), (None, None))), encoding="tensor")

    def reference(value):
        stored = decode_tensor(value)
        assert np.array_equal(stored.astype(dtype), stored, equal_nan=True), "it was narrowed"
        return stored.astype(dtype)

    _compare_one_by_one([originals[0], *values], field, reference)
    return BLOCK


def png(*chunks):
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        for name, body in [*chunks, (b"IEND", b"")]
    )


def pngs(random, folder):
    """Images that are decoded together are what Pillow makes of each alone."""
    channels, colour = random.choice(((1, 0), (2, 4), (3, 2), (4, 6)))
    height, width = random.randint(1, 5), random.randint(1, 5)
    head = struct.pack(">II5B", width, height, 8, colour, 0, 0, 0)

    def image(part=None):
        def changed(name, content):
            return mutate_bytes(content, random) if name == part else content

        rows = [
            bytes([random.randrange(5)]) + random.randbytes(width * channels) for _ in range(height)
        ]
        stream = changed("stream", zlib.compress(changed("rows", b"".join(rows))))
        return changed("file", png((b"IHDR", changed("head", head)), (b"IDAT", stream)))

    # One bad stream sends its whole block to Pillow, so blocks are small.
    values = [image(random.choice(("head", "rows", "rows", "stream", "file"))) for _ in range(3)]
    values += [image(), image()]
    random.shuffle(values)
    shape = random.choice(((height, width, channels), (None, None, None), (None, None, 3)))
    field = tfrio.Image(shape)
    _compare_one_by_one(values, field, lambda v: decode_image(v, shape[:2], shape[2], field.dtype))
    return 3
