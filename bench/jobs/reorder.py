"""Shuffling and sorting Parquet into an Arrow table, and their memory at five times the budget"""

import os
import sys
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from ..compare import check_rows
from ..harness import BUILD, WARM_UP_ROWS, Result, reader, run_process
from ..ray_peer import ray_data

PEERS = ["duckdb", "polars", "pyarrow", "ray"]
ROWS = 1_000_000
CPUS = os.cpu_count()
KEY = "total_amount"
RAY_TARGETS = {"shuffle": 50, "sort": 2}
BUDGET_MB = 128
TIMES_THE_BUDGET = 5


def reorder(path, by, how):
    shuffles = how == "shuffle"
    if by == "DuckDB":
        import duckdb

        return duckdb.read_parquet(path).order("random()" if shuffles else KEY).to_arrow_table()
    if by == "Polars":
        import polars

        rows = polars.read_parquet(path)
        rows = rows.sample(fraction=1, shuffle=True, seed=1) if shuffles else rows.sort(KEY)
        return rows.to_arrow(compat_level=polars.CompatLevel.newest())
    if by == "pyarrow":
        import numpy as np

        rows = pq.read_table(path)
        order = np.random.default_rng(1).permutation(len(rows)) if shuffles else None
        return rows.take(order) if shuffles else rows.sort_by(KEY)
    if by.startswith("Ray Data"):
        import ray

        rows = ray_data().read_parquet(path, override_num_blocks=CPUS if "," in by else None)
        rows = rows.random_shuffle(seed=1) if shuffles else rows.sort(KEY)
        return pa.concat_tables(ray.get(rows.to_arrow_refs()))
    import headrace as hr

    rows = hr.read_parquet(path)
    return (rows.random_shuffle(seed=1) if shuffles else rows.sort(KEY)).to_arrow()


def canonical(table, like):
    table = pa.table({name: table[name].cast(like[name].type) for name in like.column_names})
    return table.sort_by([(name, "ascending") for name in like.column_names])


def check(expected, how, who, result):
    table = pa.ipc.open_file(result).read_all()
    keys = table[KEY].to_numpy()
    in_order = bool((keys[:-1] <= keys[1:]).all())
    if in_order != (how == "sort") or table[KEY].equals(expected[KEY]):
        sys.exit(f"WRONG RESULT: {who} did not {how} the rows")
    with pa.ipc.new_file(result, expected.schema) as writer:
        writer.write_table(canonical(table, expected))
    check_rows(canonical(expected, expected), who, result)


def compare_speed(bench, data):
    def file(rows):
        write = partial(pq.write_table, data.table("trips", rows), row_group_size=-(-rows // 8))
        return data.written(f"trips_{rows}_in_8_groups.parquet", write)

    rows = bench.rows(ROWS)
    against_ray, against_best = {}, {}
    for how in RAY_TARGETS:
        checked = partial(check, data.table("trips", rows), how)

        def entrant(name, peer=None, how=how, checked=checked):
            warm_up = file(rows if peer == "ray" else WARM_UP_ROWS)  # which starts Ray's workers
            arguments = {"warm_up": [warm_up], "arguments": [file(rows)], "check": checked}
            return reader(name, reorder, peer=peer, by=name, how=how, **arguments)

        local = [entrant(name, name.lower()) for name in ("DuckDB", "Polars", "pyarrow")]
        best = against_best[how] = bench.race(
            f"{how}, {rows:,} trips", [*local, entrant("Headrace")]
        )
        rays = [entrant(name, "ray") for name in ("Ray Data", f"Ray Data, {CPUS} blocks")]
        seconds = {ray.name: ray.run(True).seconds for ray in rays if bench.peers}
        for name, taken in seconds.items():
            print(f"  peer  {name:34}{taken:7.3f} s  (one run)")
        against_ray[how] = Result(best.ours, min(seconds.values(), default=None))
    bench.report_speedups("reorder, Ray Data", against_ray, RAY_TARGETS)
    bench.report_speedups("reorder, the best peer", against_best, dict.fromkeys(RAY_TARGETS, 2))


PEAK = """
import sys, pyarrow as pa, headrace as hr
def peak():
    return next(int(x.split()[1]) for x in open("/proc/self/status") if x.startswith("VmHWM"))
def run(path, budget):
    rows = hr.read_parquet(path).with_options(memory=budget)
    rows = rows.random_shuffle(1) if sys.argv[1] == "shuffle" else rows.sort(sys.argv[2])
    return sum(map(len, pa.RecordBatchReader.from_stream(rows)))
run(sys.argv[3], "64KB")
before = peak()
print(run(sys.argv[4], sys.argv[5]), (peak() - before) * 1024)
"""


def compare_memory(bench, data):
    """The growth of the peak over a run on a few rows, which loads all the same code."""
    table = data.table("trips", bench.rows(ROWS))
    times = -(-TIMES_THE_BUDGET * BUDGET_MB * 10**6 // table.nbytes)
    small = data.written("trips_few.parquet", partial(pq.write_table, table[:2000]))
    write = partial(pq.write_table, pa.concat_tables([table] * times), row_group_size=2**17)
    large = data.written(f"trips_{len(table)}_times_{times}.parquet", write)
    print(f"\n{table.nbytes * times / 1e6:.0f} MB of trips in a budget of {BUDGET_MB} MB")
    for how in RAY_TARGETS:
        command = [sys.executable, "-c", PEAK, how, KEY, small, large, f"{BUDGET_MB}MB"]
        printed = run_process("env", f"PYTHONPATH={BUILD / 'python'}", *command)
        rows, grown = map(int, printed.split())
        if rows != len(table) * times:
            sys.exit(f"WRONG RESULT: the {how} gave {rows} rows")
        verdict = bench.verdict(f"reorder memory {how}", grown <= BUDGET_MB * 1e6)
        print(f"  {how:8}{grown / 1e6:5.0f} MB  {verdict}")


def run(bench, data):
    if "trips" in bench.tables:
        compare_speed(bench, data)
        compare_memory(bench, data)
