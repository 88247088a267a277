"""Other formats to TFRecord and back: arrays, tables, images, detection sets and WebDataset.

convert("digits.npz", "{split}.tfrecord", shuffle=0, split={"train": 0.9, "test": 0.1})
"""

from tfrio.convert._cifar import read_cifar
from tfrio.convert._conversion import convert
from tfrio.convert._events import read_events
from tfrio.convert._idx import read_idx
from tfrio.convert._jsonl import jsonl_lines
from tfrio.convert._tfrecord import arrow_batches

__all__ = ["arrow_batches", "convert", "jsonl_lines", "read_cifar", "read_events", "read_idx"]
