"""The "tfrecord" data source for PySpark 4. It needs no JVM plug-in; see docs/scale.md.

tfrio.spark.register(spark)
table = spark.read.format("tfrecord").load("train.tfrecord")
table.where("label < 5").write.format("tfrecord").mode("overwrite").save("low")
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from tfrio._row_errors import import_extra

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = ["register"]


def register(spark: SparkSession) -> None:
    """Make `format("tfrecord")` work in this session. The executors need tfrio installed too.

    `load` takes any source that `tfrio.open` does, by name. `save` takes a folder, and needs the
    mode "overwrite" or "append". Each option is optional:

        read    splitBytes      Stored bytes for one task; 128 MiB.
                columns         Only these features, with commas between them.
                onError         "raise" or "skip".
                manifest        False ignores the manifest.
                inferLimit      With no schema or manifest, infer from this many records, not all.
                split           Which split of a TFDS folder.
        write   compression     "gzip", "zlib" or "none".
                maxBytes, maxRecords    The most in one file.
        both    schema          tfrio fields: `tfrio.schema.to_json` text, or its file's path.
                                For reading, also "auto".
                storageOptions  A JSON object for fsspec.

    uint8, uint16, uint32 and uint64 are read as smallint, int, bigint and decimal(20,0), and
    float16 as float. Times are timestamps in UTC, or timestamp_ntz if their field has
    `wall_clock=True`. An array of arrays is written as a feature list, and a struct's parts as the
    features `a/b`.

    A column from folders such as `day=1/` is bigint if every value is an integer, and otherwise
    string. It replaces a stored feature of that name, unless a manifest or `schema` lists that one.
    """
    import_extra("pyspark.sql.datasource", "spark")
    from tfrio.spark._source import TFRecordSource

    spark.dataSource.register(TFRecordSource)
