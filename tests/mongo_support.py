"""What the tests of the MongoDB source share."""

from contextlib import contextmanager
from datetime import datetime

from bson import Binary, Decimal128, Int64, MaxKey, MinKey, ObjectId, Timestamp

import headrace as hr

# In the server's order, with each type that an _id can have.
MIXED_IDS = [
    MinKey(),
    None,
    float("nan"),
    float("-inf"),
    -1,
    0.5,
    Decimal128("1.5"),
    Int64(2**60),
    "",
    "$a",
    "a",
    {},
    {"a": 1},
    {"a": [1, 2]},
    Binary(b"x", 0),
    ObjectId("65a000000000000000000001"),
    False,
    True,
    datetime(2020, 1, 1),
    Timestamp(5, 1),
    MaxKey(),
]


def read(server, collection, **options):
    return hr.read_mongo(server.uri, collection.database.name, collection.name, **options)


def fill(collection, ids):
    """Inserts one document for each id, numbered in `n`, and returns those numbers."""
    collection.insert_many({"_id": value, "n": n} for n, value in enumerate(ids))
    return list(range(len(ids)))


def numbers(dataset):
    return [row["n"] for row in dataset.to_arrow().to_pylist()]


def open_cursors(server, collection):
    idle = {"$currentOp": {"idleCursors": True}}
    ours = {"$match": {"type": "idleCursor", "ns": collection.full_name}}
    return list(server.client.admin.aggregate([idle, ours]))


@contextmanager
def fail_command(server, commands, mode, **failure):
    """The server fails `commands` for Headrace's connections. Checks that it did so."""
    data = {"failCommands": commands, "appName": "headrace", **failure}
    configure = server.client.admin.command
    before = configure("configureFailPoint", "failCommand", mode=mode, data=data)["count"]
    try:
        yield
    finally:
        after = configure("configureFailPoint", "failCommand", mode="off")["count"]
    assert after > before
