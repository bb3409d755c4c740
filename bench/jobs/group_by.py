"""Aggregates over Parquet, in the order of their keys, against Ray Data, DuckDB and Polars"""

import atexit
import os
import sys
from functools import cache, partial

import pyarrow as pa

from ..harness import ROOT, WARM_UP_ROWS, reader

PEERS = ["duckdb", "polars", "ray"]
ROWS = 5_000_000
KEYS = {
    "no key": [],
    "integer": ["PULocationID"],
    "string": ["store_and_fwd_flag"],
    "two keys": ["PULocationID", "DOLocationID"],
}
READ = ["fare_amount", "tip_amount", "trip_distance"]
OVER_RAY = 2
OVER_OTHERS = 0.8


def aggregates_of(module):
    return module.Count(), module.Sum(READ[0]), module.Mean(READ[1]), module.Max(READ[2])


def ours(path, keys):
    import headrace as hr

    return hr.read_parquet(path).groupby(keys).aggregate(*aggregates_of(hr.aggregate)).to_arrow()


@cache
def start_ray():
    import ray

    sys.path.append(str(ROOT / "tests"))
    from servers import RayCluster

    cluster = RayCluster(nodes=1, cpus=os.cpu_count(), store_bytes=2 * 2**30).__enter__()
    atexit.register(cluster.__exit__)
    ray.data.DataContext.get_current().enable_progress_bars = False


def with_ray(path, keys, strategy):
    import ray
    from ray.data.context import ShuffleStrategy

    start_ray()
    ray.data.DataContext.get_current().shuffle_strategy = ShuffleStrategy(strategy)
    rows = ray.data.read_parquet(path, columns=keys + READ, override_num_blocks=2 * os.cpu_count())
    totals = rows.groupby(keys or None, num_partitions=2).aggregate(
        *aggregates_of(ray.data.aggregate)
    )
    return pa.concat_tables(filter(len, ray.get(totals.to_arrow_refs())))


def with_duckdb(path, keys):
    import duckdb

    totals = ["count(*)", f"sum({READ[0]})", f"avg({READ[1]})", f"max({READ[2]})"]
    query = f"SELECT {', '.join(keys + totals)} FROM read_parquet(?) GROUP BY ALL ORDER BY ALL"
    return duckdb.execute(query, [path]).to_arrow_table()


def with_polars(path, keys):
    import polars as pl

    totals = pl.len(), pl.sum(READ[0]), pl.mean(READ[1]), pl.max(READ[2])
    rows = pl.scan_parquet(path)
    rows = rows.group_by(keys).agg(totals).sort(keys) if keys else rows.select(totals)
    return rows.collect(engine="streaming").to_arrow()


def check(table, keys, who, result):
    """The peers' sums depend on the order of the rows, so their last digits may differ."""
    import numpy as np

    totals = [([], "count_all"), (READ[0], "sum"), (READ[1], "mean"), (READ[2], "max")]
    tables = table.group_by(keys).aggregate(totals), pa.ipc.open_file(result).read_all()
    expected, actual = (t.sort_by([(k, "ascending") for k in keys]) if keys else t for t in tables)
    same_keys = all(actual[key].to_pylist() == expected[key].to_pylist() for key in keys)
    pairs = zip(actual.columns[len(keys) :], expected.columns[len(keys) :], strict=True)
    if not same_keys or not all(np.allclose(a, b, rtol=1e-9, atol=0) for a, b in pairs):
        sys.exit(f"WRONG RESULT: {who} gave other groups")


def parquet(data, rows):
    import pyarrow.parquet as pq

    def write(path):
        pq.write_table(data.table("trips", rows), path, row_group_size=131_072)

    return data.written(f"trips_{rows}_row_groups.parquet", write)


def run(bench, data):
    if "trips" not in bench.tables:
        return
    rows = bench.rows(ROWS)
    table = data.table("trips", rows)
    small, large = parquet(data, WARM_UP_ROWS), parquet(data, rows)
    against_ray, against_others = {}, {}
    for title, keys in KEYS.items():
        contender = partial(
            reader,
            warm_up=[small, keys],
            arguments=[large, keys],
            check=partial(check, table, keys),
        )
        others = [
            contender("DuckDB", with_duckdb, peer="duckdb"),
            contender("Polars", with_polars, peer="polars"),
            contender("Headrace", ours),
        ]
        against_others[title] = bench.race(f"trips, {rows:,} rows, {title}", others)
        if title == "integer":  # each run starts a cluster
            ray = [
                contender(f"Ray Data, {strategy}", with_ray, peer="ray", strategy=strategy)
                for strategy in ("hash_shuffle", "sort_shuffle_pull_based")
            ]
            against_ray[title] = bench.race("the same on a warm cluster", [*ray, others[-1]])
    bench.report_speedups("group_by", against_others, dict.fromkeys(KEYS, OVER_OTHERS))
    bench.report_speedups("group_by against Ray Data", against_ray, dict.fromkeys(KEYS, OVER_RAY))
