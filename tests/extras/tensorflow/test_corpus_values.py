"""Real files from many producers give TensorFlow's values, with no schema and no options."""

import json

import numpy as np
import pytest
import tensorflow as tf

import tfrio
from tests.conformance.tensorflow_io import read_records, stored_values
from tfrio import Ragged
from tfrio.schema._fields import leaf_of


@pytest.fixture(scope="module")
def files(corpus):
    """Each file's path, whether it holds examples, and its payloads as TensorFlow reads them."""
    found = []
    for entry in json.loads((corpus / "files.json").read_text()):
        path, compression = corpus / entry["name"], entry["compression"].replace("none", "")
        payloads = read_records(path, compression.upper())
        assert len(payloads) == entry["records"]
        found.append((path, entry["kind"] != "other", payloads))
    return found


def pinned(value):
    """A feature's dtype and bits, or those of each step."""
    if isinstance(value, list | Ragged):
        return [pinned(step) for step in value]
    return value.tolist() if value.dtype == object else (value.dtype.name, value.tobytes())


def rows_of(columns, steps):
    """The rows of a batch, with every feature and every step as a flat array."""

    def flat(value):
        return np.array([value], object) if isinstance(value, bytes) else np.ravel(value)

    return [
        {
            name: pinned(list(map(flat, value)) if name in steps else flat(value))
            for name, value in zip(columns, row, strict=True)
            if value is not None
        }
        for row in zip(*columns.values(), strict=True)
    ]


def test_records(files):
    for path, _, payloads in files:
        assert list(tfrio.open(path).records()) == payloads, path


def test_by_example_by_batch_and_whole(files):
    for path, holds_examples, payloads in files:
        if not holds_examples:
            continue
        records = list(map(stored_values, payloads))
        steps = {name for record in records for name in record if isinstance(record[name], list)}
        expected = [{name: pinned(value) for name, value in r.items()} for r in records]
        is_tfds = path.with_name("features.json").exists()  # which would decode it further
        dataset = tfrio.open(path, manifest=not is_tfds)
        assert [{name: pinned(v) for name, v in e.items()} for e in dataset] == expected, path
        assert [row for b in dataset.batches(64) for row in rows_of(b, steps)] == expected, path
        assert rows_of(dataset.read(), steps) == expected, path
        assert rows_of(tfrio.read(path, tfrio.infer_schema(path)), steps) == expected, path


def test_against_tensorflows_own_parser(files):
    for path, holds_examples, payloads in files:
        schema = tfrio.infer_schema(path) if holds_examples else {}
        schema = {n: f for n, f in schema.items() if not isinstance(f, tfrio.Steps)}
        if not schema:
            continue
        spec = {n: tf.io.VarLenFeature(getattr(f, "dtype", tf.string)) for n, f in schema.items()}
        expected = tf.io.parse_example(payloads, spec)
        for name, column in tfrio.read(path, schema).items():
            values = column.values if isinstance(column, Ragged) else column.ravel()
            assert pinned(values) == pinned(expected[name].values.numpy()), (path, name)


def test_auto_and_pandas(files):
    def stored(cell, field):
        """A DataFrame's cell in the form that `stored_values` has."""
        if isinstance(field, tfrio.Steps):
            return [stored(step, field.field) for step in cell]
        if isinstance(field, tfrio.Array):
            return np.ravel(cell).astype(field.dtype)
        items = [cell] if isinstance(cell, str | bytes) else cell
        return np.array([v.encode() if isinstance(v, str) else v for v in items], object)

    for path, holds_examples, payloads in files:
        if not holds_examples:
            continue
        assert sum(1 for _ in tfrio.open(path, "auto")) == len(payloads), path
        assert len(tfrio.open(path, "auto").to_pandas()) == len(payloads), path
        expected = [{n: pinned(v) for n, v in stored_values(p).items()} for p in payloads]
        typed = tfrio.open(path, "auto", manifest=False)
        schema = typed.schema
        for frame in (typed.to_pandas(), tfrio.open(path, manifest=False).to_pandas()):
            rows = zip(frame.to_dict("records"), frame.notna().to_dict("records"), strict=True)
            found = [
                {n: pinned(stored(cell, schema[n])) for n, cell in row.items() if has[n]}
                for row, has in rows
            ]
            assert found == expected, path
        # Examples hold an image's pixels, where TensorFlow's values are its encoded bytes.
        plain = {n for n, f in schema.items() if not isinstance(leaf_of(f), tfrio.Image)}
        found = [
            {n: pinned(stored(row[n], schema[n])) for n in plain if row[n] is not None}
            for row in typed
        ]
        assert found == [{n: row[n] for n in plain & row.keys()} for row in expected], path


def test_auto_gives_tensorflows_pixels(corpus):
    path = corpus / "od-roboflow-chess.tfrecord"
    encoded = tfrio.open(path)[0]["image/encoded"][0]
    expected = tf.io.decode_jpeg(encoded, dct_method="INTEGER_ACCURATE").numpy()
    np.testing.assert_array_equal(tfrio.open(path, "auto")[0]["image/encoded"], expected)


def test_other_messages_are_not_taken_for_examples(files):
    for path, holds_examples, _ in files:
        if not holds_examples:
            with pytest.raises(tfrio.FormatError, match=r"records\(\)"):
                tfrio.read(path)
