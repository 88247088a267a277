"""Files of records: finding, reading, indexing, writing and publishing them."""
