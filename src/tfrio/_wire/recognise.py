"""What a file is, from its first bytes."""

from __future__ import annotations

import re
import zlib

from tfrio._wire.framing import HEADER, HEADER_BYTES, length_checksum, length_with_checksum

HEAD_BYTES = 4096  # enough for every test here

_GZIP_MAGIC = b"\x1f\x8b\x08"

_SIGNATURES = [
    (rb"version https://git-lfs", "a Git LFS pointer (run `git lfs pull` to get the data)"),
    (rb"PK\x03\x04.{26}[^\x00]{1,200}?\.npy", "an npz archive"),
    (rb"PK\x03\x04|PK\x05\x06", "a zip archive"),
    (rb"\x93NUMPY", "an npy array"),
    (rb"PAR1", "a Parquet file"),
    (rb"ARROW1", "an Arrow file"),
    (rb"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f", "an ArrayRecord or Riegeli file"),
    (rb"\x89HDF", "an HDF5 file"),
    (rb"\x89PNG", "a PNG image"),
    (rb"\xff\xd8\xff", "a JPEG image"),
    (rb"%PDF", "a PDF document"),
    (rb"\x28\xb5\x2f\xfd", "Zstandard data (decompress it first)"),
    (rb"\xfd7zXZ", "xz data (decompress it first)"),
    (rb"BZh\d1AY", "bzip2 data (decompress it first)"),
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
    """ "gzip", "zlib" or None.

    The header's checksum is tried first, because a plain file's first length can spell a magic.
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
    return next((kind for start, kind in signatures if re.match(start, head, re.DOTALL)), None)
