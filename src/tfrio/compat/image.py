"""`tf.image`."""

from tfrio.compat._images import (
    convert_image_dtype,
    decode_image,
    decode_jpeg,
    decode_png,
    encode_jpeg,
    encode_png,
)
from tfrio.compat._names import refusing as _refusing

__all__ = [
    "convert_image_dtype",
    "decode_image",
    "decode_jpeg",
    "decode_png",
    "encode_jpeg",
    "encode_png",
]

__getattr__ = _refusing(__name__)
