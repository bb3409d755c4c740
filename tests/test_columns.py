"""Dropping, renaming and computing columns."""

import datetime as dt
import math
import operator
import random
from decimal import Decimal

import pyarrow as pa
import pytest

import headrace as hr
from headrace import col, lit

OBJECT_ID = {b"headrace.type": b"objectid"}
TABLE = pa.table(
    {"_id": ["65a" + "0" * 21] * 3, "n": [1, None, -7], "x": [0.5, 2.0, None], "s": list("abc")},
    pa.schema(
        [pa.field("_id", pa.string(), metadata=OBJECT_ID), ("n", "i8"), ("x", "f8"), ("s", "str")]
    ),
)
ROWS = hr.from_arrow(TABLE)


def computed(expression, rows=ROWS):
    result = rows.with_column("new", expression)
    column = result.to_arrow()["new"]
    column.validate(full=True)
    assert result.schema().field("new").type == column.type
    return column.type, column.to_pylist()


def test_drop_and_rename_keep_values_and_markers():
    assert ROWS.drop_columns(["n", "s"]).to_arrow().equals(TABLE.select(["_id", "x"]), True)
    assert ROWS.drop_columns(TABLE.column_names).count() == 3
    swapped = ROWS.rename_columns({"n": "x", "x": "n", "_id": "key"})
    assert swapped.to_arrow() == TABLE.rename_columns(["key", "x", "n", "s"])
    assert swapped.schema().field("key").metadata == OBJECT_ID
    assert ROWS.rename_columns(list("abcd")).filter("b = 1").take_all()[0]["d"] == "a"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS.drop_columns("m"), 'cannot drop the column "m"'),
        (ROWS.rename_columns({"m": "k"}), 'cannot rename the column "m"'),
        (ROWS.rename_columns({"n": "x"}), 'two columns "x"'),
        (ROWS.rename_columns(["a"]), "1 new names do not fit 4 columns"),
        (ROWS.rename_columns({"n": 1}), "map old names to new ones"),
        (ROWS.with_column("y", "m + 1"), '"y": the expression reads the column "m"'),
        (ROWS.with_column("y", col("s") * 2), "which is no number"),
        (ROWS.with_column("y", "n +"), "the expression, at its end"),
    ],
)
def test_mistakes_are_named(rows, message):
    with pytest.raises(hr.UsageError, match=message):
        rows.take_all()


def test_a_late_field_can_be_dropped_renamed_and_used(tmp_path):
    path = tmp_path / "in.jsonl"
    path.write_text('{"a": 1}\n' * 2000 + '{"a": 2.5, "b": 1, "c": 2}\n')
    rows = hr.read_json(path).with_options(memory="64KB")
    rows = rows.drop_columns("b").rename_columns({"c": "d"}).with_column("e", "a * d")
    assert rows.take_all()[-2:] == [{"a": 1, "d": None, "e": None}, {"a": 2.5, "d": 2, "e": 5}]


def test_new_columns_see_the_old_ones_and_replace_in_place():
    table = ROWS.with_columns({"y": "n + 1", "n": col("x"), "x": col("_id")}).to_arrow()
    assert table.column_names == ["_id", "n", "x", "s", "y"]
    assert (table["n"], table["y"].to_pylist()) == (TABLE["x"], [2, None, -6])
    assert table.schema.field("x").metadata == OBJECT_ID


@pytest.mark.parametrize(
    ("expression", "kind", "values"),
    [
        (col("n") // 2, pa.int64(), [0, None, -4]),
        ("n % 2", pa.int64(), [1, None, -1]),
        ("n / 2", pa.float64(), [0.5, None, -3.5]),
        ("1 / (n - 1)", pa.float64(), [None, None, -0.125]),
        ("n * x + 1", pa.float64(), [1.5, None, None]),
        ("n * 1.0", pa.float64(), [1, None, -7]),
        ("n + NULL", pa.null(), [None] * 3),
        ("n > 0", pa.bool_(), [True, None, False]),
        ("s IN ('a', 'b') AND x IS NOT NULL", pa.bool_(), [True, True, False]),
    ],
)
def test_expressions(expression, kind, values):
    assert computed(expression) == (kind, values)


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, 7, 2**63, 0.25, "2024-01-01", b"\0", Decimal("1.50"), dt.date(2024, 1, 2)),
        *(dt.datetime(2024, 1, 2, 3, tzinfo=dt.UTC), dt.time(1, 2, 3), dt.timedelta(days=-1)),
    ],
    ids=repr,
)
def test_a_constant_comes_back_as_it_was(value):
    assert [(type(v), v) for v in computed(lit(value))[1]] == [(type(value), value)] * 3


def test_decimals_stay_exact():
    prices = pa.array([Decimal("0.10"), None, Decimal("-19.99")], pa.decimal128(6, 2))
    rows = hr.from_arrow(pa.table({"p": prices}))
    assert computed("p * 1.075 + 1", rows) == (
        pa.decimal128(38, 5),
        [Decimal("1.1075"), None, Decimal("-20.48925")],
    )
    assert computed("p / 4", rows) == (pa.float64(), [0.025, None, -4.9975])


def test_fields_of_structs_maps_and_json():
    users = pa.array([{"tags": [0], "n": 0}, {"tags": [1], "n": 1}, None, {"tags": [], "n": 3}])
    counts = pa.array([[], [("k", 5)], None, [("j", 1)]], pa.map_(pa.string(), pa.int8()))
    mixed = pa.array(["1", '{"a": 2}', '{"a": "x"}', '{"a": 2.5}'], pa.json_())
    rows = hr.from_arrow(pa.table({"user": users, "counts": counts, "mixed": mixed})[1:])
    assert computed("user.tags", rows)[1] == [[1], None, []]
    assert computed("user.n * 2", rows) == (pa.int64(), [2, None, 6])
    assert computed("counts.k", rows) == (pa.int8(), [5, None, None])
    assert computed("mixed.a * 3", rows) == (pa.json_(), ["6", None, "7.5"])


@pytest.mark.parametrize("text", ["n + 1", "n * 2 - n", "0 - n - 2", "u + 1", "d * d"])
def test_overflow_is_an_error(text):
    table = pa.table({"n": [2**63 - 1], "u": pa.array([2**64 - 1], "u8"), "d": [Decimal("7" * 20)]})
    with pytest.raises(hr.DataError, match='"new": a result is past int64'):
        computed(text, hr.from_arrow(table))


def test_a_value_under_a_null_cannot_overflow():
    hidden = pa.array([2**63 - 1, 1]).buffers()[1]
    column = pa.Array.from_buffers(pa.int64(), 2, [pa.py_buffer(b"\2"), hidden])
    assert computed("n + 1", hr.from_arrow(pa.table({"n": column})))[1] == [None, 2]


@pytest.mark.parametrize("kind", ["i1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_every_number_type_calculates_as_python_does(kind):
    rng = random.Random(kind)
    low = 0 if kind[0] == "u" else -100
    a, b = ([rng.choice([None, *range(low, 100)]) for _ in range(1203)] for _ in "ab")
    table = pa.table({"a": pa.array(a).cast(kind), "b": b})[3:]
    for apply in (operator.add, operator.mul, operator.truediv, operator.floordiv, operator.lt):
        divides = apply in (operator.truediv, operator.floordiv)
        expected = [
            None if x is None or y is None or (divides and not y) else apply(x, y)
            for x, y in zip(a[3:], b[3:], strict=True)
        ]
        assert computed(apply(col("a"), col("b")), hr.from_arrow(table))[1] == expected


EDGES = [0, 1, -1, 3, 2**53, 2**53 + 1, -(2**53) - 1, 2**63 - 1, -(2**63), None]
REALS = [0.0, -0.0, 1.0, 0.5, 2.0**53, 2.0**63, -(2.0**63), math.inf, math.nan, None]
TEXTS = ["", "a", "a\0", "eight ch", "nine char", "nine chas", "é", None]


@pytest.mark.parametrize(
    "condition",
    [
        *("i = x", "i < x", "x + 1 > x", "i + 1 > i", "i * 3 > x", "i / 3 <= x", "i % 3 = 1"),
        *(col("i") // -1 > 0, col("x") // 3 == col("i") // 3, "x - i = 0", "x IS NULL"),
        *("i IN (0.0, 9007199254740993, 0.5)", "x NOT IN (0, 9007199254740993, 0.5, NULL)"),
        *(col("i").is_in([2.0**63, -(2.0**63)]), "x IN (9223372036854775808, 1)", "i IN ()"),
        *(
            "s IN ('', 'eight ch', 'nine char')",
            "s NOT IN ('a', NULL)",
            "s > 'a'",
            "s <= 'nine char'",
        ),
        *("s != 'é'", "s LIKE '%ch%'"),
    ],
    ids=str,
)
def test_vector_loops_agree_with_testing_row_by_row(condition):
    """A dictionary has no loop of its own, and a batch of one row shows each edge alone."""
    pairs = [(i, x) for i in EDGES for x in REALS]
    table = pa.table([*zip(*pairs, strict=True), (TEXTS * 13)[:100]], list("ixs"))
    encoded = pa.table([column.dictionary_encode() for column in table.columns], list("ixs"))
    expected = computed(condition, hr.from_arrow(encoded))
    assert computed(condition, hr.from_arrow(table)) == expected
    assert (
        computed(condition, hr.from_arrow(pa.Table.from_batches(table.to_batches(1)))) == expected
    )
