"""What a filter means, in each of its three spellings, on typed tables and on documents."""

import json
import math
import random
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace import col


def numbers(dataset):
    return [row["n"] for row in dataset.to_arrow().to_pylist()]


def kept(values, condition, type=None):
    table = pa.table({"n": range(len(values)), "x": pa.array(values, type)})
    return numbers(hr.from_arrow(table).filter(condition))


@pytest.fixture
def lines(tmp_path):
    def write(*documents, **options):
        path = tmp_path / "in.jsonl"
        path.write_text(
            "".join(f"{d if isinstance(d, str) else json.dumps(d)}\n" for d in documents)
        )
        return hr.read_json(path, **options)

    return write


@pytest.fixture(scope="module")
def table():
    rng = random.Random(0)

    def column(values, type):
        return pa.array(rng.choices([*values, None], k=400), type)

    words = ["", "a", "ab", "B", "é", "a_b"]
    days = [datetime(2024, 1, day) for day in (1, 2, 3)]
    columns = {
        "n": range(400),
        "i": column(range(-4, 5), pa.int32()),
        "j": column(range(-4, 5), pa.int64()),
        "u": column(range(5), pa.uint8()),
        "f": column([-1.5, 0.0, 0.1, 2.0, 3.25], pa.float64()),
        "d": column([Decimal(t) for t in ("-1.50", "0.10", "2.00")], pa.decimal128(9, 2)),
        "s": column(words, pa.string()),
        "l": column(words, pa.large_string()),
        "c": column(words, pa.string()).dictionary_encode(),
        "t": column([*days, datetime(2024, 1, 2, 0, 0, 0, 1)], pa.timestamp("us")),
        "sec": column(days, pa.timestamp("s")),
        "day": column([day.date() for day in days], pa.date32()),
        "b": column([True, False], pa.bool_()),
        "r": column([{"x": 1}, {"x": 3}, {"x": None}], pa.struct({"x": pa.int64()})),
    }
    return pa.table(columns).slice(3)


def random_sql(rng, depth=2):
    if depth and rng.random() < 0.6:
        a, b = random_sql(rng, depth - 1), random_sql(rng, depth - 1)
        return rng.choice([f"{a} AND {b}", f"{a} OR {b}", f"NOT ({a})", f"({a}) AND NOT {b}"])
    values, literals = rng.choice(
        [
            (["i", "j", "u", "f", "r.x", "i + j * 2", "-i", "j % 3", "i / 2"], ["0", "2", "-1.5"]),
            (["d", "j", "d * 3", "d - j"], ["0.1", "0.3", "2", "-1.5"]),
            (["s", "l", "c"], ["''", "'a'", "'B'", "'é'"]),
            (["t", "sec", "day"], ["DATE '2024-01-02'", "TIMESTAMP '2024-01-02 00:00:00.000001'"]),
        ]
    )
    value, (a, b), no = rng.choice(values), rng.choices(literals, k=2), rng.choice(["", "NOT "])
    symbol = rng.choice(["=", "<>", "<", "<=", ">", ">="])
    return rng.choice(
        [
            f"{value} {symbol} {a}",
            f"{a} {symbol} {value}",
            f"{value} {symbol} {rng.choice(values)}",
            f"{value} IS {no}NULL",
            f"{value} {no}IN ({a}, {rng.choice([b, 'NULL'])})",
            f"{value} {no}BETWEEN {a} AND {b}",
            f"{rng.choice('slc')} {no}LIKE '{rng.choice(['a%', '_', '%b', 'a_b'])}'",
            f"{no}b",
        ]
    )


def test_sql_agrees_with_duckdb(table):
    rng, connection = random.Random(0), duckdb.connect()
    connection.from_arrow(table).create("rows")
    for _ in range(500):
        sql = random_sql(rng)
        expected = connection.sql(f"SELECT n FROM rows WHERE {sql} ORDER BY n").fetchall()
        assert numbers(hr.from_arrow(table).filter(sql)) == [n for (n,) in expected], sql


@pytest.mark.parametrize(
    "expression",
    [
        (pc.field("i") > 1) & ~(pc.field("s") == "a") | pc.field("b"),
        (pc.field("i") + pc.field("j") * 2 - 1) <= pc.field("f") / 0.5,
        pc.field("r", "x") != 1,
        pc.field("f") == 0.1,
        pc.field("d") >= Decimal("0.10"),
        pc.field("t") > datetime(2024, 1, 2),
        pc.field("day") == date(2024, 1, 2),
        ~pc.field("j").isin([1, 2]),
        pc.field("s").isin(["a", None]),
        pc.field("f").is_null() | pc.field("s").is_valid(),
        pc.starts_with(pc.field("s"), "a_") | pc.ends_with(pc.field("l"), "é"),
        pc.match_like(pc.field("s"), "a\\_%") | pc.match_substring(pc.field("s"), "B"),
    ],
    ids=str,
)
def test_a_pyarrow_expression_keeps_the_rows_that_pyarrow_keeps(table, expression):
    expected = table.filter(expression)
    assert 0 < len(expected) < len(table)
    assert hr.from_arrow(table).filter(expression).to_arrow().to_pylist() == expected.to_pylist()


@pytest.mark.parametrize(
    ("expression", "sql"),
    [
        ((col("i") > 1) & ~(col("s") == "a") | col("b"), "i > 1 and not s == 'a' or b"),
        (2 - col("i") * col("j") % 3 >= 1 / col("f"), "2 - i * j % 3 >= 1 / f"),
        (col("i") // 2 == -1, "i IN (-2, -1)"),
        (col("r")["x"].is_null() & col("r").struct.field("x").is_null(), '"r".x IS NULL'),
        (col("j").is_in([1, 2]) & col("s").is_not_null(), "j in [1, 2] AND s IS NOT NULL"),
        (col("j").not_in([1, 2]), "j NOT IN (1, 2) OR j IS NULL"),
        (col("s").str.starts_with("a_"), r"s LIKE 'a\_%'"),
        (hr.lit(Decimal("0.1")) == col("d"), "d = .1"),
        (col("t") > datetime(2024, 1, 2, tzinfo=UTC), "t > '2024-01-02T01:00:00+01:00'"),
        (col("day") != date(2024, 1, 2), "day != '2024-01-02'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_col_says_what_sql_says(table, expression, sql):
    rows = hr.from_arrow(table)
    assert numbers(rows.filter(expr=expression)) == numbers(rows.filter(expr=sql)) != []


@pytest.mark.parametrize(
    ("values", "type", "condition", "expected"),
    [
        ([2**53, 2**53 + 1], None, "x > 9007199254740992.0", [1]),
        ([2.0**53, 2.0**53 + 2], None, "x < 9007199254740993", [0]),
        ([2**63 - 1], None, "x < 9223372036854775808", [0]),
        ([2**63 - 1], None, "x + 1 = 9223372036854775808 AND x * x > 8e37", [0]),
        ([2**64 - 1, 2**64 - 2], pa.uint64(), col("x") == 2**64 - 1, [0]),
        ([0.1, 0.5], pa.float32(), "x = 0.1 OR x = 0.5", [1]),
        ([0.1], None, col("x") > Decimal("0.1"), [0]),
        ([Decimal("1.10")], None, "x * 100 = 110 AND x + 0.2 = 1.3", [0]),
        ([1, 0, -7], None, "5 / x IS NULL OR x % 2 = -1", [1, 2]),
        ([math.nan, 1.0, None], None, "x > 0", [1]),
        ([math.nan, 1.0, None], None, "NOT x > 0", [0]),
        ([math.nan, 1.0, None], None, "x != x", [0]),
        ([math.nan, 1.0, None], None, pc.field("x").isin([math.nan]), [0]),
        ([math.nan, 1.0, None], None, pc.field("x").is_null(nan_is_null=True), [0, 2]),
        ([math.inf, 1.0], None, pc.field("x") < math.inf, [1]),
        ([-1, 0], pa.timestamp("s"), "x < '1969-12-31 23:59:59.5'", [0]),
        ([0], pa.timestamp("ns"), "x < '9999-01-01'", [0]),
        ([time(9), time(13)], None, col("x") > time(12), [1]),
        ([timedelta(-1), timedelta(1)], None, col("x") < timedelta(seconds=-1.5), [0]),
        ([b"a", b"\xff"], None, pc.field("x") > b"b", [1]),
        ([bytes(16), b"1" * 16], pa.uuid(), f"x = '{uuid.UUID(int=0)}'", [0]),
        ([[("k", 1)], [("k", 2)], []], pa.map_(pa.string(), pa.int8()), "x.k = 2", [1]),
        (['{"k": 1}', '"a"', "null", "[1]"], pa.json_(), "x.k = 1 OR x IS NULL", [0, 2]),
        (["it's", "a long string, out of line"], pa.string_view(), "x = 'it''s'", [0]),
    ],
)
def test_edges(values, type, condition, expected):
    assert kept(values, condition, type) == expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("i >", r"at its end \(character 4\): expected a column or a value"),
        ("é = 1 j", r"character 7 \(j\): expected AND, OR or the end"),
        ("s = 'a", "character 5 .* never closed"),
        ("(i = 1", r"expected '\)'"),
        ("i IN (1, j)", "list of literals"),
        ("i BETWEEN 1 OR 2", "character 13 .* expected AND"),
        ("i = 1 -- why", "character 7"),
        ("i = 1; DROP TABLE t", "character 6"),
        ("lower(s) = 'a'", "character 1 .* no functions"),
        ("t > DATE '2024-13-01'", "character 10 .* expected a time"),
        ("(i > 1) = (j > 1)", "condition as a value"),
        ("", "expected a column"),
        ("(" * 100_000, "nested too deeply"),
        ("NOT " * 100_000 + "b", "nested too deeply"),
        ("i" + " + 1" * 100_000 + " > 0", "nested too deeply"),
        ("nmae = 1", 'column "nmae", which the rows do not have'),
        ("r.y = 1", 'column "r.y", which the rows do not have'),
        ("i = '1'", 'column "i" of type int32 with "1"'),
        ("s IN ('a', 1)", 'column "s" of type string with 1'),
        ("t > 'yesterday'", "can never hold"),
        ("s < i", "can never hold"),
        ("i", "can never hold"),
        ("s + 1 > 0", "no number"),
        ("i LIKE '1%'", "no string"),
        (pc.utf8_lower(pc.field("s")) == "a", 'no function "utf8_lower"'),
        (pc.field("i") / 2 > 1, "divide by a float"),
        (col("i") == [1], "cannot compare with"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "",
)
def test_a_mistake_is_an_error(table, condition, message):
    for action in (hr.Dataset.count, hr.Dataset.to_arrow, hr.Dataset.schema):
        with pytest.raises(hr.UsageError, match=message):
            action(hr.from_arrow(table).filter(condition))


def test_python_keywords_are_refused():
    with pytest.raises(hr.UsageError, match="join conditions with &"):
        assert 1 < col("x") < 2


def test_steps_apply_in_their_order(table):
    rows = hr.from_arrow(table)
    assert numbers(rows.filter("n > 10").filter("n % 2 = 0").limit(2)) == [12, 14]
    assert numbers(rows.limit(5).filter("n > 5").select_columns("n")) == [6, 7]
    assert rows.filter("i = 1").select_columns("s").schema().names == ["s"]
    assert rows.filter("FALSE").to_arrow().schema == table.schema
    for narrow in (rows.select_columns("n"), rows.limit(5).select_columns("n")):
        with pytest.raises(hr.UsageError, match='column "i"'):
            narrow.filter("i = 1").count()


def test_parquet_files_may_differ_in_the_filters_column(tmp_path):
    for n, extra in enumerate([{"x": [5]}, {}, {"x": ["a"]}, {"x": [5.5]}]):
        pq.write_table(pa.table({"n": [n], **extra}), tmp_path / f"{n}.parquet")
    rows = hr.read_parquet(tmp_path, columns=["n"], filter=pc.field("x") >= 5)
    assert pa.table(rows).to_pydict() == rows.to_arrow().to_pydict() == {"n": [0, 3]}
    assert rows.count() == 2
    assert numbers(hr.read_parquet(tmp_path, filter="x IS NULL OR x = 'a'")) == [1, 2]


def test_the_schema_is_that_of_the_documents_kept(lines):
    rows = lines({"n": 0, "x": "a", "y": 1}, {"n": 1, "x": 2}, {"n": 2, "x": 3}).filter("n > 0")
    assert rows.to_arrow().schema == rows.schema() == pa.schema({"n": pa.int64(), "x": pa.int64()})


def test_whole_documents_stay_as_they_were(lines, tmp_path):
    documents = ['{"n":  1.50, "z": null}', '{"n": 0}', '{"a": {"b": 1}, "n": 2}']
    rows = lines(*documents, raw=True)
    assert rows.filter("n > 1").to_arrow()["document"].to_pylist() == documents[::2]
    assert rows.limit(3).filter("a.b = 1").to_arrow()["document"].to_pylist() == documents[2:]
    assert hr.from_arrow(rows.to_arrow()).filter("n > 1").count() == 2


def test_documents_get_a_warning_for_what_may_be_a_mistake(lines, cli, tmp_path):
    rows = lines({"n": 1, "y": 1}, {"n": 2})
    with pytest.warns(UserWarning, match='no row was kept.*column "m"'):
        assert rows.filter("m = 1").count() == 0
    with pytest.warns(UserWarning, match='"n" of type int64 with "1"'):
        assert rows.filter("n = '1'").take() == []
    with pytest.warns(UserWarning, match='no row that was kept has the column "y"'):
        assert rows.filter("n = 2").select_columns("y").to_arrow().to_pylist() == [{"y": None}]
    result = cli("count", tmp_path / "in.jsonl", "--where", "m = 1")
    assert (result.returncode, result.stdout) == (0, "0\n")
    assert 'column "m"' in result.stderr


def test_a_filter_sees_values_as_the_schema_gives_them(lines):
    documents = [{"n": n, "at": f"2024-01-0{n}T00:00:00+05:00"} for n in (1, 2, 3)]
    rows = lines(*documents, schema="n: int8, at: timestamp[s]")
    assert numbers(rows.filter("at >= DATE '2024-01-02'").select_columns("n")) == [3]
    assert rows.filter("at >= DATE '2024-01-01'").count() == 2
    with pytest.raises(hr.UsageError, match="not in the schema"):
        rows.filter("other = 1").count()
    with pytest.raises(hr.UsageError, match="can never hold"):
        rows.filter("at > 5").count()


def test_rejects_hold_the_rows_kept_or_not_testable(lines, tmp_path):
    rejects = tmp_path / "rejects.jsonl"
    documents = [{"n": 0, "y": "unseen"}, {"n": 1, "y": "bad"}, "{oops", {"n": 2.5}, {"n": 4}]
    rows = lines(*documents, schema="n: int64, y: int64", rejects=rejects).filter("n > 0")
    assert numbers(rows) == [4]
    refused = [json.loads(line) for line in rejects.read_text().splitlines()]
    assert [entry["place"][-6:] for entry in refused] == ["line 2", "line 3", "line 4"]
    assert refused[2]["row"] == {"n": 2.5}

    table = pa.table({"n": [0, 2.5, 1, 4], "y": [0.5, 1, 0.5, 1]})
    typed = hr.from_arrow(table).with_options(schema="n: int64, y: int64", rejects=rejects)
    assert numbers(typed.filter("n > 0")) == [4]
    refused = [json.loads(line) for line in rejects.read_text().splitlines()]
    assert [(e["place"], e["row"]["n"]) for e in refused] == [("row 2", 2.5), ("row 3", 1)]


def test_a_limit_stops_before_a_bad_line(lines):
    rows = lines({"n": 0}, {"n": 1}, "{oops", {"n": 2}).filter("n > 0")
    assert rows.take(1) == [{"n": 1}]
    with pytest.raises(hr.DataError, match="line 3"):
        rows.take(2)


def test_where_comes_before_columns_and_limit(lines, cli, tmp_path):
    lines(*({"n": n, "m": -n} for n in range(9)))
    path = tmp_path / "in.jsonl"
    result = cli("head", path, "--limit", 2, "--columns", "m", "--where", "n >= 5")
    assert result.stdout == '{"m":-5}\n{"m":-6}\n'
    result = cli("count", path, "--where", "n >")
    assert result.returncode == 2
    assert "character 4" in result.stderr
