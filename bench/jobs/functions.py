"""A user's Python over Parquet, against Ray Data on a warm cluster"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..harness import BUILD, ROOT, WARM_UP_ROWS, Result, run_process

PEERS = []  # Ray Data is among the tests' requirements
CPUS = os.cpu_count()
FILES = 8
TARGET = 2
MOST_RUNS = 3
# A function of rows takes about a hundred times as long as one of batches.
ROWS = {"map": 300_000, "flat_map": 200_000, "map_batches": 3_000_000, "model": 3_000_000}


def with_rate(row):
    row["rate"] = row["tip_amount"] / (row["fare_amount"] + 1)
    return row


def charges(row):
    return [
        {"trip": row["trip"], "kind": kind, "amount": row[kind]}
        for kind in ("fare_amount", "tip_amount")
    ]


class Model:
    """Two dense layers."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.hidden, self.out = rng.normal(size=(3, 64)), rng.normal(size=64)

    def __call__(self, batch):
        names = "fare_amount", "tip_amount", "trip_distance"
        features = np.stack([batch[name] for name in names], axis=1)
        return {"trip": batch["trip"], "score": np.tanh(features @ self.hidden) @ self.out}


def pipeline(library, job, folder, workers):
    rows = library.read_parquet(str(folder))
    if job == "model":
        pool = library.ActorPoolStrategy(size=workers or 1)
        # An actor holds its CPUs, and Ray Data needs a whole one left to read with.
        return rows.map_batches(Model, batch_size=4096, compute=pool, num_cpus=0.5)
    options = {"compute": library.TaskPoolStrategy(size=workers)} if workers else {}
    if workers and library.__name__ == "headrace":
        options = {"concurrency": workers}
    return getattr(rows, job)(charges if job == "flat_map" else with_rate, **options)


def expected(job, table):
    trips = {name: table[name].to_numpy() for name in table.column_names}
    if job == "model":
        return pa.table(Model()(trips))
    if job != "flat_map":
        return table.append_column("rate", [with_rate(trips)["rate"]])
    kinds = "fare_amount", "tip_amount"
    return pa.concat_tables(
        pa.table({"trip": table["trip"], "kind": [kind] * len(table), "amount": table[kind]})
        for kind in kinds
    )


def check(who, job, actual, table):
    """Ray Data keeps no order, and through NumPy it turns a null into NaN."""
    wanted = expected(job, table)
    order = [(name, "ascending") for name in ("trip", "kind") if name in wanted.column_names]
    actual, wanted = actual.sort_by(order), wanted.sort_by(order)
    for name in wanted.column_names:
        got, want = actual[name].cast(wanted[name].type), wanted[name]
        if pa.types.is_floating(want.type):
            same = np.allclose(got.to_numpy(), want.to_numpy(), 1e-9, 1e-9, equal_nan=True)
        else:
            same = got.equals(want)
        if not same or (who == "ours" and not pc.is_null(got).equals(pc.is_null(want))):
            sys.exit(f"WRONG RESULT: {who} gave other values in the column {name} of {job}")


def measure(order, role, job, workers):
    """Each reads the files, calls the function and holds the result in memory."""
    import ray

    import headrace

    def materialize(name):
        folder = Path(order["folder"]) / name
        if role == "ours":
            return pipeline(headrace, job, folder, workers).to_arrow()
        return pipeline(ray.data, job, folder, workers).materialize()

    materialize("warm_up")
    for run in range(order["runs"]):
        start = time.perf_counter()
        rows = materialize(job)
        yield time.perf_counter() - start
        if run == 0:
            if role == "peer":
                blocks = filter(len, ray.get(rows.to_arrow_refs()))
                rows = pa.concat_tables(blocks, promote_options="permissive")
            check(role, job, rows, pq.read_table(Path(order["folder"]) / job))
        del rows


def drive(order):
    """Prints a line for each setting."""
    import ray

    from servers import RayCluster

    def report(role, job, workers):
        print(json.dumps([job, role, workers, list(measure(order, role, job, workers))]))

    for job in ROWS:
        for workers in None, CPUS:
            report("ours", job, workers)
    if not order["peers"]:
        return
    with RayCluster(nodes=1, cpus=CPUS, store_bytes=2 * 2**30):
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = False
        # Of its two Parquet readers, the default is not always the faster. The older comes first.
        for context.use_datasource_v2 in False, True:
            for job in ROWS:
                for workers in None, CPUS:
                    report("peer", job, workers)


def write_files(table, folder):
    folder.mkdir()
    table = table.append_column("trip", [np.arange(len(table))])
    step = -(-len(table) // FILES)
    for part, first in enumerate(range(0, len(table), step)):
        pq.write_table(table.slice(first, step), folder / f"{part}.parquet")


def run(bench, data):
    if "trips" not in bench.tables:
        return
    env = os.environ | {"PYTHONPATH": f"{BUILD / 'python'}{os.pathsep}{ROOT / 'tests'}"}
    with tempfile.TemporaryDirectory() as folder:
        write_files(data.table("trips", WARM_UP_ROWS), Path(folder) / "warm_up")
        for job, rows in ROWS.items():
            write_files(data.table("trips", bench.rows(rows)), Path(folder) / job)
        order = {"folder": folder, "peers": bench.peers, "runs": min(bench.runs, MOST_RUNS)}
        printed = run_process(sys.executable, "-m", __name__, json.dumps(order), env=env)

    peer, ours = {}, {}
    print()
    for job, role, workers, seconds in map(json.loads, filter(is_result, printed.splitlines())):
        name = f"{job}, {bench.rows(ROWS[job]):,} rows, {workers or 'default'} workers"
        print(
            f"  {role:6}{name:50}{median(seconds):7.3f} s"
            f"  ({min(seconds):.3f} to {max(seconds):.3f})"
        )
        if role == "peer":  # at its best setting, against each of ours
            peer[job] = min(median(seconds), peer.get(job, float("inf")))
        else:
            ours[job, workers] = median(seconds)
    results = {
        job.removeprefix("map_") + (f" x{workers}" if workers else ""): Result(
            seconds, peer.get(job)
        )
        for (job, workers), seconds in ours.items()
    }
    bench.report_speedups("functions", results, dict.fromkeys(results, TARGET))


def is_result(line):
    return line.startswith('["')


if __name__ == "__main__":
    drive(json.loads(sys.argv[1]))
