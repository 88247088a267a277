"""TensorFlow 1's `tf.python_io`."""

# ruff: noqa: F401

from tfrio.compat._names import public_names as _public_names
from tfrio.compat._names import refusing as _refusing
from tfrio.compat._reading import tf_record_iterator
from tfrio.compat._writer import TFRecordCompressionType, TFRecordOptions, TFRecordWriter

__all__ = _public_names(globals())
__getattr__ = _refusing(__name__)
