"""Data sets that are counted out, or made from what is in memory. The names are Ray Data's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._dataset import Dataset
from ._files import scale
from ._job import Job

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pyarrow as pa


def range(
    n: int,
    *,
    parallelism: int = -1,
    concurrency: int | None = None,
    override_num_blocks: int | None = None,
) -> Dataset:
    """The numbers from 0 up to `n`, in the column `id`. They are made as they are needed."""
    options = scale(override_num_blocks, parallelism, concurrency)
    return Dataset(Job(source={"type": "range", "rows": n}, options=options), f"range({n})")


def range_tensor(
    n: int,
    *,
    shape: Sequence[int] = (1,),
    parallelism: int = -1,
    concurrency: int | None = None,
    override_num_blocks: int | None = None,
) -> Dataset:
    """As `range`, in the column `data`, where each row is an array filled with its number."""
    import pyarrow as pa

    column = pa.schema({"data": pa.fixed_shape_tensor(pa.int64(), shape)})
    source = {"type": "range", "rows": n, "column": column}
    job = Job(source=source, options=scale(override_num_blocks, parallelism, concurrency))
    return Dataset(job, f"range_tensor({n}, shape={tuple(shape)})")


def from_items(
    items: Iterable[Any], *, parallelism: int = -1, override_num_blocks: int | None = None
) -> Dataset:
    """Each dictionary is a row; anything else goes in the column `item`. Types widen to fit."""
    from ._batches import from_rows

    rows = [item if isinstance(item, Mapping) else {"item": item} for item in items]
    return _wrap("from_items", [from_rows(rows)], override_num_blocks, parallelism)


def from_numpy(
    ndarrays: np.ndarray[Any, Any] | Sequence[np.ndarray[Any, Any]],
    *,
    override_num_blocks: int | None = None,
) -> Dataset:
    """The first axis of each array runs over the rows of the column `data`. Numbers are shared."""
    from . import _batches

    tables = [_batches.from_numpy({"data": array}) for array in _several(ndarrays)]
    return _wrap("from_numpy", tables, override_num_blocks)


def from_pandas(
    dfs: pd.DataFrame | Sequence[pd.DataFrame], override_num_blocks: int | None = None
) -> Dataset:
    """One frame or several, whose columns may differ. An index with a name becomes a column."""
    from . import _batches

    return _wrap("from_pandas", list(map(_batches.from_pandas, _several(dfs))), override_num_blocks)


def _several(parts: Any) -> Sequence[Any]:
    return parts if isinstance(parts, list | tuple) else [parts]


def _wrap(name: str, tables: list[pa.Table], blocks: int | None, parallelism: int = -1) -> Dataset:
    import pyarrow as pa

    job = Job(tables=tuple(tables or [pa.table({})]), options=scale(blocks, parallelism, None))
    return Dataset(job, f"{name}({sum(map(len, tables))} rows)")
