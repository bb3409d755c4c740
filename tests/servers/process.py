"""The life of one server process."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from .packages import PREFIXES

START_SECONDS = 60


class ServerError(RuntimeError):
    """A server is not installed, or did not start."""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """A process that keeps its port and folder through `kill` and another `start`."""

    package: str
    program: str

    def __init__(self, port: int | None = None) -> None:
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.folder = Path(tempfile.mkdtemp(prefix=f"headrace-{self.program}-"))
        self.log = self.folder / "server.log"
        self.process: subprocess.Popen | None = None

    def arguments(self) -> list[str]:
        raise NotImplementedError

    def environment(self) -> dict[str, str]:
        return {}

    def launcher(self) -> list[str]:
        """The server dies with us even when we crash."""
        return ["setpriv", "--pdeathsig", "KILL"]

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self) -> None:
        program = PREFIXES / self.package / "bin" / self.program
        if not program.exists():
            raise ServerError(f"{program} is not installed: run `make servers`")
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.launcher(), program, *self.arguments()],
                start_new_session=True,  # a terminal's Ctrl-C misses it
                env={"PATH": os.environ["PATH"], "HOME": str(self.folder), **self.environment()},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.wait_until(self.is_ready)

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                tail = self.log.read_text(errors="replace")[-4000:]
                raise ServerError(f"{self.program} did not start. Its log ends with:\n{tail}")
            time.sleep(0.05)

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def close(self) -> None:
        self.kill()
        shutil.rmtree(self.folder)

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
