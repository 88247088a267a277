"""`tf.io`."""

# ruff: noqa: F401

from tfrio.compat import gfile
from tfrio.compat._csv import decode_csv
from tfrio.compat._files import matching_files, read_file, write_file
from tfrio.compat._image_files import (
    decode_and_crop_jpeg,
    decode_bmp,
    decode_gif,
    decode_image,
    decode_jpeg,
    decode_png,
    encode_jpeg,
    encode_png,
    extract_jpeg_shape,
    is_jpeg,
)
from tfrio.compat._names import public_names as _public_names
from tfrio.compat._names import refusing as _refusing
from tfrio.compat._parsing import (
    decode_raw,
    parse_example,
    parse_sequence_example,
    parse_single_example,
    parse_single_sequence_example,
    parse_tensor,
    serialize_tensor,
)
from tfrio.compat._reading import tf_record_iterator
from tfrio.compat._specs import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    VarLenFeature,
)
from tfrio.compat._writer import TFRecordCompressionType, TFRecordOptions, TFRecordWriter

__all__ = _public_names(globals())
__getattr__ = _refusing(__name__)
