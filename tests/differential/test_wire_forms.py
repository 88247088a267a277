"""Legal but rare wire forms read as the protobuf library reads them, and illegal ones fail."""

import struct

import numpy as np
import pytest

import tfrio
from tests.differential.paths import on_both_paths, opened
from tests.differential.wire import BYTES, FLOAT, INT, entry, feature, field, varint
from tests.support import assert_same

UNKNOWN = b"\x28\x01"
ONE, TWO, KEY = feature(INT, [1]), feature(INT, [2]), field(1, b"a")


def example(value):
    return field(1, entry("a", value))


def ints(*values):
    return {"a": np.array(values, np.int64)}


LEGAL = {
    "unpacked ints": (example(field(INT, b"\x08\x01\x08\x02")), ints(1, 2)),
    "unpacked floats": (
        example(field(FLOAT, b"\x0d" + struct.pack("<f", 1.5))),
        {"a": np.float32([1.5])},
    ),
    "value before key": (field(1, field(1, field(2, ONE), KEY)), ints(1)),
    "two packed runs": (example(field(INT, field(1, b"\1\2"), field(1, b"\3"))), ints(1, 2, 3)),
    "packed, unpacked": (example(field(INT, field(1, b"\1"), b"\x08\x02")), ints(1, 2)),
    "unpacked, packed": (example(field(INT, b"\x08\x02", field(1, b"\1"))), ints(2, 1)),
    "empty packed run": (example(field(INT, field(1))), ints()),
    "no key": (field(1, field(1, field(2, ONE))), {"": np.int64([1])}),
    "no value": (field(1, field(1, field(1, b"b")), entry("a", ONE)), ints(1)),
    "key twice": (field(1, field(1, field(1, b"b"), KEY, field(2, ONE))), ints(1)),
    "value twice": (field(1, field(1, KEY, field(2, ONE), field(2, TWO))), ints(1, 2)),
    "duplicate keys": (field(1, entry("a", ONE), entry("a", TWO)), ints(2)),
    "concatenated": (example(ONE) + example(TWO), ints(2)),
    "last duplicate unset": (field(1, entry("a", ONE), entry("a", b"")), {}),
    "kind unset": (example(b""), {}),
    "two kinds": (example(feature(BYTES, [b"x"]) + TWO), ints(2)),
    "same kind twice": (example(ONE + TWO), ints(1, 2)),
    "unknown in Example": (UNKNOWN + example(ONE) + UNKNOWN, ints(1)),
    "group in Example": (example(ONE) + b"\x2b\x08\x01\x2c", ints(1)),
    "unknown in Features": (field(1, entry("a", ONE), UNKNOWN), ints(1)),
    "unknown in entry": (field(1, field(1, KEY, field(2, ONE), UNKNOWN)), ints(1)),
    "unknown before list": (example(UNKNOWN + ONE), ints(1)),
    "unknown after list": (example(ONE + UNKNOWN), ints(1)),
    "unknown kind": (field(1, entry("b", field(4, b"")), entry("a", ONE)), ints(1)),
    "unknown in list": (example(field(INT, UNKNOWN, field(1, b"\1"))), ints(1)),
    "unknown among strings": (
        example(field(BYTES, field(1, b"x"), field(2, b"y"))),
        {"a": np.array([b"x"], object)},
    ),
    "long value": (example(field(INT, field(1, varint(1, 4)))), ints(1)),
    "long values": (example(field(INT, field(1, varint(1, 9), varint(300, 1)))), ints(1, 300)),
    "long length": (example(b"\x1a" + varint(3, 2) + b"\x0a\x01\x01"), ints(1)),
    "long key length": (field(1, field(1, b"\x0a\x81\x00a", field(2, ONE))), ints(1)),
    "surplus high bits": (example(field(INT, field(1, b"\xff" * 9 + b"\x7f"))), ints(-1)),
    "signalling NaN": (
        example(feature(FLOAT, [0x7F800001])),
        {"a": np.uint32([0x7F800001]).view(np.float32)},
    ),
    "no bytes": (b"", {}),
    "no features": (field(1), {}),
    "no feature lists": (example(ONE) + field(2), ints(1)),
    "feature lists first": (field(2) + example(ONE), ints(1)),
}

ILLEGAL = {
    "eleven-byte varint": example(field(INT, field(1, b"\xff" * 10 + b"\x01"))),
    "cut varint": example(field(INT, field(1, b"\x01\x80"))),
    "cut float": example(field(FLOAT, field(1, b"\0\0\0\0\0"))),
    "key not UTF-8": field(1, field(1, field(1, b"\xff"), field(2, ONE))),
    "cut entry": field(1, entry("a", ONE), b"\x0a"),
    "tag zero": example(b"\x00\x00"),
    "another message": UNKNOWN,
    "text": b"hello, world",
    "huge length": b"\x0a" + varint(2**40) + entry("a", ONE),
}


def among_usual(payload, count, row):
    payloads = [example(feature(INT, [number])) for number in range(count)]
    payloads[row] = payload
    return opened(payloads)


@pytest.mark.parametrize("name", LEGAL)
def test_one_odd_record_goes_alone_to_the_reference(name):
    payload, expected = LEGAL[name]
    for count, row in [(10, 0), (10, 9), (100, 0), (100, 41), (100, 99)]:
        examples, error, parsed = on_both_paths(among_usual(payload, count, row).__iter__)
        assert error is None
        assert_same(examples, [expected if i == row else ints(i) for i in range(count)])
        if expected.get("a", np.int64(0)).dtype == np.int64:  # another kind divides the block
            assert parsed["reference"] <= 1
        assert parsed["vectorised"] >= count - 1


@pytest.mark.parametrize("name", LEGAL)
def test_a_block_of_odd_records(name):
    payload, expected = LEGAL[name]
    assert_same(on_both_paths(opened([payload] * 60).__iter__)[0], [expected] * 60)


def test_a_long_tag_reads_alike_on_both_paths():
    """Protobuf's backends disagree on whether it is the field or an unknown one."""
    payload = field(1, entry("b", ONE), entry("a", b"\x9a\x00\x03\x0a\x01\x07"))
    examples, _, _ = on_both_paths(among_usual(payload, 60, 7).__iter__)
    assert examples[7]["b"] == [1]


def test_many_sorts_of_odd_record_share_a_block():
    odd = [pair for pair in LEGAL.values() if pair[1].get("a", np.int64(0)).dtype == np.int64]
    pairs = [pair for one in odd for pair in [one, *[(example(TWO), ints(2))] * 5]]
    dataset = opened([payload for payload, _ in pairs])
    examples, _, parsed = on_both_paths(dataset.__iter__)
    assert_same(examples, [expected for _, expected in pairs])
    assert parsed["reference"] <= len(odd)


@pytest.mark.parametrize("name", ILLEGAL)
def test_a_malformed_record_is_named(name):
    for count, row in [(10, 0), (10, 9), (100, 0), (100, 41), (100, 99)]:
        examples, error, _ = on_both_paths(among_usual(ILLEGAL[name], count, row).__iter__)
        assert error[:2] == (tfrio.FormatError, row)
        assert_same(examples, [ints(number) for number in range(row)])


def lying(depth, excess, kind, is_steps):
    """A record whose length at one depth claims `excess` more bytes than there are."""
    body = {INT: b"\1\2\3\4", FLOAT: bytes(8), BYTES: b"mine"}[kind]
    numbers = [1, kind, 1, 2, 1, 2] if is_steps else [1, kind, 2, 1, 1]
    for level, number in enumerate(numbers):
        body = varint(number << 3 | 2) + varint(len(body) + excess * (level == depth)) + body
        body = KEY + body if level == len(numbers) - 3 else body
    return body


@pytest.mark.parametrize("is_steps", [False, True])
@pytest.mark.parametrize("kind", [INT, FLOAT, BYTES])
@pytest.mark.parametrize("count", [10, 30])
def test_a_length_that_lies_never_reads_a_neighbour(count, kind, is_steps):
    honest = lying(0, 0, kind, is_steps)
    for depth in range(5 + is_steps):
        # One of these lands exactly on the end of the next record.
        for excess in [1, len(honest) + 16, 2**31, 2**62]:
            for row in [count // 2, count - 1]:
                payloads = [honest] * count
                payloads[row] = lying(depth, excess, kind, is_steps)
                examples, error, _ = on_both_paths(opened(payloads).__iter__)
                assert error[:3] == (tfrio.FormatError, row, row * (len(honest) + 16))
                assert len(examples) == row


@pytest.mark.parametrize("count", [10, 100])
def test_a_key_length_that_lies_is_an_error(count):
    for size in [7, 9, 30, 127, 255]:
        payload = field(1, field(1, bytes([0x0A, size]), b"a", field(2, ONE)))
        for dataset, row in [(among_usual(payload, count, 3), 3), (opened([payload] * count), 0)]:
            assert on_both_paths(dataset.__iter__)[1][:2] == (tfrio.FormatError, row)
