"""A thread for one call of a user's `read` or `write`.

The engine asks for one batch at a time, and under a stream from whichever thread pulls it. A user's
code wants a plain loop, and one thread for its connections.
"""

from __future__ import annotations

import atexit
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Protocol

from . import _core
from .errors import HeadraceError

if TYPE_CHECKING:
    import pyarrow as pa

PATIENCE_SECONDS = 1.0
"""How long a stopped `read` or function is waited for."""


class WorkerDiedError(HeadraceError):
    """A worker process ended in the middle of a call."""


class Stoppable(Protocol):
    def stop(self, timeout: float) -> None: ...


_workers: weakref.WeakSet[Stoppable] = weakref.WeakSet()


def stop_at_exit(worker: Stoppable) -> None:
    _workers.add(worker)


class Worker:
    """Runs `body`, with room for one batch on its way to or from it."""

    def __init__(self, body: Callable[[Worker], object]) -> None:
        self.waiting: pa.RecordBatch | None = None
        self._ended = self._stopped = False
        self._result: object = None
        self._error: BaseException | None = None
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, args=[body], name="headrace", daemon=True)
        self._thread.start()
        stop_at_exit(self)

    def put(self, batch: pa.RecordBatch) -> bool:
        """False if the other side has ended."""
        with self._changed:
            self._wait(lambda: self.waiting is None)
            if self._ended:
                return False
            self.waiting = batch
            self._changed.notify_all()
            return True

    def ready(self, timeout: float) -> bool:
        """Whether `take` would return at once."""
        with self._changed:
            return self._wait(lambda: self.waiting is not None, timeout)

    def take(self) -> pa.RecordBatch | None:
        """None after the last batch."""
        with self._changed:
            self._wait(lambda: self.waiting is not None)
            batch, self.waiting = self.waiting, None
            self._changed.notify_all()
            return batch

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        while (batch := self.take()) is not None:
            yield batch

    def result(self) -> object:
        """Ends the batches, and returns or raises what the body did."""
        self._end()
        self._thread.join()
        if self._error is not None:
            raise self._error
        return self._result

    def stop(self, timeout: float | None) -> None:
        """Makes the body's next `put` or `take` raise, and waits for it to end."""
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        if self._thread is not threading.current_thread():  # the garbage collector runs anywhere
            self._thread.join(timeout)

    def _wait(self, until: Callable[[], bool], timeout: float | None = None) -> bool:
        came = self._changed.wait_for(lambda: until() or self._ended or self._stopped, timeout)
        if self._stopped:
            raise HeadraceError("the job has stopped")
        return came

    def _end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _run(self, body: Callable[[Worker], object]) -> None:
        try:
            self._result = body(self)
        except BaseException as error:
            self._error = error
        self._end()


@atexit.register
def _stop_all() -> None:
    _core.end_callbacks()
    deadline = time.monotonic() + PATIENCE_SECONDS
    for worker in list(_workers):
        worker.stop(max(deadline - time.monotonic(), 0))
