"""Records are parsed a group at a time, which must never show in the results."""

import numpy as np
import pytest

import tfrio
import tfrio.compat as tf
from tests.support import example, framed
from tfrio._example.parse import records_parsed

SPEC = {"x": tf.io.FixedLenFeature([], tf.int64)}


def parse(records):
    return tf.io.parse_example(records, SPEC)["x"]


def flat(dataset):
    return [x for element in dataset for x in element.reshape(-1).tolist()]


@pytest.fixture
def records(tmp_path):
    """The numbers to 3,000, in three files of a few blocks each."""
    columns = {"x": np.arange(3000), "filler": bytes(400)}
    tfrio.write(tmp_path / "data.tfrecord", columns, shards=3)
    return tf.data.TFRecordDataset(tf.io.gfile.glob(str(tmp_path / "data*")))


@pytest.mark.parametrize("size", [1, 7, 1000, 1024, 5000])
@pytest.mark.parametrize("drop", [False, True])
def test_batches_span_blocks_and_files(records, size, drop):
    expected = np.split(np.arange(3000), range(size, 3000, size))
    expected = [batch.tolist() for batch in expected if len(batch) == size or not drop]
    for source in (records, records.filter(lambda _: True)):
        assert [batch.tolist() for batch in source.batch(size, drop).map(parse)] == expected


@pytest.mark.parametrize(
    "pipeline",
    [
        lambda d: d.batch(1024).map(parse),
        lambda d: d.shuffle(500).batch(2).map(parse),
        lambda d: d.filter(lambda _: True).batch(2).map(parse),
        lambda d: d.map(parse).batch(10),
    ],
)
def test_each_record_is_parsed_once_on_the_vectorised_path(records, pipeline):
    before = records_parsed.copy()
    assert sorted(flat(pipeline(records))) == list(range(3000))
    assert records_parsed - before == {"vectorised": 3000}


def test_a_spec_may_change_from_record_to_record(records):
    numbers = iter(range(20))

    def defaults(record):
        spec = {"y": tf.io.FixedLenFeature([1], tf.int64, np.array([next(numbers)]))}
        return tf.io.parse_single_example(record, spec)["y"]

    assert flat(records.take(20).map(defaults)) == list(range(20))


def test_specs_that_are_equal_as_tuples_are_told_apart(path):
    path.write_bytes(framed(*[example(x=[5, 6], p=[0, 2])] * 4))
    ragged = tf.io.RaggedFeature

    def rows(record, partition):
        spec = {"x": ragged(tf.int64, partitions=[partition("p")])}
        return tf.io.parse_single_example(record, spec)["x"]

    both = tf.data.TFRecordDataset(path).map(
        lambda r: (rows(r, ragged.RowLengths), rows(r, ragged.RowSplits))
    )
    assert [found.to_list() for found in next(iter(both))] == [[[], [5, 6]], [[5, 6]]]


def test_a_bad_record_fails_only_when_it_is_parsed_and_is_named(path):
    good = example(x=[1])
    path.write_bytes(framed(*[good] * 5, example(x=[1.0]), good))
    records = tf.data.TFRecordDataset(path)
    assert flat(records.map(parse).take(5)) == [1] * 5
    assert flat(records.filter(lambda r: r == good).map(parse)) == [1] * 6
    for dataset in (records, records.batch(2), records.shuffle(9).batch(3)):
        with pytest.raises(tf.errors.InvalidArgumentError) as caught:
            list(dataset.map(parse))
        error = caught.value
        assert (error.path, error.record, error.feature) == (str(path), 5, "x")
        assert error.offset == len(framed(*[good] * 5))


@pytest.mark.parametrize(
    "pipeline",
    [lambda d: d, lambda d: d.batch(2), lambda d: d.filter(lambda _: True).repeat().batch(2)],
)
def test_damage_that_tensorflow_passes_over_comes_after_the_good_records(path, pipeline):
    path.write_bytes(framed(*[example(x=[1])] * 5) + b"\0\0\0")
    found = []
    with pytest.raises(tf.errors.DataLossError) as caught:
        for element in pipeline(tf.data.TFRecordDataset(path)).map(parse):
            found += flat([element])
    assert isinstance(caught.value, tfrio.TruncatedError)
    assert (len(found), caught.value.record) == (5, 5)


def test_a_map_function_may_look_at_its_records(path):
    path.write_bytes(framed(b"a", b"b\0"))
    records = tf.data.TFRecordDataset(path)
    assert flat(records.map(lambda r: len(r.numpy()))) == [1, 2]
    assert flat(records.map(lambda r: tf.io.decode_raw(r, tf.uint8))) == [97, 98, 0]
    assert flat(records.batch(2).map(lambda b: tf.stack([b[1], *b]))) == [b"b\0", b"a", b"b\0"]


@pytest.mark.parametrize("before", [lambda d: d, lambda d: d.filter(lambda _: True)])
def test_shuffle(records, before):
    assert flat(before(records).shuffle(1).batch(999).map(parse)) == list(range(3000))
    for reshuffles in (True, False):
        twice = flat(before(records.take(50)).shuffle(50, 1, reshuffles).repeat(2).map(parse))
        assert (twice[:50] != twice[50:]) == reshuffles

    def passes(*arguments):
        dataset = before(records.take(50)).shuffle(*arguments).map(parse)
        return flat(dataset), flat(dataset)

    first, second = passes(10, 1)
    assert sorted(first) == sorted(second) == list(range(50)) != first != second
    assert all(x < place + 10 for place, x in enumerate(first))
    assert passes(10, 1) == (first, second) != passes(10, 2)
    assert np.array_equal(*passes(10, None, False))


def test_list_files_is_shuffled_unless_told_not_to(tmp_path):
    names = [bytes(tmp_path / f"{n:02d}") for n in range(20)]
    for name in names:
        tf.io.TFRecordWriter(name).close()
    shuffled = flat(tf.data.Dataset.list_files(tmp_path / "*", seed=0))
    assert flat(tf.data.Dataset.list_files(tmp_path / "*", shuffle=False)) == names != shuffled
    assert sorted(shuffled) == names


def test_row_ids_cannot_claim_a_vast_number_of_rows():
    spec = {"x": tf.io.RaggedFeature(tf.int64, partitions=[tf.io.RaggedFeature.ValueRowIds("p")])}
    with pytest.raises(tf.errors.InvalidArgumentError, match="limit"):
        tf.io.parse_single_example(example(x=[1], p=[2**40]), spec)
