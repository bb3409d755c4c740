"""What all objects that the native module calls share: how their exceptions get back."""

from __future__ import annotations

import os
import traceback
from typing import Any

from ._functions import Function
from ._pool import Pool
from .errors import HeadraceError

POLL_SECONDS = 0.05


def name_of(plugin: object) -> str:
    if isinstance(plugin, Function | Pool):
        return plugin.name
    return type(getattr(plugin, "ray_object", plugin)).__qualname__


def line_of(name: str, error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{name} raised {error!r} at {os.path.basename(frame.filename)} line {frame.lineno}"


def own_line_of(name: str, error: BaseException) -> str:
    """One of our own exceptions already is a line."""
    return str(error) if isinstance(error, HeadraceError) else line_of(name, error)


class Failures(list[BaseException]):
    """Those of one job. Its caller gets the first."""

    of_a_file: BaseException | None = None
    """The first exception of a step, which a job that goes file by file survives."""

    def add_of_step(self, error: BaseException, *, ends_job: bool) -> None:
        if ends_job and self.of_a_file is not None and self[0] is self.of_a_file:
            self.insert(0, error)
        elif ends_job:
            self.append(error)
        elif self.of_a_file is None:  # the later ones would keep their tables alive
            self.append(error)
            self.of_a_file = error


class Peer:
    ends_job = False
    """Whether the last exception ends even a job that goes file by file."""

    def __init__(self, plugin: Any, failures: Failures) -> None:
        self.plugin = plugin
        self.failures = failures

    def keep(self, error: BaseException) -> str:
        """Keeps an exception for `bound`, and gives the line that stands for it in the engine."""
        self.failures.append(error)
        return line_of(name_of(self.plugin), error)
