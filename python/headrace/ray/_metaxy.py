"""Metaxy's stores inside plain Ray Data. Only the driver opens a store, or imports Metaxy."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import ray.data
from ray.data.block import Block, BlockAccessor

from .. import _job
from .._connectors import Datasource as OwnSource
from .._read import read_datasource
from ._datasource import Datasource
from ._metaxy_read import read_metaxy
from ._metaxy_store import MetaxyFeature
from ._metaxy_write import MetaxyWriteResult, incomplete, required_columns, write

if TYPE_CHECKING:
    import metaxy as mx


class MetaxyDatasource(Datasource):
    """A feature of a Metaxy store, or its increment. The arguments are `read_metaxy`'s."""

    def __init__(
        self,
        feature: mx.CoercibleToFeatureKey,
        store: mx.MetadataStore,
        config: mx.MetaxyConfig | None = None,
        **options: Any,
    ) -> None:
        super().__init__(read_metaxy(feature, store, config, **options))


class MetaxyDatasink(ray.data.Datasink):
    """Writes all rows to a feature of a Metaxy store, or none.

    Tasks leave their blocks in Ray's object store, and the driver makes one write of them.

    Args:
        config: By default Metaxy looks for one.
        rejects: A file for the rows without an id or provenance, which otherwise fail the job.
        spill_dir: Where the driver gathers the rows; by default the temporary folder.
    """

    def __init__(
        self,
        feature: mx.CoercibleToFeatureKey,
        store: mx.MetadataStore,
        config: mx.MetaxyConfig | None = None,
        *,
        rejects: _job.Path | None = None,
        spill_dir: _job.Path | None = None,
    ) -> None:
        self._feature = MetaxyFeature(feature, store, config)
        self._name, self._required = self._feature.name, required_columns(self._feature)
        self._rejects, self._spill_dir = rejects, spill_dir
        self._spool: TemporaryDirectory[str] | None = None
        self._result: MetaxyWriteResult | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_feature": None, "_spool": None}

    @property
    def result(self) -> MetaxyWriteResult:
        if self._result is None:
            raise RuntimeError("the write has not completed, so it has no result")
        return self._result

    def on_write_start(self, schema: pa.Schema | None = None) -> None:
        self._clean_up()
        self._result = None
        self._spool = TemporaryDirectory(prefix="headrace-", dir=self._spill_dir)
        self._folder = Path(self._spool.name)

    def write(self, blocks: Iterable[Block], ctx: Any) -> tuple[int, list[Any]]:
        parts = []
        for table in filter(len, (BlockAccessor.for_block(block).to_arrow() for block in blocks)):
            if self._rejects is None and not set(self._required) <= set(table.column_names):
                raise incomplete(self._name, self._required, len(table))  # before hours are spent
            parts.append(self._keep(table, in_ray_data=not isinstance(ctx, SimpleNamespace)))
        return ctx.task_idx, parts

    def _keep(self, table: pa.Table, *, in_ray_data: bool) -> object:
        """In a job of Headrace's, receipts are plain bytes, which keep no object of Ray's alive."""
        if in_ray_data:
            return ray.put(table)
        if not self._folder.is_dir():  # it is on another machine
            return table
        path = self._folder / uuid.uuid4().hex
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table)
        return path

    def on_write_complete(self, write_result: Any) -> None:
        if self._spool is None:  # Ray starts no write that has no input
            self.on_write_start()
        returns = sorted(write_result.write_returns, key=itemgetter(0))
        rows = read_datasource(_Parts([part for _, parts in returns for part in parts]))
        try:
            self._result = write(rows, self._feature, self._folder / "rows", self._rejects)
        finally:
            self._clean_up()

    def on_write_failed(self, error: Exception) -> None:
        self._result = None
        self._clean_up()

    def _clean_up(self) -> None:
        spool, self._spool = self._spool, None
        if spool:
            spool.cleanup()


class _Parts(OwnSource):
    """Tables in files or in the object store, each fetched only when its turn comes."""

    def __init__(self, parts: list[Any]) -> None:
        self._parts = parts

    def read(self, split: None) -> Iterator[pa.Table]:
        for part in self._parts:
            if isinstance(part, Path):
                yield pa.ipc.open_stream(part).read_all()
            else:
                yield part if isinstance(part, pa.Table) else ray.get(part)
