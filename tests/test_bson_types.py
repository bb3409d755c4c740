"""Every BSON type, through a real server."""

import datetime
import json
import uuid

import bson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from bson import json_util
from bson.raw_bson import RawBSONDocument
from pymongo.errors import OperationFailure

import headrace as hr
from values import CODEC, JSON, RELAXED, assert_holds, marker, read_collection

OID = bson.ObjectId("65a000000000000000000001")
SAMPLES = ["countries-small.json", "products.json", "theaters.json"]


@pytest.fixture
def stored(mongo, collection):
    """Inserts documents, numbered from 0, and reads them with the given options."""

    def store(*documents, **options):
        collection.insert_many({"_id": i} | document for i, document in enumerate(documents))
        return read_collection(mongo, collection, **options)

    return store


@pytest.fixture
def corpus(shared_data):
    """The valid cases, file by file."""
    files = sorted((shared_data / "bson-corpus").glob("*.json"))
    cases = {path.stem: json.loads(path.read_text()).get("valid") for path in files}
    assert len(cases) > 30
    return {name: valid for name, valid in cases.items() if valid}


def as_pymongo_reads(collection):
    found = collection.with_options(codec_options=CODEC).find().sort("_id")
    return [d.as_doc() if isinstance(d, bson.DBRef) else d for d in found]


def insert_cases(collection, cases):
    collection.delete_many({})
    for case in cases:
        try:
            collection.insert_one(RawBSONDocument(bytes.fromhex(case["canonical_bson"])))
        except OperationFailure:  # the server keeps subtype 7 for its own compressed columns
            assert "subtype 0x07" in case["description"]
    return as_pymongo_reads(collection)


def test_corpus_cases_each_in_their_own_column_type(mongo, collection, corpus):
    for name, cases in corpus.items():
        documents = insert_cases(collection, cases)
        assert_holds(read_collection(mongo, collection).to_arrow(), documents)
        for document in [] if name.startswith("decimal128") else documents:
            alone = read_collection(
                mongo, collection, pipeline=[{"$match": {"_id": document["_id"]}}]
            )
            assert_holds(alone.to_arrow(), [document])


def test_corpus_cases_in_json_columns_and_through_parquet(mongo, collection, corpus, tmp_path):
    for name, cases in corpus.items():
        names = {key for document in insert_cases(collection, cases) for key in document} - {"_id"}
        collection.insert_one({"_id": bson.MaxKey()} | dict.fromkeys(names, bson.MinKey()))
        documents = as_pymongo_reads(collection)
        rows = read_collection(mongo, collection)
        rows.write_parquet(tmp_path / name)
        for table in rows.to_arrow(), pq.read_table(tmp_path / name):
            assert set(table.schema.types) == {JSON}
            assert_holds(table, documents)


@pytest.mark.parametrize("form", ["canonical_extjson", "relaxed_extjson", "degenerate_extjson"])
def test_corpus_cases_as_extended_json(corpus, tmp_path, form):
    for name, cases in corpus.items():
        if cases := [case for case in cases if form in case and not case.get("lossy")]:
            path = tmp_path / f"{name}.jsonl"
            path.write_text("".join(case[form] + "\n" for case in cases))
            documents = [bson.decode(bytes.fromhex(c["canonical_bson"]), CODEC) for c in cases]
            assert_holds(hr.read_json(path).to_arrow(), documents)


@pytest.mark.parametrize("name", SAMPLES)
def test_samples(mongo, collection, shared_data, tmp_path, name):
    path = shared_data / "mongodb-samples" / name
    lines = path.read_text().splitlines()
    documents = [json_util.loads(line, json_options=RELAXED) for line in lines]
    assert_holds(hr.read_json(path).to_arrow(), documents)

    collection.insert_many(sorted(documents, key=lambda d: (type(d["_id"]) is not str, d["_id"])))
    rows = read_collection(mongo, collection)
    table = rows.to_arrow()
    assert_holds(table, as_pymongo_reads(collection))
    rows.write_parquet(tmp_path / "out")
    assert pq.read_table(tmp_path / "out").equals(table)


@pytest.mark.parametrize(
    ("value", "arrow_type", "mark"),
    [
        (1, pa.int32(), ""),
        (bson.Int64(1), pa.int64(), ""),
        (1.0, pa.float64(), ""),
        (True, pa.bool_(), ""),
        ("é\0", pa.string(), ""),
        (None, pa.null(), ""),
        (datetime.datetime(1969, 7, 20, 20, 17, 40, 1000), pa.timestamp("ms"), ""),
        (OID, pa.string(), "objectid"),
        (bson.Decimal128("1.10"), pa.string(), "decimal128"),
        (b"\xff", pa.binary(), ""),
        (bson.Binary.from_uuid(uuid.UUID(int=7)), pa.uuid(), ""),
        (bson.Binary(b"\xff", 128), pa.binary(), "binary:128"),
        ([1], pa.list_(pa.int32()), ""),
        ({"a": "x"}, pa.struct({"a": pa.string()}), ""),
        ({}, JSON, ""),
        (bson.Timestamp(1, 2), JSON, ""),
        (bson.Regex("^a", "i"), JSON, ""),
        (bson.Code("f()"), JSON, ""),
        (bson.Code("f()", {"a": 1}), JSON, ""),
        (bson.MinKey(), JSON, ""),
    ],
    ids=str,
)
def test_type_and_marker_survive_parquet(stored, tmp_path, value, arrow_type, mark):
    rows = stored({"v": value}, {})
    path = tmp_path / "out.parquet"
    rows.write_parquet(path)
    for table in rows.to_arrow(), pq.read_table(path), hr.read_parquet(path).to_arrow():
        assert (table["v"].type, marker(table.field("v"))) == (arrow_type, mark)
        assert_holds(table, [{"_id": 0, "v": value}, {"_id": 1}])


def test_raw_gives_the_stored_bytes(stored, collection):
    table = stored({"a": bson.Int64(1)}, {"b": [bson.MinKey()]}, raw=True).to_arrow()
    raw = collection.with_options(codec_options=CODEC.with_options(document_class=RawBSONDocument))
    (column,) = table.columns
    assert column.to_pylist() == [document.raw for document in raw.find()]


@pytest.mark.parametrize(
    ("declared", "misfit"),
    [("int64", "1"), ("int64", 1.1), ("int64", False), ("int32", 10**12), ("double", 2**53 + 1)],
)
def test_a_misfit_is_an_error_that_names_field_and_id(mongo, collection, declared, misfit):
    collection.insert_many([{"_id": "good", "size": 1}, {"_id": "culprit", "size": misfit}])
    with pytest.raises(hr.DataError, match="size") as raised:
        read_collection(mongo, collection, schema=f"size: {declared}").to_arrow()
    assert "culprit" in str(raised.value)


def test_misfits_become_counted_nulls_on_request(stored):
    documents = [{"v": v} for v in (1, "1", 1.1, None, False)]
    rows = stored(*documents, {}, schema="v: int64", on_error="null")
    assert rows.to_arrow()["v"].to_pylist() == [1] + [None] * 5
    assert rows.summary().counters["values_nulled"] == 3


def test_a_big_integer_widens_or_is_a_misfit_like_any_other(stored):
    rows = stored({"v": 42}, {"v": 10**12})
    assert rows.to_arrow()["v"].equals(pa.chunked_array([[42, 10**12]], pa.int64()))
    lenient = rows.with_options(schema="v: int32", on_error="null")
    assert lenient.take() == [{"v": 42}, {"v": None}]


@pytest.mark.parametrize(
    "documents",
    [
        [{"e": None}, {"e": None}],
        [{"foo": {"bar": []}}],
        [{"p": [{"a": "x"}]}, {"p": {"g": "y"}}],
        [{"v": [None, 1, 2]}],
        [{"a": {"b": 1}, "a.b": 2}],
        [{"s": {"a": 1}}, {"s": None}, {"s": {}}, {}],
        [{"v": float("nan")}, {"v": float("inf")}, {"v": -0.0}, {"v": 1}],
        [{"v": bson.Binary(b"a", 5)}, {"v": bson.Binary(b"b", 128)}, {"v": b"c"}],
        [{"v": OID}, {"v": str(OID)}],
        [{}] * 940 + [{"z": 1}] * 60,
    ],
    ids=lambda documents: str(documents)[:60],
)
def test_shapes_that_other_readers_lose(stored, collection, documents):
    assert_holds(stored(*documents).to_arrow(), as_pymongo_reads(collection))


def test_fields_outside_the_schema_are_not_decoded(stored):
    documents = {"obj": {"a": 1, "k": 10**9}}, {"obj": {"a": 2, "k": 1e50}}
    rows = stored(*documents, schema=pa.schema({"obj": pa.struct({"a": pa.int32()})}))
    assert rows.take() == [{"obj": {"a": 1}}, {"obj": {"a": 2}}]


def test_float32_returns_the_same_bits(stored):
    vectors = pa.table({"v": pa.array([[0.5, 0.1]], pa.list_(pa.float32()))})
    assert stored(*vectors.to_pylist(), schema=vectors.schema).to_arrow().equals(vectors)


def test_an_object_id_reads_as_hex_under_a_string_schema(stored):
    assert stored({"v": OID}, schema=pa.schema({"v": pa.string()})).take() == [{"v": str(OID)}]


def test_a_field_that_a_sample_missed_is_reported(stored):
    rows = stored(*[{}] * 940, *[{"late": 1}] * 60).with_options(sample_rows=10, memory="64KiB")
    with pytest.raises((OSError, ValueError), match="late"):
        pa.table(rows)
