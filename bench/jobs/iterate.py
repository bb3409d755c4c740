"""Loops over the batches and rows of Parquet files, against Ray Data on a warm cluster"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..harness import BUILD, ROOT, WARM_UP_ROWS, Result, run_process
from ..ray_peer import tune

PEERS = []  # Ray Data is among the tests' requirements
CPUS = os.cpu_count()
ROWS = {"trips": 1_000_000, "vectors": 50_000}
MOST_RUNS = 3
THREE = ["passenger_count", "tip_amount", "payment_type"]
BATCHES = {"batch_size": 256}
SHUFFLED = BATCHES | {"local_shuffle_buffer_size": 10_000, "local_shuffle_seed": 1}
# Blocks, and batches to prefetch. The peer is timed at each, and its best counts.
PEER_SETTINGS = [(None, 1), (CPUS, 1), (CPUS, 32)]


class Loop(NamedTuple):
    table: str
    columns: list[str] | None
    batching: dict | None
    """None for rows."""
    target: float


LOOPS = {
    "batches 3": Loop("trips", THREE, BATCHES, 15),
    "shuffle 3": Loop("trips", THREE, SHUFFLED, 10),
    "rows 3": Loop("trips", THREE, None, 3),
    "batches 19": Loop("trips", None, BATCHES, 15),
    "shuffle 19": Loop("trips", None, SHUFFLED, 10),
    "rows 19": Loop("trips", None, None, 3),
    "vectors": Loop("vectors", None, BATCHES, 2),
    "shuffle v": Loop("vectors", None, SHUFFLED, 2),
}


def items(library, loop, path, blocks, prefetch):
    rows = library.read_parquet(str(path), override_num_blocks=blocks)
    rows = rows.select_columns(loop.columns) if loop.columns else rows
    if loop.batching is None:
        return rows.iter_rows()
    return rows.iter_batches(prefetch_batches=prefetch, **loop.batching)


def check(who, loop, given, path):
    """Ray Data keeps no order, so each column of numbers is compared sorted."""
    table = pq.read_table(path, columns=loop.columns)
    names = [f.name for f in table.schema if f.type != pa.string() and "time" not in str(f.type)]
    parts, columns = {name: [] for name in names}, set(table.column_names)
    for item in given:
        if item.keys() != columns:
            sys.exit(f"WRONG RESULT: {who} gave the columns {list(item)}")
        for name in names:
            parts[name].append(item[name])
    for name, values in parts.items():
        got = np.concatenate(values) if loop.batching else np.array(values, float)
        want = table[name].combine_chunks()
        if pa.types.is_nested(want.type):
            got, want = np.stack(got).ravel(), want.flatten()
        if not np.array_equal(np.sort(got), np.sort(want.to_numpy(False)), equal_nan=True):
            sys.exit(f"WRONG RESULT: {who} gave other values in the column {name}")


def measure(order, role, library, name, setting, runs, checked):
    """Prints a line. Each run reads the file, and takes every item."""
    loop, folder = LOOPS[name], Path(order["folder"])
    path = folder / f"{loop.table}.parquet"
    for _ in items(library, loop, folder / f"warm_{loop.table}.parquet", *setting):
        pass
    if checked:
        check(role, loop, items(library, loop, path, *setting), path)
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        for _ in items(library, loop, path, *setting):
            pass
        seconds.append(time.perf_counter() - start)
    print(json.dumps([name, role, setting, seconds]))


def drive(order):
    import headrace

    for name in order["loops"]:
        measure(order, "ours", headrace, name, (None, 1), order["runs"], True)
    if not order["peers"]:
        return
    import ray

    from servers import RayCluster

    with RayCluster(nodes=1, cpus=CPUS, store_bytes=2 * 2**30):
        tune(ray)
        for name in order["loops"]:
            batching = LOOPS[name].batching
            for i, setting in enumerate(PEER_SETTINGS if batching else PEER_SETTINGS[:2]):
                runs = 1 if name == "rows 19" else min(order["runs"], MOST_RUNS)
                measure(order, "peer", ray.data, name, setting, runs, checked=i == 0)


def with_fixed_size_lists(table):
    """The form in which Ray Data, too, can hand vectors over without a copy."""
    if "embedding" not in table.column_names:
        return table
    vectors = table["embedding"]
    fixed = vectors.cast(pa.list_(vectors.type.value_type, len(vectors[0])))
    return table.drop_columns("embedding").append_column("embedding", fixed)


def run(bench, data):
    loops = [name for name, loop in LOOPS.items() if loop.table in bench.tables]
    if not loops:
        return
    env = os.environ | {"PYTHONPATH": f"{BUILD / 'python'}{os.pathsep}{ROOT / 'tests'}"}
    with tempfile.TemporaryDirectory() as folder:
        for table in {LOOPS[name].table for name in loops}:
            for stem, rows in (f"warm_{table}", WARM_UP_ROWS), (table, bench.rows(ROWS[table])):
                content = with_fixed_size_lists(data.table(table, rows))
                group_rows = -(-rows // (4 * CPUS))  # so that either can read on every core
                pq.write_table(content, Path(folder) / f"{stem}.parquet", group_rows)
        order = {"folder": folder, "peers": bench.peers, "runs": bench.runs, "loops": loops}
        printed = run_process(sys.executable, "-m", __name__, json.dumps(order), env=env)

    best = {name: {} for name in loops}
    print()
    for line in printed.splitlines():
        if line.startswith('["'):
            name, role, (blocks, prefetch), seconds = json.loads(line)
            title = f"{name}, {blocks or 'default'} blocks, prefetch {prefetch}"
            print(
                f"  {role:6}{title:44}{median(seconds):7.3f} s"
                f"  ({min(seconds):.3f} to {max(seconds):.3f})"
            )
            best[name][role] = min(median(seconds), best[name].get(role, float("inf")))
    results = {name: Result(**roles) for name, roles in best.items()}
    bench.report_speedups("iterate", results, {name: LOOPS[name].target for name in loops})


if __name__ == "__main__":
    drive(json.loads(sys.argv[1]))
