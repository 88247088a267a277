"""`tf.io.gfile`, and TensorFlow 1's `tf.gfile`."""

from tfrio.compat._files import GFile, exists, glob, makedirs
from tfrio.compat._names import refusing as _refusing

__all__ = [
    "Exists",
    "FastGFile",
    "GFile",
    "Glob",
    "MakeDirs",
    "Open",
    "exists",
    "glob",
    "makedirs",
]

FastGFile = Open = GFile
Exists, Glob, MakeDirs = exists, glob, makedirs

__getattr__ = _refusing(__name__)
