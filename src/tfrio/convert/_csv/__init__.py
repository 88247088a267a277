"""CSV and its relatives. A cell that holds a list or binary bytes is spelt as in JSON Lines.

layout     the delimiter and the header
rows       text to columns of cells
cells      the type of a column, and its numbers
reading    the two passes over a file, the meaning of its quotes, and the decimal mark
writing    a dataset as text that a spreadsheet does not run
"""

from tfrio.convert._csv.reading import read
from tfrio.convert._csv.writing import write

__all__ = ["read", "write"]
