"""Other formats to TFRecord and back."""

from tfrio.convert._cifar import read_cifar
from tfrio.convert._jsonl import jsonl_lines

__all__ = ["jsonl_lines", "read_cifar"]
