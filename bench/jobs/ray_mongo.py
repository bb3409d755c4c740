"""MongoDB into and out of Ray Data, on one warm cluster"""

import json
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import pyarrow as pa

from ..compare import check_rows
from ..harness import BUILD, CACHE, ROOT, WARM_UP_ROWS, Result, run_process
from .mongo_write import COLLECTION, DATABASE, check, in_one_order

PEERS = ["ray"]
ROWS = 1_000_000
TARGETS = {"read": 5, "schema": 8, "write": 4}
TITLES = {"read": "read", "schema": "read, with a schema given", "write": "write"}
CPUS = os.cpu_count()
# None leaves the number of blocks to Ray. The peer is slow, so each setting gets one run.
PEER_BLOCKS = {"read": [CPUS, 2 * CPUS, 4 * CPUS], "schema": [CPUS, 2 * CPUS], "write": [2 * CPUS]}
OUR_BLOCKS = {"read": [None, CPUS], "schema": [None, CPUS], "write": [2 * CPUS]}
MOST_RUNS = 3


def read(role, uri, collection, schema, blocks):
    import ray

    from headrace.ray import MongoDatasource

    if role == "ours":
        source = MongoDatasource(uri, DATABASE, collection, schema=schema)
        return ray.data.read_datasource(source, override_num_blocks=blocks).materialize()
    from bson import ObjectId
    from pymongoarrow.api import Schema

    given = schema and Schema({field.name: field.type for field in schema} | {"_id": ObjectId})
    rows = ray.data.read_mongo(uri, DATABASE, collection, schema=given, override_num_blocks=blocks)
    return rows.materialize()


def write(role, uri, rows):
    from headrace.ray import MongoDatasink

    if role == "ours":
        rows.write_datasink(MongoDatasink(uri, DATABASE, COLLECTION))
    else:
        rows.write_mongo(uri + "/?w=majority", DATABASE, COLLECTION)  # which is Headrace's default


def timed(action):
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


def time_reads(order, expected, role, job, blocks):
    import ray

    schema = expected.schema if job == "schema" else None
    read(role, order["source"], order["warm_up"], schema, blocks)
    for run in range(order["runs"][role]):
        seconds, rows = timed(partial(read, role, order["source"], order["rows"], schema, blocks))
        yield seconds
        if run == 0:
            table = pa.concat_tables(filter(len, ray.get(rows.to_arrow_refs())))
            ids = pa.chunked_array(
                getattr(chunk, "storage", chunk) for chunk in table["_id"].chunks
            )
            table = table.drop_columns("_id").append_column("_id", ids).sort_by("_id")
            result = Path(order["folder"]) / "result.arrow"
            with pa.ipc.new_file(result, table.schema) as file:
                file.write_table(table)
            check_rows(expected, role, result)


def time_writes(order, expected, role, job, blocks):
    import ray
    from pymongo import MongoClient

    table, uri = expected.drop_columns("_id"), order["target"]
    step = -(-len(table) // blocks)
    rows = ray.data.from_arrow([table[at : at + step] for at in range(0, len(table), step)])
    write_warm = partial(write, role, uri, ray.data.from_arrow([table[:WARM_UP_ROWS]] * blocks))
    with MongoClient(uri) as client:
        for run in range(-1, order["runs"][role]):
            client[DATABASE][COLLECTION].drop()
            client[DATABASE].create_collection(COLLECTION)  # the peer insists on it
            client.admin.command("fsync")  # or a checkpoint would run while we time
            if run < 0:
                write_warm()
            else:
                yield timed(partial(write, role, uri, rows))[0]
            if run == 0:
                check(role, uri, in_one_order(table))


def drive(order):
    """Runs in the peer's Python, as its pyarrow is pinned, and prints a line for each setting."""
    import ray

    from servers import RayCluster

    expected = pa.ipc.open_file(Path(order["folder"]) / "expected.arrow").read_all()
    with RayCluster(nodes=1, cpus=CPUS, store_bytes=2 * 2**30):
        ray.data.DataContext.get_current().enable_progress_bars = False
        for job in TARGETS:
            measure = time_writes if job == "write" else time_reads
            for role, settings in ("peer", PEER_BLOCKS), ("ours", OUR_BLOCKS):
                for blocks in settings[job] if order["runs"][role] else ():
                    seconds = list(measure(order, expected, role, job, blocks))
                    print(json.dumps([job, role, blocks, seconds]))


def run(bench, data):
    from servers import Mongod

    if "trips" not in bench.tables:
        return
    rows = bench.rows(ROWS)
    python = CACHE / "ray" / "bin" / "python" if bench.peers else sys.executable
    env = os.environ | {"PYTHONPATH": f"{BUILD / 'python'}{os.pathsep}{ROOT / 'tests'}"}
    with Mongod() as target, tempfile.TemporaryDirectory() as folder:
        expected = data.documents("trips", rows)
        with pa.ipc.new_file(Path(folder) / "expected.arrow", expected.schema) as file:
            file.write_table(expected)
        order = {
            "source": data.mongo.uri,
            "rows": data.collection("trips", rows).name,
            "warm_up": data.collection("trips", WARM_UP_ROWS).name,
            "target": target.uri,
            "folder": folder,
            "runs": {"peer": int(bench.peers), "ours": min(bench.runs, MOST_RUNS)},
        }
        printed = run_process(python, "-m", __name__, json.dumps(order), env=env)

    print(f"\ntrips, {rows:,} rows")
    best = {job: {} for job in TARGETS}
    for job, role, blocks, seconds in map(json.loads, printed.splitlines()):
        name = f"{TITLES[job]}, {blocks or 'default'} blocks"
        print(
            f"  {role:6}{name:44}{median(seconds):7.3f} s"
            f"  ({min(seconds):.3f} to {max(seconds):.3f})"
        )
        best[job][role] = min(median(seconds), best[job].get(role, float("inf")))
    if bench.peers:  # a schema that slows the peer down must not flatter us
        best["schema"]["peer"] = min(best["schema"]["peer"], best["read"]["peer"])
    bench.report_speedups("ray_mongo", {job: Result(**best[job]) for job in TARGETS}, TARGETS)


if __name__ == "__main__":
    drive(json.loads(sys.argv[1]))
