"""Features as data sets."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ._dataset import Dataset
from ._features_graph import Feature, Filters, Names, conditions, key_of
from ._features_store import FeatureStore, named, store_of
from ._files import scale
from ._job import Job, Path, given, listed, nested, united
from .errors import UsageError


def read_feature(
    feature: Feature | str,
    store: FeatureStore | Path,
    *,
    incremental: bool = False,
    samples: Dataset | None = None,
    hash_columns: Names | Mapping[str, Names] | None = None,
    feature_version: str | None = None,
    filters: Filters | None = None,
    columns: Names | None = None,
    allow_fallback: bool = True,
    current_only: bool | None = None,
    latest_only: bool = True,
    include_soft_deleted: bool = False,
    commit: int | None = None,
    override_num_blocks: int | None = None,
    concurrency: int | None = None,
) -> Dataset:
    """Reads the latest row of each sample, or with `incremental` the samples that need work.

    Args:
        incremental: Gives the parents' columns for each sample that is "new" or "stale", as
            `metaxy_status` says, with the provenance that `write_feature` needs back.
        samples: For an incremental read of a root: all of its samples, as they are now.
        hash_columns: The columns of `samples` whose values make the provenance, for all fields or
            by field. Without them, `samples` bring their own `metaxy_provenance_by_field`.
        feature_version: Reads the rows of this version in place of the current one's.
        filters: Conditions, as `Dataset.filter` takes them, on the rows that would be returned.
        columns: Those to read beside the id columns and the system columns.
        allow_fallback: Reads a feature that the store lacks from its fallback stores.
        current_only: Only rows of the current version, which is the default.
        latest_only: Only each sample's last row.
        commit: Reads the store as this commit left it.
        override_num_blocks: The number of splits, as `concurrency` is that of threads.
    """
    if isinstance(hash_columns, Mapping):
        hashed: object = {field: listed(names) for field, names in hash_columns.items()}
    else:
        hashed = listed(hash_columns)
    rows = _read(
        "read_feature",
        feature,
        store,
        samples,
        incremental=incremental,
        hash_columns=hashed,
        feature_version=feature_version,
        filters=conditions(filters),
        columns=listed(columns),
        allow_fallback=allow_fallback,
        current_only=current_only,
        latest_only=latest_only,
        include_soft_deleted=include_soft_deleted,
        commit=commit,
    )
    of_scale: Any = given(scale(override_num_blocks, -1, concurrency))
    return rows.with_options(**of_scale)


def read_orphans(
    feature: Feature | str,
    store: FeatureStore | Path,
    *,
    samples: Dataset | None = None,
    allow_fallback: bool = True,
) -> Dataset:
    """Reads the stored rows whose sample has left the parents, or for a root its `samples`.

    Write them with `mode="delete"`, to the store and to any sink that holds a copy.
    """
    options = {"statuses": ["orphaned"], "allow_fallback": allow_fallback}
    return _read("read_orphans", feature, store, samples, **options)


def _read(
    caller: str,
    feature: Feature | str,
    store: FeatureStore | Path,
    samples: Dataset | None,
    **options: object,
) -> Dataset:
    if samples is not None and not isinstance(samples, Dataset):
        raise UsageError(
            f"samples are a data set, not a {type(samples).__qualname__}; "
            "make one with a read_* or from_* function"
        )
    job = Job()
    if samples is not None:  # the job takes over what a union takes over from a branch
        job = replace(united([samples._job]), branches=())
        options["samples"] = nested(samples._job)
    store = store_of(store)
    source = store._source(**named(feature), **options)
    return Dataset(replace(job, source=source), f"{caller}({key_of(feature)!r}, {store!r})")
