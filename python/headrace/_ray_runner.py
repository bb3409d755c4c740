"""A job's tasks as Ray tasks. Ray is imported on first use, and Ray Data not at all."""

from __future__ import annotations

import functools
import json
import logging
import os
from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from . import _arrow, _core, _runner
from ._job import Job
from .errors import UnavailableError, UsageError

if TYPE_CHECKING:
    import pyarrow as pa

WAIT_SECONDS = 0.1
CANCEL_SECONDS = 5
DEFAULT_RETRIES = 10
# Enough waiting tasks to keep workers busy and to make a cluster grow, and few to cancel.
TASKS_PER_SLOT = 4


def import_ray() -> Any:
    try:
        import ray
    except ModuleNotFoundError as error:
        raise UsageError("Ray is not installed; pip install 'headrace[ray]'") from error
    return ray


class Shipment:
    """A job as a task's argument. Tables and plug-ins enter the object store once."""

    def __init__(self, job: Job, exported: str | bytes) -> None:
        self._options = _with_absolute_paths(json.loads(exported))
        objects = job.tables, job.plugins
        self._objects = import_ray().put(objects) if any(objects) else None

    def integer(self, option: str) -> int | None:
        """The engine checks the option; the command gives it as text."""
        text = str(self._options.get(option))
        return int(text) if text.isdecimal() else None

    def unpack(self, at_once: int = 1) -> Job:
        """The job for one of `at_once` tasks: a thread for each CPU, and a share of the rate."""
        ray = import_ray()
        context = ray.get_runtime_context()
        given = context.get_assigned_resources() if context.worker.mode == ray.WORKER_MODE else {}
        share = {"threads": max(int(given.get("CPU", 1)), 1)}
        if rate := self.integer("max_rows_per_second"):
            share["max_rows_per_second"] = max(rate // at_once, 1)
        job = Job(options=self._options | share)
        if self._objects is None:
            return job
        tables, plugins = ray.get(self._objects)
        return replace(job, tables=tables, plugins=plugins)


class RayRunner:
    def __init__(self, job: Job | None = None, *, quiet: bool = False) -> None:
        self._job = job or Job()
        self._quiet = quiet
        self._queued: deque[tuple[int, bytes]] = deque()
        self._running: dict[object, int] = {}

    def start(self, exported: str) -> int:
        ray = self._ray = import_ray()
        if not ray.is_initialized():
            quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
            ray.init(**quiet if self._quiet else {})
        self._exported = exported
        settings = Shipment(Job(), exported)
        retries = settings.integer("max_retries")
        options: dict[str, Any] = {
            "name": "headrace",
            "num_cpus": 1,
            "max_retries": DEFAULT_RETRIES if retries is None else retries,
            **(_runner.ray_options.get() or {}),
        }
        self._remote = _remote_task().options(**options)
        slots = max(int(ray.cluster_resources().get("CPU", 0) / (options["num_cpus"] or 1)), 1)
        concurrency = settings.integer("threads")
        self.parallelism = concurrency or slots
        self._most_running = concurrency or slots * TASKS_PER_SLOT
        if rate := settings.integer("max_rows_per_second"):
            self._most_running = min(self.parallelism, rate)
        return self.parallelism

    @functools.cached_property
    def shipment(self) -> Shipment:
        """Made for the first task, so that a user's sink travels as its `begin` left it."""
        return Shipment(self._job, self._exported)

    def submit(self, index: int, task: bytes) -> None:
        self._queued.append((index, task))

    def wait(self) -> tuple[int, bytes, object | None] | None:
        import pyarrow as pa

        at_once = min(len(self._queued) + len(self._running), self._most_running)
        while self._queued and len(self._running) < self._most_running:
            index, task = self._queued.popleft()
            self._running[self._remote.remote(self.shipment, task, at_once)] = index
        ready, _ = self._ray.wait(list(self._running), timeout=WAIT_SECONDS)
        if not ready:
            return None
        index = self._running.pop(ready[0])
        try:
            receipt, rows = self._ray.get(ready[0])
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except self._ray.exceptions.RayError as error:
            cause = str(error).strip().partition("\n")[0]
            raise UnavailableError(f"Ray gave up on task {index}: {cause}") from error
        stream = None if rows is None else pa.ipc.open_stream(rows).__arrow_c_stream__()
        return index, receipt, stream

    def cancel(self) -> None:
        """Interrupts the tasks, so that they tidy up, and kills those that do not end."""
        self._queued.clear()
        running, self._running = list(self._running), {}
        for force in False, True:
            for task in running:
                self._ray.cancel(task, force=force)
            if running:
                _, running = self._ray.wait(
                    running, num_returns=len(running), timeout=CANCEL_SECONDS, fetch_local=False
                )


@functools.cache
def _remote_task() -> Any:
    return import_ray().remote(_run_task)


def _run_task(shipment: Shipment, task: bytes, at_once: int) -> tuple[bytes, pa.Buffer | None]:
    """Rows go back as one IPC buffer, which Ray moves far faster than a table of many chunks."""
    import pyarrow as pa

    with shipment.unpack(at_once).call() as call:
        (receipt, rows), _ = _core.run_task(task, *call)
    if rows is None:
        return receipt, None
    packed = pa.BufferOutputStream()
    with _arrow.import_reader(rows) as reader, pa.ipc.new_stream(packed, reader.schema) as writer:
        for batch in reader:
            writer.write_batch(batch)
    return receipt, packed.getvalue()


def _with_absolute_paths(job: dict[str, Any]) -> dict[str, Any]:
    """A worker has a working folder and a home of its own."""
    ends = filter(None, [job.get("source"), *job.get("sinks", ())])
    files = [end for end in ends if end.get("type", "files") == "files"]
    places = [(end, "location") for end in files]
    for owner, option in *places, (job, "rejects"), (job, "spill_dir"):
        if isinstance(owner.get(option), str):
            owner[option] = _absolute(owner[option])
    for end in files:
        if paths := end.get("paths"):
            end["paths"] = list(
                map(_absolute, paths.split(",") if isinstance(paths, str) else paths)
            )
    if (source := job.get("source") or {}) in files:
        for path in filter(None, [source.get("location"), *(source.get("paths") or ())]):
            _refuse_pipe(path)
    return job


def _refuse_pipe(path: str) -> None:
    """The engine keeps a pipe's bytes in a file that only this machine can open."""
    if path == "-" or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))):
        raise UsageError(
            f"{'standard input' if path == '-' else path}: Ray's workers cannot read a pipe; "
            "save it to a file that they all see, or run on threads"
        )


def _absolute(location: str) -> str:
    scheme, separator, path = location.partition("://")
    if not separator:
        scheme, path = "", location
    if scheme not in ("", "file") or path in ("", "-"):
        return location
    return scheme + separator + os.path.join(os.getcwd(), os.path.expanduser(path))
