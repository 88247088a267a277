"""Every image of the corpus decodes alike with and without the decoders of `fast`."""

import json

import tfrio
from tests.extras.fast.images import both_ways
from tfrio.proto import SequenceExample


def images_in(path):
    for payload in tfrio.open(path).records():
        message = SequenceExample.FromString(payload)  # an Example parses as a context
        steps = [step for f in message.feature_lists.feature_list.values() for step in f.feature]
        for feature in [*message.context.feature.values(), *steps]:
            yield from (
                v for v in feature.bytes_list.value if v.startswith((b"\x89PNG", b"\xff\xd8"))
            )


def test_every_image(corpus):
    entries = json.loads((corpus / "files.json").read_text(encoding="utf-8"))
    taken = 0
    for entry in entries:
        if entry["kind"] != "other":
            for file in images_in(corpus / entry["name"]):
                for channels in (None, 1):
                    fast, plain, was_fast = both_ways(file, channels)
                    assert fast == plain, entry["name"]
                    taken += was_fast
    assert taken > 100
