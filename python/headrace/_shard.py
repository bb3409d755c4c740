"""One rank's part of a data set."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ._connectors import Datasource
from ._dataset import Dataset
from ._iterator import Batches, Part, Settings, offer_to_torch
from ._job import given
from ._position import Clock, identify
from ._read import read_datasource

if TYPE_CHECKING:
    import pyarrow as pa


class _PartSource(Datasource):
    """A part as the source of a job, for whatever is not a loop straight over it."""

    repeatable = True

    def __init__(self, part: Part) -> None:
        self.part = part

    def read(self, split: object) -> Iterator[pa.RecordBatch | pa.Table]:
        start, empty = self.part.start(0), True
        for run in self.part.runs(start, Settings()):
            empty = False
            yield run
        if empty:
            yield Dataset(self.part.job, "").limit(0).to_arrow()

    def identify(self) -> str | None:
        definition, read = identify(self.part.job)
        return read and repr((definition, read, self.part.rank, self.part.world))


class Shard(Dataset):
    """A data set that is also an iterable of rows, and so a data set for a PyTorch DataLoader."""

    @staticmethod
    def of(part: Part, description: str) -> Shard:
        offer_to_torch(Shard)
        return Shard(read_datasource(_PartSource(part))._job, description)

    def set_epoch(self, epoch: int) -> None:
        """Gives every shuffle this epoch's order, and hands the parts one rank further."""
        self._rows.set_epoch(epoch)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._rows)

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        """That of a loop over the shard's rows. Iterators of its batches have their own."""
        return self._rows.state_dict(consumed)

    def load_state_dict(self, state: Mapping[str, Any], *, check_input: bool = True) -> None:
        self._rows.load_state_dict(state, check_input=check_input)

    @functools.cached_property
    def _rows(self) -> Batches[dict[str, Any]]:
        return self.iter_rows()

    def _part(self) -> Part:
        job = self._job
        source = next((p for p in job.plugins if isinstance(p, _PartSource)), None)
        if source is None:  # it was materialized
            return Part(job, clock=self._own_clock, seed=0)
        part, options = source.part, given(job.options)
        if job.steps or job.branches or options.keys() - {"threads", "memory"}:
            return Part(job, clock=part.clock, seed=part.seed)
        return replace(part, job=replace(part.job, options={**part.job.options, **options}))

    @functools.cached_property
    def _own_clock(self) -> Clock:
        return Clock()
