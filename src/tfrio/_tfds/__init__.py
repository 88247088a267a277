"""Folders that TensorFlow Datasets (TFDS) has prepared: their splits, and their features."""
