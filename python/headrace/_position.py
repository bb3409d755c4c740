"""Where an epoch stands, and the seeds that decide its order."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from . import _core
from ._connectors import Datasource
from ._job import Job


class World(NamedTuple):
    """`hr_world` of headrace.h."""

    size: int = 1
    equal: bool = False
    consumed: int = 0


@dataclass(frozen=True)
class Position:
    epoch: int
    seed: int
    """For the shuffles that were given none."""
    world: World
    earlier: tuple[World, ...] = ()

    def after(self, rows: int) -> Position:
        return replace(self, world=self.world._replace(consumed=self.world.consumed + rows))

    def within(self, world: World) -> Position:
        """The same rows left, for these ranks to share."""
        if world[:2] == self.world[:2]:
            return self
        begun = (self.world,) if self.world.consumed else ()
        return replace(self, world=world, earlier=self.earlier + begun)

    def seed_for(self, given: int | None, purpose: object) -> int:
        return mix(self.seed if given is None else given, self.epoch, purpose)

    def seeded(self, job: Job) -> Job:
        """The job with this epoch's seed in each shuffle, those of joined data sets included."""

        def visit(value: Any, place: tuple[object, ...]) -> Any:
            if isinstance(value, list | tuple):
                return tuple(visit(item, (*place, i)) for i, item in enumerate(value))
            if not isinstance(value, Mapping):
                return value
            if value.get("type") != "shuffle":
                inner = value.keys() & {"source", "steps", "jobs"}
                return {**value, **{key: visit(value[key], (*place, key)) for key in inner}}
            if value.get("seed") is not None and not self.epoch:
                return value
            return {**value, "seed": self.seed_for(value.get("seed"), place)}

        return replace(job, source=visit(job.source, ("source",)), steps=visit(job.steps, ()))


class Clock:
    """The epoch, and the seed last drawn. A DataLoader's workers share them with its process."""

    def __init__(self) -> None:
        torch = sys.modules.get("torch")
        self._cells = torch.zeros(2, dtype=torch.int64, device="cpu") if torch else [0, 0]
        if torch:
            self._cells.share_memory_()  # type: ignore[union-attr]

    @property
    def epoch(self) -> int:
        return int(self._cells[0])

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self._cells[0] = epoch

    @property
    def seed(self) -> int:
        return int(self._cells[1])

    @seed.setter
    def seed(self, seed: int) -> None:
        self._cells[1] = seed


def mix(*values: object) -> int:
    """A seed made of these, small enough for any reader of JSON."""
    return int.from_bytes(hashlib.sha256(str(list(map(str, values))).encode()).digest()[:6])


def identify(job: Job) -> tuple[str, str | None]:
    """Hashes of a job and of its input; a user's source may be unable to give the second."""
    # How rows are grouped for a user's function depends on the machine.
    steps = tuple(step for step in job.steps if step["type"] != "rebatch")
    with replace(job, steps=steps).call() as call:
        (definition, read), _ = _core.identify(*call)
    if job.plugins:
        definition += f"-{mix(*(getattr(p, 'name', type(p).__name__) for p in job.plugins)):x}"
    unknown = any(isinstance(p, Datasource) and p.identify() is None for p in job.plugins)
    return definition, None if unknown else read
