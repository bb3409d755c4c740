"""The workers of one function: threads that call it, or that each wait for a process that does.

The engine's threads only hand batches over. So they stay free to stop on Ctrl-C, and an instance
lives on one thread from its constructor on.
"""

from __future__ import annotations

import inspect
import signal
import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from . import _worker
from ._compute import cores
from ._functions import Apply, Function, Note, Request

if TYPE_CHECKING:
    import pyarrow as pa

    from ._process import Process

WAITING_BATCHES = 2
"""How far a generator runs ahead of whoever takes its batches."""


class Call:
    """One batch on its way to a worker, and the batches on their way back."""

    def __init__(self, batch: pa.RecordBatch | Request, caller: object) -> None:
        self.batch = batch
        self.caller = caller
        self.results: deque[pa.RecordBatch | Note] = deque()
        self.error: BaseException | None = None
        self.done = self.dropped = False


class Pool:
    """Starts no worker before the first call, and none after `stop`."""

    def __init__(self, function: Function, gpus_taken: float = 0, in_process: bool = False) -> None:
        self.name = function.name
        self.function = function
        self._gpus_taken = gpus_taken
        self._processes: list[Process] = []
        self._threads: list[threading.Thread] = []
        self._queue: deque[Call] = deque()
        self._changed = threading.Condition()
        self._busy = 0
        self._stopped = False
        self._spawns = 0 if in_process else function.processes()
        self._most = self._spawns or (cores() if _runs_on_threads(function) else 1)
        self._least = min(function.compute.least, self._most)
        self.ahead = 2 * self._spawns
        """How many calls a caller should leave unanswered, to keep every worker busy."""
        _worker.stop_at_exit(self)

    def submit(self, batch: pa.RecordBatch | Request, caller: object) -> Call:
        call = Call(batch, caller)
        with self._changed:
            self._queue.append(call)
            needed = max(min(self._busy + len(self._queue), self._most), self._least)
            while len(self._threads) < needed and not self._stopped:
                thread = threading.Thread(
                    target=self._work, args=[len(self._threads)], name="headrace", daemon=True
                )
                thread.start()
                self._threads.append(thread)
            self._changed.notify_all()
        return call

    def take(self, call: Call, timeout: float) -> pa.RecordBatch | Note | bool:
        """The call's next batch, or else whether it has ended."""
        with self._changed:
            self._changed.wait_for(lambda: call.results or call.done, timeout)
            if call.results:
                self._changed.notify_all()
                return call.results.popleft()
        if call.error is not None:
            raise call.error
        return call.done

    def drop(self, calls: deque[Call]) -> None:
        with self._changed:
            for call in calls:
                call.dropped = True
            self._changed.notify_all()

    def stop(self, timeout: float) -> None:
        """A thread that is still in the user's function after `timeout` is left to finish it."""
        deadline = time.monotonic() + timeout
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        for process in self._processes:
            process.interrupt()
        for thread in self._threads:
            if thread.ident != threading.get_ident():  # the garbage collector runs anywhere
                thread.join(max(deadline - time.monotonic(), 0))
        for process in self._processes:
            process.kill()

    def _work(self, index: int) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, ())  # a child would inherit the engine's
        process: Process | None = None
        apply: Apply | None = None
        failure: BaseException | None = None
        try:
            if self._spawns:
                process = self._spawn(index)
                apply = process.apply
            else:
                apply = self.function.start(lambda: not self._stopped)
        except BaseException as error:
            failure = error
        while call := self._next_call():
            try:
                if apply is None:
                    call.error = failure
                elif not call.dropped:
                    if process is not None and process.died:  # the job went on with other files
                        process.close()
                        process = self._spawn(index)
                        apply = process.apply
                    self._deliver(call, apply(call.batch), must_drain=process is not None)
            except BaseException as error:
                call.error = error
            with self._changed:
                call.done = True
                self._busy -= 1
                self._changed.notify_all()
        if process is not None:
            process.close()

    def _spawn(self, index: int) -> Process:
        from ._process import Process

        process = Process(self.function, self.function.compute.environment(index, self._gpus_taken))
        self._processes.append(process)
        if self._stopped:
            process.interrupt()
        return process

    def _next_call(self) -> Call | None:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._stopped)
            if self._stopped:
                return None
            self._busy += 1
            return self._queue.popleft()

    def _deliver(self, call: Call, tables: Iterator[pa.Table | Note], must_drain: bool) -> None:
        def may_go_on() -> bool:
            # Its caller may be waiting for another, whose call is queued for this very worker.
            others = any(queued.caller is not call.caller for queued in self._queue)
            return len(call.results) < WAITING_BATCHES or others or call.dropped or self._stopped

        for table in tables:
            with self._changed:
                call.results.extend([table] if isinstance(table, Note) else _batches_of(table))
                self._changed.notify_all()
                self._changed.wait_for(may_go_on)
            if call.dropped or self._stopped:
                call.results.clear()
                if not must_drain or self._stopped:
                    return


def _runs_on_threads(function: Function) -> bool:
    """Only a plain function over batches, which mostly runs without the GIL, gains from several."""
    plain = inspect.isfunction(function.fn) or inspect.isbuiltin(function.fn)
    return plain and not function.by_rows and function.compute.most is None


def _batches_of(table: pa.Table) -> list[pa.RecordBatch]:
    import pyarrow as pa

    if table.num_rows and not table.num_columns:
        return [pa.record_batch([pa.nulls(table.num_rows)], ["rows"]).select([])]
    return table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
