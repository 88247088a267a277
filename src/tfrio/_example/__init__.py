"""Columns to Example bytes and back.

    reading:  payloads --parse--> stored lists --load--> columns
    writing:  columns --store--> stored lists --serialise--> frames

`stored.py` defines the form in the middle, which knows the wire but nothing of fields.
"""
