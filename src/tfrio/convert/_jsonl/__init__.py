"""JSON Lines: one object to a line. `_json_values` says how each value is spelt.

parsing    lines to columns of values, with nested objects flattened to `a/b`
reading    the field of each column, and the batches
writing    a dataset as lines
"""

from tfrio.convert._jsonl.reading import read
from tfrio.convert._jsonl.writing import jsonl_lines, write

__all__ = ["jsonl_lines", "read", "write"]
