"""Memory is used again, but never while anything can still see it."""

import numpy as np
import pytest

import tfrio
from tests.support import peak_of
from tfrio._wire.ranges import PADDING, windows
from tfrio._wire.spares import Spares

SIZE = 2 << 20
HOLDERS = {
    "itself": lambda buffer: buffer,
    "a view of a view": lambda buffer: buffer[8:].view("<u4")[2:10],
    "windows": lambda buffer: windows(buffer, "<u8"),
    "a memoryview": lambda buffer: buffer.data[:10],
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_memory_is_used_again_only_once_nothing_holds_it(holder):
    spares = Spares()
    buffer = spares.new_buffer(SIZE)
    assert len(buffer) == SIZE + PADDING and buffer.flags.writeable
    buffer[:] = 7
    address, held = buffer.ctypes.data, HOLDERS[holder](buffer)
    del buffer
    other = spares.new_buffer(SIZE)
    assert other.ctypes.data != address
    del held
    again = spares.new_buffer(SIZE - 100)
    assert again.ctypes.data == address and (again == 7).all()


def test_a_spare_that_is_too_small_is_freed_before_a_larger_one_is_made():
    spares = Spares()

    def grow():
        spares.new_buffer(SIZE)
        spares.new_buffer(2 * SIZE)

    assert 2 * SIZE < peak_of(grow) < 3 * SIZE


def test_a_row_of_an_earlier_batch_of_images_stays_valid(path):
    images = np.broadcast_to(np.arange(40, dtype=np.uint8)[:, None, None, None], (40, 400, 400, 3))
    tfrio.write(path, {"image": images}, {"image": tfrio.Image((400, 400, 3))})
    kept = [batch["image"][1] for batch in tfrio.open(path).batches(4)]
    assert np.array_equal(kept, images[1::4])
