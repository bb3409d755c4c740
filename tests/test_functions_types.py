"""What becomes of values and types on their way through a function."""

import datetime
import json
import math
import sys
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from bson import Decimal128, ObjectId
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace as hr
from headrace import _batches

ID = "0123456789abcdef01234567"


def marked(name, marker, kind=None):
    return pa.field(name, kind or pa.string(), metadata={"headrace.type": marker})


FIELDS_AND_VALUES = [
    (pa.field("int32", pa.int32()), [1, None, 3]),
    (pa.field("big", pa.int64()), [2**62 + 1, None, 1]),
    (pa.field("huge", pa.uint64()), [2**64 - 1, None, 1]),
    (pa.field("float32", pa.float32()), [0.1, None, 2]),
    (pa.field("flag", pa.bool_()), [True, None, False]),
    (pa.field("zoned", pa.timestamp("ns", "Europe/Berlin")), [1, 2, None]),
    (pa.field("naive", pa.timestamp("ms")), [1, None, 2]),
    (pa.field("date32", pa.date32()), [1, None, 2]),
    (pa.field("date64", pa.date64()), [0, None, 86400000]),
    (pa.field("time", pa.time32("s")), [1, None, 2]),
    (pa.field("duration", pa.duration("s")), [1, None, 2]),
    (pa.field("decimal", pa.decimal128(10, 2)), [Decimal("1.50"), None, Decimal(2)]),
    (pa.field("dictionary", pa.dictionary(pa.int8(), pa.string())), ["b", "a", None]),
    (pa.field("view", pa.string_view()), ["a", None, "b" * 20]),
    (pa.field("large", pa.large_string()), ["é", None, ""]),
    (pa.field("even", pa.list_(pa.int16())), [[1, 2], [3, 4], [5, 6]]),
    (pa.field("ragged", pa.list_(pa.int64())), [[2**62 + 1, None], None, []]),
    (pa.field("vector", pa.list_(pa.float32(), 2)), [[1, 2], None, [5, 6]]),
    (pa.field("map", pa.map_(pa.string(), pa.int32())), [[("a", 1)], None, []]),
    (pa.field("json", pa.json_()), ["1", '"x"', None]),
    (pa.field("uuid", pa.uuid()), [uuid.UUID(int=1).bytes, None, None]),
    (pa.field("null", pa.null()), [None] * 3),
    (marked("id", "objectid"), [ID, None, ID]),
    (marked("price", "decimal128"), ["1.50", None, "1E+3"]),
    (marked("blob", "binary:5", pa.binary()), [b"a", None, b""]),
    (
        pa.field("struct", pa.struct([("n", pa.int8()), marked("id", "objectid")])),
        [{"n": 1, "id": ID}, None, {}],
    ),
]
EVERYTHING = pa.table(
    [pa.array(values, field.type) for field, values in FIELDS_AND_VALUES],
    schema=pa.schema(field for field, _ in FIELDS_AND_VALUES),
)


def through_rows(values):
    source = hr.from_arrow(pa.table({"i": range(len(values))}))
    return source.map(lambda row: {"v": values[row["i"]]}).to_arrow()["v"]


def in_one_batch(values):
    return _batches.from_rows([{"v": value} for value in values])["v"]


@pytest.mark.parametrize(
    "step",
    [
        lambda d: d.map(lambda row: row),
        lambda d: d.flat_map(lambda row: [row]),
        lambda d: d.filter(lambda row: True),
        lambda d: d.map_batches(lambda batch: batch),
        lambda d: d.map_batches(lambda batch: batch, batch_size=2, zero_copy_batch=False),
        lambda d: d.map_batches(lambda batch: batch, batch_format="pandas"),
        lambda d: d.map_batches(
            lambda t: pa.table(t.columns, t.column_names), batch_format="pyarrow"
        ),
    ],
)
def test_every_type_and_marker_survives(step):
    table = step(hr.from_arrow(EVERYTHING)).to_arrow()
    assert table.schema.equals(EVERYTHING.schema, check_metadata=True)
    assert table.to_pylist() == EVERYTHING.to_pylist()


def test_rows_that_are_rebuilt_keep_their_types_too():
    table = _batches.from_rows(_batches.to_rows(EVERYTHING)[::-1], EVERYTHING.schema)
    assert table.schema.equals(EVERYTHING.schema, check_metadata=True)
    assert table.to_pylist() == EVERYTHING.to_pylist()[::-1]


def test_values_that_no_longer_fit_get_a_type_that_holds_them():
    changed = {"int32": 2**40, "float32": 0.1, "decimal": Decimal("0.001"), "id": "x", "json": "x"}
    table = hr.from_arrow(EVERYTHING).map(lambda row: changed).to_arrow()
    assert table.to_pylist() == [changed] * 3
    assert table.schema.field("json").type == pa.string()
    assert not table.schema.field("id").metadata


def test_a_dtype_that_the_function_chose_is_kept():
    rows = hr.from_arrow(pa.table({"n": pa.array([1], pa.int32()), "x": [0.5]}))
    cast = rows.map_batches(lambda b: {"n": b["n"].astype("int64"), "x": b["x"].astype("float32")})
    assert cast.to_arrow().schema.types == [pa.int64(), pa.float32()]


@pytest.mark.parametrize("batch_format", ["numpy", "pandas", "pyarrow"])
@pytest.mark.parametrize("values", [[1.0, None], [1.0, math.nan], [None, math.nan, 1.0]])
def test_nan_stays_apart_from_null(batch_format, values):
    rows = hr.from_arrow(pa.table({"x": values}))
    for mapped in rows.map_batches(lambda b: b, batch_format=batch_format), rows.map(lambda r: r):
        assert repr(mapped.to_arrow()["x"].to_pylist()) == repr(values)


def test_late_keys_are_kept():
    rows = hr.from_arrow(pa.table({"i": range(100)}))
    table = rows.map(lambda row: {"late": {"n": 1}} if row["i"] == 99 else row).to_arrow()
    assert table.to_pylist()[-2:] == [{"i": 98, "late": None}, {"i": None, "late": {"n": 1}}]


DAY, MOMENT = datetime.date(2024, 1, 2), datetime.datetime(2024, 1, 2, 3, 4, 5, 6)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, "x", None], [1, "x", None]),
        ([0.5, True], [0.5, True]),
        ([2**53 + 1, 0.5], [2**53 + 1, 0.5]),
        ([2**70, 1], [2**70, 1]),
        ([[1], {"a": 1}], [[1], {"a": 1}]),
        ([{}, {}], [{}, {}]),
        (["\ud800", 1], ["\ud800", 1]),
        (["a", b"b"], ["a", {"$binary": {"base64": "Yg==", "subType": "00"}}]),
        ([DAY, MOMENT], ["2024-01-02", {"$date": "2024-01-02T03:04:05.000006Z"}]),
        ([ObjectId(ID), 1], [{"$oid": ID}, 1]),
    ],
)
@pytest.mark.parametrize("convert", [through_rows, in_one_batch])
def test_mixed_values_become_json(convert, values, expected):
    column = convert(values)
    assert column.type == pa.json_()
    assert repr([text and json.loads(text) for text in column.to_pylist()]) == repr(expected)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, 2.5], pa.float64()),
        ([None, 2**63], pa.uint64()),
        ([np.float32(1), np.float32(2)], pa.float32()),
        ([pd.Timestamp(1), pd.Timestamp(2)], pa.timestamp("ns")),
        ([np.datetime64(1, "ns"), None], pa.timestamp("ns")),
        ([np.array([1]), np.array([1, 2])], pa.list_(pa.int64())),
        ([{"a": 1}, {"a": 1, "b": "x"}], pa.struct({"a": pa.int64(), "b": pa.string()})),
    ],
)
@pytest.mark.parametrize("convert", [through_rows, in_one_batch])
def test_values_of_one_sort_share_a_type(convert, values, kind):
    assert convert(values).equals(pa.chunked_array([pa.array(values, kind)]))


def test_bson_values_get_their_markers():
    table = _batches.from_rows([{"id": ObjectId(ID), "price": Decimal128("1.50")}])
    schema = pa.schema([marked("id", "objectid"), marked("price", "decimal128")])
    assert table.schema.equals(schema, check_metadata=True)
    assert table.to_pylist() == [{"id": ID, "price": "1.50"}]


def test_tensors_go_and_come_back():
    images = np.arange(4 * 2 * 3, dtype=np.uint8).reshape(4, 2, 3)
    rows = hr.from_arrow(pa.table({"i": range(4)})).map_batches(lambda b: {"image": images[b["i"]]})
    table = rows.map(lambda row: {"image": row["image"].T}).to_arrow()
    assert table["image"].type == pa.list_(pa.list_(pa.uint8(), 2), 3)
    assert np.array_equal(_batches.to_numpy(table)["image"], images.transpose(0, 2, 1))


def test_tensors_are_not_copied():
    vectors = np.ones((5, 3), np.float32)
    table = _batches.from_numpy({"v": vectors})
    assert np.shares_memory(_batches.to_numpy(table.slice(2))["v"], vectors)
    assert not np.shares_memory(_batches.to_numpy(table, writable=True)["v"], vectors)


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=2)
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=5,
)


def plain(value, kind=None):
    """JSON is parsed, and a missing key is the same as a null."""
    if value is not None and kind == pa.json_():
        return plain(json.loads(value))
    if isinstance(value, dict):
        items = {k: plain(v, kind and kind.field(k).type) for k, v in value.items()}
        return {key: item for key, item in items.items() if item is not None}
    if isinstance(value, list):
        return [plain(item, kind and kind.value_type) for item in value]
    return ("flag", value) if isinstance(value, bool) else value


@settings(max_examples=60)
@given(st.lists(VALUES, min_size=1, max_size=6))
def test_no_value_changes(values):
    for column in through_rows(values), in_one_batch(values):
        assert [plain(v, column.type) for v in column.to_pylist()] == list(map(plain, values))


@pytest.mark.parametrize(
    "values", [[1, None, -(2**63)], [0.5, None], [True, None, False], ["é", None, ""]]
)
def test_without_pandas_loaded_the_columns_are_the_same(values, monkeypatch):
    expected = pa.chunked_array([values * 5]).slice(1)
    monkeypatch.delitem(sys.modules, "pandas")
    assert in_one_batch(expected.to_pylist()).equals(expected)
    table = pa.Table.from_arrays([expected], ["v"])
    assert _batches.from_numpy(_batches.to_numpy(table), table).equals(table)
