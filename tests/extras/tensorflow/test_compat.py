"""Scripts, parsing and whole pipelines, under TensorFlow and `tfrio.compat`.

Single operations are in tests/extras/compat/operations.txt.
"""

import itertools

import numpy as np
import pytest
import tensorflow

import tfrio.compat
from tests.compat.scripts import SCRIPTS
from tests.extras.compat.differential import plain
from tests.support import assert_same, example, framed
from tfrio import proto

NUMBERS = ["uint8", "int8", "uint16", "int16", "int32", "int64", "float16", "float32", "float64"]


def outcome(call, tf):
    try:
        return plain(call(tf))
    except (tf.errors.OpError, ValueError, TypeError):
        return "fails"


def assert_agree(call):
    assert_same(outcome(call, tfrio.compat), outcome(call, tensorflow))


@pytest.mark.parametrize("script", SCRIPTS)
def test_scripts(script, tmp_path):
    results = []
    for tf in (tfrio.compat, tensorflow):
        (folder := tmp_path / tf.__name__).mkdir()
        results.append(plain(script(tf, folder)))
    assert_same(*results)


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
@pytest.mark.parametrize("records", [[], [b"", b"abc" * 999, "text"]])
def test_files_are_identical(tmp_path, compression, records):
    for tf in (tfrio.compat, tensorflow):
        with tf.io.TFRecordWriter(str(tmp_path / f"{tf.__name__}.gz"), compression) as writer:
            for record in records:
                writer.write(record)
    ours, theirs = (path.read_bytes() for path in tmp_path.iterdir())
    assert ours == theirs


def without_kind():
    message = proto.Example()
    message.features.feature["x"].SetInParent()
    return message.SerializeToString()


RECORDS = [
    example(),
    without_kind(),
    example(x=[]),
    example(x=[-7]),
    example(x=[1, 2]),
    example(x=[1, 2, 3, 4]),
    example(x=[0.1, 2.0]),
    example(x=[b"a\0"]),
    example(x=[b"", b"bc"]),
    b"\xff\xff",
]
SPECS = [
    "FixedLenFeature([], tf.int64)",
    "FixedLenFeature([], tf.int64, -1)",
    "FixedLenFeature([], tf.int64, 0.5)",
    "FixedLenFeature([], tf.int32)",
    'FixedLenFeature([], tf.string, "none")',
    'FixedLenFeature([2], tf.string, [b"a", b"b"])',
    "FixedLenFeature([2], tf.float32, [0, 1])",
    "FixedLenFeature([2], tf.int64, 0)",
    "FixedLenFeature([1], tf.int64, 0)",
    "FixedLenFeature([2, 2], tf.int64, [4, 3, 2, 1])",
    "FixedLenFeature([None], tf.int64)",
    "FixedLenFeature([0], tf.int64)",
    "VarLenFeature(tf.int64)",
    "VarLenFeature(tf.float32)",
    "VarLenFeature(tf.string)",
    "RaggedFeature(tf.int64)",
    "RaggedFeature(tf.string, row_splits_dtype=tf.int64)",
    "FixedLenSequenceFeature([], tf.int64)",
    "FixedLenSequenceFeature([], tf.string, True)",
    "FixedLenSequenceFeature([2], tf.int64, True, 9)",
]


@pytest.mark.parametrize("spec", SPECS)
def test_parsing_examples(spec):
    def features(tf):
        return {"x": eval(f"tf.io.{spec}")}

    for record in RECORDS:
        assert_agree(lambda tf, r=record: tf.io.parse_single_example(r, features(tf)))
    pairs = itertools.product(RECORDS[:5], RECORDS[3:])
    for batch in [RECORDS[:6] * 3, RECORDS[4], np.empty(0, object), *map(list, pairs)]:
        assert_agree(lambda tf, b=batch: tf.io.parse_example(b, features(tf)))


@pytest.mark.parametrize(
    ("partitions", "stored"),
    [
        ('[R.RowLengths("p")]', [2, 0, 2]),
        ('[R.RowLengths("p")]', [2, 1]),
        ('[R.RowSplits("p")]', [0, 2, 2, 4]),
        ('[R.RowSplits("p")]', [0, 3, 2, 4]),
        ('[R.RowSplits("p")]', [1, 5]),
        ('[R.RowStarts("p")]', [0, 2, 2]),
        ('[R.RowLimits("p")]', [2, 2, 4]),
        ('[R.ValueRowIds("p")]', [0, 0, 2, 2]),
        ("[R.UniformRowLength(2)]", []),
        ("[R.UniformRowLength(3)]", []),
        ('[R.RowLengths("p"), R.UniformRowLength(2)]', [0, 2]),
        ('[R.UniformRowLength(2), R.RowLengths("p")]', [1, 3]),
        ('[R.RowLengths("q"), R.RowLimits("p")]', [2, 2, 4]),
    ],
)
def test_ragged_partitions(partitions, stored):
    def features(tf):
        chosen = eval(partitions, {"R": tf.io.RaggedFeature})
        return {"rows": tf.io.RaggedFeature(tf.int64, "x", chosen, validate=True)}

    record = example(x=[1, 2, 3, 4], p=stored, q=[1, 2])
    assert_agree(lambda tf: tf.io.parse_single_example(record, features(tf)))
    assert_agree(lambda tf: tf.io.parse_example([record] * 2, features(tf)))


def with_steps(steps):
    message = proto.SequenceExample()
    message.context.feature["x"].int64_list.value.append(5)
    if steps is not None:
        found = message.feature_lists.feature_list["x"]
        found.SetInParent()
        for step in steps:
            feature = found.feature.add()
            if step is not None:
                feature.int64_list.SetInParent()
                feature.int64_list.value.extend(step)
    return message.SerializeToString()


@pytest.mark.parametrize(
    "spec",
    [
        "FixedLenSequenceFeature([], tf.int64)",
        "FixedLenSequenceFeature([2], tf.int64, allow_missing=True)",
        "FixedLenSequenceFeature([], tf.string, allow_missing=True)",
        "FixedLenSequenceFeature([], tf.int64, default_value=1)",
        "FixedLenFeature([], tf.int64)",
        "VarLenFeature(tf.int64)",
        "RaggedFeature(tf.int64)",
    ],
)
def test_parsing_sequence_examples(spec):
    def specs(tf):
        return {"x": tf.io.FixedLenFeature([], tf.int64)}, {"x": eval(f"tf.io.{spec}")}

    shapes = [None, [], [[1], [2]], [[1, 2]], [[1, 2], [3, 4]], [[1], [], [2, 3]], [[1], None]]
    records = list(map(with_steps, shapes))
    for record in records:
        assert_agree(lambda tf, r=record: tf.io.parse_single_sequence_example(r, *specs(tf)))
    for batch in itertools.combinations(records, 2):
        assert_agree(lambda tf, b=batch: tf.io.parse_sequence_example(list(b), *specs(tf)))


@pytest.mark.parametrize(("source", "target"), list(itertools.product(NUMBERS, repeat=2)))
def test_convert_image_dtype(source, target):
    if source.startswith("float"):
        values = np.linspace(0, 0.999, 300).astype(source)
    else:
        values = np.linspace(0, np.iinfo(source).max - 1024 * (source == "int64"), 256)
        values = values.astype(source)
    if "float16" in (source, target) and {source, target} & {"uint16", "int32", "int64"}:
        values = values[:0]  # the scale is past float16's range
    with np.errstate(all="ignore"):
        assert_agree(lambda tf: tf.image.convert_image_dtype(values, getattr(tf, target)))


PIPELINES = """
D(FILES)
D([])
D(FILES).skip(2).take(5).batch(2)
D(FILES).take(-1).batch(4, drop_remainder=True)
D(FILES).skip(-1)
D(FILES).repeat(2).batch(7)
D(FILES).batch(2).batch(2, True)
D(FILES).batch(0)
D(FILES).repeat(0)
D(FILES).take(0).repeat()
D(FILES).skip(99).repeat()
D(FILES).repeat().shuffle(1).skip(20).shard(2, 1).take(9)
D(FILES).filter(lambda r: r == b"").repeat()
slices([1, 2, 3]).repeat(3).skip(1).shard(2, 1)
D(FILES[1]).repeat()
D(FILES).shard(3, 2).batch(2)
D(FILES).shard(3, 3)
D(FILES).filter(lambda r: r != b"21").batch(3)
D(FILES).map(lambda r: [r, 1, {"a": [0.5]}]).batch(3)
D(FILES).batch(3).map(lambda b: (b[0], tf.shape(b)))
D(FILES, num_parallel_reads=2)
D(slices(FILES))
slices(FILES).interleave(D, 3, 2)
slices(FILES).interleave(D, 2, 1, tf.data.AUTOTUNE)
slices(FILES).interleave(D, 9, 3)
slices(({"a": [1, 2]}, [[0.5], [1.5]])).map(lambda d, x: (x, d["a"]))
slices(([1, 2], [3]))
slices([1, 3, 2]).map(lambda n: tf.constant([7, 8, 9])[:n]).batch(2)
slices([1, 3, 2]).map(lambda n: tf.constant([7, 8, 9])[:n]).padded_batch(2, [4], -1)
slices([1, 3, 2]).map(lambda n: tf.constant([7, 8, 9])[:n]).padded_batch(2, 2)
slices([1, 2]).map(lambda n: {"a": tf.constant(["a", "b"])[:n], "n": n}).padded_batch(2)
tf.data.Dataset.list_files(FILES[0] + "*none")
D(FILES).cache().repeat(2).batch(4)
D(FILES).batch(4).cache(FILES[0] + ".cache").unbatch().enumerate(5)
D(FILES).with_options(tf.data.Options()).apply(lambda d: d.take(2))
D(FILES).take(3).concatenate(D(FILES).skip(9))
slices(FILES).flat_map(D)
slices(FILES).apply(X.parallel_interleave(D, 2))
slices([1, 2, 3]).apply(X.map_and_batch(lambda x: x * 2, 2))
slices([1, 3]).map(lambda n: tf.sparse.from_dense([0, n])).batch(2).unbatch().map(DENSE)
slices([[1, 2], [3, 4]]).apply(X.unbatch()).apply(X.assert_cardinality(4))
slices([1, 2]).apply(X.assert_cardinality(3))
slices(["1", "x", "3"]).map(tf.strings.to_number)
slices(["1", "x", "3"]).map(tf.strings.to_number).map(lambda x: x + 1).ignore_errors().batch(2)
slices(["x", "2", "y"]).map(tf.strings.to_number).apply(X.ignore_errors()).repeat(2)
slices([0, 2]).map(lambda n: tf.numpy_function(lambda v: 4//int(v), [n], tf.int64)).ignore_errors()
Set.zip((D(FILES), Set.range(4)))
Set.zip({"a": slices([1, 2]), "b": Set.range(5, 0, -2)})
Set.zip(slices([1, 2]), Set.from_tensors(("a", [0.5])).repeat())
Set.from_generator(lambda: iter([(1, "a"), (2, "b")]), (tf.int64, tf.string))
Set.from_generator(lambda n: ([i] * i for i in range(n)), args=[3], output_signature=VECTOR)
Set.from_generator(lambda: iter([{"a": 1}]), output_signature={"a": VECTOR})
tf.data.TextLineDataset([FILES[0] + ".txt"] * 2)
"""


@pytest.mark.filterwarnings("ignore:ignore_errors")
@pytest.mark.parametrize("pipeline", PIPELINES.strip().splitlines())
def test_pipelines(pipeline, tmp_path):
    files = [str(tmp_path / f"{n}.tfrecord") for n in range(4)]
    for n, count in enumerate([3, 0, 6, 2]):
        (tmp_path / f"{n}.tfrecord").write_bytes(framed(*(b"%d%d" % (n, i) for i in range(count))))

    def run(tf):
        names = {"D": tf.data.TFRecordDataset, "slices": tf.data.Dataset.from_tensor_slices}
        names |= {"Set": tf.data.Dataset, "X": tf.data.experimental}
        names["DENSE"] = tf.sparse.to_dense
        names["VECTOR"] = tf.TensorSpec([None], tf.float32)
        (tmp_path / "0.tfrecord.txt").write_bytes(b"a\r\n\nb")
        dataset = eval(pipeline, {"tf": tf, "FILES": files, **names})
        return list(dataset), list(dataset.as_numpy_iterator())

    assert_agree(run)


@pytest.mark.parametrize(
    "start", ["range(7)", "range(0)", "range(3).repeat()", "range(3).filter(T)"]
)
@pytest.mark.parametrize(
    "step",
    [
        *("map(tf.identity)", "batch(2)", "batch(2, True)", "padded_batch(3)", "shuffle(3)"),
        *("repeat()", "repeat(2)", "repeat(0)", "take(2)", "take(9)", "take(-1)", "skip(2)"),
        *("skip(9)", "shard(3, 1)", "cache()", "enumerate()", "prefetch(1)"),
        *("concatenate(Set.range(2))", "apply(lambda d: Set.zip((d, Set.range(4))))"),
    ],
)
def test_lengths(start, step):
    def made(tf):
        return eval(f"Set.{start}.{step}", {"tf": tf, "Set": tf.data.Dataset, "T": lambda x: x < 9})

    assert_agree(lambda tf: made(tf).cardinality())
    assert_agree(lambda tf: len(made(tf)))
