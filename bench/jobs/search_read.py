"""OpenSearch to an Arrow table, with no schema given"""

import sys
from functools import cache, partial
from pathlib import Path

import pyarrow as pa

from ..compare import check_rows
from ..harness import WARM_UP_ROWS, Contender, floor, reader

PEERS = ["opensearch"]
ROWS = {"trips": 300_000, "events": 200_000, "corpus": 40_000, "vectors": 15_000}
MOST_OF_FLOOR = 1.35
SHARDS = 2
FLOOR_PAGE_MIB = [2, 4]
JVM_WARM_UPS = 2
LOAD_BYTES = 20_000_000


def ours(url, index):
    import headrace as hr

    return hr.read_elasticsearch(index, hosts=[url]).to_arrow()


def paging_loop(url, index):
    """What ray-elasticsearch does in its tasks, on the client that accepts OpenSearch."""
    from opensearchpy import OpenSearch

    client = OpenSearch(url)
    pit = {"id": client.create_pit(index=index, keep_alive="5m")["pit_id"], "keep_alive": "5m"}
    tables = []
    for part in range(SHARDS):
        body = {"pit": pit, "slice": {"id": part, "max": SHARDS}, "sort": ["_shard_doc"]}
        while hits := client.search(body=body | {"size": 1000})["hits"]["hits"]:
            tables.append(pa.Table.from_pylist([{"_id": h["_id"], **h["_source"]} for h in hits]))
            body["search_after"] = hits[-1]["sort"]
    client.delete_pit(body={"pit_id": [pit["id"]]})
    return pa.concat_tables(tables, promote_options="permissive")


def mapping_of(kind):
    """Only `_source` is read, so nothing is indexed, and loading is quick."""
    if pa.types.is_list(kind):
        return mapping_of(kind.value_type)
    if pa.types.is_struct(kind):
        return {"properties": {field.name: mapping_of(field.type) for field in kind}}
    names = {"int64": "long", "double": "double", "bool": "boolean", "timestamp[ms]": "date"}
    if name := names.get(str(kind)):
        return {"type": name, "index": False, "doc_values": False}
    return {"type": "text", "index": False}


def load(server, index, table):
    """Returns the bytes of a document. Each `_id` is its row's number."""
    import polars

    print(f"Loading {index} into OpenSearch", file=sys.stderr)
    times = polars.col(polars.Datetime).dt.to_string("%FT%T%.3f")
    lines = polars.from_arrow(table).with_columns(times).write_ndjson().split("\n")[:-1]
    document_bytes = sum(map(len, lines)) // len(lines)
    server.create(index, mapping_of(pa.struct(table.schema))["properties"], shards=SHARDS)
    step = LOAD_BYTES // document_bytes
    for first in range(0, len(lines), step):
        server.load(index, lines[first : first + step], first)
    # Or merges and flushes would run while we time.
    server.request("POST", f"/{index}/_forcemerge?max_num_segments=1")
    server.request("POST", f"/{index}/_refresh")
    return document_bytes


def check_by_id(expected, who, result: Path):
    from pyarrow.compute import sort_indices  # a measured process has no use for it

    table = pa.ipc.open_file(pa.py_buffer(result.read_bytes())).read_all()
    with pa.ipc.new_file(result, table.schema) as writer:
        writer.write_table(table.take(sort_indices(table["_id"].cast("int64"))))
    check_rows(expected, who, result, ignore=("_id", "_index", "_routing"))


def once(contender):
    """For one that is too slow to repeat: its checked run stands for every round."""
    run = cache(partial(contender.run, True))
    return Contender(contender.role, f"{contender.name}, one run", lambda _: run())


def contenders(server, name, table):
    load(server, f"{name}-warm-up", table[:WARM_UP_ROWS])
    hit_bytes = load(server, name, table) + 80
    floors = [
        floor(f"libcurl, {page} hits a page", "search_read", server.url, name, page, len(table))
        for page in sorted({min(mib * 2**20 // hit_bytes, 10_000) for mib in FLOOR_PAGE_MIB})
    ]
    for contender in floors * JVM_WARM_UPS:
        contender.run(False)
    read = partial(
        reader,
        warm_up=[server.url, f"{name}-warm-up"],
        arguments=[server.url, name],
        check=partial(check_by_id, table),
    )
    peer = once(read("paging loop", paging_loop, peer="opensearch"))
    return [peer, *floors, read("Headrace", ours)]


def run(bench, data):
    from servers.search import OpenSearch

    results = {}
    with OpenSearch(heap="2g", tuned=True) as server:
        for name in bench.tables:
            table = data.table(name, bench.rows(ROWS[name]))
            results[name] = bench.race(
                f"{name}, {len(table):,} rows", contenders(server, name, table)
            )
    print()
    for name, result in results.items():
        ratio = result.ours / result.floor
        verdict = bench.verdict(f"search_read {name}", ratio <= MOST_OF_FLOOR)
        gain = f", {result.peer / result.ours:.1f}x faster than the peer" if result.peer else ""
        print(f"{name:10}{ratio:.2f}x the floor, at most {MOST_OF_FLOOR}x: {verdict}{gain}")
