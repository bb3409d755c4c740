"""Rows into a Metaxy store, as one write of that store.

They are gathered in a folder first, where the engine brings them to one schema. The store then
reads them from there, as a stream if it can.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce
from operator import or_
from pathlib import Path

import pyarrow as pa

from .. import _job
from .._dataset import Dataset
from .._expression import col
from .._read import read_parquet
from .._runner import runner
from ..errors import DataError
from ._metaxy_store import MetaxyFeature

PROVENANCE = "metaxy_provenance"


@dataclass(frozen=True)
class MetaxyWriteResult:
    rows_written: int
    rows_failed: int
    """Those that went to the rejects file."""


def required_columns(named: MetaxyFeature) -> list[str]:
    return [*named.plan.feature.id_columns, "metaxy_provenance_by_field"]


def incomplete(feature: str, required: list[str], rows: int) -> DataError:
    return DataError(
        f'{rows} rows for "{feature}" lack {" or ".join(required)}, so nothing was written; '
        "keep these columns of the incremental read, or name a file for such rows in rejects"
    )


def write(
    rows: Dataset, named: MetaxyFeature, folder: Path, rejects: _job.Path | None
) -> MetaxyWriteResult:
    with runner("threads"):  # the folder is on this machine alone
        summary = rows.write_parquet(folder, skip_empty=True)
        if summary.json_columns:
            raise DataError(
                f'the column "{summary.json_columns[0]}" holds values of several types, which a '
                "Metaxy store cannot keep, so nothing was written; cast it to one"
            )
        files = sorted(folder.glob("*.parquet"))
        failed = _set_aside(files, named, rejects) if files else 0
    if summary.rows_written > failed:
        _commit(files, named)
    return MetaxyWriteResult(summary.rows_written - failed, failed)


def _set_aside(files: list[Path], named: MetaxyFeature, rejects: _job.Path | None) -> int:
    """Returns the number of rows that cannot be stored."""
    rows, required = read_parquet(files, partitioning=None), required_columns(named)
    if set(required) <= set(rows.schema().names):
        rows = rows.filter(reduce(or_, (col(name).is_null() for name in required)))
    count = rows.count()
    if not count:
        return 0
    if rejects is None:
        raise incomplete(named.name, required, count)
    as_rejects = partial(_as_rejects, named.name, f"it lacks {' or '.join(required)}")
    rows.map_batches(as_rejects, batch_format="pyarrow").write_json(rejects, mode="overwrite")
    return count


def _as_rejects(place: str, reason: str, rows: pa.Table) -> pa.Table:
    labels = {"place": pa.repeat(place, len(rows)), "reason": pa.repeat(reason, len(rows))}
    return pa.table({**labels, "row": rows.to_struct_array()})


def _commit(files: list[Path], named: MetaxyFeature) -> None:
    import polars as pl

    rows = pl.scan_parquet(files, glob=False).drop_nulls(required_columns(named))
    # A store has no type for a column of nothing but nulls, and gives nulls for an absent one.
    rows = rows.drop("metaxy_status", pl.selectors.by_dtype(pl.Null), strict=False)
    # Metaxy derives this column when it is absent, but not when only some blocks lacked it.
    given = PROVENANCE in rows.collect_schema()
    if given and rows.select(pl.col(PROVENANCE).has_nulls()).collect().item():
        rows = rows.drop(PROVENANCE)
    with named.opened("w"):
        named.store.write(named.key, rows)
