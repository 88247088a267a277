"""From a source to verified blocks, in file order or by record number."""
