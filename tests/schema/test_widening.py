import pytest

from tfrio import Array, Bytes, Image, Steps, Text
from tfrio.schema._widening import widen


def ints(*shape, encoding="list", **options):
    return Array("int64", shape, encoding, **options)


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (ints(2), ints(5), ints(None)),
        (ints(2, 3), ints(None, 3, optional=True), ints(None, 3, optional=True)),
        (Steps(ints(2)), Steps(ints(1)), Steps(ints(None))),
        (Image((8, 8, 3)), Image((4, 6, 3)), Image((None, None, 3))),
        (Image((8, 8, 3)), Image((8, 6, 3)), Image((8, None, 3))),
        (Text((2, 2), "tensor"), Text((2, 3), "tensor"), Text((2, None), "tensor")),
        (ints(2, 3), ints(2, 4), None),
        (ints(2, 0), ints(3, 0), None),
        (ints(), ints(2), None),
        (ints(2), ints(2, encoding="raw"), None),
        (ints(2), Array("int32", (2,), "list"), None),
        (ints(2), Steps(ints(2)), None),
        (Text(), Bytes(), None),
        (Image((8, 8, 3)), Array("uint8", (4, 4, 3), "raw"), None),
    ],
)
def test_widening_in_either_order(one, other, expected):
    assert widen(one, other) == widen(other, one) == expected


def test_a_scalar_becomes_a_list_only_on_request_and_never_as_a_tensor():
    assert widen(ints(), ints(2), scalar_as_list=True) == ints(None)
    tensors = ints(encoding="tensor"), ints(2, encoding="tensor")
    assert widen(*tensors, scalar_as_list=True) is None
