"""A Ray data set as a source of Headrace's."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
import ray.data

from .._connectors import Datasource


class RayBlocks(Datasource):
    """One split for each block, which only the task that reads it fetches."""

    repeatable = False  # Ray makes a lost block again by running users' functions

    def __init__(self, dataset: ray.data.Dataset) -> None:
        self._blocks = dataset.to_arrow_refs()

    def plan(self, parallelism: int) -> range:
        return range(len(self._blocks))

    def read(self, split: int) -> Iterator[pa.Table]:
        yield ray.get(self._blocks[split])

    def identify(self) -> str:
        return "".join(block.hex() for block in self._blocks)
