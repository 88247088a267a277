import io

import pytest

import tfrio
from tests.support import example, framed


@pytest.fixture
def round_trip(path):
    """Writes each value as the feature `x` of one example, and gives back the values read."""

    def run(values, field=None):
        tfrio.write(path, [{"x": value} for value in values], field and {"x": field})
        return [found["x"] for found in tfrio.open(path)]

    return run


@pytest.fixture
def foreign():
    """Opens records that another program wrote, each a dict of lists or a payload."""

    def run(records, schema=None, **options):
        payloads = [item if isinstance(item, bytes) else example(**item) for item in records]
        return tfrio.open(io.BytesIO(framed(*payloads)), schema, **options)

    return run
