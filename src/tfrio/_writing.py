"""What adapters and converters need for writing, beyond `tfrio.write` and `tfrio.Writer`.

They import it from here, and not from the modules behind this one. `_reading.py` does the same for
reading. The usual way to write a dataset from batches is:

    with writing(dest, schema, WriteOptions(**options)) as job:
        for columns, count in batches:
            job.add_columns(columns, count)

`WriteOptions(class_names=...)` puts class names in the manifest.

Datasets
    writing, Job, WriteOptions     One write, from its options to its commit.
    write_data                     `tfrio.write`, with `WriteOptions` and under any file name.
    even_sizes                     The shard sizes that `shards=` means.
    is_table, as_columns           The tables that users pass, as a dict of columns.

Files that are published together, for writers that do not use one `Job`
    Destination, Staged            Hidden names, and publishing the files written under them.
    Existing                       The dataset that an append adds to.
    Output, RecordFile, Sharder    Filling one file of records after another.

Records
    Encoder, Chunker               Columns to framed records, inferring the fields not declared.
    serialise, Frames              Parsed feature lists back to framed records.

Schemas (the fields themselves, `leaf_of`, `replace_leaf` and `undecoded` are in `schema._fields`)
    given_schema, SchemaLike       A `schema=` argument, which may be a path.
    widen, common_schema           One field, or one schema, that reads the records of several.
    with_encoding                  A field with the encoding that a writer would choose.
    with_float32                   A field, with float64 stored as float32.
    resolve_encodings              A schema with the encodings that some records use.
    is_plain                       Whether a field's values read the same with no schema.
    to_document, from_document     A schema as JSON values, and back.

TFDS folders
    TfdsFolder                     An existing folder, and what its JSON files say.
    Layout, info_file              The content of a new features.json and dataset_info.json.
    FEATURES, INFO, LABELS         The names of those files, and of the label files.

Images and tensors
    encode_image, check_encodable  Pixels to a PNG or JPEG file.
    check_decodable                Whether an `Image` field could read an encoded file.
    is_pillow_image                Recognises one without importing Pillow.
    encode_tensor                  An array as `tf.io.serialize_tensor` writes it.
"""

from tfrio._example.encode.encoder import Chunker, Encoder
from tfrio._example.encode.infer import with_float32
from tfrio._example.encode.serialise import serialise
from tfrio._example.feature_lists import is_plain, with_encoding
from tfrio._example.images import check_decodable, check_encodable, encode_image, is_pillow_image
from tfrio._example.resolve_encodings import resolve_encodings
from tfrio._example.tensors import encode_tensor
from tfrio._records.publish import Destination, Staged
from tfrio._records.record_file import RecordFile
from tfrio._records.schemas import SchemaLike, given_schema
from tfrio._tfds.folder import FEATURES, INFO, LABELS, TfdsFolder
from tfrio._tfds.writing import Layout, info_file
from tfrio._wire.block import Frames
from tfrio._writer.job import Job, Sharder, even_sizes
from tfrio._writer.outputs import Existing, Output, WriteOptions
from tfrio._writer.tables import as_columns, is_table
from tfrio._writer.write import write_data, writing
from tfrio.schema._description import common_schema
from tfrio.schema._json import from_document, to_document
from tfrio.schema._widening import widen

__all__ = [
    "FEATURES",
    "INFO",
    "LABELS",
    "Chunker",
    "Destination",
    "Encoder",
    "Existing",
    "Frames",
    "Job",
    "Layout",
    "Output",
    "RecordFile",
    "SchemaLike",
    "Sharder",
    "Staged",
    "TfdsFolder",
    "WriteOptions",
    "as_columns",
    "check_decodable",
    "check_encodable",
    "common_schema",
    "encode_image",
    "encode_tensor",
    "even_sizes",
    "from_document",
    "given_schema",
    "info_file",
    "is_pillow_image",
    "is_plain",
    "is_table",
    "resolve_encodings",
    "serialise",
    "to_document",
    "widen",
    "with_encoding",
    "with_float32",
    "write_data",
    "writing",
]
