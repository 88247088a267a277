"""A hook around every operation that a write makes on the file system."""

import os
from contextlib import ExitStack, contextmanager
from unittest import mock

from tfrio._storage import local

CHANGES = [
    (local.LocalStore, "create"),
    (local._LocalSink, "write"),
    (local._LocalSink, "close"),
    (os, "fsync"),
    (os, "link"),
    (os, "replace"),
    (os, "unlink"),
]
LOOKS = [(local.LocalStore, "info"), (local.LocalStore, "names"), (local.LocalStore, "open")]


@contextmanager
def hooked(hook, operations=CHANGES):
    """Call `hook(name, arguments, is_done)` before and after each operation. Nothing is synced."""

    def wrap(name, operation):
        def wrapped(*arguments, **keywords):
            if str(arguments[-1]).endswith(".lock"):  # tests/records/test_concurrency.py covers it
                return operation(*arguments, **keywords)
            hook(name, arguments, False)
            result = None if name == "fsync" else operation(*arguments, **keywords)
            try:
                hook(name, arguments, True)
            except BaseException:
                del result  # or the traceback would keep a new file open, as no real call's does
                raise
            return result

        return wrapped

    with ExitStack() as stack:
        for owner, name in operations:
            stack.enter_context(mock.patch.object(owner, name, wrap(name, getattr(owner, name))))
        yield


class AtStep:
    """A hook that acts at one call of it, counted from 0."""

    def __init__(self, step, act):
        self.steps_left = step
        self._act = act

    def __call__(self, name, arguments, is_done):
        self.steps_left -= 1
        if self.steps_left == -1:
            self._act()

    @property
    def has_acted(self):
        return self.steps_left < 0
