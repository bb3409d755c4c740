"""Upserts, updates and deletes by key."""

import pyarrow as pa
import pytest
from bson import ObjectId

import headrace as hr
from mongo_write_support import SpreadWrite, rejected, rows_of, staging, stored, write
from values import location, write_lines


@pytest.fixture
def people(collection):
    collection.create_index("k")
    collection.insert_many({"_id": n, "k": n, "old": True} for n in range(3))
    return collection


@pytest.mark.parametrize("key", ["_id", "k"])
def test_upsert_replaces_or_inserts(mongo, people, key):
    rows = rows_of({key: 2, "v": "a"}, {key: 3, "v": "b"})
    assert write(rows, mongo, people, mode="upsert", key=key) == {"inserted": 1, "updated": 1}
    assert stored(people)[2] == {"_id": 2, key: 2, "v": "a"}
    assert "inserted" not in write(rows, mongo, people, mode="upsert", key=key)
    assert people.count_documents({}) == 4


@pytest.mark.parametrize("key", ["_id", "k"])
def test_update_and_delete(mongo, people, key):
    rows = rows_of({key: 2, "v": "a"}, {key: 3, "v": "b"})
    assert write(rows, mongo, people, mode="update", key=key) == {"updated": 1, "unmatched": 1}
    assert stored(people)[2:] == [{"_id": 2, "k": 2, "old": True, "v": "a"}]
    assert write(rows, mongo, people, mode="update", key=key) == {"unchanged": 1, "unmatched": 1}
    assert write(rows, mongo, people, mode="delete", key=key) == {"deleted": 1, "unmatched": 1}
    assert people.distinct("_id") == [0, 1]


@pytest.mark.parametrize("mode", ["update", "delete"])
def test_a_missing_target(mongo, collection, mode):
    with pytest.raises(hr.NotFoundError):
        write(rows_of({"_id": 1}), mongo, collection, mode=mode)


def test_several_and_nested_key_columns(mongo, collection):
    rows = [{"a": a, "in": {"b": b}, "v": v} for v, (a, b) in enumerate([(1, 1), (1, 2), (1, 1)])]
    write(rows_of(*rows), mongo, collection, mode="upsert", key=["a", "in.b"])
    assert stored(collection, ids=False) == [rows[2], rows[1]]
    assert collection.index_information()["a_1_in.b_1"]["unique"]


@pytest.mark.parametrize("threads", [1, 4])
def test_the_last_row_wins(mongo, collection, threads):
    table = pa.table({"_id": [n % 7 for n in range(2500)], "v": range(2500)})
    rows = hr.from_arrow(table).with_options(splits=9, threads=threads)
    write(rows, mongo, collection, mode="upsert")
    assert stored(collection) == table[-7:].sort_by("_id").to_pylist()


@pytest.mark.parametrize("mode", ["upsert", "update"])
def test_the_last_row_wins_whichever_task_runs_first(command, tmp_path, mongo, people, mode):
    sink = {"location": location(mongo, people), "mode": mode}
    with SpreadWrite(command, tmp_path, sink, key=["k"]) as spread:
        spread.task(2, [{"k": 0, "v": "given up"}])
        third = spread.task(2, [{"k": 2, "v": n} for n in range(1500)])
        second = spread.task(1, [{"k": 1, "v": "second"}, {"k": 2, "v": "second"}])
        first = spread.task(0, [{"k": k, "v": "first"} for k in range(3)])
        spread.commit(first, second, third)
    assert [found["v"] for found in stored(people)] == ["first", "second", 1499]
    assert staging(people) == []


def test_staged_rows_of_a_write_that_is_given_up(command, tmp_path, mongo, people):
    sink = {"location": location(mongo, people), "mode": "delete"}
    with SpreadWrite(command, tmp_path, sink) as spread:
        spread.task(1, [{"_id": 1}])
    assert (people.count_documents({}), staging(people)) == (3, [])


@pytest.mark.parametrize("mode", ["upsert", "update", "delete"])
def test_a_key_of_another_type(mongo, collection, mode):
    collection.insert_one({"_id": (oid := ObjectId())})
    rows = rows_of({"_id": str(oid), "v": 1})
    with pytest.raises(hr.DataError, match=r'row 1: the key "_id" has the type string'):
        write(rows, mongo, collection, mode=mode)
    assert stored(collection) == [{"_id": oid}]
    counters = write(
        rows.with_options(schema="_id: objectid, v: int64"), mongo, collection, mode=mode
    )
    assert counters == {"deleted" if mode == "delete" else "updated": 1}


def test_refused_keys_and_rows(mongo, people, tmp_path):
    documents = [{"k": "1"}, {"k": None}, {}, {"k": [1]}, {"k": 1, "_id": 9}, {"k": 2.0, "v": 1}]
    rejects = tmp_path / "rejects.jsonl"
    rows = hr.read_json(write_lines(tmp_path / "in.jsonl", documents), rejects=rejects)
    assert write(rows, mongo, people, mode="upsert", key="k") == {"updated": 1}
    assert [line["row"] for line in rejected(rejects)] == documents[:5]
    assert [found.get("v") for found in stored(people)] == [None, None, 1]


def test_a_key_needs_an_index(mongo, people):
    rows = rows_of({"old": False})
    with pytest.raises(hr.UsageError, match='no index starts with the key "old"'):
        write(rows, mongo, people, mode="upsert", key="old")
    assert write(rows, mongo, people, mode="upsert", key="old", create_index=True)
    assert "old_1" in people.index_information()


@pytest.mark.parametrize("mode", ["upsert", "update"])
@pytest.mark.parametrize("key", ["_id", "k"])
def test_names_and_values_are_not_operators(mongo, people, mode, key):
    row = {"$inc": {"k": 1}, key: 1, "a.b": "$k"}
    write(rows_of(row), mongo, people, mode=mode, key=key)
    assert stored(people)[1] == {"_id": 1, **row} | (
        {"k": 1, "old": True} if mode == "update" else {}
    )


def test_a_key_is_not_a_query(mongo, people):
    people.insert_one({"k": {"a": 1}})
    rows = rows_of({"k": {"$gte": 0}})
    assert write(rows, mongo, people, mode="delete", key="k") == {"unmatched": 1}
    with pytest.raises(hr.UsageError, match="cannot match"):
        write(rows, mongo, people, mode="delete", key="$where")
