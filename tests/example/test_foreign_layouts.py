"""Layouts that other programs write, and the errors for a schema that does not match them."""

import pickle
import tracemalloc

import numpy as np
import pytest

import tfrio
from tests.differential.paths import opened
from tests.support import assert_same, example
from tfrio import Array, Bytes, Ragged, Steps, proto
from tfrio._columns import GrowingTable, compacted, join, split
from tfrio._example.images import encode_image


def shaped_examples(arrays):
    return [example(x=[array.tobytes()], shape=list(array.shape)) for array in arrays]


def numbered(*shapes):
    return [np.arange(np.prod(shape), dtype="int16").reshape(shape) for shape in shapes]


@pytest.mark.parametrize("declared", [{}, {"shape": Array("int32", (None,))}])
def test_a_named_size_with_several_values_stands_for_that_many_dimensions(declared):
    arrays = numbered((2, 3, 6), (4, 1, 2), (0, 5), ())
    dataset = opened(shaped_examples(arrays), {"x": Array("int16", "shape"), **declared})
    assert_same(list(dataset.read()["x"]), arrays)
    assert_same(dataset[1]["x"], arrays[1])


def test_a_named_size_can_stand_beside_other_dimensions():
    payloads = [example(x=list(range(24)), size=[2, 4])]
    assert opened(payloads, {"x": Array("int64", ("size", 3))})[0]["x"].shape == (2, 4, 3)
    assert opened(payloads, {"x": Array("int64", (None, "size"))})[0]["x"].shape == (3, 2, 4)
    with pytest.raises(tfrio.SchemaError, match=r"\(2, 4, 5\) needs 40 values, found 24"):
        opened(payloads, {"x": Array("int64", ("size", 5))}).read()
    with pytest.raises(tfrio.LimitError, match="40 dimensions"):
        opened([example(x=[1], size=[1] * 40)], {"x": Array("int64", "size")}).read()


@pytest.mark.parametrize("ranks", [(1, 2, 1), (2, 1, 2)])
def test_blocks_whose_arrays_differ_in_rank_join(ranks):
    arrays = numbered(*[(300_000,) if rank == 1 else (3, 100_000) for rank in ranks])
    dataset = opened(shaped_examples(arrays), {"x": Array("int16", "shape")})
    assert_same(list(dataset.read()["x"]), arrays)
    assert_same(list(next(dataset.batches(3))["x"]), arrays)


@pytest.mark.parametrize("shape", [(2, 2, 3), (None, 2, 3), ("height", None, 3)])
@pytest.mark.parametrize(("dtype", "part"), [("uint8", 1), ("float32", 1), ("float32", 4)])
def test_a_raw_array_may_be_split_into_single_bytes_or_numbers(shape, dtype, part):
    pixels = np.arange(12, dtype=dtype).reshape(2, 2, 3)
    content = pixels.tobytes()
    parts = [content[at : at + part] for at in range(0, len(content), part)]
    payloads = [example(x=values, height=[2]) for values in [parts, [content]] * 3]
    assert_same(list(opened(payloads, {"x": Array(dtype, shape)}).read()["x"]), [pixels] * 6)


def test_a_raw_array_in_uneven_parts_is_refused():
    with pytest.raises(tfrio.SchemaError, match="found several, one of 3 bytes"):
        opened([example(x=[b"a", b"b", b"c", b"def"])], {"x": Array("uint8", (2, 3))}).read()


def sequence(key, context=None):
    message = proto.SequenceExample()
    message.feature_lists.feature_list[key].feature.add().int64_list.value.append(7)
    if context is not None:
        message.context.feature[key].int64_list.value.append(context)
    return message.SerializeToString()


@pytest.mark.parametrize("options", [{}, {"optional": True}, {"default": 0}])
@pytest.mark.parametrize("count", [1, 300])
def test_a_feature_list_declared_without_steps_says_to_use_steps(options, count):
    with pytest.raises(tfrio.SchemaError, match="'x': it is stored as a feature list.*Steps"):
        opened([sequence("x")] * count, {"x": Array("int64", **options)}).read()


@pytest.mark.parametrize("optional", [False, True])
def test_a_feature_declared_with_steps_says_to_drop_steps(optional):
    with pytest.raises(tfrio.SchemaError, match="without Steps"):
        opened([example(x=[1])], {"x": Steps(Array("int64"), optional=optional)}).read()


def test_a_schema_may_have_a_key_in_both_forms():
    schema = {"x": Array("int64", optional=True), "steps": Steps(Array("int64"), key="x")}
    for columns in (None, ["x"]):
        dataset = opened([sequence("x", 1), sequence("x")], schema, columns=columns)
        assert dataset.read()["x"].tolist() == [1, None]


@pytest.mark.parametrize("field", [Array("int64"), Array("int64", optional=True)])
def test_an_empty_list_under_a_scalar_points_to_a_list_shape(field):
    with pytest.raises(tfrio.SchemaError, match=r"found 0; .* use the shape \(None,\)"):
        opened([example(x=[1]), example(x=[])], {"x": field}).read()


@pytest.mark.parametrize("count", [1, 300])
def test_a_misspelt_key_lists_the_nearest_keys(count):
    payloads = [example(label=[1], text=[b"a"], **{"image/Height": [2]})] * count
    with pytest.raises(tfrio.SchemaError, match="'lable'.*nearest key that exists is 'label'"):
        opened(payloads, {"lable": Array("int64"), "text": Bytes()}).read()
    with pytest.raises(tfrio.SchemaError, match="'height'.*nearest.* 'image/Height'"):
        opened(payloads, columns=["height", "text"]).read()
    with pytest.warns(UserWarning, match="'txet'.*nearest.* 'text'"):
        list(opened(payloads, columns=["txet"]))


def own_keys(count):
    return [example(id=[i], **{f"k{i}": [i, i]}) for i in range(count)]


@pytest.mark.parametrize("read", [tfrio.Dataset.read, lambda ds: next(ds.batches(10_000))])
@pytest.mark.slow
def test_memory_follows_the_values_when_each_record_has_a_new_key(read):
    dataset = opened(own_keys(700))
    tracemalloc.start()
    try:
        columns = read(dataset)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 700 * 700 * 9 / 4  # a quarter of the offsets and flags for every key and record
    assert len(columns) == 701
    assert columns["k123"].to_list() == [None] * 123 + [[123, 123]] + [None] * 576


def test_sparse_keys_by_example_and_in_small_batches():
    dataset = opened(own_keys(100))
    rows = [{name: values.tolist() for name, values in row.items()} for row in dataset]
    assert rows == [{"id": [i], f"k{i}": [i, i]} for i in range(100)]
    for first, batch in zip(range(0, 100, 2), dataset.batches(2), strict=True):
        assert {name: column.to_list() for name, column in batch.items()} == {
            "id": [[first], [first + 1]],
            f"k{first}": [[first, first], None],
            f"k{first + 1}": [None, [first + 1, first + 1]],
        }


def test_the_sparse_form_of_a_ragged_behaves_as_the_general_one():
    rows = [None] * 40
    rows[0], rows[7], rows[8], rows[39] = [1, 2], [], [3], [4, 5, 6]
    general = Ragged.from_rows(rows)
    sparse = compacted(general)
    assert sparse is not general
    assert_same(pickle.loads(pickle.dumps(sparse)), general)
    assert_same([sparse[i] for i in range(-40, 40)], list(general) * 2)
    assert_same(list(sparse), list(general))
    for index in [slice(0, 0), slice(1, 8), slice(8, None), slice(None, None, -3), [39, 1, 0]]:
        assert_same(sparse[index], general[index])
    assert_same(list(split(sparse, 3, 5, 7)), list(split(general, 3, 5, 7)))
    assert_same(sparse.to_padded(-1), general.to_padded(-1))

    table = GrowingTable()
    even = Ragged.from_rows([[7], [8]])
    for piece, count in [({}, 2), ({"x": even}, 2), ({"x": sparse}, 40), ({}, 1)]:
        table.add(piece, count)
    assert table.finish()["x"].to_list() == [None, None, [7], [8], *rows, None]
    assert_same(join([sparse, even]), join([general, even]))


@pytest.mark.parametrize("count", [0, 2])
def test_a_list_under_one_image_points_to_a_field_that_reads_it(count):
    payloads = [example(x=[encode_image(np.zeros((2, 2, 3), np.uint8), "png")] * n) for n in (1, 2)]
    if not count:
        empty = proto.Example()
        empty.features.feature["x"].bytes_list.SetInParent()
        payloads[1] = empty.SerializeToString()
    with pytest.raises(tfrio.SchemaError, match=rf"found {count}; .* shape \(None, height, width"):
        opened(payloads, {"x": tfrio.Image()}).read()
    lists = opened(payloads, {"x": tfrio.Image((None, 2, 2, 3))}).read()["x"]
    assert [row.shape for row in lists] == [(1, 2, 2, 3), (count, 2, 2, 3)]
