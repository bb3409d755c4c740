"""Where the tasks of a job are done."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Literal, Protocol

from .errors import UsageError

if TYPE_CHECKING:
    from ._job import Job


class Runner(Protocol):
    """`hr_runner_ops` of headrace.h, for one call of one job."""

    def start(self, exported: str) -> int:
        """Takes the job as other processes need it. Returns how many tasks can run at once."""

    def submit(self, index: int, task: bytes, leaves: int) -> None:
        """The task leaves this many parcels. With 0 it takes some, and with -1 it does neither."""

    def wait(self) -> tuple[int, bytes, object | None] | None:
        """The index, receipt and stream capsule of a task that ends within 100 ms."""

    def cancel(self) -> None: ...


# The options of Ray's tasks; None on threads.
ray_options: ContextVar[Mapping[str, object] | None] = ContextVar("ray_options", default=None)


@contextmanager
def runner(name: Literal["threads", "ray"], **ray_remote_args: object) -> Iterator[None]:
    """Runs the jobs in a `with` block on this machine's threads, or as Ray tasks.

    `ray_remote_args` are the options of each task, such as `num_cpus=4`.
    """
    if name not in ("threads", "ray"):
        raise UsageError(f'there is no runner {name!r}; choose "threads" or "ray"')
    if ray_remote_args and name != "ray":
        raise UsageError(f"{min(ray_remote_args)} is an option of the Ray runner only")
    token = ray_options.set(ray_remote_args if name == "ray" else None)
    try:
        yield
    finally:
        ray_options.reset(token)


def current(job: Job) -> Runner | None:
    if ray_options.get() is None:
        return None
    from ._ray_runner import RayRunner

    return RayRunner(job)
