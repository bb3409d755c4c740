"""Any Headrace sink as a Ray Datasink."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Unpack

import pyarrow as pa
import ray.data
from ray.data.block import Block, BlockAccessor

from .. import _core, _plugins
from .._connectors import Datasink as OwnSink
from .._job import Job, JobOptions, Summary, given
from .._ray_runner import Shipment
from .._sinks import Sink


@dataclass(frozen=True)
class _Begun:
    """What only the driver holds, from the start of a write to its end."""

    write: object
    call: ExitStack


class Datasink(ray.data.Datasink):
    """Begins and commits `sink` on the driver, and writes to it from Ray's tasks.

    `result` is the summary of the last write that was committed.
    """

    def __init__(self, sink: Sink | OwnSink, **options: Unpack[JobOptions]) -> None:
        if isinstance(sink, Sink):
            self._job = Job(options={**options, **sink.job_options, **given({"key": sink.key})})
            self._sink = given(sink.options)
        else:
            self._job = Job(options=options, plugins=(sink,))
            self._sink = _plugins.reference(sink, 0)
        self._begun: _Begun | None = None
        self.result: Summary | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_begun": None}

    def on_write_start(self, schema: pa.Schema | None = None) -> None:
        """Ray's `schema` may be that of an earlier operator, so each task brings its own."""
        self._abort()
        self.result = None
        with ExitStack() as stack:
            call = stack.enter_context(self._job.call([self._sink]))
            exported, _ = _core.export(*call)
            (write, self._order), _ = _core.begin(*call)
            self._shipment = Shipment(self._job, exported)  # a user's sink, as `begin` left it
            self._begun = _Begun(write, stack.pop_all())

    def write(self, blocks: Iterable[Block], ctx: Any) -> tuple[int, bytes]:
        tables = tuple(BlockAccessor.for_block(block).to_arrow() for block in blocks)
        job = replace(self._shipment.unpack(), tables=tables or (pa.table({}),))
        with job.call() as call:
            receipt, _ = _core.write_task(self._order, ctx.task_idx, *call)
        return ctx.task_idx, receipt

    def on_write_complete(self, write_result: Any) -> None:
        if self._begun is None:  # Ray starts no write that has no input
            self.on_write_start()
        begun, self._begun = self._begun, None
        assert begun is not None
        receipts = tuple(receipt for _, receipt in sorted(write_result.write_returns))
        with begun.call:
            self.result = Summary.parse(_core.commit(begun.write, receipts))

    def on_write_failed(self, error: Exception) -> None:
        self.result = None
        self._abort()

    def _abort(self) -> None:
        begun, self._begun = self._begun, None
        if begun:
            with begun.call:
                _core.abort(begun.write)
