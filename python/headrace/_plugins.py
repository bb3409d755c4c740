"""A user's source, functions and sinks as the native module calls them: bytes and capsules."""

from __future__ import annotations

import hashlib
import os
import pickle
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from . import _arrow
from ._connectors import Datasink, Datasource, WriteTask
from ._functions import Function
from ._peer import POLL_SECONDS, Failures, Peer
from ._peer import name_of as name_of
from ._pool import Pool
from ._ray_objects import RaySink
from ._steps import Step
from ._transforms.step import Transform
from ._worker import PATIENCE_SECONDS, Worker
from .errors import HeadraceError, UsageError

if TYPE_CHECKING:
    import pyarrow as pa

    from ._transforms.runtime import Run


def _identity(plugin: Datasource | Datasink) -> str:
    """One that does not identify itself must never be taken for an earlier one."""
    own = plugin.identify()
    text = repr((name_of(plugin), os.urandom(16) if own is None else own))
    return hashlib.sha256(text.encode()).hexdigest()


def reference(plugin: Datasource | Datasink, index: int) -> dict[str, object]:
    """How a job names the plug-in at `index` of its own."""
    place = {"location": f"python://{_identity(plugin)}"} if isinstance(plugin, Datasink) else {}
    return {"type": "python", "plugin": index, **place}


def check_resumable(plugins: tuple[Any, ...]) -> None:
    for plugin in plugins:
        if isinstance(plugin, Transform):  # its step holds a hash of its source and config
            continue
        if isinstance(plugin, Function):
            raise UsageError(
                f"a job that calls {plugin.name} cannot be resumed, "
                "as nothing tells whether a function is still the same"
            )
        if plugin.identify() is None:
            raise UsageError(
                f"a job with {name_of(plugin)} cannot be resumed; that takes a Datasource or "
                "Datasink of Headrace with an `identify` method"
            )


def start_runtimes(
    plugins: tuple[object, ...], *, on_ray: bool
) -> tuple[tuple[object, ...], list[Run]]:
    """Gives the plug-ins for one run of their job, and the runtimes that it must finish."""
    started, runs = list(plugins), []
    for index, plugin in enumerate(plugins):
        if isinstance(plugin, Transform) and plugin.setting is not None:
            from ._transforms.runtime import Run

            runs.append(Run(plugin, on_ray=on_ray))
            started[index] = runs[-1].transform
    return tuple(started), runs


@contextmanager
def bound(plugins: tuple[object, ...]) -> Iterator[tuple[object, ...]]:
    """Gives the plug-ins as the engine takes them, and raises what they raised under it."""
    failures = Failures()
    plugins, _runs = start_runtimes(plugins, on_ray=False)
    try:
        yield peers(plugins, failures)
    except HeadraceError as error:
        if type(error) is not HeadraceError or not failures:  # the engine's own came first
            raise
        context = failures[0].__context__
        try:
            raise failures[0]
        finally:
            failures[0].__context__ = context
    if failures and failures[0] is not failures.of_a_file:  # Ctrl-C, while a reader was closed
        raise failures[0]


def peers(plugins: tuple[object, ...], failures: Failures) -> tuple[Peer, ...]:
    return tuple(_peers(plugins, failures))


def _peers(plugins: tuple[object, ...], failures: Failures) -> Iterator[Peer]:
    gpus_taken = 0.0
    for plugin in plugins:
        if isinstance(plugin, Function | Pool):
            yield Step(plugin, failures, gpus_taken)
            if isinstance(plugin, Function):
                gpus_taken += plugin.compute.gpus * plugin.compute.least
        else:
            yield (_Source if isinstance(plugin, Datasource) else _Sink)(plugin, failures)


class _Source(Peer):
    def traits(self) -> list[str]:
        return ["repeatable"] if self.plugin.repeatable else []

    def plan(self, parallelism: int) -> list[bytes]:
        return [pickle.dumps(split) for split in self.plugin.plan(parallelism)]

    def identify(self) -> bytes:
        return _identity(self.plugin).encode()

    def open(self, split: bytes, batch_bytes: int) -> _Reader:
        return _Reader(self, pickle.loads(split), batch_bytes)


class _Reader(Peer):
    def __init__(self, source: _Source, split: object, batch_bytes: int) -> None:
        super().__init__(source.plugin, source.failures)

        def read(worker: Worker) -> None:
            blocks = source.plugin.read(split)
            try:
                for block in [blocks] if hasattr(blocks, "__arrow_c_stream__") else blocks:
                    for batch in _batches(source.plugin, block, batch_bytes):
                        worker.put(batch)
            finally:
                if hasattr(blocks, "close"):
                    blocks.close()

        self.worker = Worker(read)

    def poll(self) -> object:
        """The capsules of a batch, or else whether the split has ended."""
        if not self.worker.ready(POLL_SECONDS):
            return False
        if (batch := self.worker.take()) is not None:
            return batch.__arrow_c_array__()
        self.worker.result()
        return True

    def close(self) -> None:
        self.worker.stop(PATIENCE_SECONDS)


def _batches(source: object, block: Any, batch_bytes: int) -> Iterator[pa.RecordBatch]:
    import pyarrow as pa

    if (pandas := sys.modules.get("pandas")) and isinstance(block, pandas.DataFrame):
        named = any(name is not None for name in block.index.names)
        block = pa.Table.from_pandas(block, preserve_index=named).replace_schema_metadata()
    if not hasattr(block, "__arrow_c_stream__"):
        raise UsageError(
            f"{name_of(source)} yielded a {type(block).__qualname__}; "
            "yield an Arrow batch or table, or a data frame"
        )
    reader = pa.RecordBatchReader.from_stream(block)
    empty = True
    for batch in reader:
        step = max(len(batch) * batch_bytes // max(batch.nbytes, 1), 1)
        for start in range(0, len(batch), step):
            empty = False
            yield batch.slice(start, step)
    if empty:  # it still tells its columns
        yield pa.RecordBatch.from_pylist([], reader.schema)


class _Sink(Peer):
    plugin: Datasink

    def traits(self) -> list[str]:
        if self.plugin.widens and not self.plugin.staged:
            raise UsageError(f"{name_of(self.plugin)} widens, so it must be staged too")
        return [t for t in ("staged", "widens", "ordered", "local") if getattr(self.plugin, t)]

    def begin(self, run: str) -> bytes:
        return pickle.dumps(self.plugin.begin(run))

    def declines(self) -> bool:
        return isinstance(self.plugin, RaySink) and self.plugin.declines()

    def open(self, state: bytes, run: str, index: int, attempt: str, repeatable: int) -> _Writer:
        return _Writer(self, WriteTask(pickle.loads(state), run, index, attempt, bool(repeatable)))

    def commit(self, state: bytes, receipts: list[bytes], schema: object) -> None:
        loaded = [pickle.loads(receipt) for receipt in receipts]
        self.plugin.commit(pickle.loads(state), loaded, _arrow.import_schema(schema))

    def abort(self, state: bytes) -> None:
        try:
            if isinstance(self.plugin, RaySink):
                cause = self.failures[0] if self.failures else HeadraceError("the job failed")
                self.plugin.ray_object.on_write_failed(cause)
            else:
                self.plugin.abort(pickle.loads(state))
        except Exception as error:  # the cause of the abort is what the caller must get
            warnings.warn(f"{name_of(self.plugin)} could not abort: {error!r}", stacklevel=1)


class _Writer(Peer):
    def __init__(self, sink: _Sink, task: WriteTask) -> None:
        super().__init__(sink.plugin, sink.failures)
        self.worker = Worker(lambda batches: sink.plugin.write(iter(batches), task))

    def write(self, capsules: object) -> None:
        if not self.worker.put(_arrow.import_batch(capsules)):
            self.worker.result()
            raise self._unfinished()

    def finish(self) -> bytes:
        receipt = self.worker.result()
        if self.worker.waiting is not None:
            raise self._unfinished()
        return pickle.dumps(receipt)

    def close(self) -> None:
        self.worker.stop(None)

    def _unfinished(self) -> UsageError:
        return UsageError(f"{name_of(self.plugin)}.write returned early; it must take every batch")
