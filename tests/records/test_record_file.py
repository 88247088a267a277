"""A file that is abandoned while its thread is writing holds the first blocks, and no others."""

import io
import threading

import pytest

from tests.support import framed
from tfrio._records.record_file import RecordFile
from tfrio._storage.objects import ObjectSink
from tfrio._wire.block import BLOCK_BYTES, Frames
from tfrio._wire.ranges import Spans

PAYLOADS = [bytes([number]) * (BLOCK_BYTES // 8) for number in range(3)]


class SlowFile(io.BytesIO):
    """Its write of one block takes until `may_go_on` is set."""

    def __init__(self, slow_block):
        super().__init__()
        self._slow_at = len(framed(*PAYLOADS[:slow_block]))
        self.is_waiting, self.may_go_on = threading.Event(), threading.Event()

    def write(self, content):
        if self.tell() == self._slow_at:
            self.is_waiting.set()
            self.may_go_on.wait(60)
        return super().write(content)


@pytest.mark.parametrize("slow_block", [0, 1, 2])
def test_abandoning_waits_for_the_block_under_way_and_leaves_no_gap(slow_block):
    target = SlowFile(slow_block)
    file = RecordFile(ObjectSink(target), None, threaded=True)
    for payload in PAYLOADS:
        file.write(Frames.around(Spans.of([payload])))
    assert target.is_waiting.wait(60)
    threading.Timer(0.05, target.may_go_on.set).start()
    file.abandon()
    beginnings = [framed(*PAYLOADS[:count]) for count in range(slow_block + 1, 4)]
    assert target.getvalue() in beginnings
