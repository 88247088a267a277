"""Schemas. A schema is a plain dict from a feature's name to its field."""

from tfrio.schema._fields import Array, Bytes, Image, Message, Steps, Text
from tfrio.schema._json import from_json, to_json

__all__ = ["Array", "Bytes", "Image", "Message", "Steps", "Text", "from_json", "to_json"]
