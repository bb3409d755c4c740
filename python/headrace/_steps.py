"""A user's function or transform as the native module calls it."""

from __future__ import annotations

import threading
from collections import deque
from typing import TYPE_CHECKING

from . import _arrow
from ._functions import Function, Note, Request
from ._peer import POLL_SECONDS, Failures, Peer, line_of, own_line_of
from ._pool import Call, Pool
from ._transforms.step import Transform
from ._worker import PATIENCE_SECONDS, WorkerDiedError

if TYPE_CHECKING:
    import pyarrow as pa


class Step(Peer):
    """Its plug-in is a function, or the pool of one that outlives the job."""

    def __init__(self, plugin: Function | Pool, failures: Failures, gpus_taken: float) -> None:
        super().__init__(plugin, failures)
        self.gpus_taken = gpus_taken
        self.pool = plugin if isinstance(plugin, Pool) else None
        self.function = plugin.function if isinstance(plugin, Pool) else plugin
        self.lock = threading.Lock()

    def traits(self) -> list[str]:
        return self.function.traits() if isinstance(self.function, Transform) else []

    def open(self, table_bytes: int) -> _Calls:
        with self.lock:
            self.pool = self.pool or Pool(self.function, self.gpus_taken)
        if isinstance(self.function, Transform):
            return _Tables(self, self.pool, self.function.sequential, table_bytes)
        return _Calls(self, self.pool)

    def close(self) -> None:
        if self.pool is not None and self.pool is not self.plugin:
            pool, self.pool = self.pool, None
            pool.stop(PATIENCE_SECONDS)


class _Calls(Peer):
    """One run of batches through a function. They come back in the order that they went."""

    def __init__(self, step: Step, pool: Pool) -> None:
        super().__init__(step.plugin, step.failures)
        self.pool = pool
        self.pending: deque[Call] = deque()
        self.ahead = pool.ahead

    def apply(self, capsules: object, file: bytes | None) -> None:
        self.pending.append(self.pool.submit(_arrow.import_batch(capsules), self))

    def flush(self) -> None:
        self.ahead = 0

    def poll(self) -> object:
        """The capsules of a batch, a note, or else whether it is time for the next input."""
        while self.pending:
            must_wait = len(self.pending) > self.ahead
            answer = self.pool.take(self.pending[0], POLL_SECONDS if must_wait else 0)
            if answer is False:
                return not must_wait
            if isinstance(answer, Note):
                return answer
            if answer is not True:
                return answer.__arrow_c_array__()
            self.pending.popleft()
        return True

    def keep(self, error: BaseException) -> str:
        self.ends_job = not isinstance(error, Exception)
        self.failures.add_of_step(error, ends_job=self.ends_job)
        return line_of(self.pool.name, error)

    def close(self) -> None:
        self.pool.drop(self.pending)


class _Tables(_Calls):
    """One run of files through a transform. Rows that have no file go `table_bytes` at a time."""

    def __init__(self, step: Step, pool: Pool, sequential: bool, table_bytes: int) -> None:
        super().__init__(step, pool)
        self.ahead = 0
        self.sequential = sequential
        self.room = self.table_bytes = table_bytes
        self.held: list[pa.RecordBatch] = []
        self.file: str | None = None
        self.first = True
        self.notes: dict[str, object] = {}

    def _request(self, method: str, argument: object = None, table: pa.Table | None = None) -> None:
        self.pending.append(self.pool.submit(Request(method, argument, table, self.first), self))
        self.first = False

    def apply(self, capsules: object, file: bytes | None) -> None:
        batch = _arrow.import_batch(capsules)
        if self.held and (self.room <= 0 or not batch.schema.equals(self.held[0].schema)):
            self.end_table()
        self.held.append(batch)
        self.file = file.decode(errors="surrogateescape") if file else None
        self.room -= 0 if file else batch.nbytes

    def end_table(self) -> None:
        import pyarrow as pa

        if self.held:
            held, self.held, self.room = self.held, [], self.table_bytes
            self._request("transform", self.file, pa.Table.from_batches(held))

    def flush(self) -> None:
        self.end_table()
        if self.sequential:
            self._request("flush")

    def save(self) -> None:
        self._request("save")

    def saved(self) -> object:
        return self.notes.pop("saved", b"")

    def restore(self, state: bytes) -> None:
        self._request("restore", state)

    def poll(self) -> object:
        """Also None for the end of a table, and text for statistics."""
        match answer := super().poll():
            case Note("end_table" | "stats", value):
                return value
            case Note(kind, value):
                self.notes[kind] = value
                return False
        return answer

    def keep(self, error: BaseException) -> str:
        """Forgets the file that failed, so that a sequential step can go on with the next."""
        match self.notes.pop("failure", None):
            case (str(line), bool(ends_job)):
                error.add_note(f"{self.file}: {line}" if self.file else line)
            case _:
                line = own_line_of(self.pool.name, error)
                ends_job = self.sequential or not isinstance(error, WorkerDiedError)
        self.ends_job = ends_job
        self.failures.add_of_step(error, ends_job=ends_job)
        self.close()
        self.pending.clear()
        self.held.clear()
        return f"{self.file}: {line}" if ends_job and self.file else line
