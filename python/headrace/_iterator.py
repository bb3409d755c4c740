"""Loops over the engine's batch iterator, and their saved state."""

from __future__ import annotations

import functools
import itertools
import operator
import secrets
import sys
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, cast

from . import _arrow, _core, _runner
from ._job import Job, Summary, T
from ._position import Clock, Position, World, identify, mix
from .errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

STATE_VERSION = 1

Cut: TypeAlias = Callable[["pa.RecordBatch", int], Iterable[T]]
"""Turns a run into the items of a loop, with this many rows in each."""


def whole_number(name: str, value: Any, least: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise UsageError(f"{name} must be a whole number, not {value!r}") from None
    if least is not None and not least <= number < 2**62:
        raise UsageError(f"{name} must be {least} or more, and below 2**62, not {number}")
    return number


@dataclass
class Settings:
    """The arguments that decide which rows are in which batch."""

    batch_size: int | None = None
    drop_last: bool = False
    local_shuffle_buffer_size: int | None = None
    local_shuffle_seed: int | None = None

    def __post_init__(self) -> None:
        self.drop_last = bool(self.drop_last)
        numbers = {"batch_size": 1, "local_shuffle_buffer_size": 1, "local_shuffle_seed": None}
        for name, least in numbers.items():
            if (value := getattr(self, name)) is not None:
                setattr(self, name, whole_number(name, value, least))
        if self.local_shuffle_buffer_size and not self.batch_size:
            raise UsageError("local_shuffle_buffer_size needs a batch_size")


@dataclass(frozen=True)
class Part:
    """The rows of a job that one rank gets."""

    job: Job
    rank: int = 0
    world: World = field(default_factory=World)
    clock: Clock = field(default_factory=Clock)
    seed: int | None = None
    """For shuffles that were given none; None draws one for each loop."""

    def start(self, seed: int) -> Position:
        return Position(self.clock.epoch, seed if self.seed is None else self.seed, self.world)

    def runs(
        self,
        start: Position,
        settings: Settings,
        *,
        prefetch: int = 1,
        tensors: bool = False,
        worker: int = 0,
        workers: int = 1,
        report: Callable[[Summary], None] | None = None,
    ) -> Generator[pa.RecordBatch]:
        """Runs of whole batches. Closing the generator stops the job."""
        how = (
            *(settings.batch_size or 0, settings.drop_last, prefetch),
            *(tensors, tensors),  # they may be written to, and need one type
            settings.local_shuffle_buffer_size or 0,
            start.seed_for(settings.local_shuffle_seed, "local"),
            (self.rank + start.epoch) % self.world.size,
            *(start.world, start.earlier, worker, workers),
        )
        job = start.seeded(self.job)
        with job.call(runner=_runner.current(job)) as call:
            iterator, repeatable = _core.iterate(how, call)
            try:
                resumed = start.world.consumed or start.earlier
                if not repeatable and (resumed or start.world.size > 1 or workers > 1):
                    warnings.warn(
                        "this source may give its rows in another order each time, so ranks, "
                        "workers and resumes may repeat or miss some; write them to files first",
                        stacklevel=3,
                    )
                while not isinstance(run := _core.next_run(iterator), str):
                    yield _arrow.import_batch(run)
            finally:
                _core.end_iteration(iterator)
        summary = Summary.parse(run)
        for warning in summary.warnings:
            warnings.warn(warning, stacklevel=3)
        if report:
            report(summary)


@dataclass
class _Cursor:
    """How far one loop has come."""

    start: Position
    workers: int
    begun: bool = False
    rows_before: int = 0
    run_rows: int = 0
    item_rows: int = 0
    ticks: Iterator[bool] = field(default_factory=lambda: iter(()))
    """One for each row of the run at first, and one fewer for each item that is taken."""

    def rows(self) -> int:
        taken = self.run_rows - operator.length_hint(self.ticks)
        return self.rows_before + min(taken * self.item_rows, self.run_rows)


class Batches(Generic[T]):
    """Batches or rows, read anew by each loop over them. A PyTorch DataLoader takes it as it is."""

    def __init__(
        self,
        part: Part,
        settings: Settings,
        cut: Cut[T],
        *,
        prefetch: int = 1,
        tensors: bool = False,
        report: Callable[[Summary], None] | None = None,
    ) -> None:
        self._part = part
        self._settings = settings
        self._cut = cut
        prefetch = whole_number("prefetch_batches", prefetch, 0)
        self._runs = functools.partial(part.runs, prefetch=prefetch, tensors=tensors, report=report)
        self._next_start: Position | None = None
        self._cursor: _Cursor | None = None
        self._loops = 0
        offer_to_torch(type(self))

    def __iter__(self) -> Loop[T]:
        data = sys.modules.get("torch.utils.data")
        info = data.get_worker_info() if data else None
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        self._loops += 1
        start = self._planned_start() or self._part.start(
            mix(info.seed - info.id, self._loops) if info else secrets.randbits(48)
        )
        self._part.clock.seed = start.seed
        self._next_start = None
        self._cursor = cursor = _Cursor(start, workers)
        loop = cast("Loop[T]", Loop.from_iterable(self._items(cursor, worker)))
        loop.batches, loop.cursor = self, cursor
        return loop

    def set_epoch(self, epoch: int) -> None:
        """Gives every shuffle this epoch's order, from the next loop on."""
        self._part.clock.epoch = whole_number("epoch", epoch, 0)

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        """Plain data from which `load_state_dict` goes on after the last batch that was taken.

        A DataLoader's workers take batches unseen, so give the number that your loop `consumed`.
        """
        start, cursor = self._planned_start(), self._cursor
        if start is None and cursor and cursor.start.epoch == self._part.clock.epoch:
            if consumed is None:
                return self._state_of(cursor)
            start = cursor.start
        if consumed is None or not whole_number("consumed", consumed, 0):
            self._next_start = start or self._part.start(secrets.randbits(48))
            return self._state_at(self._next_start)
        if not self._settings.batch_size:
            raise UsageError("counting consumed batches needs a batch_size")
        start = start or self._part.start(self._part.clock.seed)
        return self._state_at(start.after(int(consumed) * self._settings.batch_size))

    def load_state_dict(self, state: Mapping[str, Any], *, check_input: bool = True) -> None:
        """Makes the next loop go on from `state`, which any rank of any world size may have saved.

        Set `check_input=False` for the same rows in files that were copied or touched.
        """
        self._next_start, self._cursor = self._restore(state, check_input), None

    def _restore(self, state: Mapping[str, Any], check_input: bool) -> Position:
        try:
            if state["version"] != STATE_VERSION:
                raise UsageError("the state is of another version of Headrace; start a new epoch")
            *earlier, world = (World(**world) for world in state["worlds"])
            saved = Position(int(state["epoch"]), int(state["seed"]), world, tuple(earlier))
            settings, definition, read = dict(state["settings"]), state["job"], state["input"]
        except UsageError:
            raise
        except (KeyError, TypeError, ValueError):
            raise UsageError("this is not a state that state_dict() gave") from None
        for name, value in asdict(self._settings).items():
            if settings.get(name) != value:
                raise UsageError(
                    f"the state was saved with {name}={settings.get(name)}, not {value}; "
                    "use that, or start a new epoch"
                )
        if definition != self._identity[0]:
            raise UsageError("the state is of another data set; build this one the same way")
        if check_input and read != self._identity[1]:
            raise UsageError(
                "the input has changed since the state was saved; start a new epoch, or pass "
                "check_input=False if its rows are the same"
            )
        self.set_epoch(saved.epoch)
        return saved.within(self._part.world)

    @functools.cached_property
    def _identity(self) -> tuple[str, str | None]:
        return identify(self._part.job)

    def _planned_start(self) -> Position | None:
        start = self._next_start
        return start if start and start.epoch == self._part.clock.epoch else None

    def _state_of(self, cursor: _Cursor) -> dict[str, Any]:
        rows, size = cursor.rows(), self._settings.batch_size or 1
        if cursor.workers > 1 or cursor.start.world.size > 1:
            rows += -rows % size  # another's last batch may have been longer
        return self._state_at(cursor.start.after(rows * cursor.workers))

    def _state_at(self, position: Position) -> dict[str, Any]:
        return {
            "version": STATE_VERSION,
            "job": self._identity[0],
            "input": self._identity[1],
            "settings": asdict(self._settings),
            "epoch": position.epoch,
            "seed": position.seed,
            "worlds": [world._asdict() for world in (*position.earlier, position.world)],
        }

    def _items(self, cursor: _Cursor, worker: int) -> Iterator[Iterator[T]]:
        """Those of each run. No Python code runs between one item and the next."""
        cursor.begun = True
        runs = self._runs(cursor.start, self._settings, worker=worker, workers=cursor.workers)
        with closing(runs):
            for run in runs:
                cursor.rows_before += cursor.run_rows
                cursor.run_rows, cursor.ticks = run.num_rows, itertools.repeat(True, run.num_rows)
                cursor.item_rows = rows = self._settings.batch_size or run.num_rows
                yield itertools.compress(self._cut(run, rows), cursor.ticks)


class Loop(itertools.chain[T]):  # whose `__next__` is in C
    """One pass over `Batches`. Dropping it stops the job."""

    batches: Batches[T]
    cursor: _Cursor

    def state_dict(self) -> dict[str, Any]:
        return self.batches._state_of(self.cursor)

    def load_state_dict(self, state: Mapping[str, Any], *, check_input: bool = True) -> None:
        """As that of `Batches`, for a loop that has not begun."""
        if self.cursor.begun:
            raise UsageError("this loop has begun; load the state first, or begin a new loop")
        self.cursor.start = self.batches._restore(state, check_input)


def offer_to_torch(iterable: type) -> None:
    """A DataLoader asks for its own base class, and importing that takes seconds."""
    if data := sys.modules.get("torch.utils.data"):
        data.IterableDataset.register(iterable)
