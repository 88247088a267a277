import operator
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import assert_same
from tfrio import Ragged

rows = st.lists(st.integers(-5, 5), max_size=3)


@given(st.lists(st.none() | rows) | st.lists(st.none() | st.lists(rows, max_size=3)), st.data())
def test_it_behaves_as_a_list_of_rows(model, data):
    ragged = pickle.loads(pickle.dumps(Ragged.from_rows(model)))
    assert ragged.to_list() == model
    assert ragged.lengths.tolist() == [len(row or ()) for row in model]
    assert [row is None for row in ragged] == (~ragged.valid).tolist()
    cut = data.draw(st.slices(len(model)))
    assert ragged[cut].to_list() == model[cut]
    mask = np.arange(len(model)) % 2 == 0
    assert ragged[mask].to_list() == model[::2]
    assert ragged[-np.arange(1, len(model) + 1)].to_list() == model[::-1]
    with pytest.raises(IndexError):
        ragged[len(model)]


@given(st.lists(st.none() | rows), st.none() | st.integers(0, 4))
def test_padding_and_cutting(model, length):
    width = max((len(row or ()) for row in model), default=0) if length is None else length
    padded = Ragged.from_rows(model).to_padded(9, length)
    assert padded.shape == (len(model), width)
    assert padded.tolist() == [[*(row or ()), *[9] * width][:width] for row in model]


def test_padding_nested_rows_and_strings():
    nested = Ragged.from_rows([[[1], [2, 3]], [[4]]])
    assert nested.to_padded(0).tolist() == [[[1, 0], [2, 3]], [[4, 0], [0, 0]]]
    words = Ragged.from_rows([np.array(["a"]), np.array(["b", "c"])])
    assert words.to_padded("<pad>").tolist() == [["a", "<pad>"], ["b", "c"]]


@pytest.mark.parametrize("fill", [-1, 0.5, np.nan, None, 2**70, "a"])
def test_a_fill_that_does_not_fit_is_refused(fill):
    with pytest.raises(ValueError, match="does not fit uint8"):
        Ragged(np.uint8([1]), [0, 0, 1]).to_padded(fill)


def test_asarray_needs_rows_that_are_present_and_equally_long():
    assert_same(np.asarray(Ragged(np.ones((4, 3)), [0, 2, 4])), np.ones((2, 2, 3)))
    for uneven in ([[1], [2, 3]], [[], None]):
        with pytest.raises(ValueError, match="to_padded"):
            np.asarray(Ragged.from_rows(uneven))


def test_from_rows_changes_no_value():
    for model in ([[b"a\0"], [b""]], [[2**63 + 1], [-1]]):
        assert Ragged.from_rows(model).to_list() == model
    assert Ragged.from_rows([np.ma.array([1, 2], mask=[0, 1])]).to_list() == [[1, None]]
    assert Ragged.from_rows([np.uint8([]), []]).values.dtype == np.uint8
    with pytest.raises(TypeError, match="a row is"):
        Ragged.from_rows(["abc"])


@pytest.mark.parametrize(
    ("offsets", "valid"),
    [([], None), ([1, 2], None), ([0, 3], None), ([0, 2, 1, 2], None), ([0, 2], [False])],
)
def test_parts_that_disagree_are_refused(offsets, valid):
    with pytest.raises(ValueError, match="offsets|valid"):
        Ragged([1, 2], offsets, valid)


@pytest.mark.parametrize("compare", [operator.eq, operator.ne, operator.lt, operator.ge])
@pytest.mark.parametrize("value", [3, 0.5, b"a", "a", np.int64(3)])
def test_comparing_with_a_value_is_refused_and_not_one_false(compare, value):
    with pytest.raises(TypeError, match="compare its .values"):
        compare(Ragged.from_rows([[3], [4]]), value)
