"""A plan chooses records, before any is decoded: a chain of views that ends in the files.

Each step can stream its parent's blocks. Most can also say which of its parent's positions each of
its own is, which gives random access and the global shuffle. The order is the same either way.
"""
