"""Folders that TensorFlow Datasets (TFDS) has prepared: their splits, and their features.

`sources` is the part that `open` calls. It uses `folder` to read a folder's JSON and label files,
`splits` to choose records, `features` to turn features.json into fields, and `assembly` and
`decoder` for the features that a field alone cannot read.
"""
