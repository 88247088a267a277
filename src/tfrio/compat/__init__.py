"""TensorFlow's names for writing and reading records, run eagerly on numpy.

    import tfrio.compat as tf

TensorFlow 1's spellings work too. docs/from-tensorflow.md lists the names and the differences.
"""

import numpy as _np

from tfrio.compat import compat, data, errors, gfile, image, io, python_io, sparse, train, v1
from tfrio.compat._names import refusing as _refusing
from tfrio.compat._ops import cast, constant, one_hot, reshape, shape, stack, transpose
from tfrio.compat._tensor import Tensor
from tfrio.compat._uneven import RaggedTensor, SparseTensor
from tfrio.compat.io import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    VarLenFeature,
    decode_raw,
    parse_example,
    parse_single_example,
    parse_single_sequence_example,
    parse_tensor,
    read_file,
    serialize_tensor,
)

__all__ = [
    "FixedLenFeature",
    "FixedLenSequenceFeature",
    "RaggedTensor",
    "SparseTensor",
    "Tensor",
    "VarLenFeature",
    "bool",
    "cast",
    "compat",
    "complex64",
    "complex128",
    "constant",
    "data",
    "decode_raw",
    "double",
    "enable_eager_execution",
    "errors",
    "float16",
    "float32",
    "float64",
    "gfile",
    "half",
    "image",
    "int8",
    "int16",
    "int32",
    "int64",
    "io",
    "one_hot",
    "parse_example",
    "parse_single_example",
    "parse_single_sequence_example",
    "parse_tensor",
    "python_io",
    "read_file",
    "reshape",
    "serialize_tensor",
    "shape",
    "sparse",
    "sparse_tensor_to_dense",
    "stack",
    "string",
    "train",
    "transpose",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "v1",
]

bool = _np.dtype("bool")
int8 = _np.dtype("int8")
int16 = _np.dtype("int16")
int32 = _np.dtype("int32")
int64 = _np.dtype("int64")
uint8 = _np.dtype("uint8")
uint16 = _np.dtype("uint16")
uint32 = _np.dtype("uint32")
uint64 = _np.dtype("uint64")
float16 = half = _np.dtype("float16")
float32 = _np.dtype("float32")
float64 = double = _np.dtype("float64")
complex64 = _np.dtype("complex64")
complex128 = _np.dtype("complex128")
string = _np.dtype(object)

sparse_tensor_to_dense = sparse.to_dense


def enable_eager_execution() -> None:
    """Does nothing: there is no other kind."""


__getattr__ = _refusing(__name__)
