"""CSV and its relatives. A cell that holds a list or binary bytes is spelt as in JSON Lines.

rows       text to columns of cells: the delimiter, the header and the quotes
cells      the type of a column, and its numbers
reading    the two passes over a file, and the decimal mark
writing    a dataset as text that a spreadsheet does not run
"""

from tfrio.convert._csv.reading import read
from tfrio.convert._csv.writing import write

__all__ = ["read", "write"]
