"""`read_events` against TensorBoard's own reader, on logs from the real writers."""

import os
import warnings

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from tfrio.convert import convert, read_events


def read_with_tensorboard(folder_or_file):
    """Return the rows of the scalars, and the number of other summaries."""
    is_folder = folder_or_file.is_dir()
    rows, others = [], 0
    for path in sorted(folder_or_file.rglob("*tfevents*")) if is_folder else [folder_or_file]:
        run = path.parent.relative_to(folder_or_file).as_posix() if is_folder else "."
        plugins = {}
        for event in EventFileLoader(os.fspath(path)).Load():
            for value in event.summary.value:
                plugin = plugins.setdefault(value.tag, value.metadata.plugin_data.plugin_name)
                if plugin == "scalars":
                    # TensorBoard's own `make_ndarray` cannot read bfloat16.
                    number = float(tf.make_ndarray(value.tensor).item())
                    rows.append((run, event.step, event.wall_time, value.tag, number))
                elif plugin != "graphs":  # the loader presents a graph event as a summary
                    others += 1
    return rows, others


def check(source):
    """Compare the two readers, and return the numbers of scalars and of other summaries."""
    rows, others = read_with_tensorboard(source)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        columns = read_events(source)
    for found, expected in zip(columns.values(), zip(*rows, strict=True), strict=True):
        np.testing.assert_equal(found.tolist(), list(expected))
    messages = [str(warning.message).partition(",")[0] for warning in caught]
    assert messages == ([f"left out {others} summaries that are not scalars"] if others else [])
    return len(rows), others


def test_the_corpus_log(corpus):
    scalars, _ = check(corpus / "tfevents-pytorch.0")
    assert scalars


def test_logs_from_tensorflow_2(tmp_path):
    from tensorboard.plugins.scalar.metadata import create_summary_metadata

    metadata = create_summary_metadata(None, None)
    integers = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    dtypes = ["float16", "bfloat16", "float32", "float64", "bool", *integers]
    for run in ("train", "validation"):
        writer = tf.summary.create_file_writer(os.fspath(tmp_path / run))
        with writer.as_default():
            for step, loss in enumerate([0.1, 0.0, np.nan, -np.inf]):
                tf.summary.scalar("loss", loss, step)
                for dtype in dtypes:
                    number = tf.cast(tf.constant(step * 1.1, tf.float64), dtype)
                    tf.summary.write(dtype, number, step, None if step else metadata)
            tf.summary.text("note", "words", 0)
            tf.summary.histogram("weights", [1.0, 2.0], 0)
            tf.summary.image("picture", np.zeros((1, 2, 2, 3)), 0)
        writer.close()
    assert check(tmp_path) == (2 * 4 * (1 + len(dtypes)), 6)


def test_a_log_from_tensorflow_1(tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph, v1.Session() as session:
        v1.summary.scalar("loss", 0.1)
        v1.summary.scalar("accuracy", 0)
        v1.summary.histogram("weights", [1.0, 2.0])
        with v1.summary.FileWriter(os.fspath(tmp_path), graph) as writer:
            writer.add_summary(session.run(v1.summary.merge_all()), 7)
    assert check(tmp_path) == (2, 1)


@pytest.mark.filterwarnings("ignore:left out")
def test_logs_from_pytorch_and_their_parquet(tmp_path):
    import pyarrow.parquet as pq
    from torch.utils.tensorboard import SummaryWriter

    runs = tmp_path / "runs"
    with SummaryWriter(runs) as writer:
        for step in range(3):
            writer.add_scalar("old", step / 10, step)
            writer.add_scalar("new", step / 10, step, new_style=True)
            writer.add_scalar("double", step / 10, step, new_style=True, double_precision=True)
            writer.add_scalars("pair", {"a": 1, "b": 2}, step)
        writer.add_text("note", "words")
        writer.add_histogram("weights", np.arange(5))
    assert check(runs) == (15, 2)

    convert(runs, tmp_path / "scalars.parquet")
    table = pq.read_table(tmp_path / "scalars.parquet").to_pydict()
    assert table == {name: column.tolist() for name, column in read_events(runs).items()}
