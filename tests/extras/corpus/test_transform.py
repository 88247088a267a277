"""Features of real files come through `transform` as they were stored."""

import numpy as np
import pytest

import tfrio
from tfrio import proto


@pytest.mark.parametrize(
    "name",
    [
        "audioset-bal-train-D.tfrecord",
        "od-roboflow-chess.tfrecord",
        "tfx-taxi-csv-example-gen.gz",
        "torchdata-sequence.tfrecord",
    ],
)
@pytest.mark.parametrize("hides", [False, True])
def test_a_filter_that_adds_a_column(corpus, path, name, hides):
    view = tfrio.open(corpus / name).take(40)

    step = 1 if hides else 2

    def fn(batch):
        return {name: column[::step] for name, column in batch.items()} | {"new": np.uint8(1)}

    columns = list(view.take(1).read())[:1] if hides else None
    tfrio.transform(view, path, fn, columns=columns, batch_size=8, workers=1)
    output = tfrio.open(path)
    assert output.read()["new"].dtype == np.uint8
    for found, original in zip(output.records(), list(view.records())[::step], strict=True):
        found, original = map(proto.SequenceExample.FromString, (found, original))
        assert found.feature_lists == original.feature_lists
        kept = dict(original.context.feature)
        if not hides:  # a feature with no kind is missing, so it may be left out
            kept = {
                key: f for key, f in kept.items() if key in found.context.feature or f.ByteSize()
            }
        assert dict(found.context.feature) == kept | {"new": found.context.feature["new"]}
