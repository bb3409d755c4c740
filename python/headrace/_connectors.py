"""The base classes of a user's own source and sink."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._arrow import ArrowStream

if TYPE_CHECKING:
    import pyarrow as pa


class Datasource(ABC):
    """Rows from a system of your own, for `read_datasource`. Many threads use it at once."""

    repeatable: bool = False
    """Reading a split again gives the same rows in the same order."""

    def plan(self, parallelism: int) -> Iterable[Any]:
        """The splits in row order, about `parallelism` of them: picklable, and with no secret."""
        return [None]

    @abstractmethod
    def read(self, split: Any) -> Iterable[ArrowStream]:
        """Yields Arrow batches, tables or data frames. A split may be read more than once."""

    def identify(self) -> str | bytes | None:
        """Names the input, and changes when it does. A job can be resumed only with this."""
        return None


@dataclass(frozen=True)
class WriteTask:
    """One attempt at one share of a write."""

    state: Any
    """What `begin` returned."""
    run: str
    index: int
    """Counts from 0, in row order."""
    attempt: str
    """New for each attempt."""
    repeatable: bool
    """Every attempt gets the same rows in the same order."""


class Datasink(ABC):
    """A target of your own, for `write_datasink` and `write`. Many threads use it at once."""

    staged: bool = False
    """Nothing shows until `commit`, and then only what the receipts name."""
    widens: bool = False
    """It is staged and takes batches whose schema widens, which spares a first pass."""
    ordered: bool = False
    """One task must get all rows, in order."""
    local: bool = False
    """It is this process's own, so no other can write or resume it."""

    def identify(self) -> str | bytes | None:
        """Names the target. A job can be resumed only with this."""
        return None

    def begin(self, run: str) -> Any:
        """Comes first. `run` is new for each write. Returns picklable state, with no secret."""
        return None

    @abstractmethod
    def write(self, batches: Iterator[pa.RecordBatch], task: WriteTask) -> Any:
        """Writes all of a task's batches, which may be none, and returns a picklable receipt."""

    def commit(self, state: Any, receipts: list[Any], schema: pa.Schema) -> None:
        """Gets one receipt for each task, in row order. A resume may call it again."""
        return None

    def abort(self, state: Any) -> None:
        """Takes back what it can after a failure. Every `write` has returned by then."""
        return None
