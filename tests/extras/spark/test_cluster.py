"""Executors that are separate processes."""

import numpy as np

import tfrio
from tests.extras.spark.sessions import session
from tests.support import assert_same


def test_read_filter_and_write_over_the_source(tmp_path):
    ids = np.arange(2000)
    image = (ids[:, None, None] + np.eye(3)).astype(np.uint8)
    out = tmp_path / "data"
    tfrio.write(out / "part-{shard:05d}.tfrecord", {"id": ids, "image": image}, shards=1)
    with session("local-cluster[2,1,1024]", tmp_path / "warehouse") as spark:
        table = spark.read.format("tfrecord").option("splitBytes", 40_000).load(str(out))
        table.where("id % 2 = 0").write.format("tfrecord").mode("overwrite").save(str(out))
    assert len(tfrio.open(out).files) > 1
    assert_same(tfrio.read(out), {"id": ids[::2], "image": image[::2]})
