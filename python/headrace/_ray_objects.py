"""Runs a Datasource or Datasink that was written for Ray Data, without importing Ray."""

from __future__ import annotations

import copy
import inspect
import itertools
import os
from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ._arrow import ArrowStream
from ._connectors import Datasink, Datasource, WriteTask
from .errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa


def as_source(source: Any, parallelism: int | None, read_args: dict[str, Any]) -> Datasource:
    planner = source
    if getattr(source, "should_create_reader", not hasattr(source, "get_read_tasks")) and hasattr(
        source, "create_reader"
    ):
        planner = source.create_reader(**read_args)
    elif read_args:
        raise UsageError(f'read_datasource has no option "{next(iter(read_args))}"')
    if isinstance(source, Datasource):
        return source
    if isinstance(source, type) or not hasattr(planner, "get_read_tasks"):
        raise UsageError(f"a {type(source).__qualname__} is no Datasource, of Headrace or Ray Data")
    return RaySource(source, planner.get_read_tasks(parallelism or os.cpu_count() or 1))


def as_sink(sink: Any) -> Datasink:
    if isinstance(sink, Datasink):
        return sink
    if isinstance(sink, type) or not hasattr(sink, "on_write_complete"):
        raise UsageError(
            f"a {type(sink).__qualname__} is no sink; give a Datasink, or parquet_sink(path)"
        )
    return RaySink(sink)


class RaySource(Datasource):
    """Read tasks are closures that may hold passwords, so they travel with the job as it does."""

    def __init__(self, source: Any, tasks: Iterable[Any]) -> None:
        self.ray_object = source
        self.tasks = list(tasks)

    def __getstate__(self) -> object:
        if not getattr(self.ray_object, "supports_distributed_reads", True):
            name = type(self.ray_object).__qualname__
            raise UsageError(f"{name} can be read on this machine only; run it on threads")
        return self.__dict__

    def plan(self, parallelism: int) -> Iterable[int]:
        return range(len(self.tasks))

    def read(self, split: int) -> Iterable[ArrowStream]:
        blocks: Iterable[ArrowStream] = self.tasks[split]()
        return blocks


class RaySink(Datasink):
    def __init__(self, sink: Any) -> None:
        self.ray_object = sink
        self.local = not getattr(sink, "supports_distributed_writes", True)

    def begin(self, run: str) -> None:
        start = self.ray_object.on_write_start
        start(*[None][: len(inspect.signature(start).parameters)])  # newer ones take a schema

    def write(self, batches: Iterator[pa.RecordBatch], task: WriteTask) -> list[tuple[Any, ...]]:
        import pyarrow as pa

        rows = size = 0

        def blocks() -> Iterator[pa.Table]:
            nonlocal rows, size
            for batch in batches:
                rows, size = rows + len(batch), size + batch.nbytes
                if not self.declines():
                    yield pa.Table.from_batches([batch])

        rest = blocks()
        if (first := next(rest, None)) is None:  # Ray starts no task without a block
            return []
        context = SimpleNamespace(
            task_idx=task.index, op_name="Write", kwargs={"write_uuid": task.run}
        )
        own = copy.copy(self.ray_object)  # under Ray no task sees what another assigns
        returned = own.write(itertools.chain([first], rest), context)
        return [(rows, size, returned)]

    def commit(self, state: None, receipts: list[Any], schema: pa.Schema) -> None:
        tasks = list(itertools.chain.from_iterable(receipts))
        result = SimpleNamespace(
            num_rows=sum(rows for rows, _, _ in tasks),
            size_bytes=sum(size for _, size, _ in tasks),
            write_returns=[returned for _, _, returned in tasks],
        )
        self.ray_object.on_write_complete(result)

    def declines(self) -> bool:
        """How Ray's file sinks say that the mode "ignore" found the target there."""
        return bool(getattr(self.ray_object, "_skip_write", False))
