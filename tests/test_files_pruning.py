"""What is left unread of Parquet files."""

import math
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace import col

LONG = "z" * 3000
DAYS = [datetime(year, 1, 1, tzinfo=UTC) for year in (1960, 1970, 2024)]
VALUES = {
    pa.int8(): [-128, -1, 0, 127],
    pa.int64(): [-(2**63), 0, 2**53 + 1, 2**63 - 1],
    pa.uint32(): [0, 1, 2**31, 2**32 - 1],
    pa.uint64(): [0, 1, 2**63, 2**64 - 1],
    pa.float32(): [-0.0, 0.0, 0.1, math.nan],
    pa.float64(): [-math.inf, 0.0, 2.5, math.nan],
    pa.bool_(): [False, True],
    pa.string(): ["", "a", "é", LONG, LONG * 2],
    pa.large_string(): ["", "a", "é"],
    pa.dictionary(pa.int8(), pa.string()): ["b", "a", "é"],
    pa.binary(): [b"", b"\x01", b"\x80", b"\xff"],
    pa.decimal128(5, 2): [Decimal("-1.25"), Decimal("0.1"), Decimal(128)],
    pa.decimal128(30, 2): [Decimal("-1.25"), Decimal("0.1"), Decimal(2**70)],
    pa.date32(): [date(1960, 1, 1), date(2024, 1, 1)],
    pa.time32("s"): [time(0), time(12)],
    pa.duration("s"): [timedelta(-1), timedelta(1)],
    pa.timestamp("s"): DAYS,
    pa.timestamp("ns", "Asia/Tokyo"): DAYS,
}


def condition(rng, literals, depth=0):
    x, literal = col("x"), rng.choice(literals)
    if depth < 2 and rng.random() < 0.4:
        a, b = (condition(rng, literals, depth + 1) for _ in range(2))
        return rng.choice([a & b, a | b, ~a])
    tests = [x < literal, x <= literal, x == literal, x != literal, x >= literal, x > literal]
    return rng.choice([*tests, x.is_null(), x.is_in(rng.sample(literals, 2))])


@pytest.mark.parametrize("type", VALUES, ids=str)
def test_statistics_never_drop_a_row_that_the_filter_keeps(tmp_path, type):
    rng = random.Random(str(type))
    values = pa.array(rng.choices([*VALUES[type], None], k=80), type)
    path, int96 = tmp_path / "a.parquet", type == pa.timestamp("s")
    table = pa.table({"id": range(80), "x": values})
    pq.write_table(table, path, row_group_size=2, use_deprecated_int96_timestamps=int96)
    stored = hr.from_arrow(pq.read_table(path))
    for _ in range(30):
        test = condition(rng, VALUES[type])
        kept = [data.filter(test).to_arrow()["id"] for data in (hr.read_parquet(path), stored)]
        assert kept[0].to_pylist() == kept[1].to_pylist(), test


def test_statistics_of_other_writers(shared_data):
    for name, column in ("nan_in_stats", "x"), ("float16_nonzeros_and_nans", "x"):
        path = shared_data / "parquet-testing" / f"{name}.parquet"
        for test in "> 0", "> 1", "< 1", "<> 1", "= 2":
            expected = hr.from_arrow(pq.read_table(path)).filter(f"{column} {test}").count()
            assert hr.read_parquet(path, filter=f"{column} {test}").count() == expected


def test_statistics_do_not_speak_for_values_that_a_schema_converts(tmp_path):
    times = ["2024-01-01T12:00:00+09:00", "2024-01-01T05:00:00Z"]
    pq.write_table(pa.table({"t": times}), path := tmp_path / "a.parquet", row_group_size=1)
    data = hr.read_parquet(path, schema="t: timestamp[ms]")
    assert data.filter("t < '2024-01-01T04:00:00Z'").count() == 1


@pytest.mark.parametrize(
    "test",
    [
        "id >= 900",
        "id IN (900, 5000) OR id > 900",
        "NOT id < 900",
        "x > 899.5",
        "text >= 'row 900'",
        "at >= '1970-01-01T00:15:00Z'",
        "late IS NOT NULL",
        "late = 1",
    ],
)
def test_row_groups_that_cannot_pass_are_not_read(tmp_path, test):
    ids = pa.array(range(1000))
    table = pa.table(
        {
            "id": ids,
            "x": ids.cast("double"),
            "text": [f"row {i:03}" for i in range(1000)],
            "at": ids.cast(pa.timestamp("s")),
            "late": [None] * 900 + [1] * 100,
        }
    )
    pq.write_table(table, path := tmp_path / "a.parquet", row_group_size=100)
    with path.open("r+b") as file:
        last = pq.read_metadata(path).row_group(9).column(0).dictionary_page_offset
        file.write(b"PAR1".ljust(last, b"\xff"))
    assert hr.read_parquet(path, filter=test).to_arrow()["id"].to_pylist() == [*range(900, 1000)]
    assert hr.read_parquet(path, filter="id < 0").to_arrow().schema.names == table.schema.names


def test_a_few_rows_come_from_the_first_of_many_files(tmp_path):
    for i in range(3):
        pq.write_table(pa.table({"id": [i]}), tmp_path / f"{i:04}.parquet")
    for i in range(3, 2000):
        (tmp_path / f"{i:04}.parquet").write_text("it fails if it is opened")
    assert hr.read_parquet(tmp_path).take(1) == [{"id": 0}]
    assert hr.read_parquet(tmp_path).filter("id >= 0").limit(3).to_arrow().num_rows == 3


@pytest.mark.unsanitized
def test_the_schema_of_a_wide_file_comes_from_its_footer(tmp_path):
    table = pa.table([pa.array(range(10))] * 28_000, names=[f"c{i}" for i in range(28_000)])
    pq.write_table(table, path := tmp_path / "a.parquet", use_dictionary=False, compression=None)
    with path.open("r+b") as file:
        file.write(b"PAR1".ljust(100_000, b"\xff"))
    assert hr.read_parquet(path).schema().names == table.schema.names
    assert hr.read_parquet(path).count() == 10
