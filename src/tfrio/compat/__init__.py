"""TensorFlow's names for writing, reading and parsing records, run eagerly on numpy.

    import tfrio.compat as tf

TensorFlow 1's spellings work too. `app`, `flags` and `logging` need the `compat` extra.
docs/from-tensorflow.md gives the main differences from TensorFlow. These are the others.

Seeds:
    Two datasets of one length, shuffled with one seed and buffer size, get one order. A seeded
    `map` makes the same draws on each iteration, and new ones in each pass of a later `repeat`.
    After `tf.random.set_seed`, every `map` counts as seeded. Forked workers do not repeat one
    another, unless the operation has a `seed` or each worker sets the same global seed itself.
    So pass `seed=` to a `shuffle` that workers divide with `shard`.

Values:
    A float that does not fit an 8-bit or 16-bit integer is cast to the nearest value that does,
    which TensorFlow leaves undefined. `saturate=True` also holds for 64-bit integers. Recoloured
    bytes may differ by one level, and `decode_and_crop_jpeg` may differ at the window's edge.
    Encoded images are Pillow's bytes.

Reading:
    Stray bytes at the end of a file, or a cut gzip trailer, are a `DataLossError`. Reading goes on
    past an empty gzip member, and through several zlib streams. Unusual Examples are read as the
    protobuf library reads them. A payload that is another message, and `RaggedFeature` partitions
    that do not fit, are an `InvalidArgumentError`. `TFRecordDataset` also takes a pattern, a folder
    or the wrong `compression_type`. Errors name the file, record and feature.

Running:
    A `map` function is called for each element, in order, where TensorFlow traces it once. Its
    unparsed record passes `tf.is_tensor`, but is not a `tf.Tensor`. `tf.autograph`, `tf.device` and
    `tf.data.Options` do nothing. The writer writes in place, ignores zlib's settings, and deletes
    a tfrio manifest of the file that it replaces.

Refused, with advice:
    Values that TensorFlow would wrap or truncate; NaN in `argmax`, `argmin` and sorting; lists as
    indices; `batch_dims`; most operations on sparse and ragged tensors, and some on complex
    numbers; patterns that Python's `re` cannot match as RE2 does; animations, 16-bit colour PNG and
    some BMPs; a JPEG's `ratio` and `fancy_upscaling=False`; a bare 1, 2, 3, 7 or 9 as a default in
    `CsvDataset`; `ignore_errors` across `zip`, `enumerate`, `skip` or `shard`; and a cache that
    TensorFlow left.
"""

# ruff: noqa: F401

import importlib as _importlib
import sys as _sys

import numpy as _np

from tfrio.compat import (
    compat,
    data,
    errors,
    gfile,
    image,
    io,
    math,
    python_io,
    random,
    sparse,
    strings,
    train,
    v1,
)
from tfrio.compat._arrays import (
    argsort,
    bitcast,
    boolean_mask,
    broadcast_to,
    cast,
    concat,
    constant,
    convert_to_tensor,
    ensure_shape,
    expand_dims,
    fill,
    gather,
    gather_nd,
    identity,
    is_tensor,
    linspace,
    one_hot,
    ones,
    ones_like,
    pad,
    range,
    rank,
    repeat,
    reshape,
    reverse,
    roll,
    saturate_cast,
    sequence_mask,
    shape,
    size,
    slice,
    sort,
    split,
    squeeze,
    stack,
    tensor_scatter_nd_update,
    tile,
    to_float,
    to_int32,
    to_int64,
    transpose,
    unique,
    unstack,
    where,
    zeros,
    zeros_like,
)
from tfrio.compat._augmenting import random_crop
from tfrio.compat._control import (
    case,
    cond,
    enable_eager_execution,
    executing_eagerly,
    function,
    get_logger,
    map_fn,
    name_scope,
    numpy_function,
    print,
    py_function,
    while_loop,
)
from tfrio.compat._control import ignored as _ignored
from tfrio.compat._control import no_devices as _no_devices
from tfrio.compat._control import unchanged as _unchanged
from tfrio.compat._conversion import as_dtype
from tfrio.compat._csv import decode_csv
from tfrio.compat._files import read_file, write_file
from tfrio.compat._names import namespace as _namespace
from tfrio.compat._names import public_names as _public_names
from tfrio.compat._names import refusing as _refusing
from tfrio.compat._parsing import (
    decode_raw,
    parse_example,
    parse_single_example,
    parse_single_sequence_example,
    parse_tensor,
    serialize_tensor,
)
from tfrio.compat._specs import FixedLenFeature, FixedLenSequenceFeature, VarLenFeature
from tfrio.compat._tensor import Tensor, TensorShape, TensorSpec
from tfrio.compat._uneven import RaggedTensor, SparseTensor
from tfrio.compat.math import (
    abs,
    acos,
    add,
    add_n,
    argmax,
    argmin,
    asin,
    atan,
    atan2,
    ceil,
    clip_by_value,
    cos,
    cumsum,
    divide,
    einsum,
    equal,
    exp,
    floor,
    greater,
    greater_equal,
    less,
    less_equal,
    log,
    logical_and,
    logical_not,
    logical_or,
    matmul,
    maximum,
    minimum,
    mod,
    multiply,
    negative,
    not_equal,
    pow,
    reduce_all,
    reduce_any,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_sum,
    round,
    sigmoid,
    sign,
    sin,
    sqrt,
    square,
    subtract,
    tan,
    tanh,
    truediv,
)
from tfrio.compat.strings import as_string, string_split

__version__ = "2.22.0"  # the release that the tests compare with
newaxis = None
bool = _np.dtype("bool")
int8 = _np.dtype("int8")
int16 = _np.dtype("int16")
int32 = _np.dtype("int32")
int64 = _np.dtype("int64")
uint8 = _np.dtype("uint8")
uint16 = _np.dtype("uint16")
uint32 = _np.dtype("uint32")
uint64 = _np.dtype("uint64")
float16 = _np.dtype("float16")
float32 = _np.dtype("float32")
float64 = _np.dtype("float64")
complex64 = _np.dtype("complex64")
complex128 = _np.dtype("complex128")
half = float16
double = float64
string = _np.dtype(object)
device = name_scope
control_dependencies = name_scope
py_func = numpy_function
sparse_tensor_to_dense = sparse.to_dense
random_uniform = random.uniform
random_normal = random.normal
random_shuffle = random.shuffle
set_random_seed = random.set_seed
string_join = strings.join
string_to_number = strings.to_number
enable_v2_behavior = _ignored
version = _namespace("version", VERSION=__version__)
dtypes = _namespace(
    "dtypes",
    cast=cast,
    saturate_cast=saturate_cast,
    as_dtype=as_dtype,
    **{name: value for name, value in globals().items() if isinstance(value, _np.dtype)},
)
autograph = _namespace(
    "autograph",
    set_verbosity=_ignored,
    experimental=_namespace("autograph.experimental", do_not_convert=_unchanged),
)
config = _namespace(
    "config",
    list_physical_devices=_no_devices,
    run_functions_eagerly=_ignored,
    set_visible_devices=_ignored,
    experimental=_namespace(
        "config.experimental",
        list_physical_devices=_no_devices,
        set_visible_devices=_ignored,
    ),
)


def __getattr__(name: str) -> object:
    if name in ("app", "flags", "logging"):  # these import absl, so they wait until they are used
        return _importlib.import_module(f"{__name__}.{name}")
    return _refusing(__name__)(name)


__all__ = _public_names(globals())

# These two lead back to this package, so it fills them in, and they need not import it.
vars(compat).update(v2=_sys.modules[__name__])
vars(v1).update({name: globals()[name] for name in __all__ if name not in vars(v1)})
vars(v1).update(__all__=__all__, __version__=__version__, __getattr__=__getattr__)
