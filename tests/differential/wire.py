"""Protobuf and PNG bytes put together by hand, to make forms that no library writes.

A *feature* is `(kind, values)`, with floats given as their 32 bits; kind None is unset. A *record*
is `(features, feature_lists)`: two dicts, the second of lists of features.
"""

import struct
import zlib

import numpy as np

BYTES, FLOAT, INT = 1, 2, 3
DTYPES = {BYTES: object, FLOAT: np.float32, INT: np.int64}


def varint(value, spare=0):
    """`spare` adds bytes that change nothing."""
    value %= 2**64
    groups = [value >> shift & 0x7F for shift in range(0, value.bit_length() or 1, 7)]
    groups += [0] * spare
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


def field(number, *parts):
    body = b"".join(parts)
    return varint(number << 3 | 2) + varint(len(body)) + body


def entry(key, value):
    return field(1, field(1, key.encode()), field(2, value))


def feature(kind, values):
    if kind is None:
        return b""
    if kind == BYTES:
        return field(kind, *(field(1, value) for value in values))
    run = b"".join(map(varint, values)) if kind == INT else struct.pack(f"<{len(values)}I", *values)
    return field(kind, field(1, run) if run else b"")


def serialised(record):
    features, feature_lists = record
    payload = field(1, *(entry(key, feature(*value)) for key, value in features.items()))
    if feature_lists:
        lists = {
            key: b"".join(field(1, feature(*step)) for step in steps)
            for key, steps in feature_lists.items()
        }
        payload += field(2, *(entry(*item) for item in lists.items()))
    return payload


def chunk(name, body):
    """One chunk of a PNG."""
    return len(body).to_bytes(4) + name + body + zlib.crc32(name + body).to_bytes(4)


def as_array(kind, values):
    """What a read with no schema gives for a feature."""
    if kind == FLOAT:
        return np.array(values, np.uint32).view(np.float32)
    return np.array(values, DTYPES[kind])
