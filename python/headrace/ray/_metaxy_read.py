"""A feature of a Metaxy store as a data set, which the engine's resolver makes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from .._dataset import Dataset
from .._files import scale
from .._job import Job, given, listed, nested, united
from .._read import from_arrow
from ..errors import UsageError
from ._metaxy_filters import frame_of, is_row_by_row, kept, translate
from ._metaxy_store import History, MetaxyFeature, not_found

if TYPE_CHECKING:
    import metaxy as mx
    import narwhals as nw

SYSTEM_PREFIX = "metaxy_"
STALE = "metaxy_stale_by_predicate"


def read_metaxy(
    feature: mx.CoercibleToFeatureKey,
    store: mx.MetadataStore,
    config: mx.MetaxyConfig | None = None,
    *,
    incremental: bool = False,
    orphans: bool = False,
    samples: Dataset | None = None,
    staleness_predicates: Sequence[nw.Expr] | None = None,
    feature_version: str | None = None,
    filters: Sequence[nw.Expr] | None = None,
    columns: Sequence[str] | None = None,
    allow_fallback: bool = True,
    current_only: bool | None = None,
    latest_only: bool | None = None,
    with_feature_history: bool | None = None,
    with_sample_history: bool | None = None,
    include_soft_deleted: bool = False,
    override_num_blocks: int | None = None,
    concurrency: int | None = None,
) -> Dataset:
    """Reads a feature as its Metaxy store has it at this call. docs/metaxy.md has the details.

    Args:
        config: By default Metaxy looks for one.
        incremental: Gives the rows that are new or stale, and which they are in `metaxy_status`.
        orphans: Gives the stored rows whose parents are gone.
        samples: For either of those on a root feature: its ids and `metaxy_provenance_by_field`.
        staleness_predicates: A stored row for which any of these holds is stale.
        feature_version: Reads this version instead of the current one.
        filters: They see the latest row of each id. With `incremental` or `orphans` they choose
            the stored rows that count, so that those left out come as new.
        columns: The id columns and Metaxy's system columns come too.
        allow_fallback: If the store has no table for the feature, its fallback stores are tried.
        current_only: Only the current feature version; the opposite of `with_feature_history`.
        latest_only: Only the latest row of each id; the opposite of `with_sample_history`.
        override_num_blocks: The number of splits, as `concurrency` is that of threads.
    """
    current = _only("current_only", current_only, "with_feature_history", with_feature_history)
    latest = _only("latest_only", latest_only, "with_sample_history", with_sample_history)
    if feature_version is not None and current:
        raise UsageError("feature_version names another version than the current one; give either")
    if incremental and orphans:
        raise UsageError("orphans have other columns than an incremental read; read each by itself")
    if incremental or orphans:
        if feature_version or include_soft_deleted or False in (current, latest):
            raise UsageError(
                "an increment compares the latest live rows of the current version; leave out "
                "feature_version, include_soft_deleted and the options that ask for history"
            )
    elif staleness_predicates or samples is not None:
        raise UsageError("staleness_predicates and samples need incremental=True")

    named = MetaxyFeature(feature, store, config, override_num_blocks)
    wanted = listed(columns) or None
    with named.opened("r"):
        if incremental or orphans:
            source = {"statuses": ["orphaned"] if orphans else ["new", "stale"], "columns": wanted}
            predicates = () if orphans else staleness_predicates or ()
            rows = _increment(named, source, samples, filters or (), predicates, allow_fallback)
        else:
            if feature_version is None and current is not False:
                feature_version = named.graph.get_feature_version(named.key)
            history = named.history(named.key, feature_version, fallback=allow_fallback)
            if history is None:
                raise not_found(named.key, store)
            rows = _stored(history, latest is not False, include_soft_deleted)
            rows = _selected(_filtered(rows, filters or (), history.schema), wanted, history)
    options = {**rows._job.options, **given(scale(override_num_blocks, -1, concurrency))}
    return Dataset(replace(rows._job, options=options), f"read_metaxy({named.name!r})")


def _only(name: str, only: bool | None, newer_name: str, history: bool | None) -> bool | None:
    if history is None:
        return only
    if only == history:
        raise UsageError(f"{name}={only} contradicts {newer_name}={history}; give either")
    return not history


def _stored(history: History, latest: bool = True, soft_deleted: bool = False) -> Dataset:
    if not latest:
        return history.rows if soft_deleted else history.rows.filter("metaxy_deleted_at IS NULL")
    source = {
        "type": "latest",
        "history": nested(history.rows._job),
        "id_columns": history.id_columns,
        "order": "time",
        "include_soft_deleted": soft_deleted,
    }
    return Dataset(Job(source, history.rows._job.tables), "")


def _filtered(rows: Dataset, filters: Sequence[nw.Expr], schema: pa.Schema) -> Dataset:
    trees = translate(filters, schema)
    if trees is not None:
        for tree in trees:
            rows = rows._then({"type": "filter", "where": tree}, "")
    elif is_row_by_row(filters):
        kept(schema.empty_table(), filters)  # a mistake shows now, not in a task
        rows = rows.map_batches(partial(kept, filters=filters), batch_format="pyarrow")
    else:
        rows = from_arrow(kept(rows.to_arrow(), filters))
    return rows


def _selected(rows: Dataset, columns: list[str] | None, history: History) -> Dataset:
    if columns is None:
        return rows
    system = [name for name in history.schema.names if name.startswith(SYSTEM_PREFIX)]
    ids = [name for name in history.id_columns if name not in columns]
    return rows.select_columns(list(dict.fromkeys([*ids, *columns, *system])))


def _increment(
    named: MetaxyFeature,
    source: dict[str, Any],
    samples: Dataset | None,
    filters: Sequence[nw.Expr],
    predicates: Sequence[nw.Expr],
    fallback: bool,
) -> Dataset:
    plan, dependencies = named.resolver_plan(), named.plan.feature_deps or []
    if bool(dependencies) == (samples is not None):
        raise UsageError(
            f'"{named.name}" has parents, which give its samples; leave out samples'
            if dependencies
            else f'"{named.name}" has no parents to compare with; give its samples'
        )
    inputs = [] if samples is None else [samples]
    for dependency, parent in zip(dependencies, plan["parents"], strict=True):
        history = named.current(dependency.feature, fallback=fallback)
        if history is None:
            raise not_found(dependency.feature, named.store)
        rows, parent["filters"] = _parent(history, dependency)
        inputs.append(rows)

    source = {**source, "type": "increment", "plan": plan, "order": "time"}
    stored = named.current(named.key, fallback=False)
    if stored is not None:
        target, options = _target(stored, filters, predicates)
        inputs.append(target)
        source |= options
    if samples is not None and filters and not source.get("target_filters"):
        inputs[0] = _filtered(samples, filters, samples.schema())
    joined: Any = united([rows._job for rows in inputs])
    jobs = joined.source["jobs"]
    source["target"] = None if stored is None else jobs.pop()
    source |= {"parents": jobs} if dependencies else {"samples": jobs[0]}
    return Dataset(replace(joined, source=given(source), branches=()), "")


def _parent(history: History, dependency: mx.FeatureDep) -> tuple[Dataset, list[Any]]:
    """Its rows, and the filters that are left to the resolver. They use the new names."""
    names = history.schema.names
    renamed = [(dependency.rename or {}).get(name, name) for name in names]
    schema = history.schema.empty_table().rename_columns(renamed).schema
    trees = translate(dependency.filters, schema)
    if trees is not None:
        return history.rows, trees
    table = _stored(history).to_arrow().select(names).rename_columns(renamed)
    return from_arrow(kept(table, dependency.filters).rename_columns(names)), []


def _target(
    history: History, filters: Sequence[nw.Expr], predicates: Sequence[nw.Expr]
) -> tuple[Dataset, dict[str, Any]]:
    """Its rows, and the options of the resolver that concern them."""
    trees, stale = translate(filters, history.schema), translate(predicates, history.schema)
    if trees is not None and stale is not None:
        return history.rows, {
            "target_filters": trees or None,
            "staleness_predicates": stale or None,
        }
    table = kept(_stored(history).to_arrow(), filters)
    if stale is None:
        import narwhals as nw

        verdict = nw.any_horizontal(*predicates, ignore_nulls=True).alias(STALE)
        table = table.append_column(STALE, frame_of(table).with_columns(verdict)[STALE].to_arrow())
        stale = [{"column": [STALE]}]
    return from_arrow(table), {"staleness_predicates": stale or None}
