"""The arguments that fill the rows of operations.txt.

`$name` in a row stands for one choice from `CHOICES[name]`, which may hold further `$names`.
`@name` is chosen once for a whole call, so that two operands can share a dtype.
"""

import gzip
import io
import random
import re
import string
import struct
import zlib

import numpy as np
import PIL.Image

from tests.support import example, framed

FLOATS = ["float16", "float32", "float32", "float64"]
INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "int32", "uint64", "int64"]
DTYPES = [*FLOATS, *INTEGERS, "complex64", "complex128", "bool", "string"]


def _forms(values):
    """The ways to pass the same numbers: as an array, a tensor, or a list of either."""
    array = f"typed({values}, @dtype)"
    return [array, f"T({array})", f"T({array})", f"list({array})", f"[T(v) for v in {array}]"]


def _words(text):
    return text.split()


def _reprs(*values):
    return list(map(repr, values))


CHOICES = {
    "dtype": _reprs(*DTYPES),
    "float": _reprs(*FLOATS),
    "tfdtype": [f"tf.{name}" for name in DTYPES],
    "tfnumber": [f"tf.{name}" for name in FLOATS + INTEGERS],
    "tfdtype_wide": _words("tf.int32 tf.int64 tf.float32 tf.float64"),
    "tfdtype_narrow": _words("tf.uint8 tf.int8 tf.uint16 tf.int16"),
    "tfdtype_of_pixels": _words("tf.uint8 tf.uint16 tf.float32"),
    "spelling": _words("'int8' 'float' 'double' 'half' 'string' float int bool np.uint8 'int'"),
    "flag": _words("True False"),
    "axis": _words("0 0 1 -1 -1 -2 2 -3"),
    "axes": ["$axis", "$axis", "None", "[]", "[0, -1]", "[1]", "T(1)"],
    "count": _words("0 1 2 2 3 5 -1 T(2) np.int64(3)"),
    "python": _words("2 -3 0 1 300 2**40 0.1 2.0 -1.5 nan True 'a'"),
    "scalar": ["$python", "$python", "typed(3, @dtype)[()]", "T(typed(2, @dtype))"],
    "vector": [
        *_forms("[3, -1, 2]"),
        *_forms("[0.5, nan, -inf]")[:2],
        *_forms("[]")[:2],
        *("[1, 2, 2]", "[0.1, -2.5, 3]", "[]", "[True, False, True]", "['b', '', 'a']"),
        *("[T(typed(5, @dtype)), 1, 2]", "[1, typed(5, @dtype)[()], 2]", "range(3)"),
    ],
    "matrix": [
        *_forms("[[4, -7, 2], [2, 0, 100]]"),
        *_forms("[[-1.5, 0.5, 2.5], [nan, 0, inf]]")[:2],
        *_forms("[[], []]")[:2],
        *("[[1, 2, 3], [6, 5, 4]]", "[[0.1, 2, 3], [1700000000.25, 5, -4]]"),
    ],
    "cube": _forms("np.arange(12).reshape(2, 2, 3) * 9")[:2],
    "any": _words("$scalar $vector $vector $matrix $matrix $matrix $cube"),
    "tensor": [
        "T(typed([3, -1, 2], @dtype))",
        "T(typed([[4, -7, 2], [2, 0, 100]], @dtype))",
        "T(typed([0.1, nan, -inf], @dtype))",
        "T(typed(7, @dtype))",
    ],
    "tensor_finite": ["T(typed([3.9, -1.9, 2], @dtype))"],
    "tfdtype_float": _words("tf.float16 tf.float32 tf.float64 tf.complex64 tf.bool"),
    "bound": _words("0 0 1 3 7 -2 0.3 1.0 2.5 np.int64(4) np.float64(0.9) T(5) T(1.5)"),
    "step": _words("1 2 -1 0 0.1 0.01 0.7 -0.3"),
    "known": _words("None [] [None] [3] [4] [None,3] [2,None] [-1]"),
    "sizes": _words("[1] [2] [1,2] [1,-1] [0,1] [2,1] [0,3] [1,1,1] []"),
    "permutation": _words("[0] [1,0] [-1,0] [2,0,1] [0,0]"),
    "paddings": _words("[[1,0],[0,2]] [[0,0],[3,1]] [[2,2],[0,0]] [[-1,0],[0,0]] [[1,1]]"),
    "padding": _reprs("CONSTANT", "REFLECT", "symmetric", "edge"),
    "direction": _reprs("ASCENDING", "DESCENDING", "descending"),
    "index": _words("0 -1 5 1: ::-1 :,0 ...,None T(1) :T(1) 0,1 [0,1] T([True,False]) T([1,0])"),
    "equation": _reprs("i j, k j -> i k", "ij,ij", "...j,...j->...", "ij,jk->ik"),
    "other": ["typed([1, 2, 3], $dtype)", "T(typed([1, 2, 3], $dtype))"],
    "numpy_scalar": ["typed(2, $dtype)[()]", "np.float64(0.1)"],
    "operand": _words("$scalar $scalar $vector $matrix $tensor $other"),
    "number": _words("0 1 2 2 3 5 -1 T(2,tf.int64) np.int64(3)"),
    "shape": _words("[] [2] [2,3] [3,-1] [-1] [0,2] (6,1) 3 T([3,2]) [T(3),2] [-2,3] [2.0]"),
    "indices": _words("0 1 [1,0,1] [[0,1],[1,2]] [] [-1] [5] np.int64([[1],[0]]) [0.0] [True]"),
    "mask": [
        *("True", "[True, False]", "[True, False, True]", "T([[True, False, True]] * 2)"),
        *("[1, 0]", "np.float32([0, 2, nan])"),
    ],
    "word": _reprs(
        *("", "a", " Ab c ", "a,b,,c,", "one\r\ntwo\n", "É ß,İ ΑΣ", "a\tb\x0bc\x1fd\xa0"),
        *(b"\xff a\xc3", b"x\0", "aaa-12 baab"),
    ),
    "text": [
        *("$word", "T($word)", "[$word, $word]", "[$word, $word, $word]", "T([], tf.string)"),
        *("[[$word], [$word]]", "np.array(['a b', 'é'])", "[T($word), $word]"),
        "tf.strings.split(['a B', ''])",
    ],
    "separator": _reprs("", ",", " ", ", ", "\r\n", "aa"),
    "unit": _reprs("BYTE", "UTF8_CHAR", "UTF8_CHAR", "other"),
    "encoding": _reprs("", "utf-8", "utf-8", "latin-1"),
    "precision": _words("-1 0 2"),
    "filler": _reprs("", "0", " ", "-", "+", "x"),
    "numeral": _reprs(
        *("1", "-7", "+3", " 2 ", "1.5", "2e3", ".5", "5.", "1e999", "nan", "-inf", "Infinity"),
        *("", "0x1F", "1_0", "3000000000", "007", "1\r\n", "1,5", "١", "-0", "1e-60", "- 1"),
    ),
    "atom": _reprs(
        *("a", "b", ".", ",", " ", "é", "(a|b)", "(a*)", "(a|)", "(?:ab)", "(?P<n>a)", "[a-c]"),
        *(r"\s", r"\S", r"\w", r"\W", r"\d", r"\n", r"\.", r"\x61", r"\pL", r"\1", r"\Qa\E"),
        *("[^a]", r"[\s,]", r"[^\w\s]", r"[\S]", "[[:punct:]]", "[]a]", "[[a]", "[a&&b]", "{"),
    ),
    "times": _reprs("", "", "", "*", "+", "?", "*?", "+?", "{2}", "{1,2}", "{,2}", "*+"),
    "start": _reprs(*[""] * 6, "^", r"\A", r"\b", r"\B", "(?i)", "(?s)", "(?m)^", "(?U)", "(?=a)"),
    "end": _reprs(*[""] * 4, "$", "$", r"\z", r"\Z", r"\b", ".*", "|", "|c"),
    "pattern": [
        "$start + $atom + $times + $end",
        "$start + $atom + $times + $atom + $times + $end",
    ],
    "rewrite": _reprs("", "-", "-", r"<\0>", r"<\1>", r"\\", r"\n", "\n"),
    "line": _reprs(
        *("1,2", '1,"a ""b"", c"', ",", "1,", " 1, 2.5", "NA,NA", "1,2\r\n", '1,"a\r\nb"', "1"),
        *('1,a"b', '"1","2"', '1,"2', "1,2,3", "", "1700000001.5,3000000000", '1,""', '1,"a"b'),
    ),
    "line_end": _reprs("\n", "\r\n", "\r", "\n\n"),
    "delimiter": _reprs(";", ",", ";;"),
    "columns": _words("select_cols exclude_cols"),
    "default": [
        *("0", "[0]", "1", "[1]", "2", "9", "0.5", "''", "['none']", "[np.float64(0)]", "[[]]"),
        *("T([], tf.int64)", "T(4, tf.int64)", "tf.string", "tf.float64", "np.int64(3)", "[]"),
    ],
    "pixels": ["BYTES", "FLOATS", "FLOATS[0]", "T(BYTES)", "T(FLOATS)"],
    "image": [
        *("$pixels", "$pixels", "$pixels", "BYTES[..., :1]", "BYTES[..., 0]", "list(FLOATS)"),
        *("FLOATS.astype($float)", "BYTES.astype($dtype_of_pixels)", "FLOATS * 3 - 1"),
        *("BYTES[:2, :2].tolist()", "FLOATS[:0]"),
    ],
    "dtype_of_pixels": _reprs("uint16", "int16", "int32", "int64", "float32"),
    "side": _words("1 4 5 9 13 17 20 30 0 T(6)"),
    "offset": _words("0 0 1 3 -1"),
    "factor": _words("0 0.3 0.6 0.875 1 1.7 -0.2 T(0.5)"),
    "method": _reprs(
        *("bilinear", "nearest", "bicubic", "area", "lanczos3", "lanczos5", "gaussian"),
        *("mitchellcubic", "other"),
    ),
    "channels": _words("0 0 1 3 3 4 2"),
    "resize_method": _words(
        "AREA BICUBIC BILINEAR GAUSSIAN LANCZOS3 LANCZOS5 MITCHELLCUBIC NEAREST_NEIGHBOR"
    ),
    "jpeg": ["JPEG", "GREY_JPEG"],
    "cut": _words("None -2 -300 -1000"),
    "fraction": _words("1 0.1"),
    "format": _reprs("", "rgb", "grayscale"),
    "quality": _words("75 90 95 100 101"),
    "amount": _words("0 0.2 0.4 1.5 -0.1"),
    "seed": _words("None 0 7"),
    "seeds": _words("[1,2] (0,0) T([1,2]) 3 [1,2,3] None"),
    "buffer": _words("4 11 100"),
    "after": ["", ".repeat(3)", ".take(7).repeat(2)", ".batch(3).repeat(2)", ".repeat(2).skip(3)"],
    "draw": [
        *("tf.random.uniform([9], seed=1)", "tf.random.normal([9], seed=0)"),
        *("tf.random.shuffle(tf.range(20), seed=1)", "tf.random.stateless_uniform([9], [1, 2])"),
        *("I.random_crop(tf.range(9999), [2], seed=1)", "I.random_brightness(X, 0.5, seed=1)"),
        "I.random_flip_left_right(np.tile(FLOATS, (15, 1, 1, 1)), seed=1)",
    ],
    "limit": _words("None 0 2"),
    "wrapped": ["[i + 1]", "(i + 1,)"],
    "loop_variables": ["[T(0)]", "(T(0),)"],
    "pair": ["(T(X), T(X))", "[T(X), T(X)]"],
    "plain": _words(
        "1 1.5 [1,2,3] np.float64([0.1]) 2**40 'a' [[1],[2]] T([1,2]) True np.float32(2)"
    ),
    "returned": [
        *("n", "1", "0.1", "[n, n]", "[1, 2]", "(n, [n, n])", "{'a': [n, n]}", "(n, None)"),
        *("np.float64([1])", "'a'", "(n, [1, 2])", "[[n, n], n]"),
    ],
    "pad_value": _words("None -1 np.int64(7) T(7,tf.int64) 0.5"),
    "state": _words("0 0.5 np.int64(1) T([1,2])"),
    "condition": _words("x>1 x%2 True [True] tf.equal(x,2)"),
    "later": [
        *("", ".take(3)", ".skip(2)", ".shard(2, 1)", ".enumerate()", ".repeat(2)", ".cache()"),
        *(".map(tf.abs)", ".apply(lambda d: D.zip((d, D.range(9))))"),
    ],
    "cache": _reprs("", "records/cache"),
    "file_call": [
        *("file.read(3)", "file.read()", "file.readline()", "file.readlines()", "next(file)"),
        *("list(file)", "file.seek(2)", "file.seek(-2, 2)", "file.seek(2, 1)", "file.size()"),
        *("file.name", "file.mode", "file.seekable()", "file.read(n=2)"),
    ],
    "raw": _reprs(b"", b"abc", b"\1\0\0\1" * 4, [b"ab", b"cd"], [b"a", b"bcdefg"], [[b"ab\0\0"]]),
    "partition": [
        *("RowLengths('p')", "RowSplits('p')", "RowStarts('p')", "RowLimits('p')"),
        *("ValueRowIds('p')", "UniformRowLength(2)"),
    ],
    "partitioning": _words("[2,0,2] [0,2,2,4] [0,2,2] [2,2,4] [0,0,2,2] [3,1]"),
    "ragged_function": _words("identity abs reduce_sum zeros_like as_string stack squeeze"),
    "features": [
        *("example()", "example(x=[])", "example(x=[-7])", "example(x=[1, 2])"),
        *("example(x=[0.1, 2.0])", "example(x=[b'', b'bc'])", "example(x=[1, 2, 3, 4])"),
    ],
    "stored": _words("tf.int64 tf.int64 tf.float32 tf.string"),
    "spec": [
        "tf.io.FixedLenFeature(shape=[2], dtype=$stored)",
        "tf.io.FixedLenFeature([], $stored, default_value=$python)",
        "tf.io.FixedLenFeature([2], $stored, [np.float64(1), 2])",
        "tf.io.FixedLenSequenceFeature([], $stored, allow_missing=True)",
        "tf.io.VarLenFeature($stored)",
        "tf.io.RaggedFeature($stored, value_key='x', row_splits_dtype=tf.int64)",
    ],
    "sparse": [
        "tf.sparse.from_dense(typed([[4, 0, 2], [0, 0, 100]], @dtype))",
        "tf.SparseTensor([[1, 0], [0, 1]], ['b', 'a'], [2, 3])",
        "tf.SparseTensor([[1], [1]], [1, 2], [6])",
        "tf.SparseTensor(np.zeros((0, 2)), T([], @dtype), [2, 0])",
        "tf.SparseTensor([[7]], [0.5], [6])",
    ],
    "ragged": [
        "tf.strings.split(['a b', '', 'c'])",
        "tf.strings.length(tf.strings.split(['a bc', 'd e']))",
    ],
    "dataset": [
        *("D.range(7)", "D.range(0)", "D.range(3).repeat()", "D.range(9).filter(lambda x: x > 3)"),
        *("D.from_tensor_slices(({'a': [1, 2, 3]}, ['x', 'y', 'z']))", "R(RECORDS)", "R(RECORDS)"),
        *("R(RECORDS).repeat(2)", "R(RECORDS).skip(1).shard(2, 1)", "R(RECORDS).batch(2)"),
    ],
    "failing": ["D.from_tensor_slices(['1', 'x', '3', '4', 'y', '6']).map(tf.strings.to_number)"],
    "path": _reprs(
        *("a.txt", "a.txt", "sub", "sub/", "sub/b.txt", "empty", "run[1]", "new", "no/new"),
        *("a.txt/x", "./a.txt", "sub/../a.txt", "", "*.txt", "~"),
    ),
    "file": _reprs("a.txt", "sub/b.txt", "./a.txt", "new", "*.txt", "~"),
    "glob": _reprs(
        *("*", "*.txt", "*/*", "**", "**/*.txt", "sub/**", "su?", "run[1]", "run[0-9]/*", "*/"),
        *("[!a]*", "[^a]*", r"run\[1\]", "./*.txt", "sub/", "sub//*", "no/*", "a.txt", ".*", ""),
        *("sub/../*.txt", "{a,b}.txt", "sub/*/*", "sub//deep/*", "*//*", "sub/deep//c*"),
    ),
    "mode": _reprs("r", "rb", "w", "wb", "a", "ab", "r+", "w+", "rt", "x"),
    "reading": _reprs("r", "rb"),
    "compression": _reprs("", None, "GZIP", "ZLIB"),
}


def fill(row, chooser: random.Random):
    """Return the row with a choice in place of every `$name` and `@name`."""
    shared = {}

    def choose(found):
        sign, name = found.groups()
        choice = expand(chooser.choice(CHOICES[name]))
        return shared.setdefault(name, choice) if sign == "@" else choice

    def expand(text):
        return re.sub(r"([$@])([a-z_]+)", choose, text)

    return expand(row)


def typed(values, dtype):
    """Return the numbers as an array of any dtype. Integers hold no NaN, and no unsigned sign."""
    numbers = np.array(values, np.float64)
    if dtype == "string":
        return np.array([b"%g" % n for n in numbers.flat], object).reshape(numbers.shape)
    if dtype.startswith("complex"):
        return np.asarray(np.nan_to_num(numbers, neginf=-9, posinf=9) * (1 + 0.5j), dtype)
    if not dtype.startswith("float"):
        numbers = np.nan_to_num(numbers, neginf=-9, posinf=9)
    return np.asarray(abs(numbers) if dtype.startswith("u") else numbers).astype(dtype)


def _encode(pixels, format, mode=None, **options):
    image = PIL.Image.fromarray(pixels)
    file = io.BytesIO()
    (image.convert(mode) if mode else image).save(file, format, **options)
    return file.getvalue()


def _add_chunk(png, chunk):
    whole = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return png[:33] + whole + png[33:]  # after the signature and the header


_RANDOM = np.random.default_rng(0)
BYTES = _RANDOM.integers(0, 256, (13, 17, 3), np.uint8)
PHOTO = np.asarray(PIL.Image.fromarray(BYTES).resize((64, 48)))
_WITH_ALPHA = np.dstack([BYTES, BYTES[..., 0]])
ENCODED = {
    "PNG": _encode(BYTES, "PNG"),
    "GREY_PNG": _encode(BYTES[..., 0], "PNG"),
    "DEEP_PNG": _encode(BYTES[..., 0] * np.uint16(199), "PNG"),
    "ALPHA_PNG": _encode(_WITH_ALPHA, "PNG"),
    "GREY_ALPHA_PNG": _encode(_WITH_ALPHA, "PNG", "LA"),
    "PALETTE_PNG": _encode(BYTES, "PNG", "P"),
    "CLEAR_PALETTE_PNG": _encode(BYTES, "PNG", "P", transparency=0),
    "CLEAR_PNG": _encode(BYTES, "PNG", transparency=tuple(BYTES[0, 0].tolist())),
    "ONE_BIT_PNG": _encode(BYTES, "PNG", "1"),
    "GAMMA_PNG": _add_chunk(_encode(BYTES, "PNG"), b"gAMA" + struct.pack(">I", 45455)),
    "SRGB_PNG": _add_chunk(_encode(BYTES, "PNG"), b"sRGB\0"),
    "DARK_PNG": _add_chunk(_encode(BYTES, "PNG", "P"), b"gAMA" + struct.pack(">I", 220000)),
    "BMP": _encode(BYTES, "BMP"),
    "GREY_BMP": _encode(BYTES[..., 0], "BMP"),
    "PALETTE_BMP": _encode(BYTES, "BMP", "P"),
    "ALPHA_BMP": _encode(_WITH_ALPHA, "BMP"),
    "GIF": _encode(BYTES, "GIF"),
    "CLEAR_GIF": _encode(BYTES, "GIF", "P", transparency=0),
    "WEBP": _encode(BYTES, "WEBP", lossless=True),
    "ALPHA_WEBP": _encode(_WITH_ALPHA, "WEBP", lossless=True),
    "JPEG": _encode(PHOTO, "JPEG", quality=95),
    "GREY_JPEG": _encode(PHOTO[..., 0], "JPEG"),
    "CMYK_JPEG": _encode(PHOTO, "JPEG", "CMYK"),
    "JUNK": b"junk",
}
CHOICES["encoded"] = list(ENCODED)
CHOICES["lossless"] = [name for name in ENCODED if "JPEG" not in name]

# What the calls that use files find in their folder.
FILES = {
    "a.txt": "é1\r\ntwo\rx\n\nlast".encode(),
    ".hidden.txt": b"",
    "sub/b.txt": b"b",
    "sub/deep/c.txt": b"c",
    "run[1]/old": b"old",
    "run1/keep": b"keep",
    **{
        f"records/{file}": framed(*(b"%d%d" % (file, n) for n in range(count)))
        for file, count in enumerate([3, 0, 6, 2])
    },
}

VALUES = {
    "np": np,
    "gzip": gzip,
    "re": re,
    "string": string,
    "nan": np.nan,
    "inf": np.inf,
    "typed": typed,
    "example": example,
    "BYTES": BYTES,
    "PHOTO": PHOTO,
    "FLOATS": _RANDOM.random((2, 6, 9, 3), np.float32),
    "X": np.float32([[-1.5, 0.5, 2.5], [3, 0, -0.25]]),
    "N": np.int32([[4, -7, 2], [2, 0, 9]]),
    "RECORDS": [f"records/{file}" for file in range(4)],
    **ENCODED,
}
