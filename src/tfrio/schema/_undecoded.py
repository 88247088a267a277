"""The former home of two functions that are now in `_fields.py`."""

from tfrio.schema._fields import undecoded, undecoded_field

__all__ = ["undecoded", "undecoded_field"]
