"""Making calls from the rows of operations.txt, running them, and judging the two outcomes."""

import contextlib
import itertools
import random
import re
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from tests.extras.compat.arguments import FILES, VALUES, fill

MOST_ELEMENTS = 40  # of a dataset, which may be endless
TOLERANCES = {"float16": 4e-3, "float32": 2e-5, "complex64": 2e-5}  # 1e-12 for wider floats


class Row(NamedTuple):
    text: str
    count: int
    uses_files: bool
    levels: int
    must_fail: bool

    def calls(self):
        """Return the same distinct calls on every run, each with its version of the API."""
        chooser = random.Random(self.text)
        filled = dict.fromkeys(fill(self.text, chooser) for _ in range(3 * self.count))
        # TensorFlow 2.22 crashes when it converts a negative Python int to uint64.
        calls = [call for call in filled if not ("uint64" in call and "-3" in call)][: self.count]
        return [(call, "v2") for call in calls] + [(call, "v1") for call in calls[::6]]


def read_table():
    """Return the rows under each heading."""
    table = {}
    for line in Path(__file__).with_name("operations.txt").read_text("utf-8").splitlines():
        heading = re.fullmatch(r"\[([a-z ]+): (\d+)(, files)?\]", line)
        if heading:
            rows = table[heading[1]] = []
            count, uses_files = int(heading[2]), bool(heading[3])
        elif line and not line.startswith("#"):
            levels, must_fail, text = re.fullmatch(r"(?:~(\d+) )?(! )?(.*)", line).groups()
            rows.append(Row(text, count, uses_files, int(levels or 0), bool(must_fail)))
    return table


class Failure(NamedTuple):
    kind: str
    message: str


def plain(value):
    """Return a result of either library in one form. A dataset becomes its first elements."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "as_numpy_iterator"):
        elements = plain(list(itertools.islice(value, MOST_ELEMENTS)))
        return ["dataset", elements]
    if hasattr(value, "dense_shape"):
        return ["sparse", *plain([value.indices, value.values, value.dense_shape])]
    if hasattr(value, "row_splits"):
        return ["ragged", *plain([value.row_splits, value.values])]
    return ["tensor", value.numpy()] if hasattr(value, "numpy") else value


def is_close(ours, theirs, levels=0):
    """Return whether dtypes and shapes are equal, and values too but for the rounding of floats."""
    if isinstance(theirs, list | dict):
        if type(ours) is not type(theirs) or len(ours) != len(theirs):
            return False
        if isinstance(theirs, dict):
            return all(key in ours and is_close(ours[key], theirs[key], levels) for key in theirs)
        return all(is_close(*pair, levels) for pair in zip(ours, theirs, strict=True))
    if not isinstance(theirs, np.ndarray | np.generic):
        return type(ours) is type(theirs) and (ours == theirs or repr(ours) == repr(theirs))
    if not isinstance(ours, np.ndarray | np.generic):
        return False
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return False
    if theirs.dtype.kind == "c":  # the signs of a complex infinity mean nothing
        ours, theirs = (np.where(np.isfinite(side), side, np.nan) for side in (ours, theirs))
    if theirs.dtype.kind in "fc":
        tolerance = TOLERANCES.get(theirs.dtype.name, 1e-12)
        # Images are float32 sums of many terms, so their error goes with their largest value.
        scale = 0.1
        if theirs.ndim > 2:
            tolerance = max(tolerance, TOLERANCES["float32"])
            scale = float(abs(theirs[np.isfinite(theirs)]).max(initial=1))
        return np.allclose(ours, theirs, tolerance, tolerance * scale, equal_nan=True)
    if levels and theirs.dtype.kind in "iu":
        return bool((abs(ours.astype(np.int64) - theirs.astype(np.int64)) <= levels).all())
    return np.array_equal(ours, theirs)


def names_for(tf):
    """Return what the rows may refer to, for one library."""

    def caught(call):
        try:
            return call()
        except (tf.errors.NotFoundError, tf.errors.AlreadyExistsError) as error:
            return type(error).__name__
        except tf.errors.OpError:
            return "OpError"

    def error_of(call):
        try:
            call()
        except tf.errors.OpError as error:
            return error

    def using(context, call):
        with context as entered:
            return call(entered)

    def saved(text):
        Path("saved").write_bytes(tf.compat.as_bytes(text))
        return "saved"

    return VALUES | {
        "tf": tf,
        "v1": tf.compat.v1,
        "T": tf.constant,
        "I": tf.image,
        "G": tf.io.gfile,
        "D": tf.data.Dataset,
        "R": tf.data.TFRecordDataset,
        "E": tf.data.experimental,
        "caught": caught,
        "error_of": error_of,
        "using": using,
        "saved": saved,
        "like": lambda result: np.zeros_like(np.asarray(result)),
        "same": lambda one, other: bool(is_close(plain(one), plain(other))),
    }


@contextlib.contextmanager
def _in_new_folder():
    """Work among `FILES`. The dict that this gives is filled with what is left at the end."""
    with tempfile.TemporaryDirectory() as top:
        folder = Path(top, "work")
        (folder / "empty").mkdir(parents=True)
        for name, content in FILES.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        left = {}
        with contextlib.chdir(folder), pytest.MonkeyPatch.context() as patch:
            patch.setenv("HOME", str(folder / "sub"))  # a row may take "~" for it, and delete it
            yield left
        for path in folder.rglob("*"):
            name = path.relative_to(folder).as_posix()
            if not name.startswith("records/cache"):
                left[name] = path.read_bytes() if path.is_file() else None


def run(library, call, version, uses_files):
    """Return the call's result with the files that it leaves, or a `Failure`."""
    tf = library.compat.v1 if version == "v1" else library
    if "seed" in call:
        library.random.set_seed(None)
    folder = _in_new_folder() if uses_files else contextlib.nullcontext({})
    with folder as files, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return [plain(eval(call, names_for(tf))), files]
        except Exception as error:
            return Failure(type(error).__name__, str(error))


# What TensorFlow says of calls that have one clear meaning, but that it has no code for.
_UNSUPPORTED = (
    "Could not find device for node",  # no kernel for the dtype, as with the next four
    "is not in the list of allowed values",
    "No WhereOp available for float16",
    "TileOp : The input data type is not supported",
    "WebP only supports uint8",
    "WhereOp : Unhandled input dimensions: 0",  # a scalar
    "params is empty",
    "specified for empty output shape",
    "Scalar tensor has no `len()`",  # a list of tensors in `constant`
    "'list' object has no attribute 'shape'",  # a list in `einsum`
    "Only integers, slices",  # a vector as an index
    "Rank-0 tensors are not supported",  # as the number of parts in `split`
    "`padding_values` values type",  # a Python int for int64
)


def judge(ours, theirs, levels):
    """Return "equal", "refused", "different", or "unsupported" if only TensorFlow lacks it."""
    if isinstance(theirs, Failure):
        if isinstance(ours, Failure):
            return "equal"
        is_unsupported = any(words in theirs.message for words in _UNSUPPORTED)
        return "unsupported" if is_unsupported else "different"
    if isinstance(ours, Failure):
        return "refused" if re.search(r"\buse\b", ours.message) else "different"
    return "equal" if is_close(ours, theirs, levels) else "different"
