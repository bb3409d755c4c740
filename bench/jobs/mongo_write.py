"""An Arrow table to a new MongoDB collection, with w=majority"""

import sys
import tempfile
from functools import cache
from pathlib import Path
from statistics import median

import pyarrow as pa

from ..harness import BUILD, NEAR_FLOOR, WARM_UP_ROWS, Sample, floor, reader

PEERS = ["pymongoarrow"]
ROWS = {"trips": 1_000_000, "events": 500_000, "corpus": 100_000, "vectors": 50_000}
CPU_TARGETS = {"trips": 10, "events": 10}
FLOOR_MESSAGE_MIB = [1, 4]
MOST_RUNS = 3  # and one for the peer, which takes longer than all the rest
DATABASE, COLLECTION = "bench", "written"


@cache
def load(path):
    with pa.OSFile(path) as file:
        return pa.ipc.open_file(file).read_all()


def write(uri, collection, path, rows, *, client):
    """The warm-up, which writes a few rows elsewhere, loads the table."""
    table = load(path)[:rows]
    if client == "headrace":
        import headrace as hr

        hr.from_arrow(table).write_mongo(uri, DATABASE, collection)
    else:
        from pymongo import MongoClient
        from pymongoarrow import api

        api.write(MongoClient(uri, w="majority")[DATABASE][collection], table)
    return pa.table({})


def in_one_order(table):
    flat = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
    return table.sort_by([(name, "ascending") for name in flat])


def check(who, uri, expected):
    """Reads back with Headrace, whose reads the job mongo_read checks."""
    sys.path.insert(0, str(BUILD / "python"))
    import headrace as hr

    found = hr.read_mongo(uri, DATABASE, COLLECTION).to_arrow().drop_columns("_id")
    if not in_one_order(found.cast(expected.schema)).equals(expected):
        sys.exit(f"WRONG RESULT: {who} wrote other rows")


def race(bench, server, table, folder):
    """The best median of each role. The floor sends the very documents that Headrace wrote."""
    arrow, documents = folder / "table.arrow", folder / "documents.bson"
    with pa.ipc.new_file(arrow, table.schema) as file:
        file.write_table(table)
    calls = {
        "warm_up": [server.uri, "warm_up", arrow, WARM_UP_ROWS],
        "arguments": [server.uri, COLLECTION, arrow, len(table)],
        "check": None,
    }
    ours = reader("Headrace", write, client="headrace", **calls)
    peer = reader("PyMongoArrow", write, peer="pymongoarrow", client="pymongoarrow", **calls)
    place = [server.port, DATABASE, COLLECTION]
    floors = [
        floor(
            f"ready-made {mib} MiB messages",
            "mongo_write",
            *place,
            documents,
            mib << 20,
            len(table),
        )
        for mib in FLOOR_MESSAGE_MIB
    ]
    collection, expected = server.client[DATABASE][COLLECTION], in_one_order(table)
    samples = {}
    for contender in [ours, *floors] * min(bench.runs, MOST_RUNS) + [peer] * bench.peers:
        collection.drop()
        server.client.admin.command("fsync")  # or a checkpoint would run while we time
        samples.setdefault(contender, []).append(contender.run(False))
        if len(samples[contender]) == 1 and contender not in floors[1:]:
            check(contender.name, server.uri, expected)
        if len(samples) == 1:
            with documents.open("wb") as file:
                file.writelines(collection.find_raw_batches(sort=[("_id", 1)]))
    medians = {}
    for contender, taken in samples.items():
        seconds, cpu_seconds = zip(*taken, strict=True)
        middle = Sample(median(seconds), median(cpu_seconds))
        medians[contender.role] = min(middle, medians.get(contender.role, middle))
        print(
            f"  {contender.role:6}{contender.name:34}{median(seconds):7.3f} s"
            f"  ({min(seconds):.3f} to {max(seconds):.3f}, CPU {median(cpu_seconds):.3f})"
        )
    return medians


def judge(bench, name, medians):
    ours, peer = medians["ours"], medians.get("peer")
    ratio = ours.seconds / medians["floor"].seconds
    verdict = bench.verdict(f"mongo_write {name}", ratio <= NEAR_FLOOR)
    print(f"  {ratio:.2f}x the floor's time; target {NEAR_FLOOR}x: {verdict}")
    if peer:
        saving = peer.cpu_seconds / ours.cpu_seconds
        line = f"  {peer.seconds / ours.seconds:.1f}x the peer's speed, 1/{saving:.0f} of its CPU"
        if target := CPU_TARGETS.get(name):
            line += f"; target 1/{target}: "
            line += bench.verdict(f"mongo_write {name} CPU", saving >= target)
        print(line)


def run(bench, data):
    from servers import Mongod

    with Mongod() as server, tempfile.TemporaryDirectory() as folder:
        for name in bench.tables:
            rows = bench.rows(ROWS[name])
            print(f"\n{name}, {rows:,} rows")
            judge(bench, name, race(bench, server, data.table(name, rows), Path(folder)))
