"""Bytes in bulk, with no I/O: record frames, ranges, varints and protobuf fields."""
