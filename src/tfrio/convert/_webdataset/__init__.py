"""WebDataset: tar files in which neighbouring members with the same key make one sample.

    cats/001.jpg  cats/001.cls  cats/001.seg.png    {"__key__": "cats/001", "jpg": b"...", "cls": 3,
                                                     "seg.png": b"..."}

The key ends at the first dot of the file's name, and the rest, in lower case, is the feature's
name. A feature whose name ends in `cls` is an integer, and one that ends in `txt` is text. No other
member is decoded, and nothing is unpacked under a name from the archive.
"""

from tfrio.convert._webdataset.reading import read
from tfrio.convert._webdataset.writing import write

__all__ = ["read", "write"]
