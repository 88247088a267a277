import numpy as np
import pytest

import tfrio
from tests.support import assert_same, example
from tfrio import Array, Bytes


def tensor(dtype, shape, **values):
    dims = {"dim": [{"size": size} for size in shape]}
    return tfrio.proto.TensorProto(dtype=dtype, tensor_shape=dims, **values).SerializeToString()


@pytest.mark.parametrize(
    ("field", "value", "stored"),
    [
        (Array("int32", (), "tensor"), np.int32(1), "08031200220401000000"),
        (Array("float32", (None, None)), np.ones((2, 0), "f4"), "08011206120208021200"),
        (Bytes((), "tensor"), b"ab", "0807120042026162"),
    ],
)
def test_the_bytes_are_those_of_serialize_tensor(round_trip, path, field, value, stored):
    assert_same(round_trip([value], field), [value])
    assert list(tfrio.open(path).records()) == [example(x=[bytes.fromhex(stored)])]


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (tensor(3, [3], int_val=[1, 2]), np.int32([1, 2, 2])),
        (tensor(3, [1], int_val=[1, 2]), np.int32([1])),
        (tensor(1, [2]), np.float32([0, 0])),
        (tensor(19, [1], half_val=[0x3C00]), np.float16([1])),
        (tensor(8, [1], scomplex_val=[1, 2]), np.complex64([1 + 2j])),
        (tensor(4, [1], int_val=[9], tensor_content=b"\1"), np.uint8([1])),
        (tensor(7, [2], tensor_content=b"\1\2abc"), np.array([b"a", b"bc"], object)),
    ],
)
def test_every_form_that_parse_tensor_reads(foreign, stored, expected):
    is_strings = expected.dtype == object
    field = Bytes((None,), "tensor") if is_strings else Array(expected.dtype, (None,), "tensor")
    assert_same(foreign([{"x": [stored]}], {"x": field})[0]["x"], expected)


@pytest.mark.parametrize(
    ("stored", "error", "complaint"),
    [
        (b"\xff", tfrio.SchemaError, "not a serialised tensor"),
        (tensor(1, [1]), tfrio.SchemaError, "int32, found one of float32"),
        (tensor(3, [1, 1]), tfrio.SchemaError, "expected the shape"),
        (tensor(3, [-1]), tfrio.SchemaError, "not fully known"),
        (tensor(3, [2], tensor_content=bytes(4)), tfrio.SchemaError, "needs 8 bytes, found 4"),
        (tensor(3, [2**40]), tfrio.LimitError, "past the limit"),
        (tensor(3, [2**28], int_val=[1]), tfrio.LimitError, "stores only 1"),
    ],
)
def test_a_bad_tensor_is_named(foreign, stored, error, complaint):
    with pytest.raises(error, match=f"record 0.*feature 'x'.*{complaint}"):
        foreign([{"x": [stored]}], {"x": Array("int32", (None,), "tensor")}).read()
