"""The one mapping between Arrow and tfrio. Importing it imports pyarrow.

    Array(dtype), Bytes(), Text()     the same number or time type, binary, string
    a fixed dimension                 a fixed-size list; a plain one if optional, or of size 0
    a first dimension that varies     a list
    any other that varies             struct<data: list, shape: list<int64>>, in C order
    Steps(field)                      a list of what one step is
    Image                             its encoded bytes
    a complex number                  a fixed-size list of its two parts
    a time in a unit that Arrow lacks int64
    float16                           float16; in a stream, float32
    a missing feature, NaT            null

Each Arrow field carries its tfrio field as JSON, in its metadata. That records what the Arrow type
cannot, such as an encoding, and is ignored once the column's type has been changed. Without it,
a list of lists is `Steps`, the parts of a struct are the features `a/b`, times are in UTC, and a
time of day counts from midnight.
"""

from tfrio._arrow.exporting import data_frame, make_stream, to_arrow
from tfrio._arrow.importing import from_arrow, implied_schema
from tfrio._arrow.layouts import bytes_in
from tfrio._arrow.types import (
    METADATA_KEY,
    ArrowField,
    ArrowType,
    arrow_schema,
    implied_field,
    is_binary,
    pa,
    portable,
    recorded_field,
)

__all__ = [
    "METADATA_KEY",
    "ArrowField",
    "ArrowType",
    "arrow_schema",
    "bytes_in",
    "data_frame",
    "from_arrow",
    "implied_field",
    "implied_schema",
    "is_binary",
    "make_stream",
    "pa",
    "portable",
    "recorded_field",
    "to_arrow",
]
