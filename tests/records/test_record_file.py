"""A `RecordFile` that is abandoned while its thread is writing."""

from concurrent.futures import Future
from unittest import mock

import numpy as np

from tfrio._records.record_file import RecordFile
from tfrio._threads import Workers
from tfrio._wire.block import BLOCK_BYTES


def test_no_block_is_written_after_one_that_was_cancelled():
    writes, pending_at_cancel = [Future() for _ in range(3)], []
    for number, write in enumerate(writes):
        later = writes[number + 1 :]
        write.add_done_callback(
            lambda _, later=later: pending_at_cancel.extend(w for w in later if not w.done())
        )
    file = RecordFile(sink := mock.Mock(), None, threaded=True, tally=mock.Mock())
    with mock.patch.object(Workers, "submit", side_effect=writes):
        for _ in writes:
            file.write(mock.Mock(content=np.zeros(BLOCK_BYTES, np.uint8)))
    file.abandon()
    assert all(write.cancelled() for write in writes)
    assert not pending_at_cancel
    sink.abandon.assert_called_once()
