"""What a file is, from its first bytes."""

from __future__ import annotations

import re
import struct
import zlib

from tfrio._wire.delimited import read_one
from tfrio._wire.framing import HEADER, HEADER_BYTES, length_checksum, length_with_checksum

HEAD_BYTES = 4096  # enough for every test here

_GZIP_MAGIC = b"\x1f\x8b\x08"
_MOST_HADOOP_BLOCK_BYTES = 1 << 26  # its default is 256 KiB

_SIGNATURES = [
    (rb"version https://git-lfs", "a Git LFS pointer (run `git lfs pull` to get the data)"),
    (rb"PK\x03\x04.{26}[^\x00]{1,200}?\.npy", "an npz archive"),
    (rb"PK\x03\x04|PK\x05\x06", "a zip archive"),
    (rb"\x93NUMPY", "an npy array"),
    (rb"PAR1", "a Parquet file"),
    (rb"ARROW1|FEA1", "an Arrow file"),
    (rb"\xff{4}.{3}\x00\x10\x00\x00\x00", "an Arrow stream"),
    (rb"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f", "an ArrayRecord or Riegeli file"),
    (rb"\x89HDF", "an HDF5 file"),
    (rb"\x89PNG", "a PNG image"),
    (rb"\xff\xd8\xff", "a JPEG image"),
    (rb"%PDF", "a PDF document"),
    (rb"\x28\xb5\x2f\xfd", "Zstandard data (decompress it first)"),
    (rb"\xfd7zXZ", "xz data (decompress it first)"),
    (rb"BZh\d1AY", "bzip2 data (decompress it first)"),
    (rb"\xff\x06\x00\x00sNaPpY|\x82SNAPPY\x00", "Snappy data (decompress it first)"),
    (rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18", "LZ4 data (decompress it first)"),
    (rb"\x89LZO\x00", "LZO data (decompress it first)"),
    (rb"LZIP\x01", "lzip data (decompress it first)"),
    (rb"\x5d\x00\x00..\xff{8}", "LZMA data (decompress it first)"),
    (rb"\x1f\x9d[\x89-\x90]", "data from Unix compress (decompress it first)"),
    (rb"7z\xbc\xaf\x27\x1c", "a 7z archive"),
    (rb"Rar!\x1a\x07", "a RAR archive"),
    (rb"Obj\x01", "an Avro file"),
    (rb"ORC[\x00-\x1f]|ORC.[\x00-\x1f]", "an ORC file"),
    (rb"SEQ[\x01-\x06]", "a Hadoop SequenceFile"),
    (rb"SQLite format 3\x00", "an SQLite database"),
    (rb".{16}\xde\xc0\xef\xbe", "an LMDB database"),
    (rb"\x0a\x23\xd7\xce", "an MXNet RecordIO file"),
    (rb'.{4}\x00{4}\{\s*"[ -~]{8}', "a safetensors file"),
    (rb"MATLAB \d", "a MATLAB file"),
    (rb"CDF[\x01\x02\x05]", "a NetCDF file"),
    (rb"GIF8[79]a", "a GIF image"),
    (rb"II[*+]\x00[^\x00]|MM\x00[*+]", "a TIFF image"),
    (rb"RIFF.{4}WEBP", "a WebP image"),
    (rb"RIFF.{4}WAVE", "a WAV sound file"),
    (rb".{4}ftyp", "an MP4, HEIF or AVIF file"),
    (_GZIP_MAGIC, "gzip data"),
    (rb"\x78[\x01\x5e\x9c\xda](?!\x00\x00\x00\x00)", "zlib data"),
    (rb".{257}ustar", "a tar archive"),
    (rb"crc\x00", "a Hadoop checksum file"),
    (rb"\x80[\x02-\x05][\x95}\]c(]", "a Python pickle"),
    (rb"\x00\x00\x08[\x01\x03]", "an MNIST IDX file"),
    (
        rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x0a",
        "a serialised Example with no record framing",
    ),
]
_TEXT_SIGNATURES = [
    (rb"(?i)\s*<(!doctype html|html|head|body)", "an HTML page"),
    (rb"\s*<", "an XML or HTML page"),
    (rb"\s*[\[{]", "JSON text"),
    (rb"(\d+ \d+\r?\n)+\d* ?\d*\Z", "a record index"),
    (rb"[^\n]*[,;\t][^\n]*\n", "CSV text"),
    (rb"", "text"),
]


def _is_text(head: bytes) -> bool:
    return not re.search(rb"[\x00-\x08\x0e-\x1f]", head)


def is_nearly_header(head: bytes) -> bool:
    """Whether `head` starts with a record's header, give or take one flipped bit."""
    if len(head) < HEADER_BYTES:
        return False
    length, checksum = HEADER.unpack_from(head)
    if (length_checksum(length) ^ checksum).bit_count() <= 1:
        return True
    return bool((length_with_checksum(checksum) ^ length).bit_count() == 1)


def compression_of(head: bytes) -> str | None:
    """The compression that `head` starts with: "gzip", "zlib" or None.

    The header's checksum is tried first, because the first length in a plain file can have the
    same bytes as a magic number.
    """
    if is_nearly_header(head):
        return None
    if head.startswith(_GZIP_MAGIC):
        return "gzip"
    try:
        zlib.decompressobj().decompress(head[:2])
    except zlib.error:
        return None
    # One pair of bytes in 500 passes as a zlib header; "80" and "x^" do.
    is_usual = head[:2] in (b"\x78\x9c", b"\x78\xda")
    return "zlib" if is_usual or (len(head) >= 2 and not _is_text(head)) else None


def foreign_kind(head: bytes) -> str | None:
    """What `head` looks like, if it is some known thing other than records."""
    if is_nearly_header(head) or (len(head) < HEADER_BYTES and not any(head[3:8])):
        return None
    head = head.removeprefix(b"\xef\xbb\xbf")
    signatures = _SIGNATURES + (_TEXT_SIGNATURES if _is_text(head) else [])
    kinds = (kind for start, kind in signatures if re.match(start, head, re.DOTALL))
    return next(kinds, None) or _hadoop_compression(head)


def _hadoop_compression(head: bytes) -> str | None:
    """Snappy or LZ4 as Hadoop and Spark write them, with no magic number.

    Hadoop starts with two big-endian uint32 sizes: that of a block, then that of its first
    compressed chunk. A Snappy chunk starts with its own plain size as a varint, which is the
    block's size, or at least 32 KiB if the block has several chunks.
    """
    if len(head) < HEADER_BYTES:
        return None
    block_size, packed_size = struct.unpack_from(">II", head)
    if not 0 < packed_size <= 2 * block_size <= 2 * _MOST_HADOOP_BLOCK_BYTES:
        return None
    start, end = read_one(memoryview(head + bytes(1)), 7)
    chunk_size = end - start
    codec = "Snappy" if min(block_size, 1 << 15) <= chunk_size <= block_size else "LZ4 or LZO"
    return f"{codec} data from Hadoop or Spark (decompress it first)"
