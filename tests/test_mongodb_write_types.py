"""What each Arrow type is stored as, and that documents come back as they were."""

import json
import uuid
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import bson
import pyarrow as pa
import pytest
from bson import Binary, Decimal128, Int64, ObjectId
from bson.raw_bson import RawBSONDocument
from pymongo.errors import OperationFailure

import headrace as hr
from mongo_support import MIXED_IDS, read
from mongo_write_support import rows_of, stored, stored_bytes, write
from values import CODEC, location, spelled, write_lines

HEX = "65a000000000000000000001"
MOMENT = datetime(1969, 7, 20, 20, 17, 40)
STRINGS = pa.string(), pa.large_string(), pa.string_view()
BINARIES = pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(2)
LISTS = pa.list_, pa.large_list, pa.list_view, pa.large_list_view, lambda item: pa.list_(item, 2)
DECIMALS = pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256
TYPES = [
    (pa.null(), None, None),
    (pa.bool_(), True, True),
    *((kind, -7, -7) for kind in (pa.int8(), pa.int16(), pa.int32())),
    (pa.int64(), -7, Int64(-7)),
    (pa.uint8(), 255, 255),
    (pa.uint16(), 65535, 65535),
    (pa.uint32(), 2**32 - 1, Int64(2**32 - 1)),
    (pa.uint64(), 7, Int64(7)),
    (pa.uint64(), 2**64 - 1, Decimal128(str(2**64 - 1))),
    *((kind, -1.5, -1.5) for kind in (pa.float16(), pa.float32(), pa.float64())),
    *((kind(9, 2), Decimal("-1.50"), Decimal128("-1.50")) for kind in DECIMALS),
    *((kind, date(1969, 1, 2), datetime(1969, 1, 2)) for kind in (pa.date32(), pa.date64())),
    *((pa.timestamp(unit), MOMENT, MOMENT) for unit in ("s", "ms", "us", "ns")),
    (pa.timestamp("ms", "Asia/Tokyo"), 0, datetime(1970, 1, 1)),
    (pa.time32("s"), time(1, 2, 3), "01:02:03"),
    (pa.time64("us"), time(1, 2, 3, 4), "01:02:03.000004"),
    (pa.duration("s"), timedelta(seconds=90), "PT90S"),
    (pa.month_day_nano_interval(), (1, 2, 3), "P1M2DT0.000000003S"),
    *((kind, "é\0" * 9, "é\0" * 9) for kind in STRINGS),
    *((kind, b"\xff\0", b"\xff\0") for kind in BINARIES),
    *((kind(pa.int32()), [1, None], [1, None]) for kind in LISTS),
    (pa.struct({"a": pa.int32(), "b": pa.string()}), {"a": 1}, {"a": 1, "b": None}),
    (pa.map_(pa.string(), pa.int32()), [("a", 1)], {"a": 1}),
    (pa.map_(pa.int32(), pa.int32()), [(1, 2)], [{"key": 1, "value": 2}]),
    (pa.dictionary(pa.int8(), pa.string()), "a", "a"),
    (pa.run_end_encoded(pa.int32(), pa.string()), "a", "a"),
    (pa.uuid(), bytes(16), Binary.from_uuid(uuid.UUID(int=0))),
    (pa.json_(), '{"a": [1, {"$oid": "' + HEX + '"}]}', {"a": [1, ObjectId(HEX)]}),
]


def assert_stored_as(mongo, collection, column, values):
    ids = pa.array(range(len(column)), pa.int32())
    write(hr.from_arrow(pa.table({"_id": ids, "v": column})), mongo, collection)
    expected = [bson.encode({"_id": n, "v": value}) for n, value in enumerate(values)]
    assert stored_bytes(collection) == expected


@pytest.mark.parametrize(("kind", "value", "expected"), TYPES, ids=[str(t[0]) for t in TYPES])
def test_arrow_type(mongo, collection, kind, value, expected):
    column = pa.array([None, value, None], kind)[1:]
    assert_stored_as(mongo, collection, column, [expected, None])


def test_unions(mongo, collection):
    codes, children = pa.array([0, 1], pa.int8()), [pa.array([1.5, 0]), pa.array(["", "b"])]
    dense = pa.UnionArray.from_dense(codes, pa.array([0, 1], pa.int32()), children)
    for column in dense, pa.UnionArray.from_sparse(codes, children):
        collection.drop()
        assert_stored_as(mongo, collection, column, [1.5, "b"])


@pytest.mark.parametrize(("kind", "number"), [("int32", int), ("int64", Int64), ("double", float)])
def test_lists_of_numbers_of_any_length(mongo, collection, kind, number):
    lists = [[number(n) for n in range(size)] for size in (3, 0, 1, 10, 11, 101, 100_001)]
    column = pa.array(lists, pa.list_(pa.type_for_alias(kind)))
    assert_stored_as(mongo, collection, column[1:], lists[1:])


@pytest.mark.parametrize(
    ("column", "complaint"),
    [
        (pa.array([0, 1], pa.timestamp("us")), "set truncate_times"),
        (pa.array([0, 10**37 + 1], pa.decimal128(38)), "exactly"),
        (pa.array([[], [("\0", 1)]], pa.map_(pa.string(), pa.int8())), "NUL"),
    ],
)
def test_a_value_that_bson_cannot_hold(mongo, collection, column, complaint):
    with pytest.raises(hr.DataError, match=f'row 2: field "v.*{complaint}'):
        write(hr.from_arrow(pa.table({"v": column})), mongo, collection)


def test_omit_nulls_and_truncate_times(mongo, collection):
    row = {"a": None, "in": {"b": None}, "list": [None], "at": MOMENT.replace(microsecond=1999)}
    write(rows_of(row), mongo, collection, omit_nulls=True, truncate_times=True)
    expected = {"in": {}, "list": [None], "at": MOMENT.replace(microsecond=1000)}
    assert stored(collection, ids=False) == [expected]


def test_float32_comes_back_with_the_same_bits(mongo, collection):
    table = pa.table({"v": pa.array([[0.5, 0.1]], pa.list_(pa.float32()))})
    write(hr.from_arrow(table), mongo, collection)
    assert stored(collection, ids=False) == table.to_pylist()
    assert read(mongo, collection, schema=table.schema).to_arrow().equals(table)


def test_hex_strings_declared_as_object_ids(mongo, collection):
    write(rows_of({"_id": HEX}).with_options(schema="_id: objectid"), mongo, collection)
    assert stored(collection) == [{"_id": ObjectId(HEX)}]
    marked = pa.schema([pa.field("_id", pa.string(), metadata={"headrace.type": "objectid"})])
    with pytest.raises(hr.DataError, match=r"row 2.*not an ObjectId"):
        write(hr.from_arrow(pa.table({"_id": [HEX, "xyz"]}, marked)), mongo, collection)


def test_json_documents_stay_whole(mongo, collection, tmp_path):
    documents = [{"b": 1, "a": None}, {"a": {"z": [1, "x", 2.0]}, "_id": 1}, {"_id": None}]
    write(hr.read_json(write_lines(tmp_path / "in.jsonl", documents)), mongo, collection)
    found = stored(collection, ids=False)
    assert list(map(bson.encode, found)) == [
        bson.encode({"a": documents[1]["a"]}),
        bson.encode(documents[0]),
        bson.encode({}),
    ]


@pytest.fixture
def copy(collection):
    copy = collection.database[f"{collection.name}_copy"]
    yield copy
    copy.drop()


@pytest.mark.parametrize("mode", ["error", "upsert"])
def test_a_copy_is_byte_exact(cli, mongo, collection, copy, mode):
    collection.insert_many({"_id": value, f"f{n}": n} for n, value in enumerate(MIXED_IDS))
    repeated_key = b"\x10_id\0\7\0\0\0\x08a\0\1\x0aa\0\x11t\0" + bytes(8)
    odd = RawBSONDocument((len(repeated_key) + 5).to_bytes(4, "little") + repeated_key + b"\0")
    collection.database.command(
        "insert", collection.name, documents=[odd], bypassEmptyTsReplacement=True
    )
    done = cli("copy", location(mongo, collection), location(mongo, copy), "--mode", mode)
    assert done.returncode == 0, done.stderr
    assert stored_bytes(copy) == stored_bytes(collection)
    assert odd.raw in stored_bytes(copy)


@pytest.mark.parametrize("as_json", [False, True], ids=["own types", "JSON columns"])
def test_the_corpus_through_parquet(mongo, collection, copy, shared_data, tmp_path, as_json):
    """Each case is a field of its own, so that no other decides its column's type."""
    files = sorted((shared_data / "bson-corpus").glob("*.json"))
    cases = [case for path in files for case in json.loads(path.read_text()).get("valid", [])]
    assert len(cases) > 700
    fields, spelled_only = {}, set()
    for n, case in enumerate(cases):
        name = f"{n} {case['description']}"
        value = RawBSONDocument(bytes.fromhex(case["canonical_bson"]))
        try:
            collection.replace_one({"_id": 0}, {"v": value}, upsert=True)
            fields[name] = value
        except OperationFailure:  # the server keeps subtype 7 for its own compressed columns
            assert "subtype 0x07" in case["description"]
        # A Decimal128 is kept as its text, which has one NaN and one spelling of an invalid zero.
        if as_json or (case.get("lossy") and "$numberDecimal" in case["canonical_extjson"]):
            spelled_only.add(name)
    collection.replace_one({"_id": 0}, fields)
    if as_json:
        collection.insert_one({"_id": 1} | dict.fromkeys(fields, bson.MinKey()))
    read(mongo, collection).write_parquet(tmp_path / "out")
    write(hr.read_parquet(tmp_path / "out"), mongo, copy)
    back = RawBSONDocument(stored_bytes(copy)[0])
    for name, value in fields.items():
        if back[name].raw != value.raw:
            assert name in spelled_only
            assert text_of(back[name]) == text_of(value), name


def text_of(document):
    return spelled(bson.decode(document.raw, CODEC)).replace("sNaN", "NaN").replace("-NaN", "NaN")
