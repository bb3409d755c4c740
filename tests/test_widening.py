"""Documents become columns along one lattice, whatever their order, blocks and splits."""

import itertools
import json
import tempfile
from pathlib import Path

import bson
import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import headrace as hr
from values import JSON, assert_holds, read_collection, write_lines

TINY = "16KiB"  # blocks of 256 bytes
PADDING = {"padding": "." * 300}  # makes each document a block of its own there


@pytest.fixture(params=["mongodb", "json"])
def load(request, tmp_path):
    """Stores documents, which have ascending ids, and returns them as a data set."""
    if request.param == "json":
        return lambda documents: hr.read_json(write_lines(tmp_path / "in.jsonl", documents))
    mongo, collection = map(request.getfixturevalue, ["mongo", "collection"])
    return lambda documents: refill(mongo, collection, documents)


def refill(mongo, collection, documents):
    collection.delete_many({})
    collection.insert_many(documents)
    return read_collection(mongo, collection)


def numbered(documents):
    return [{"_id": bson.Int64(i)} | document for i, document in enumerate(documents)]


def shape(kind):
    """A type without the order of its fields, which follows the rows."""
    if pa.types.is_struct(kind):
        return {field.name: shape(field.type) for field in kind}
    return [shape(kind.value_type)] if pa.types.is_list(kind) else kind


def read_parts(folder):
    """Fails unless every file has the same schema."""
    return pa.concat_tables(pq.read_table(path) for path in sorted(folder.glob("*.parquet")))


I64, F64, TEXT = pa.int64(), pa.float64(), pa.string()
ONE = bson.Int64(1)
LATTICE = [
    ([None, "x"], TEXT),
    ([None, {"a": True}], {"a": pa.bool_()}),
    ([1, 2**40], I64),
    ([1, 2.5], F64),
    ([2**53, 2**60, 0.5], F64),
    ([2**53 + 1, 0.5], JSON),
    ([2**63 - 1, 0.5], JSON),
    ([1, True], JSON),
    ([1, 2.5, "x"], JSON),
    ([1.0, 1, "x"], JSON),
    ([bson.DatetimeMS(5), "x"], JSON),
    ([bson.Decimal128("1.0"), 1], JSON),
    ([{"a": ONE}, {"b": "x"}, {}], {"a": I64, "b": TEXT}),
    ([{"a": 1}, {"a": "x"}], {"a": JSON}),
    ([{"a": None}, {"b": 1, "a": 2}, "x"], JSON),
    ([{"a": 1}, {"a": 2.5}, []], JSON),
    ([[], [1], [2.5, None]], [F64]),
    ([[1], [2.5], ["x"]], [JSON]),
    ([[{"a": ONE}], [{"b": [0.5]}]], [{"a": I64, "b": [F64]}]),
    ([[1], 1], JSON),
]


@pytest.mark.parametrize(("values", "expected"), LATTICE, ids=[str(row[0]) for row in LATTICE])
def test_lattice_in_any_order_within_and_across_blocks(load, tmp_path, values, expected):
    for order in itertools.permutations(values):
        documents = numbered({"v": value} | PADDING for value in order)
        rows = load(documents)
        apart = rows.with_options(memory=TINY, splits=len(order))
        apart.write_parquet(tmp_path / "out", mode="overwrite")
        for table in rows.to_arrow(), apart.to_arrow(), read_parts(tmp_path / "out"):
            assert shape(table["v"].type) == expected
            assert_holds(table, documents)


def test_the_summary_names_json_columns(load, tmp_path):
    rows = load(numbered([{"zip": 1, "fine": 1}, {"zip": "x", "fine": 2.5}]))
    assert rows.write_parquet(tmp_path / "out").json_columns == ["zip"]


@pytest.fixture
def late_change(load):
    documents = numbered([{"n": 1, "v": 1}] * 2999 + [{"n": 0.5, "v": "x", "late": True}])
    return documents, load(documents).with_options(memory="256KiB", splits=4)


def test_a_late_change_reaches_every_file(late_change, tmp_path):
    documents, rows = late_change
    rows.write_parquet(tmp_path / "out")
    assert_holds(read_parts(tmp_path / "out"), documents)
    pattern = str(tmp_path / "out" / "*.parquet")
    totals = duckdb.execute("select sum(n), count(late) from read_parquet(?)", [pattern])
    assert totals.fetchall() == [(2999.5, 1)]
    assert pl.read_parquet(pattern)["late"].sum() == 1


def test_a_stream_has_the_exact_schema_from_its_start(late_change):
    documents, rows = late_change
    reader = pa.RecordBatchReader.from_stream(rows)
    assert reader.schema == rows.schema()
    assert reader.schema.types == [I64, F64, JSON, pa.bool_()]
    assert_holds(reader.read_all(), documents)


def test_input_that_cannot_be_read_twice_widens_without_loss(cli, tmp_path):
    documents = [{"v": value} | PADDING for value in [1, 2.5] * 50 + ["x"]]
    lines = "".join(json.dumps(document) + "\n" for document in documents)
    done = cli("copy", "-", tmp_path / "out", "--memory", TINY, input=lines)
    assert done.returncode == 0, done.stderr
    assert_holds(read_parts(tmp_path / "out"), documents)


def test_a_schema_reads_only_its_fields_and_refuses_what_does_not_fit(load):
    rows = load(numbered([{"n": 2.0, "other": 1}, {"n": 2.9, "other": "x"}]))
    assert rows.with_options(schema="n: double, absent: bool").take(1) == [
        {"n": 2.0, "absent": None}
    ]
    with pytest.raises(hr.DataError, match=r"\bn\b") as raised:
        rows.with_options(schema="n: int64").to_arrow()
    assert "line 2" in str(raised.value) or "_id" in str(raised.value)


def test_rejected_rows_are_kept_whole_with_their_reason(load, tmp_path):
    documents = numbered([{"size": 1}, {"size": 2.9, "other": "kept"}, {"size": 3}])
    rejects = tmp_path / "rejects.jsonl"
    rows = load(documents).with_options(schema="size: int64", on_error="reject", rejects=rejects)
    assert rows.take() == [{"size": 1}, {"size": 3}]
    assert rows.summary().rows_rejected == 1
    (rejected,) = map(json.loads, rejects.read_text().splitlines())
    assert documents[1] in rejected.values()
    assert "size" in rejected["reason"]
    with pytest.raises(hr.DataError):
        rows.with_options(max_rejects=0).to_arrow()


@pytest.mark.parametrize("memory", [None, "256KiB"])
@pytest.mark.parametrize(("keys", "is_json"), [(1000, False), (1001, True), (20_000, True)])
def test_an_object_used_as_a_map_becomes_json(load, memory, keys, is_json):
    documents = numbered({"scores": {f"user{i}": i}} for i in range(keys))
    table = load(documents).with_options(memory=memory).to_arrow()
    assert (table["scores"].type == JSON) == is_json
    assert table.num_rows == keys
    assert_holds(table.slice(keys - 3), documents[-3:])


@pytest.mark.parametrize("memory", [None, "4MiB"])
def test_documents_used_as_maps_become_one_json_column(load, memory):
    documents = numbered({f"user{i}": i} for i in range(10_001))
    table = load(documents).with_options(memory=memory).to_arrow()
    assert table.schema == pa.schema({"document": JSON})
    assert [json.loads(text) for text in table["document"].to_pylist()] == documents


def test_deep_nesting_ends_in_json(load, tmp_path):
    value = 1
    for _ in range(60):
        value = {"a": value}
    documents = numbered([value])
    load(documents).write_parquet(tmp_path / "out")
    table = read_parts(tmp_path / "out")
    assert_holds(table, documents)
    assert "arrow.json" in str(table["a"].type)


KEYS = st.sampled_from(["a", "b", "c", "", "é.x"])
SCALARS = [
    st.integers(-3, 3) | st.integers(-(2**63), 2**63 - 1),
    st.integers(-3, 3) | st.floats(),
    st.booleans(),
    st.text(max_size=40),
    st.binary(max_size=8),
    st.binary(min_size=12, max_size=12).map(bson.ObjectId),
    st.builds(bson.Binary, st.binary(min_size=16, max_size=16), st.sampled_from([4, 128])),
    st.integers(-(2**62), 2**62).map(bson.DatetimeMS),
    st.decimals(-(10**9), 10**9, places=3).map(bson.Decimal128),
    st.sampled_from([bson.MinKey(), bson.Timestamp(1, 2), bson.Regex("a", "i"), bson.Code("f")]),
]
ANYTHING = st.recursive(
    st.one_of(SCALARS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)


def objects_of(fields):
    return st.fixed_dictionaries({}, optional={k: st.none() | v for k, v in fields.items()})


# Wholly random values would make nearly every column JSON, so a shape is drawn before its values.
SHAPES = st.recursive(
    st.sampled_from([*SCALARS, ANYTHING]),
    lambda inner: (
        inner.map(lambda item: st.lists(st.none() | item, max_size=3))
        | st.dictionaries(KEYS, inner, max_size=3).map(objects_of)
    ),
    max_leaves=5,
)


@st.composite
def collections(draw):
    usual = objects_of(draw(st.dictionaries(KEYS, SHAPES, min_size=1)))
    documents = draw(st.lists(usual, min_size=1, max_size=25))
    for stray in draw(st.lists(st.dictionaries(KEYS, ANYTHING, max_size=2), max_size=2)):
        documents.insert(draw(st.integers(0, len(documents))), stray)
    return numbered(document | {"padding": "." * 60} for document in documents)


@settings(max_examples=100, suppress_health_check=list(HealthCheck))
@given(
    documents=collections(),
    memory=st.integers(14, 27).map(lambda bits: 2**bits),
    splits=st.integers(1, 6),
    threads=st.integers(1, 4),
)
def test_random_documents_give_one_result(mongo, collection, documents, memory, splits, threads):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lines = hr.read_json(write_lines(folder / "in.jsonl", documents))
        for rows in refill(mongo, collection, documents), lines:
            plain = rows.with_options(splits=1, threads=1).to_arrow()
            assert_holds(plain, documents)
            cut = rows.with_options(memory=memory, splits=splits, threads=threads)
            cut.write_parquet(folder / "out", mode="overwrite")
            again = hr.read_parquet(folder / "out").to_arrow()
            for table in cut.to_arrow(), pa.table(cut), read_parts(folder / "out"), again:
                assert table.schema == plain.schema
                assert_holds(table, documents)


@pytest.mark.unsanitized
def test_the_last_of_a_million_documents_widens_every_part(mongo, collection, tmp_path):
    thousand = {"$range": [0, 1000]}
    collection.database.aggregate(
        [
            {"$documents": [{"high": thousand, "low": thousand}]},
            {"$unwind": "$high"},
            {"$unwind": "$low"},
            {"$project": {"_id": {"$add": [{"$multiply": ["$high", 1000]}, "$low"]}, "v": "$low"}},
            {"$limit": 999_999},
            {"$out": collection.name},
        ]
    )
    collection.insert_one({"_id": 999_999, "v": "text", "late": True})
    rows = hr.read_mongo(mongo.uri, collection.database.name, collection.name, parallelism=4)
    assert rows.write_parquet(tmp_path).json_columns == ["v"]

    parts = sorted(tmp_path.glob("*.parquet"))
    expected = pa.schema({"_id": pa.int32(), "v": JSON, "late": pa.bool_()})
    assert [pq.read_schema(part) for part in parts] == [expected] * 4
    query = f"select count(*), count(late), max(v->>'$') from '{tmp_path}/*.parquet'"
    assert duckdb.sql(query).fetchall() == [(1_000_000, 1, "text")]
    frame = pl.read_parquet(tmp_path)
    assert frame.height == 1_000_000
    assert frame.tail(2).rows() == [(999_998, "998", None), (999_999, '"text"', True)]
