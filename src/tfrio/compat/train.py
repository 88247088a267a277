"""`tf.train`: the record messages."""

# ruff: noqa: F401

from tfrio.compat._names import public_names as _public_names
from tfrio.compat._names import refusing as _refusing
from tfrio.proto import (
    BytesList,
    Example,
    Feature,
    FeatureList,
    FeatureLists,
    Features,
    FloatList,
    Int64List,
    SequenceExample,
)

__all__ = _public_names(globals())
__getattr__ = _refusing(__name__)
