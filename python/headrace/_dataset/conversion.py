"""A data set as another library's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from .. import _arrow, _core, _frames
from ..errors import UsageError
from .rows import Rows

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa
    import ray.data

    from . import Dataset


class Conversion(Rows):
    def to_arrow(self) -> pa.Table:
        """All rows, read in one pass."""
        return self._collect()

    def to_pandas(self, limit: int | None = None) -> pd.DataFrame:
        """All rows; more than `limit` is an error. Integers with nulls get a nullable dtype."""
        table = self._collect(None if limit is None else limit + 1)
        if limit is not None and table.num_rows > limit:
            raise UsageError(f"there are more than {limit} rows; use .limit({limit}) to cut them")
        return _arrow.to_pandas(table)

    def to_polars(self) -> pl.DataFrame:
        """All rows, read in one pass. JSON columns are text."""
        return _frames.to_polars(self._collect())

    def to_dask(self, meta: Any = None, verify_meta: bool = True) -> Any:
        """A Dask data frame with a partition for each split, read when Dask asks for it.

        A job that sorts, shuffles, groups or repartitions runs at once instead.
        """
        return _frames.to_dask(self._job, self._collect, meta, verify_meta)

    def to_spark(self, spark: Any) -> Any:
        """A data frame of this `SparkSession` (Spark 4 or later). The rows pass through memory."""
        return _frames.to_spark(self._collect(), spark)

    def to_ray(self, **options: Any) -> ray.data.Dataset:
        """These rows as a Ray data set. `options` are those of `ray.data.read_datasource`."""
        from ..ray import Datasource

        return Datasource(cast("Dataset", self)).to_dataset(**options)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Streams the rows to pyarrow, Polars or DuckDB within the memory budget.

        Documents are read twice, first for their schema, unless `schema` or `sample_rows` is set.
        Ctrl-C fails the stream as "cancelled", and KeyboardInterrupt follows the consumer's error.
        """
        stream, _ = self._job.execute(_core.stream)
        return _core.guard_stream(stream) if self._job.plugins else stream
