"""Reading the same payloads by the vectorised parser and by the reference."""

import io
import os
from unittest import mock

import tfrio
from tests.support import assert_same, framed
from tfrio._example.parse import records_parsed


def opened(payloads, schema=None, **options):
    return tfrio.open(io.BytesIO(framed(*payloads)), schema, **options)


def outcome(results):
    """What an iterable gives, and the error that ends it, if one does."""
    found = []
    try:
        for result in results():
            found.append(result)
    except tfrio.Error as error:
        return found, (type(error), error.record, error.offset, error.feature, error.args)
    return found, None


def on_both_paths(results):
    """The outcome, once both paths agree on it, and how many records each first parsed."""
    before = records_parsed.copy()
    found = outcome(results)
    parsed, before = records_parsed - before, records_parsed.copy()
    with mock.patch.dict(os.environ, TFRIO_REFERENCE="1"):
        expected = outcome(results)
    assert not (records_parsed - before)["vectorised"]
    assert found[1] == expected[1]
    assert_same(found[0], expected[0])
    return *found, parsed
