"""Work on other threads keeps its order, even while the interpreter is shutting down."""

import time

import pytest

from tfrio._threads import Workers, ahead, share_out


@pytest.mark.parametrize("last_on_a_thread", [0, 1, 2, 9])
def test_items_made_ahead_come_before_the_error_that_follows_them(last_on_a_thread, monkeypatch):
    found = []
    monkeypatch.setattr(
        Workers, "is_available", staticmethod(lambda: len(found) <= last_on_a_thread)
    )

    def make():
        for item in range(5):
            time.sleep(0.01)
            yield item
        raise KeyError

    with pytest.raises(KeyError):
        found.extend(ahead(make()))
    assert found == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("threads", [1, 4])
def test_shared_work_does_each_item_once_and_raises_what_any_raises(threads):
    done = []
    share_out(done.append, range(100), threads)
    assert sorted(done) == list(range(100))
    with pytest.raises(ZeroDivisionError):
        share_out(lambda item: 1 / (item - 57), range(100), threads)
