"""Columns to Example bytes and back.

    reading:  payloads --parse--> stored lists --decode--> columns
    writing:  columns --encode--> stored lists --serialise--> frames

`feature_lists.py` defines the stored lists: each key's int64, float32 or bytes values, as they are
in the records, before any field gives them a dtype or a shape.
"""
