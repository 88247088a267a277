"""Encoding: from users' values to framed records. `encoder.py` drives these steps.

1. `nested.py` flattens dicts into `a/b` features, and `sizes.py` fills in named sizes.
2. `writer_schema.py` finds each feature's field, using `infer.py` if none was declared.
3. The values become feature lists: `from_columns.py` converts whole arrays, and `from_values.py`
   converts single values.
4. `serialise.py` lays out the bytes of a block of records.
"""
