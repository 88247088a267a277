"""Serialised records that are written under a schema, one at a time and a block at a time."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import example
from tfrio import Array, Error, Text
from tfrio._example.encode.encoder import Encoder
from tfrio._example.parse import records_parsed
from tfrio._wire.block import Block

SCHEMA = {"id": Array("uint8"), "name": Text(optional=True)}
RECORDS = [
    example(id=[1]),
    example(id=[2], name=[b"a"]),
    example(id=[3], extra=[1, 2]),
    example(id=[4], extra=[0.5]),
    example(id=[5], other=[b"b"], extra=[3]),
    example(id=[256]),
    example(name=[b"a"]),
    b"\xff",
]


def outcome_of(admit):
    encoder, message = Encoder(SCHEMA, {}, 1), None
    try:
        admit(encoder)
    except Error as error:
        message = str(error)
    return encoder.count, encoder.schema, message


@given(st.lists(st.sampled_from(RECORDS[:3] * 5 + RECORDS), min_size=1, max_size=12))
def test_every_way_accepts_and_refuses_the_same_records(payloads):
    spans = Block.of(payloads).payloads
    expected = outcome_of(lambda e: [e.admit_all(spans[n : n + 1]) for n in range(len(spans))])
    assert outcome_of(lambda e: e.admit_all(spans)) == expected
    assert outcome_of(lambda e: [e.admit(payload) for payload in payloads]) == expected


def test_the_first_misfit_of_a_block_is_named():
    encoder = Encoder(SCHEMA, {}, 1)
    with pytest.raises(Error, match="record 20: feature 'id': 256 does not fit uint8"):
        encoder.admit_all(Block.of([*RECORDS[:2] * 10, *RECORDS[5:]]).payloads)
    assert encoder.count == 20


def test_an_ordinary_record_is_not_parsed_as_a_block():
    encoder, before = Encoder(SCHEMA, {}, 1), records_parsed.total()
    assert encoder.admit(RECORDS[1])
    assert records_parsed.total() == before
