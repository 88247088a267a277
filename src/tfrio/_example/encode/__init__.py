"""Values to stored lists, as a field with its encoding spelt out describes them.

Whole arrays go straight to lists (`arrays.py`). Single values are first checked and copied into
*cells* (`cells.py`), which are then gathered. `infer.py` finds the field when there is none.
"""
