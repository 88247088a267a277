"""TensorFlow 1's `tf.python_io`."""

from tfrio.compat._names import refusing as _refusing
from tfrio.compat._reading import tf_record_iterator
from tfrio.compat._writer import TFRecordCompressionType, TFRecordOptions, TFRecordWriter

__all__ = ["TFRecordCompressionType", "TFRecordOptions", "TFRecordWriter", "tf_record_iterator"]

__getattr__ = _refusing(__name__)
