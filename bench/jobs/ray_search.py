"""Elasticsearch into Ray Data, against ray-elasticsearch on one warm cluster"""

import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import pyarrow as pa

from ..compare import check_rows
from ..harness import BUILD, CACHE, ROOT, Result, run_process
from .ray_mongo import CPUS, timed

PEERS = ["ray-elasticsearch"]
ROWS = {"trips": 300_000, "events": 200_000, "corpus": 40_000, "vectors": 15_000}
TARGET = 2
# The peer fails on dates as text, so they are stored as numbers. It also fails on arrays, unless
# it is given a schema, which makes it no slower. It is slow, so each setting gets one run.
PEER_CHUNKS = [1000, 5000]
MOST_RUNS = 3
BULK_ROWS = 10_000
FIELD_TYPES = {"int64": "long", "double": "double", "bool": "boolean", "timestamp[ms]": "date"}
VECTOR = pa.list_(pa.float32())


def mapping_of(kind):
    """Only `_source` is read, so nothing is indexed, which shortens the load."""
    if kind == VECTOR:
        return {"type": "dense_vector", "dims": 384, "index": False}
    if pa.types.is_list(kind):
        return mapping_of(kind.value_type)
    if pa.types.is_struct(kind):
        return {"properties": {field.name: mapping_of(field.type) for field in kind}}
    return {"type": FIELD_TYPES.get(str(kind), "keyword"), "index": False, "doc_values": False}


def load(server, name, table):
    import polars

    server.create(name, mapping_of(pa.struct(table.schema))["properties"], shards=2)
    frame = polars.from_arrow(table).cast({polars.Datetime: polars.Int64})
    for at in range(0, len(frame), BULK_ROWS):
        server.load(name, frame[at : at + BULK_ROWS].write_ndjson().splitlines(), at)
    server.request("POST", f"/{name}/_forcemerge?max_num_segments=1")  # not while we time
    server.request("POST", f"/{name}/_refresh")


def read(role, url, index, options):
    import ray

    if role == "ours":
        from headrace.ray import ElasticsearchDatasource
    else:
        from ray_elasticsearch import ElasticsearchDatasource
    source = ElasticsearchDatasource(index, hosts=url, **options)
    return ray.data.read_datasource(source, override_num_blocks=CPUS).materialize()


def check(role, rows, expected, folder):
    import ray

    table = pa.concat_tables(filter(len, ray.get(rows.to_arrow_refs())))
    table = table.take(pa.compute.sort_indices(table["_id"].cast(pa.int64())))
    with pa.ipc.new_file(folder / "result.arrow", table.schema) as file:
        file.write_table(table)
    check_rows(
        expected,
        role,
        folder / "result.arrow",
        ignore=tuple(set(table.column_names) - set(expected.column_names)),
    )


def drive(order):
    """Runs in the peer's Python, as its pyarrow is pinned, and prints a line for each setting."""
    import ray

    from headrace._search_dsl import META_TYPES
    from servers import RayCluster

    folder, meta = Path(order["folder"]), [pa.field(*each) for each in META_TYPES.items()]
    with RayCluster(nodes=1, cpus=CPUS, store_bytes=2 * 2**30):
        ray.data.DataContext.get_current().enable_progress_bars = False
        for name in order["tables"]:
            expected = pa.ipc.open_file(folder / name).read_all()
            given = {"schema": pa.schema([*meta, *expected.schema])}
            settings = [
                ("ours", "no schema", {}),
                ("ours", "schema", given),
                *(("peer", f"pages of {n}", given | {"chunk_size": n}) for n in PEER_CHUNKS),
            ]
            read("ours", order["url"], name, given)  # warms the server for both
            for role, title, options in (each for each in settings if order["runs"][each[0]]):
                read(role, order["url"], name, options | {"query": {"ids": {"values": ["0"]}}})
                seconds = []
                for _ in range(order["runs"][role]):
                    taken, rows = timed(partial(read, role, order["url"], name, options))
                    seconds.append(taken)
                check(role, rows, expected, folder)
                print(json.dumps([name, role, title, seconds]))


def run(bench, data):
    from servers import Elasticsearch

    python = CACHE / PEERS[0] / "bin" / "python" if bench.peers else sys.executable
    env = os.environ | {"PYTHONPATH": f"{BUILD / 'python'}{os.pathsep}{ROOT / 'tests'}"}
    with Elasticsearch(heap="2g", tuned=True) as server, tempfile.TemporaryDirectory() as folder:
        for name in bench.tables:
            table = data.table(name, bench.rows(ROWS[name]))
            if name == "vectors":
                table = table.set_column(1, "embedding", table["embedding"].cast(VECTOR))
            load(server, name, table)
            with pa.ipc.new_file(Path(folder) / name, table.schema) as file:
                file.write_table(table)
        runs = {"peer": int(bench.peers), "ours": min(bench.runs, MOST_RUNS)}
        order = {"url": server.url, "tables": bench.tables, "folder": folder, "runs": runs}
        printed = run_process(python, "-m", __name__, json.dumps(order), env=env)

    medians = {name: {} for name in bench.tables}
    for name, role, title, seconds in map(json.loads, printed.splitlines()):
        if not medians[name]:
            print(f"\n{name}, {bench.rows(ROWS[name]):,} rows")
        spread = f"({min(seconds):.3f} to {max(seconds):.3f})"
        print(f"  {role:6}{title:34}{median(seconds):7.3f} s  {spread}")
        medians[name][title] = median(seconds)
    for title in "no schema", "schema":
        print(f"\nOurs with {title}, against the peer's best")
        results = {
            name: Result(of[title], min((of[t] for t in of if "pages" in t), default=None))
            for name, of in medians.items()
        }
        bench.report_speedups(f"ray_search, {title}:", results, dict.fromkeys(ROWS, TARGET))


if __name__ == "__main__":
    drive(json.loads(sys.argv[1]))
