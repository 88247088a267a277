"""An ordered `map` on worker processes, in bounded memory.

Each worker has a socket of its own, so one that is killed is seen as the end of its stream. The
standard pools share one, and wait for ever on a worker that dies part-way through a result.
"""

from __future__ import annotations

import multiprocessing
import pickle
import signal
import socket
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tfrio._warnings import warn
from tfrio.errors import Error, UsageError

T = TypeVar("T")
R = TypeVar("R")

_AHEAD = 3  # results for each worker that may wait behind a slow one
_FORKED = getattr(multiprocessing.context, "ForkProcess", ())
_PATIENCE = 8.0  # seconds between looks at workers that have not answered
_HUNG_UP = (EOFError, ConnectionError, pickle.UnpicklingError)  # the last: cut inside a message


class WorkerError(Error, RuntimeError):
    """A worker died, or raised something that cannot be sent to another process."""


@contextmanager
def worker_pool(
    job: Callable[[T], R], workers: int
) -> Iterator[Callable[[Iterable[T]], Iterator[R]]]:
    """Give a function that maps `job` over items. No worker outlives the `with`."""
    if workers == 1:
        yield partial(map, job)
        return
    context = _choose_context(job)
    processes: dict[socket.socket, Any] = {}
    try:
        for _ in range(workers):
            ours, theirs = socket.socketpair()
            inherited = [*processes, ours] if context.get_start_method() == "fork" else []
            process = context.Process(target=_serve, args=(job, theirs, inherited))
            with theirs:
                process.start()
            processes[ours] = process
        for connection, process in processes.items():
            _await_start(connection, process)
        yield partial(_map_in_order, processes)
    except BaseException:
        for process in processes.values():
            process.kill()
        raise
    finally:
        for connection, process in processes.items():
            connection.close()
            process.join()


def _choose_context(job: object) -> Any:
    """Fork where that is safe, since lambdas and closures cannot be pickled."""
    if sys.platform == "linux" and multiprocessing.get_start_method(allow_none=True) != "spawn":
        return multiprocessing.get_context("fork")
    try:
        pickle.dumps(job)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise UsageError(
            f"workers are spawned here, so fn must pickle ({error}): define it at the top level "
            "of a module, or pass workers=1"
        ) from error
    return multiprocessing.get_context("spawn")


def _await_start(connection: socket.socket, process: Any) -> None:
    """On Windows, a worker that dies before it has its socket never closes it."""
    if connection not in wait([connection, process.sentinel]) or not connection.recv(1):
        raise WorkerError(
            "a worker died as it started. Where workers are spawned, a script must call transform "
            'under `if __name__ == "__main__":`, or pass workers=1'
        )


def _serve(
    job: Callable[[Any], Any], connection: socket.socket, inherited: list[socket.socket]
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent is told too, and ends us
    for other in inherited:  # or a worker would never see its parent go
        other.close()
    np.random.seed()  # or forked workers would all draw the same numbers
    if "torch" in sys.modules:  # its pool of threads does not survive a fork
        sys.modules["torch"].set_num_threads(1)
    with suppress(*_HUNG_UP):
        connection.sendall(b".")
        while True:
            item = _receive(connection)
            try:
                result = job(item)
            except BaseException as error:
                _send(connection, (None, _make_sendable(error)))
            else:
                _send(connection, (result, None))


def _send(connection: socket.socket, message: object) -> None:
    """Protocol 5 moves arrays straight between their memory and the socket."""
    with connection.makefile("wb") as stream:
        pickle.dump(message, stream, protocol=5)


def _receive(connection: socket.socket) -> Any:
    """Only one message is ever on its way, so reading ahead loses nothing."""
    with connection.makefile("rb") as stream:
        return pickle.load(stream)


def _make_sendable(error: BaseException) -> BaseException:
    """Return a copy of the error, with its traceback as a note."""
    told = "".join(traceback.format_exception(error))
    try:
        copy: BaseException = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = WorkerError(f"{type(error).__name__}: {error}")
    if not isinstance(error, Exception):  # SystemExit would look like success
        copy = WorkerError(f"a worker was stopped by {error!r}")
    copy.__notes__ = [f"In the worker:\n{told.rstrip()}"]
    return copy


def _map_in_order(processes: dict[socket.socket, Any], items: Iterable[Any]) -> Iterator[Any]:
    """A worker is sent an item only when it is idle, so that neither side can block the other."""
    numbered = enumerate(items)
    coming = next(numbered, None)
    idle = list(processes)
    busy: dict[Any, int] = {}
    done: dict[int, Any] = {}
    turn = 0
    while coming or busy or done:
        while idle and coming and coming[0] < turn + _AHEAD * len(processes):
            connection = idle.pop()
            with _report_death(processes[connection]):
                _send(connection, coming[1])
            busy[connection] = coming[0]
            coming = next(numbered, None)
        if turn in done:
            yield done.pop(turn)
            turn += 1
            continue
        ready: Any
        for ready in _await_results({connection: processes[connection] for connection in busy}):
            with _report_death(processes[ready]):
                done[busy.pop(ready)], error = _receive(ready)
            if error is not None:
                raise error
            idle.append(ready)


def _await_results(busy: dict[Any, Any]) -> list[Any]:
    """Wait for results. Say so if forked workers stand still, as they do on a lost thread pool."""
    used = None
    while True:
        ready = wait(list(busy), _PATIENCE)
        if ready:
            return ready
        forked = [process for process in busy.values() if isinstance(process, _FORKED)]
        before, used = used, [_read_processor_time(process.pid) for process in forked]
        if forked and used == before:
            warn(
                "the workers are waiting and doing no work. If fn uses a library that starts "
                "threads, such as TensorFlow, JAX or polars, it may hang in a forked process: pass "
                'workers=1, or call multiprocessing.set_start_method("spawn") first'
            )
            return wait(list(busy))


def _read_processor_time(pid: int) -> list[str]:
    """Return the user and system time of a process. Only Linux forks, so /proc can tell."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]


@contextmanager
def _report_death(process: Any) -> Iterator[None]:
    try:
        yield
    except _HUNG_UP:
        process.join(timeout=5)
        code = process.exitcode or 0
        cause = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        if code == -9:
            cause += "; if memory ran out, use a smaller batch_size or fewer workers"
        raise WorkerError(f"a worker {cause}") from None
