"""All that the suite knows of each connector."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.request import urlopen

import pyarrow as pa
import pyarrow.fs
import pyarrow.json
import pyarrow.parquet as pq
from pymongo import MongoClient

import headrace as hr
from values import location

from .own import ArrowFile, ArrowFolder


@dataclass(frozen=True)
class Source:
    store: Callable
    """(request, table) -> location. Stores the rows with the system's own client."""
    read: Callable
    """location -> Dataset"""
    built_in: bool = True
    """The command and the C library know it by its location."""
    options: dict = field(default_factory=dict)
    """What `read` gives the source besides its location."""


@dataclass(frozen=True)
class Sink:
    place: Callable
    """request -> a location where nothing is yet."""
    write: Callable
    """(Dataset, location, mode=...) -> Summary"""
    load: Callable
    """location -> rows as dictionaries, read with the system's own client."""


def new_path(request, suffix=""):
    return f"{request.getfixturevalue('tmp_path')}/data{suffix}"


def store_in_mongodb(request, table):
    collection = request.getfixturevalue("collection")
    collection.database.create_collection(collection.name)
    if table.num_rows:
        collection.insert_many(table.to_pylist())
    return location(request.getfixturevalue("mongo"), collection)


def new_collection(request):
    return location(request.getfixturevalue("mongo"), request.getfixturevalue("collection"))


def load_collection(place):
    server, _, name = place.rpartition("/")
    database, collection = name.split(".")
    with MongoClient(server) as client:
        return list(client[database][collection].find())


def store_in_opensearch(request, table):
    """One shard keeps the order of the rows, and with no mapping the values give the types."""
    server, index = request.getfixturevalue("search"), request.getfixturevalue("index")
    server.create(index, dynamic=False)
    for batch in table.to_batches(2000):
        lines = "".join(
            f"{json.dumps({'index': {'_id': str(row.pop('_id'))}})}\n{json.dumps(row)}\n"
            for row in batch.to_pylist()
        )
        assert not lines or not server.request("POST", f"/{index}/_bulk", lines)["errors"]
    server.request("POST", f"/{index}/_refresh")
    return f"es+{server.url}/{index}"


def new_index(request):
    return f"es+{request.getfixturevalue('search').url}/{request.getfixturevalue('index')}"


def load_index(place):
    with urlopen(f"{place.removeprefix('es+')}/_search?size=10000") as reply:
        return [{"_id": hit["_id"]} | hit["_source"] for hit in json.load(reply)["hits"]["hits"]]


def store_as_json(request, table, lines):
    path = new_path(request, ".json")
    table.to_pandas().to_json(path, orient="records", lines=lines, indent=0 if lines else 1)
    return path


def store_as_parquet(request, table):
    path = new_path(request, ".parquet")
    pq.write_table(table, path, row_group_size=250)
    return path


def store_as_arrow(request, table):
    path = new_path(request, ".arrow")
    with pa.ipc.new_file(path, table.schema) as file:
        file.write_table(table, max_chunksize=100)
    return path


def load_files(path, read):
    files = pa.fs.LocalFileSystem().get_file_info(pa.fs.FileSelector(path, allow_not_found=True))
    parts = [file.path for file in files if file.size and file.base_name[0] not in "._"]
    return [row for part in sorted(parts) for row in read(part).to_pylist()]


SOURCES = {
    "mongodb": Source(store_in_mongodb, hr.read_mongo),
    "elasticsearch": Source(
        store_in_opensearch,
        lambda place: hr.read_elasticsearch(location=place, meta_fields=["id"]),
        options={"meta_fields": ["id"]},
    ),
    "json_lines": Source(lambda *given: store_as_json(*given, lines=True), hr.read_json),
    "json_array": Source(lambda *given: store_as_json(*given, lines=False), hr.read_json),
    "parquet": Source(store_as_parquet, hr.read_parquet),
    "python": Source(store_as_arrow, lambda p: hr.read_datasource(ArrowFile(p)), built_in=False),
}

SINKS = {
    "elasticsearch": Sink(
        new_index,
        lambda rows, place, **mode: rows.write_elasticsearch(location=place, **mode),
        load_index,
    ),
    "mongodb": Sink(new_collection, hr.Dataset.write_mongo, load_collection),
    "parquet": Sink(new_path, hr.Dataset.write_parquet, lambda p: load_files(p, pq.read_table)),
    "json": Sink(new_path, hr.Dataset.write_json, lambda p: load_files(p, pa.json.read_json)),
    "python": Sink(
        new_path,
        lambda rows, path, **mode: rows.write_datasink(ArrowFolder(path, **mode)),
        lambda p: load_files(p, lambda part: pa.ipc.open_file(part).read_all()),
    ),
}
