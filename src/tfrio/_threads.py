"""Running work on other threads. Results keep their order, and errors reach the caller."""

from __future__ import annotations

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

T = TypeVar("T")
R = TypeVar("R")

_END: Any = object()


def has_gil() -> bool:
    """Return whether only one thread runs Python at a time, as on all but free-threaded builds."""
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def default_threads() -> int:
    """One for each core that this process may use, up to 8."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 8)


class Workers:
    """A thread pool. Once the interpreter is shutting down, jobs run in the caller instead."""

    _is_finalizing = staticmethod(sys.is_finalizing)  # at exit, even `sys` may be None here

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._pool: ThreadPoolExecutor | None = None
        self._process = os.getpid()

    @staticmethod
    def is_available() -> bool:
        """False once the interpreter is shutting down, when no thread can be started."""
        return threading.main_thread().is_alive()

    def submit(self, job: Callable[..., R], *arguments: Any) -> Future[R]:
        from concurrent import futures

        if self.is_available():
            self._pool = self._pool or futures.ThreadPoolExecutor(self._threads, "tfrio")
            return self._pool.submit(job, *arguments)
        if self._pool:
            self._pool.shutdown()  # so that the earlier jobs end first
        done: Future[R] = futures.Future()
        try:
            done.set_result(job(*arguments))
        except Exception as error:  # it must come after the earlier jobs' results
            done.set_exception(error)
        return done

    def close(self) -> None:
        """Drop the jobs that have not started. The threads end by themselves."""
        if self._is_finalizing():  # the threads have ended, and the pool's module may be gone
            return
        # A forked child has none of the threads, and a lock that one of them held stays locked.
        if self._pool and self._process == os.getpid():
            self._pool.shutdown(wait=False, cancel_futures=True)


def ahead(items: Generator[T, None, None]) -> Generator[T, None, None]:
    """Make the next item on a thread while the caller works on this one.

    The first item is made in the caller, so a short read starts no thread.
    """
    item = next(items, _END)
    if item is _END:
        return
    yield item
    with closing(Workers(1)) as worker:
        coming = worker.submit(next, items, _END)
        while True:
            # Asked for before the wait, so that the thread goes straight on and need not be woken.
            following = worker.submit(next, items, _END)
            item = coming.result()
            if item is _END:
                return
            coming = following
            yield item


def share_out(job: Callable[[T], None], items: Iterable[T], threads: int) -> None:
    """Call `job` on every item. Each thread, the caller too, takes the next when it is free."""
    remaining = deque(items)

    def work() -> None:
        while True:
            try:
                item = remaining.popleft()
            except IndexError:
                return
            job(item)

    with closing(Workers(threads)) as workers:
        others = [workers.submit(work) for _ in range(min(threads, len(remaining)) - 1)]
        try:
            work()
        finally:
            remaining.clear()
        for other in others:
            other.result()


def map_ahead(
    job: Callable[[T], R], items: Iterable[T], threads: int, one_at_a_time: bool = False
) -> Generator[R, None, None]:
    """`map` on threads, with one job queued beyond those that run.

    If `items` fails, the results of the items before it still come first.

    Args:
        one_at_a_time: For jobs that use the threads themselves. They still run beside the caller.
    """
    if threads == 1:
        yield from map(job, items)
        return
    threads = 1 if one_at_a_time else threads
    running: deque[Future[R]] = deque()
    source = iter(items)
    with closing(Workers(threads)) as workers:
        while True:
            try:
                item = next(source, _END)
            except Exception:
                while running:
                    yield running.popleft().result()
                raise
            if item is _END:
                break
            running.append(workers.submit(job, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
