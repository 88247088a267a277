"""The decoder of one record gives what the block decoders give, or declines."""

import io
import random
import struct

import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfrio
from tests.differential.wire import entry, field, varint
from tfrio import Array, Bytes, Image, Text
from tfrio._example.decode import one_record
from tfrio._example.decode.decoder import SchemaDecoder
from tfrio._example.decode.schemaless import SchemalessDecoder
from tfrio._example.parse import records_parsed
from tfrio._wire.block import Block

DTYPES = ["int64", "uint8", "int16", "uint64", "bool", "float32", "float16", "float64", "M8[s]"]
SHAPES = [(), (), (), (1,), (2,), (None,), (None,), (None, 2), (2, 1), (0,), (2, None)]
INTEGERS = [0, 1, 1, 0, 1, 2, 255, 256, -1, 2**63 - 1, -(2**63)]
FLOAT_BITS = [0, 0x3F800000, 0x80000000, 0x7F800000, 0x7FC00000, 0xFF800001, 0x7F7FFFFF, 1]


def png():
    PIL.Image.new("L", (2, 1), 7).save(file := io.BytesIO(), "png")
    return file.getvalue()


STRINGS = [b"", b"\x01", b"\x00\x02", b"ab\x00\x00", "é".encode(), b"\xff" * 8, bytes(16), png()]


def some_field(rng):
    shape, optional = rng.choice(SHAPES), rng.random() < 0.5
    options = {"optional": optional, "key": rng.choice([None, None, None, "a"])}
    match rng.randrange(8):
        case 0:
            return rng.choice([Bytes, Text])(shape, **options)
        case 1:
            return rng.choice([Image((1, 2), **options), Array("int64", default=3), Text()])
    encoding = rng.choice([None, None, "raw", "tensor" if shape else "list"])
    return Array(rng.choice(DTYPES), shape, encoding, **options)


def some_feature(rng):
    count = rng.choice([0, 1, 1, 1, 2, 2, 4])
    match rng.randrange(10):
        case 0 | 1 | 2:
            return field(1, *(field(1, rng.choice(STRINGS)) for _ in range(count)))
        case 3 | 4:
            floats = struct.pack(f"<{count}I", *rng.choices(FLOAT_BITS, k=count))
            return field(2, field(1, floats), *[field(7, b"unknown")] * (rng.random() < 0.1))
        case 5 | 6 | 7:
            return field(3, field(1, *(varint(n % 2**64) for n in rng.choices(INTEGERS, k=count))))
        case 8:  # not packed
            return field(3, *(b"\x08" + varint(rng.randrange(2)) for _ in range(count)))
    return b""


def some_payload(rng):
    """Some have duplicate keys, unknown fields, feature lists or a changed byte."""
    entries = [entry(key, some_feature(rng)) for key in rng.choices("aab", k=rng.randrange(4))]
    oddity = rng.randrange(16)
    if oddity == 0:
        entries.append(field(1, field(1, b"a"), field(2, some_feature(rng)), field(7, b"?")))
    payload = field(1, *entries)
    if oddity == 1:
        payload += field(2, entry(rng.choice("ab"), field(1, some_feature(rng))))
    if oddity == 2:
        payload += field(1, entry("a", some_feature(rng) + some_feature(rng)))
    if oddity == 3:
        at = rng.randrange(len(payload))
        payload = payload[:at] + rng.randbytes(1) + payload[at + 1 :]
    return payload


def described(example):
    """Everything about the values, down to a NaN's bits."""

    def facts(value):
        if not isinstance(value, np.ndarray | np.generic):
            return value
        content = value.tolist() if value.dtype == object else value.tobytes()
        is_usable = value.flags.writeable and value.flags.aligned
        return value.dtype, value.shape, content, isinstance(value, np.generic) or is_usable

    return [(name, type(value), facts(value)) for name, value in example.items()]


def answers_agree(quick, decoder, payload):
    """Whether the quick decoder answered at all."""
    if (example := quick(payload)) is not None:
        [expected] = decoder.examples(decoder.decode(Block.of([payload]).payloads), 1)
        assert described(example) == described(expected), payload
    return example is not None


@given(st.integers(0, 2**32).map(random.Random))
def test_with_a_schema(rng):
    answers = 0
    while answers < 10:  # so that no run passes by declining everything
        try:
            schema = {name: some_field(rng) for name in rng.choice(["a", "a", "ba"])}
        except tfrio.SchemaError:
            continue
        quick, decoder = one_record.schema_decoder(schema, True), SchemaDecoder(schema)
        answers += sum(answers_agree(quick, decoder, some_payload(rng)) for _ in range(12))


@settings(max_examples=settings().max_examples // 2)
@given(st.integers(0, 2**32).map(random.Random), st.sampled_from([None, ["b", "a"], ["a"]]))
def test_with_no_schema(rng, columns):
    quick = one_record.schemaless_decoder(columns)
    decoder = SchemalessDecoder(columns, by_example=True)
    assert sum(answers_agree(quick, decoder, some_payload(rng)) for _ in range(30))


@pytest.mark.parametrize("schema", [None, "auto"])
@pytest.mark.parametrize("manifest", [True, False])
def test_ordinary_records_never_reach_the_block_parsers(path, manifest, schema):
    columns = {"id": np.arange(9), "x": np.ones((9, 2), "f4"), "name": list("abcdefghi")}
    tfrio.write(path, columns | {"pixels": np.ones((9, 2, 2), "u1")}, manifest=manifest, shards=2)
    view = tfrio.open(path, schema).shuffle(0).repeat(2).shard(1, 2).skip(1)
    expected = list(map(described, view))
    before = records_parsed.total()
    assert [described(view[n]) for n in range(len(view))] == expected
    assert records_parsed.total() == before


def test_a_key_that_the_schema_must_not_pass_over():
    quick = one_record.schema_decoder({"a": Array("int64")}, allows_other_keys=False)
    one = field(3, field(1, b"\x01"))
    assert quick(field(1, entry("a", one))) == {"a": 1}
    assert quick(field(1, entry("a", one), entry("b", one))) is None


def test_one_record_is_checked_against_both_of_its_checksums(path):
    tfrio.write(path, {"id": [1, 2]})
    content = path.read_bytes()
    for at in range(len(content) // 2, len(content)):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        with pytest.raises(tfrio.CorruptError):
            tfrio.open(path)[1]


def test_a_misspelt_column_is_not_taken_for_a_missing_one(path):
    tfrio.write(path, [{"label": 1}, {"label": 2, "rare": 3}], manifest=False)
    assert tfrio.open(path, columns=["rare"])[0] == {}
    for index in (0, [0], slice(1)):
        with pytest.raises(tfrio.SchemaError, match=r"nearest.*'label'"):
            tfrio.open(path, columns=["lable"])[index]
