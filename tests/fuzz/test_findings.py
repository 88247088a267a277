"""What long runs of the fuzzer have found, each cut down to a small input."""

import json
import struct
import zlib

import numpy as np
import pytest

import tfrio
from tests.fuzz.mutations import message_of
from tests.fuzz.payloads import png, read_skipping
from tests.support import example
from tfrio import proto


def test_the_last_key_of_an_entry_counts():
    value = (0x12, proto.Feature(int64_list={"value": [7]}).SerializeToString())
    entry = message_of([(0x0A, b"its"), value, (0x0A, b"ids")])
    payload = message_of([(0x0A, message_of([(0x0A, entry)]))])
    found, _ = read_skipping([payload] * 8, {"ids": tfrio.Array("int64", optional=True)})
    assert found == [{"ids": 7}] * 8


def test_a_feature_lists_name_does_not_depend_on_the_records_beside_it():
    message = proto.SequenceExample()
    message.feature_lists.feature_list["steps"].feature.add().int64_list.value.append(2)
    found, _ = read_skipping([example(steps=[1]), message.SerializeToString()], None)
    assert [list(names) for names in found] == [["steps"], ["steps"]]


@pytest.mark.parametrize("height", [4, 2**25])
def test_a_png_with_too_few_rows_is_not_filled_with_black(height):
    head = struct.pack(">II5B", 2, height, 8, 0, 0, 0, 0)
    image = png((b"IHDR", head), (b"IDAT", zlib.compress(b"\x00\x05\x06")))
    assert read_skipping([example(x=[image])], {"x": tfrio.Image()})[1] == [0]


@pytest.mark.parametrize("change", ["count", "mark", "entry"])
def test_false_figures_in_a_manifest_are_not_believed(path, change):
    tfrio.write(path, {"id": np.arange(400)}, shards=2)
    manifest = path.with_name(f"_{path.name}.json")
    document = json.loads(manifest.read_text())
    first = document["files"][0]
    if change == "count":
        first["records"] -= 1
    elif change == "mark":
        first["marks"][2][0] += 1
    else:
        document["files"].remove(first)
    manifest.write_text(json.dumps(document))
    with pytest.raises(tfrio.FormatError, match="checksum; manifest=False"):
        tfrio.open(path)
