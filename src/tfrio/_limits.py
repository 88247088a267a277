"""The limits past which input is refused. docs/damage.md explains each."""

MAX_RECORD_BYTES = 2**31  # protobuf's own limit on a message; `open` can change it
MAX_ARRAY_BYTES = 2**31  # one example's array has to fit a record
MAX_RANK = 30  # numpy 1.26 allows 32, and batches and steps add one each
MAX_FILLED_TENSOR_BYTES = 2**24  # a tensor that repeats its last value instead of storing them all
MAX_IMAGE_PIXELS = 89_478_485  # where Pillow starts to warn of a decompression bomb
MAX_JSON_BYTES = 2**26  # a manifest or a schema
MAX_JSON_DEPTH = 64
