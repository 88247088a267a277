import pickle

import pytest

from tfrio.proto import Event, Example, ExampleListWithContext, Feature

EXAMPLE = Example(features={"feature": {"a": Feature(int64_list={"value": [7]})}})
EXAMPLE_BYTES = b"\x0a\x0c\x0a\x0a\x0a\x01a\x12\x05\x1a\x03\x0a\x01\x07"
MESSAGES = [
    (
        ExampleListWithContext(examples=[EXAMPLE], context=EXAMPLE),
        b"\x0a\x0e" + EXAMPLE_BYTES + b"\x12\x0e" + EXAMPLE_BYTES,
    ),
    (
        Event(step=3, summary={"value": [{"tag": "a", "simple_value": 2}]}),
        b"\x10\x03\x2a\x0a\x0a\x08\x0a\x01a\x15\x00\x00\x00\x40",
    ),
]


@pytest.mark.parametrize(("message", "payload"), MESSAGES, ids=["list", "event"])
def test_a_message_has_tensorflows_numbers_and_pickles(message, payload):
    assert message.SerializeToString() == payload
    assert pickle.loads(pickle.dumps(message)) == message
    assert pickle.loads(pickle.dumps(type(message))) is type(message)


def test_an_event_keeps_the_fields_that_are_not_declared():
    graph = b"\x22\x03abc"
    assert Event.FromString(graph).SerializeToString() == graph
