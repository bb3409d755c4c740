"""Steps that need all rows: sorting, shuffling, cutting and joining end to end."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self

from .._job import SOURCE_OPTIONS, Job, given, listed, united
from ..errors import UsageError
from .rows import Rows

if TYPE_CHECKING:
    import pyarrow as pa


class Reordering(Rows):
    def sort(self, key: str | Sequence[str], descending: bool | Sequence[bool] = False) -> Self:
        """Sorts by one column or several. Ties keep their order; NaN and then null come last."""
        flags = (
            list(map(bool, descending)) if isinstance(descending, Iterable) else bool(descending)
        )
        step = {"type": "sort", "keys": listed(key), "descending": flags}
        return self._then(step, f"sort({key!r}, descending={flags})")

    def random_shuffle(self, seed: int | None = None, *, num_blocks: int | None = None) -> Self:
        """Puts all rows in a random order. A seed gives the same on any number of threads."""
        seed = None if seed is None else operator.index(seed) % 2**63
        step = {"type": "shuffle", "seed": seed, "parts": num_blocks}
        return self._then(given(step), f"random_shuffle(seed={seed})")

    def repartition(
        self,
        num_blocks: int | None = None,
        target_num_rows_per_block: int | None = None,
        *,
        shuffle: bool = False,
    ) -> Self:
        """Cuts the rows into equal blocks, each of which a write makes one file."""
        if (num_blocks is None) == (target_num_rows_per_block is None):
            raise UsageError("repartition takes either num_blocks or target_num_rows_per_block")
        if shuffle and num_blocks is not None:
            return self.random_shuffle(num_blocks=num_blocks)
        step = {"type": "repartition", "parts": num_blocks, "rows": target_num_rows_per_block}
        rows = self.random_shuffle() if shuffle else self
        return rows._then(given(step), f"repartition({num_blocks or target_num_rows_per_block})")

    def union(self, *other: Rows) -> Self:
        """These rows and then the others', in one schema that holds them all."""
        jobs = [self._job, *(rows._job for rows in other)]
        flat = [branch for job in jobs for branch in (job.branches if _is_bare(job) else [job])]
        others = ", ".join(rows._description for rows in other)
        return type(self)(united(flat), f"{self._description}.union({others})")

    def materialize(self) -> Self:
        """Runs the job now, and keeps its rows in this process's memory."""
        return self._holding(self._collect(), "materialize()")

    def split(self, n: int, *, equal: bool = False, locality_hints: object = None) -> list[Self]:
        """Materializes `n` consecutive parts. With `equal`, up to n - 1 last rows are left out."""
        if n < 1:
            raise UsageError(f"rows cannot be split into {n} parts")
        table = self._collect()
        size, extra = divmod(len(table), n)
        return self._cut(table, [size * i + (0 if equal else min(i, extra)) for i in range(n + 1)])

    def split_at_indices(self, indices: Sequence[int]) -> list[Self]:
        """Materializes the parts that start at row 0 and at each of these."""
        if not indices or list(indices) != sorted(indices) or indices[0] < 0:
            raise UsageError("the indices must be one or more row numbers in rising order")
        table = self._collect()
        return self._cut(table, [0, *(min(index, len(table)) for index in indices), len(table)])

    def train_test_split(
        self, test_size: int | float, *, shuffle: bool = False, seed: int | None = None
    ) -> tuple[Self, Self]:
        """Materializes both. The test set is the last `test_size` rows, or that share of them."""
        if isinstance(test_size, float) and not 0 < test_size < 1:
            raise UsageError(f"a test_size that is a share must lie between 0 and 1: {test_size}")
        table = (self.random_shuffle(seed) if shuffle else self)._collect()
        rows = len(table)
        train = (
            math.floor(rows * (1 - test_size)) if isinstance(test_size, float) else rows - test_size
        )
        if not 0 < train < rows:
            raise UsageError(f"a test_size of {test_size} leaves one part of {rows} rows empty")
        first, second = self._cut(table, [0, train, rows])
        return first, second

    def _holding(self, table: pa.Table, description: str) -> Self:
        spent = {*SOURCE_OPTIONS, "on_error", "rejects", "max_rejects", "summary_json"}
        options = {name: value for name, value in self._job.options.items() if name not in spent}
        last = self._job.steps[-1] if self._job.steps else {}
        job = Job(tables=(table,), options=options | {"splits": last.get("parts")})
        held = type(self)(job, f"{self._description}.{description}")
        held._summary = self._summary
        return held

    def _cut(self, table: pa.Table, bounds: Sequence[int]) -> list[Self]:
        pairs = itertools.pairwise(bounds)
        return [self._holding(table[start:end], f"rows({start}, {end})") for start, end in pairs]


def _is_bare(job: Job) -> bool:
    """Whether it is a union and no more, so that a chain of unions stays one."""
    return bool(job.branches) and not job.steps and job.options == united(job.branches).options
