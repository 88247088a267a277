"""One stored value at a time, with no I/O: tensors and images."""
