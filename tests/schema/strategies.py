"""Strategies for fields, and values that fit them."""

import math

import numpy as np
from hypothesis import strategies as st

import tfrio

NUMBERS = [
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("bool", "float16", "float32", "float64", "complex64", "complex128"),
]
DTYPES = [*NUMBERS, "longdouble", "datetime64[ns]", "datetime64[D]", "timedelta64[ms]"]
SHAPES = [(), (), (1,), (2, 3), (None,), (None, 2), (2, None), (None, None), ("n",), ("n", "m")]
IMAGE_SHAPES = [(2, 3, 3), (2, 3), (None, None, None), (None, 3, 1), ("n", "m", 4), (2, 2, 3, 1)]
IMAGE_SHAPES += [(None, 2, 3, 3), (None, None, None, 2)]

generators = st.integers(0, 2**32).map(np.random.default_rng)


def numbers(rng, dtype, shape):
    """Values from the dtype's whole range."""
    dtype, count = np.dtype(dtype), math.prod(shape)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    if dtype.kind in "bMm":
        return rng.integers(0, 2 if dtype.kind == "b" else 20_000, shape).astype(dtype)
    values = np.where(rng.random(count) < 0.1, -np.inf, rng.normal(0, 100, count))
    return (values + 1.5j if dtype.kind == "c" else values).astype(dtype).reshape(shape)


def value_for(field, rng, sizes):
    """One example's value, in the form that a read gives. Steps come as a list."""
    if isinstance(field, tfrio.Steps):
        return [value_for(field.field, rng, sizes) for _ in range(rng.integers(3))]
    least = isinstance(field, tfrio.Image)
    shape = [int(rng.integers(least, 4)) if n is None else sizes.get(n, n) for n in field.shape]
    if isinstance(field, tfrio.Array | tfrio.Image):
        return numbers(rng, field.dtype, shape)[()]
    words = ["", "a\0\0", "é", "plain"] if isinstance(field, tfrio.Text) else [b"", b"\xff\0", b"a"]
    return np.array(words, object)[rng.integers(len(words), size=shape), ...][()]


@st.composite
def fields(draw, is_step=False):
    sort = draw(st.sampled_from([tfrio.Array] * 3 + [tfrio.Bytes, tfrio.Text, tfrio.Image]))
    if not is_step and draw(st.integers(0, 4)) == 4:
        sort, arguments = tfrio.Steps, [draw(fields(is_step=True))]
    elif sort is tfrio.Image:
        arguments = [draw(st.sampled_from(IMAGE_SHAPES))]
    else:
        shape, dtype = draw(st.sampled_from(SHAPES)), draw(st.sampled_from(DTYPES))
        encodings = [None, "tensor"]
        if sort is tfrio.Array and dtype not in NUMBERS:
            shape, encodings = shape[:1], [None, "raw"]
        elif sort is tfrio.Array and shape != (None, None):
            is_narrowed = dtype in ("uint64", "float64", "complex64", "complex128")
            encodings += ["raw"] if is_narrowed else ["raw", "list"]
        arguments = [dtype] * (sort is tfrio.Array) + [shape, draw(st.sampled_from(encodings))]
    if is_step:
        return sort(*arguments)
    options = {"key": draw(st.sampled_from([None, "stored/key"]))}
    when_missing = draw(st.sampled_from(["fail", "optional", "default"]))
    if when_missing == "default":
        options["default"] = value_for(sort(*arguments), draw(generators), {"n": 1, "m": 2})
    return sort(*arguments, optional=when_missing == "optional", **options)
