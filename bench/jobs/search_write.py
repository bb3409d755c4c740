"""An Arrow table to an OpenSearch index of 2 shards, until it can be searched"""

import sys
import tempfile
from base64 import urlsafe_b64decode
from pathlib import Path
from statistics import median

import pyarrow as pa
import pyarrow.compute as pc

from ..harness import WARM_UP_ROWS, Sample, floor, reader
from .mongo_write import load

PEERS = ["opensearch"]
ROWS = {"trips": 300_000, "events": 200_000, "corpus": 40_000, "vectors": 15_000}
SUMMED = {"trips": "PULocationID", "events": "event_id", "corpus": "doc_id", "vectors": "doc_id"}
FLOOR_TARGET, CPU_TARGET = 1.15, 10
INDEX = "written"


def write(url, index, path, rows, *, client):
    """The warm-up, which writes a few rows elsewhere, loads the table."""
    table = load(path)[:rows]
    if client == "headrace":
        import headrace as hr

        hr.from_arrow(table).write_elasticsearch(index, hosts=[url])
    else:
        from opensearchpy import OpenSearch, helpers

        # ray-elasticsearch's sink with its defaults; its own client refuses OpenSearch.
        server = OpenSearch(url, timeout=300)
        batches = table.to_batches(10_000)
        actions = ({"_index": index, "_source": row} for b in batches for row in b.to_pylist())
        for _ in helpers.streaming_bulk(server, actions, chunk_size=500):
            pass
        server.indices.refresh(index=index)
    return pa.table({})


def check(who, server, table, column):
    query = {"size": 0, "track_total_hits": True, "aggs": {"sum": {"sum": {"field": column}}}}
    reply = server.request("POST", f"/{INDEX}/_search", query)
    found = reply["hits"]["total"]["value"], reply["aggregations"]["sum"]["value"]
    if found != (len(table), pc.sum(table[column]).as_py()):
        sys.exit(f"WRONG RESULT: {who} wrote other rows")


def first_id(body):
    return urlsafe_b64decode(body.split(b'"', 6)[5])


def renew(server):
    """Every contender gets an empty index, which the server maps as the documents come."""
    server.request("DELETE", "/*")
    server.create(INDEX, shards=2)


def contender(name, url, arrow, rows, **keywords):
    warm_up, arguments = [url, "warm_up", arrow, WARM_UP_ROWS], [url, INDEX, arrow, rows]
    return reader(name, write, warm_up=warm_up, arguments=arguments, check=None, **keywords)


def race(bench, server, name, table, folder):
    """The floor sends the very lines that Headrace did, in an untimed run that warms the server."""
    from servers.search_proxy import SearchProxy

    arrow, lines = folder / "table.arrow", folder / "bulk.ndjson"
    with pa.ipc.new_file(arrow, table.schema) as file:
        file.write_table(table)
    renew(server)
    with SearchProxy(server.address) as proxy, lines.open("wb") as file:
        contender("Headrace", proxy.url, arrow, len(table), client="headrace").run(False)
        # In the order of their ids, which is that of the rows.
        bodies = [request.body for request in proxy.sent(f"/{INDEX}/_bulk")]
        file.writelines(sorted(bodies, key=first_id))

    place = (server.url, arrow, len(table))
    ours = contender("Headrace", *place, client="headrace")
    peer = contender("opensearch-py's bulk loop", *place, peer="opensearch", client="peer")
    lowest = floor(
        "ready-made 5 MB bodies with ids", "search_write", f"{server.url}/{INDEX}", lines
    )
    samples = {}
    for each in [lowest, ours, ours, lowest][: 2 * bench.runs] + [peer] * bench.peers:
        renew(server)
        samples.setdefault(each, []).append(each.run(False))
        check(each.name, server, table, SUMMED[name])
    medians = {}
    for each, taken in samples.items():
        seconds, cpu_seconds = zip(*taken, strict=True)
        medians[each.role] = Sample(median(seconds), median(cpu_seconds))
        print(
            f"  {each.role:6}{each.name:34}{median(seconds):7.3f} s"
            f"  ({min(seconds):.3f} to {max(seconds):.3f}, CPU {median(cpu_seconds):.3f})"
        )
    return medians


def judge(bench, name, medians):
    ours, peer = medians["ours"], medians.get("peer")
    ratio = ours.seconds / medians["floor"].seconds
    verdict = bench.verdict(f"search_write {name}", ratio <= FLOOR_TARGET)
    print(f"  {ratio:.2f}x the floor's time; target {FLOOR_TARGET}x: {verdict}")
    if peer:
        saving = peer.cpu_seconds / ours.cpu_seconds
        verdict = bench.verdict(f"search_write {name} CPU", saving >= CPU_TARGET)
        print(
            f"  {peer.seconds / ours.seconds:.1f}x the peer's speed, 1/{saving:.1f} of its CPU;"
            f" target 1/{CPU_TARGET}: {verdict}"
        )


def run(bench, data):
    from servers.search import OpenSearch

    with OpenSearch(heap="2g", tuned=True) as server, tempfile.TemporaryDirectory() as folder:
        for name in bench.tables:
            rows = bench.rows(ROWS[name])
            print(f"\n{name}, {rows:,} rows")
            judge(bench, name, race(bench, server, name, data.table(name, rows), Path(folder)))
