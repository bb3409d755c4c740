"""Aggregates, of groups and of all rows."""

import datetime as dt
import math
import random
import statistics
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import headrace as hr
from headrace.aggregate import Count, Max, Mean, Min, Std, Sum


def scattered(table):
    """In several tasks, each of which fills its table many times."""
    return hr.from_arrow(table).with_options(splits=3, memory="256KB", threads=2)


def of(values, kind=None):
    return hr.from_arrow(pa.table({"x": pa.array(values, kind)}))


KEYS = {
    "int64": lambda k: pa.array(k),
    "int16": lambda k: pa.array(k, pa.int16()),
    "bool": lambda k: pa.array(k).cast(pa.bool_()),
    "double": lambda k: pa.array(k).cast(pa.float64()),
    "time": lambda k: pa.array(k, pa.timestamp("ms")),
    "string": lambda k: pa.array([None if v is None else str(v) * (v % 7) for v in k]),
    "large": lambda k: KEYS["string"](k).cast(pa.large_string()),
    "view": lambda k: KEYS["string"](k).cast(pa.string_view()),
    "dictionary": lambda k: KEYS["string"](k).dictionary_encode(),
}


@pytest.mark.parametrize("keys", [*([name] for name in KEYS), ["bool", "string"], []], ids=str)
def test_groups_are_those_of_a_plain_loop(keys):
    rng = random.Random(1)
    numbers = [rng.choice([None, *range(-20, 400)]) for _ in range(2003)]
    values = [rng.choice([None, rng.randrange(-(2**40), 2**40)]) for _ in numbers]
    table = pa.table({"x": values, **{name: KEYS[name](numbers) for name in keys}})[3:]
    groups = {}
    for row in table.to_pylist():
        groups.setdefault(tuple(row[name] for name in keys), []).append(row["x"])
    expected = []
    for key in sorted(groups, key=lambda key: [(value is None, value) for value in key]):
        known = [x for x in groups[key] if x is not None]
        totals = [sum(known), min(known), max(known), sum(known) / len(known)] if known else None
        expected.append((*key, len(groups[key]), len(known), *(totals or [None] * 4)))

    wanted = Count(), Count("x", ignore_nulls=True), Sum("x"), Min("x"), Max("x"), Mean("x")
    for rows in (hr.from_arrow(table), scattered(table)):
        grouped = rows.groupby(keys).aggregate(*wanted)
        result = grouped.take_all()
        assert [tuple(row.values()) for row in result] == expected
    names = [*keys, "count()", "count(x)", "sum(x)", "min(x)", "max(x)", "mean(x)"]
    assert list(result[0]) == grouped.columns() == names


@pytest.mark.parametrize("kind", ["i1", "u1", "i2", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_every_number_type(kind):
    rows = hr.from_arrow(pa.table({"x": pa.array([100, None, 120, 2]).cast(kind)}))
    assert (rows.sum(), rows.min(), rows.max(), rows.mean()) == (222, 2, 120, 74)
    assert rows.std() == pytest.approx(statistics.stdev([100, 120, 2]), rel=1e-15)


@pytest.mark.parametrize(
    "values",
    [
        ["", "b", "ab" * 20],
        [b"\0", b"\xff", b""],
        [True, False],
        [-0.5, math.inf, -3.0],
        [Decimal("-1.5"), Decimal("10.25")],
        [dt.date(1969, 1, 1), dt.date(2024, 1, 1)],
        [dt.timedelta(1), dt.timedelta(-1)],
    ],
    ids=str,
)
def test_min_and_max_keep_the_type(values):
    rows = scattered(pa.table({"x": [None, *values] * 100}))
    assert (rows.min("x"), rows.max("x")) == (min(values), max(values))
    assert rows.aggregate(Min("x", False), Max("x", False)) == {"min(x)": None, "max(x)": None}


def test_shapes_of_results():
    rows = hr.from_items([{"a": 1, "b": None}, {"a": 3, "b": True}])
    assert rows.sum(["a"]) == 4
    assert rows.sum() == {"sum(a)": 4, "sum(b)": 1}
    assert rows.mean(ignore_nulls=False) == {"mean(a)": 2, "mean(b)": None}
    assert rows.aggregate(Std("a", ddof=0, alias_name="spread")) == {"spread": 1}
    assert rows.groupby("b").max().take_all() == [
        {"b": True, "max(a)": 3},
        {"b": None, "max(a)": 1},
    ]
    assert (rows.unique("b"), rows.unique("b", ignore_nulls=True)) == ([True, None], [True])
    assert of([None, None]).sum() is None
    assert math.isnan(of([1]).std())
    nothing = rows.filter("a > 3")
    assert nothing.sum("a") is nothing.aggregate(Count()) is None
    assert (
        nothing.groupby("b").sum("a").to_arrow()
        == pa.schema({"b": "bool", "sum(a)": "i8"}).empty_table()
    )


def test_only_the_total_of_integers_must_fit():
    top = 2**63 - 1
    assert of([top, top, -top]).sum() == top
    assert of([top, top, 1], pa.uint64()).sum() == 2**64 - 1
    assert of([top, top]).mean() == float(top)
    for rows in (of([top, 1]), of([-top, -2]), of([2**64 - 1, 1], pa.uint64())):
        with pytest.raises(hr.DataError, match=r"sum\(x\) overflows u?int64"):
            rows.sum()


def test_decimals_are_exact(tmp_path):
    assert of([Decimal("0.10")] * 3 + [Decimal("-9.99")]).sum() == Decimal("-9.69")
    assert of([Decimal("1.5"), Decimal("2")]).mean() == 1.75
    assert of([10**60, -1], pa.decimal256(70, 2)).sum() == 10**60 - 1
    with pytest.raises(hr.DataError, match="overflows decimal"):
        of([10**38 - 1] * 5, pa.decimal128(38, 0)).sum()
    path = tmp_path / "in.jsonl"
    path.write_text('{"x": {"$numberDecimal": "9.50"}}\n{"x": {"$numberDecimal": "1E+2"}}\n')
    assert (hr.read_json(path).sum("x"), hr.read_json(path).min("x")) == ("109.5", "9.50")


@pytest.mark.parametrize("span", [0, 5, 40, 1000])
def test_a_float_sum_has_the_same_bits_in_any_order_and_parts(span):
    rng = np.random.default_rng(span)
    values = np.ldexp(rng.normal(size=3000), rng.integers(-span, span + 1, 3000))
    wanted = Sum("x"), Mean("x"), Std("x")
    results = [
        of(rng.permutation(values)).with_options(splits=splits).aggregate(*wanted)
        for splits in (1, 2, 7)
    ]
    assert len(set(map(repr, results))) == 1
    assert results[0]["sum(x)"] == pytest.approx(
        math.fsum(values), rel=1e-14 if span > 5 else 0, abs=0
    )


def test_floats_at_the_edges():
    assert of([5e-324] * 3).sum() == 1.5e-323
    assert (of([1e308] * 2).sum(), of([1e308] * 2).mean()) == (math.inf, 1e308)
    assert of([1e308, 1e308, -1e308]).sum() == 1e308
    assert of([-math.inf, 1.0]).sum() == -math.inf
    assert math.isnan(of([math.inf, -math.inf]).sum())
    assert (of([math.nan, 1.0]).min(), of([1.0, math.nan]).max()) == (1, 1)
    assert math.isnan(of([math.nan, None]).max())
    assert of([0.0, -0.0, math.nan, -math.nan]).groupby("x").count().take_batch()[
        "count()"
    ].tolist() == [2, 2]


def test_a_deviation_survives_a_large_mean():
    values = [1.7e9 + i / 1000 for i in range(1000)]
    assert of(values).std() == pytest.approx(statistics.stdev(values), rel=1e-10)
    assert of([0.1] * 1000).std() == 0


@pytest.mark.parametrize("blocks", [1, 4])
def test_types_that_differ_after_a_function_are_joined(blocks):
    def vary(batch):
        part = batch["id"][0].as_py() // 2
        keys = [[1, 2], [1.0, 2.5], [None, None], [2, 1]][part]
        return pa.table({"k": keys, "x": [[3, 4], [0.5, 1.0], [7, 8], [None, None]][part]})

    rows = hr.range(8, override_num_blocks=blocks).map_batches(
        vary, batch_size=2, batch_format="pyarrow"
    )
    result = rows.groupby("k").aggregate(Count(), Sum("x"), Max("x")).take_all()
    assert [tuple(row.values()) for row in result] == [
        (1, 3, 3.5, 3),
        (2, 2, 4, 4),
        (2.5, 1, 1, 1),
        (None, 2, 15, 8),
    ]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda rows: rows.sum("s"), 'the column "s" is string, but must be numbers'),
        (lambda rows: rows.min("mixed"), "is json, but must be of one type"),
        (lambda rows: rows.sum("m"), '"m"'),
        (lambda rows: rows.map(lambda row: row).unique("m"), '"m"'),
        (lambda rows: rows.map(lambda row: row).sum("m"), '"m"'),
        (lambda rows: rows.aggregate(Sum()), "needs a column"),
        (lambda rows: rows.aggregate(), "needs keys"),
        (lambda rows: rows.aggregate(Count(), Count()), 'two columns "count'),
        (lambda rows: rows.aggregate(len), "use Count, Sum"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(hr.UsageError, match=message):
        attempt(hr.from_items([{"s": "a", "mixed": 1}, {"s": "b", "mixed": "x"}]))
