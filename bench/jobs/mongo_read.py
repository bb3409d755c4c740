"""MongoDB to an Arrow table, with no schema given"""

from functools import partial

from ..compare import check_rows
from ..harness import WARM_UP_ROWS, floor, reader

PEERS = ["pymongoarrow"]
ROWS = {"trips": 1_000_000, "events": 500_000, "corpus": 100_000, "vectors": 50_000}
TARGETS = {"trips": 6, "events": 8, "corpus": 3, "vectors": 14}
MEAN_TARGET = 10
FLOOR_BATCH_MIB = [0.5, 1, 2, 4, 16]


def ours(uri, database, collection):
    import headrace as hr

    return hr.read_mongo(uri, database, collection).to_arrow()


def pymongoarrow(uri, database, collection, *, parallelism):
    from pymongo import MongoClient
    from pymongoarrow.api import find_arrow_all

    return find_arrow_all(MongoClient(uri)[database][collection], {}, parallelism=parallelism)


def contenders(data, table, rows):
    uri, collection = data.mongo.uri, data.collection(table, rows)
    database = collection.database
    source = [uri, database.name, collection.name]
    read = partial(
        reader,
        warm_up=[uri, database.name, data.collection(table, WARM_UP_ROWS).name],
        arguments=source,
        check=partial(check_rows, data.documents(table, rows)),
    )
    for mode in ("off", "threads", "processes"):
        yield read(f"PyMongoArrow, {mode}", pymongoarrow, peer="pymongoarrow", parallelism=mode)
    document_bytes = database.command("collStats", collection.name)["avgObjSize"]
    for mib in FLOOR_BATCH_MIB:
        batch_rows = int(mib * 2**20 / document_bytes)
        yield floor(f"libmongoc, {mib} MiB batches", "mongo_read", *source, batch_rows, rows)
    yield read("Headrace", ours)


def run(bench, data):
    results = {}
    for table in bench.tables:
        rows = bench.rows(ROWS[table])
        results[table] = bench.race(f"{table}, {rows:,} rows", list(contenders(data, table, rows)))
    bench.report_speedups("mongo_read", results, TARGETS, MEAN_TARGET)
