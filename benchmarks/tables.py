"""Text tables to TFRecord, and a foreign file to a DataFrame."""

import sys
import warnings
from functools import partial
from importlib.metadata import distribution, packages_distributions
from importlib.util import module_from_spec, spec_from_file_location

import numpy as np
import peers
from measure import apart, digest, removing

import tfrio
from tfrio.convert import convert


def text_tables(data, clock):
    import pandas

    warnings.filterwarnings("ignore", ".*raw bytes")  # both ways keep the float64 column exact
    rng, n = np.random.default_rng(0), int(150_000 * data.scale)
    frame = pandas.DataFrame(
        {
            "id": np.arange(n),
            "label": rng.integers(0, 1000, n),
            "score": rng.integers(0, 10**6, n) / 1000,
            "city": rng.choice(["Oslo", "Lima", "São Paulo", "Addis Ababa"], n),
            "name": [f"user {number:x}" for number in rng.integers(0, 2**32, n)],
        }
    )
    csv, jsonl = data.folder / "rows.csv", data.folder / "rows.jsonl"
    frame.to_csv(csv, index=False)
    frame.to_json(jsonl, orient="records", lines=True)
    readers = {
        "CSV": (csv, pandas.read_csv),
        "JSON Lines": (jsonl, partial(pandas.read_json, lines=True, precise_float=True)),
    }
    paths = [data.folder / f"{way}.converted" for way in ("ours", "theirs")]
    for name, (source, read) in readers.items():
        ways = [
            partial(convert, source, paths[0], to_format="tfrecord"),
            lambda source=source, read=read: tfrio.write(paths[1], read(source)),
        ]
        ours, theirs = clock.race(ways, removing(*paths))
        first, second = (digest([{"record": r} for r in tfrio.open(p).records()]) for p in paths)
        assert first == second
        yield f"convert {n:,} rows of {name}", ours, "pandas and `write`", theirs


def _tensorflow_frame(path, schema):
    """TensorFlow is told the features, which tfrio has to infer. Missing values become null."""
    import pandas
    import tensorflow as tf

    def has_default(field):
        return field.optional or None in field.shape

    spec = {}
    for name, field in schema.items():
        is_text = isinstance(field, tfrio.Bytes)
        default = (b"" if is_text else -1) if has_default(field) else None
        spec[name] = tf.io.FixedLenFeature((), tf.string if is_text else tf.int64, default)
    records = tf.data.TFRecordDataset(path, buffer_size=peers.BUFFER_SIZES[-1]).batch(8192)
    parsed = records.map(lambda batch: tf.io.parse_example(batch, spec), tf.data.AUTOTUNE)
    batches = list(parsed.prefetch(tf.data.AUTOTUNE).as_numpy_iterator())
    columns = {}
    for name in spec:
        column = np.concatenate([batch[name] for batch in batches])
        if column.dtype == object:
            column = [value.decode() or None for value in column.tolist()]
        columns[name] = column
    return pandas.DataFrame(columns)


def data_frame(data, clock):
    import pandas

    if data.corpus:
        workload = data.get("adult")
        ways = [
            lambda: tfrio.open(workload.path).to_pandas(),
            partial(_tensorflow_frame, workload.path, workload.schema),
        ]
        pandas.testing.assert_frame_equal(ways[0](), ways[1](), check_like=True)
        ours, theirs = clock.race(ways)
        yield "`to_pandas()`, `adult`", ours, "TensorFlow and pandas", theirs


def _race_to_arrow(path, clock):
    """tfx-bsl's decoder is given payloads that are in memory already, and we read the file."""
    import pyarrow

    # Its package needs Beam and one version of TensorFlow, but its extension needs neither.
    file = distribution("tfx-bsl").locate_file("tfx_bsl/cc/tfx_bsl_extension.so")
    spec = spec_from_file_location("tfx_bsl_extension", file)
    extension = module_from_spec(spec)
    spec.loader.exec_module(extension)
    decoder = extension.coders.ExamplesToRecordBatchDecoder()
    payloads = list(tfrio.open(path).records())

    def ours():
        return pyarrow.table(tfrio.open(path))

    def theirs():
        starts = range(0, len(payloads), 1024)
        return [decoder.DecodeBatch(payloads[start : start + 1024]) for start in starts]

    table, batches = ours(), theirs()
    for name in table.column_names:
        values = pyarrow.chunked_array([batch[name].flatten() for batch in batches])
        assert table[name].to_pylist() == values.to_pylist()
    return clock.race([ours, theirs])


def to_arrow(data, clock):
    if not packages_distributions().get("tfx_bsl"):
        print("tfx-bsl is absent: pip install --no-deps tfx-bsl", file=sys.stderr)
        return
    for name in ("table", "small"):
        ours, theirs = apart(_race_to_arrow, data.get(name).path, clock)
        yield f"To Arrow, `{name}`", ours, "tfx-bsl's C++ decoder", theirs
