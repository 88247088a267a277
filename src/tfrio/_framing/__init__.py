"""Records within a stream of bytes, with no I/O: checksums, boundaries and blocks."""
