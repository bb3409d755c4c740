"""A Ray cluster of several nodes, with this process as its driver."""

import os
import shutil
import signal
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from .process import ServerError


class RayCluster:
    """A head that runs no tasks, so that any of the `nodes` that do can be removed.

    Workers inherit this process's environment, and with it PYTHONPATH.
    """

    def __init__(self, nodes: int = 2, cpus: int = 1, store_bytes: int = 256 * 2**20) -> None:
        self.size = nodes
        self.cpus = cpus
        self.store_bytes = store_bytes
        self.nodes: list = []

    def __enter__(self) -> Self:
        if "LOOPBACK_INSIDE" not in os.environ:
            raise ServerError("Ray reaches for the network; run this under scripts/loopback")
        import ray
        from ray.cluster_utils import Cluster

        with ExitStack() as cleanup:
            self.folder = Path(tempfile.mkdtemp(prefix="ray-"))  # short: it holds socket files
            cleanup.callback(shutil.rmtree, self.folder, ignore_errors=True)
            os.environ["RAY_TMPDIR"] = str(self.folder)
            cleanup.callback(os.environ.pop, "RAY_TMPDIR")
            self._cluster = Cluster()
            cleanup.callback(self._cluster.shutdown)
            notice_loss_soon = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
            self._start(0, _system_config=notice_loss_soon)
            for _ in range(self.size):
                self.add_node()
            self.address = self._cluster.address
            cleanup.callback(ray.shutdown)
            ray.init(address=self.address, logging_level="error", log_to_driver=False)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _start(self, cpus: int, **options: object):
        return self._cluster.add_node(
            node_ip_address="127.0.0.1",
            include_dashboard=False,
            num_cpus=cpus,
            num_gpus=min(cpus, 1),  # Ray only counts them
            resources={"TPU": 0},
            object_store_memory=self.store_bytes,
            **options,
        )

    def add_node(self) -> None:
        """For the main thread only: a node ends with the thread that started it."""
        self.nodes.append(self._start(self.cpus))

    def remove_node(self, index: int = 0) -> None:
        """Kills a node with no warning, as a power cut would."""
        node = self.nodes.pop(index)
        workers = list(_workers(node))
        self._cluster.remove_node(node, allow_graceful=False)
        for pid, _ in workers:
            _kill(pid)

    def busy_workers(self) -> dict[int, int]:
        """The process id of each worker that is in a task, with the index of its node."""
        from ray._private.state import actors

        resident = {actor["Pid"] for actor in actors().values()}  # Ray Data's own
        return {
            pid: index
            for index, node in enumerate(self.nodes)
            for pid, title in _workers(node)
            if not title.startswith("ray::IDLE") and pid not in resident
        }

    def kill_worker(self, seconds: float = 30) -> bool:
        """Kills a worker that is in a task. False if there was none within `seconds`."""
        deadline = time.monotonic() + seconds
        while not any(map(_kill, self.busy_workers())):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.005)
        return True


def _workers(node):
    """The children of a node's raylet, whose titles Ray sets to what they are doing."""
    raylet = node.all_processes["raylet"][0].process.pid
    for status in Path("/proc").glob("[0-9]*/stat"):
        try:
            if int(status.read_text().rpartition(")")[2].split()[1]) == raylet:
                title = status.with_name("cmdline").read_text()
                if title.startswith("ray::") and "Agent" not in title:
                    yield int(status.parent.name), title
        except (FileNotFoundError, ProcessLookupError):
            continue


def _kill(pid: int) -> bool:
    try:
        os.kill(pid, signal.SIGKILL)
    except ProcessLookupError:
        return False
    return True
