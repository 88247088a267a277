"""Real Spark, on loopback and with no UI."""

import os
import sys
from contextlib import contextmanager
from unittest import mock

from pyspark.sql import SparkSession

import tfrio.spark

SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",  # starts in half the time
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.session.timeZone": "UTC",
}
ENVIRONMENT = {
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
    "PYSPARK_PYTHON": sys.executable,
}


@contextmanager
def session(master, folder):
    with mock.patch.dict(os.environ, ENVIRONMENT):
        builder = SparkSession.builder.master(master).config(map=SETTINGS)
        with builder.config("spark.sql.warehouse.dir", str(folder)).getOrCreate() as spark:
            tfrio.spark.register(spark)
            yield spark
