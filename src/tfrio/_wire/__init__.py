"""Bytes in bulk, with no I/O: ranges, varints and length-delimited protobuf fields."""
