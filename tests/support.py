"""Plain, slow helpers that share no code with the package."""

import struct
import tracemalloc

import numpy as np
from crc32c import crc32c

import tfrio
from tfrio import proto


def masked_crc(content):
    crc = crc32c(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def header(length):
    size = struct.pack("<Q", length)
    return size + masked_crc(size)


def framed(*payloads):
    """The bytes of a file that holds these payloads."""
    return b"".join(header(len(payload)) + payload + masked_crc(payload) for payload in payloads)


def example(**features):
    """A serialised Example from lists of ints, floats or bytes. `[]` is an empty int64 list."""
    message = proto.Example()
    message.features.SetInParent()
    for key, values in features.items():
        kinds = {bytes: "bytes_list", float: "float_list", int: "int64_list"}
        target = getattr(message.features.feature[key], kinds[type(values[0]) if values else int])
        target.SetInParent()
        target.value.extend(values)
    return message.SerializeToString(deterministic=True)


def assert_same(found, expected):
    """Equal in type, dtype, shape and bits, through dicts, lists, `Ragged` and masks."""
    assert type(found) is type(expected), (found, expected)
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for name in expected:
            assert_same(found[name], expected[name])
    elif isinstance(expected, list | tuple):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, tfrio.Ragged):
        for part in ("offsets", "valid", "values"):
            assert_same(getattr(found, part), getattr(expected, part))
    elif isinstance(expected, np.ma.MaskedArray):
        assert_same(np.ma.getmaskarray(found), np.ma.getmaskarray(expected))
        assert_same(found.compressed(), expected.compressed())
    elif isinstance(expected, np.ndarray | np.generic):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if expected.dtype == object:
            assert_same(list(found.flat), list(expected.flat))
        elif expected.dtype.char in "gG":  # their padding bytes are arbitrary
            np.testing.assert_array_equal(found, expected)
        else:
            assert found.tobytes() == expected.tobytes(), (found, expected)
    else:
        assert found == expected


def peak_of(job):
    """The most bytes that were held at once while it ran."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
