"""Pushdown spares the server and the network, and never changes the result."""

import random
from datetime import datetime

import bson
import pytest
from bson import ObjectId, json_util

import filter_model
import headrace as hr
from mongo_support import read

pytestmark = pytest.mark.filterwarnings("ignore:no row")

CASE_BLIND = {"locale": "en", "strength": 1}


def ids(dataset):
    table = dataset.select_columns("_id").to_arrow()
    return sorted(table["_id"].to_pylist())


def profiled(collection, dataset):
    """The ids, and how many documents the server examined and returned for them."""
    database = collection.database
    database.command("profile", 2)
    try:
        found = ids(dataset)
    finally:
        database.command("profile", 0)
    entries = list(database.system.profile.find({"ns": collection.full_name}))
    database.system.profile.drop()
    reads = [entry for entry in entries if "$collStats" not in str(entry["command"])]
    return found, *(sum(e.get(name, 0) for e in reads) for name in ("docsExamined", "nreturned"))


@pytest.mark.parametrize("kind", ["plain", "indexed", "collated"])
def test_pushdown_agrees_with_a_file_and_with_a_model(mongo, collection, tmp_path, kind):
    rng = random.Random(kind)
    documents = [filter_model.random_document(rng, number) for number in range(300)]
    if kind == "collated":
        collection.database.create_collection(collection.name, collation=CASE_BLIND)
    collection.insert_many(documents)
    for field in ["i", "f", "s", "t", "m", "d.x"] * (kind == "indexed"):
        collection.create_index(field)
    path = tmp_path / "documents.jsonl"
    path.write_text(
        "".join(
            json_util.dumps(d, json_options=json_util.CANONICAL_JSON_OPTIONS) + "\n"
            for d in documents
        )
    )
    telling = 0
    for _ in range(300):
        sql, verdict = filter_model.random_filter(rng)
        expected = [document["_id"] for document in documents if verdict(document)]
        telling += 0 < len(expected) < len(documents)
        assert ids(read(mongo, collection).filter(sql)) == expected, sql
        # Small blocks begin with narrow columns, which then widen.
        file = hr.read_json(path).with_options(memory=rng.choice(["64KB", "64MB"]))
        assert ids(file.filter(sql)) == expected, sql
    assert telling > 100


def test_pushdown_keeps_what_a_schema_converts(mongo, collection):
    rng = random.Random(1)
    fields = {
        "i": [0, 1, 2.0, bson.Decimal128("7"), None, "x", 2.5, [1]],
        "t": [*filter_model.TIMES, "2024-01-02", "2024-01-03T00:00:00Z", 1],
        "s": ["a", "B", *filter_model.IDS, bson.Decimal128("1"), 1],
        "o": [*filter_model.IDS, filter_model.OID, "a"],
        "f": [0.1, 2.5, 1, "a"],
    }
    collection.insert_many(
        {"_id": n, **{name: rng.choice(values) for name, values in fields.items()}}
        for n in range(200)
    )
    schema = "_id: int32, i: int64, t: timestamp[ms], s: string, o: objectid, f: float32"
    source = read(mongo, collection, schema=schema, on_error="null")
    table, compared = hr.from_arrow(source.to_arrow()), 0
    while compared < 150:
        sql, _ = filter_model.random_filter(rng, [(name,) for name in fields], depth=1)
        try:
            expected = ids(table.filter(sql))
        except hr.UsageError:
            continue
        assert ids(source.filter(sql)) == expected, sql
        compared += 1


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("n = 7", [7]),
        ("NOT (n >= 2)", [0, 1]),
        ("n BETWEEN 4.5 AND 6", [5, 6]),
        ("n IN (3, 9) OR name = 'k0001'", [1, 3, 9]),
        ("name LIKE 'k000_' AND n % 5 = 0", [0, 5]),
        ("at < '2024-01-01 00:00:02'", [0, 1]),
        ("_id >= 1998", [1998, 1999]),
        ("n IS NULL", []),
    ],
)
def test_an_index_is_used(mongo, collection, sql, expected):
    collection.insert_many(
        {"_id": n, "n": n, "name": f"k{n:04}", "at": datetime(2024, 1, 1, 0, *divmod(n, 60))}
        for n in range(2000)
    )
    for field in ("n", "name", "at"):
        collection.create_index(field)
    found, examined, _ = profiled(collection, read(mongo, collection).filter(sql))
    assert found == expected
    assert examined <= 20


def test_the_server_sends_only_candidates_without_an_index(mongo, collection):
    collection.insert_many({"_id": n, "n": n} for n in range(2000))
    found, _, returned = profiled(collection, read(mongo, collection).filter("n < 3"))
    assert (found, returned) == ([0, 1, 2], 3)


@pytest.mark.parametrize(
    "text", ["$n", '{"$ne": null}', ".*", "a' OR '1'='1", "(", "\\", "é" * 400, "$$ROOT"]
)
def test_text_stays_text(mongo, collection, text):
    collection.insert_many([{"_id": 0, "s": text, "n": text + "x"}, {"_id": 1, "s": "b", "n": "b"}])
    source, s = read(mongo, collection), hr.col("s")
    for condition in [s == text, s.is_in([text]), s.str.starts_with(text), s.str.contains(text)]:
        assert ids(source.filter(condition)) == [0]
    assert ids(source.filter(hr.col(text).is_null() | (hr.col("$where") == "true"))) == [0, 1]


def test_a_filter_follows_the_pipeline_and_its_collation(mongo, collection):
    collection.insert_many({"_id": n, "s": s} for n, s in enumerate(["a", "A", "b", "B"]))
    grouped = read(mongo, collection, pipeline=[{"$sort": {"_id": -1}}, {"$limit": 2}])
    assert ids(grouped.filter("_id < 3")) == [2]
    blind = read(mongo, collection, collation=CASE_BLIND)
    assert ids(blind.filter("s < 'a'")) == [1, 3]
    assert ids(blind.filter("s NOT IN ('a')")) == [1, 2, 3]


def test_count_limit_splits_and_raw(mongo, collection):
    documents = [{"_id": ObjectId(), "n": [n] if n % 2 else bson.Int64(n)} for n in range(500)]
    collection.insert_many(documents)
    kept = documents[100::2]
    rows = read(mongo, collection, override_num_blocks=4).filter("n >= 100")
    assert rows.count() == len(kept)
    assert [row["n"] for row in rows.take(3)] == [100, 102, 104]
    assert str(rows.schema().field("n").type) == "int64"
    raw = rows.with_options(raw=True).to_arrow()["document"].to_pylist()
    assert raw == [bson.encode(document) for document in kept]


def test_a_long_list_and_a_deep_filter(mongo, collection):
    collection.insert_many({"_id": n} for n in range(10))
    source, deep = read(mongo, collection), hr.col("_id") == 3
    assert ids(source.filter(hr.col("_id").is_in(range(8, 50_000)))) == [8, 9]
    for _ in range(45):
        deep = (deep | (hr.col("_id") == 4)) & (hr.col("_id") > 0)
    assert ids(source.filter(deep)) == [3, 4]
