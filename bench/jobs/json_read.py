"""JSON Lines to an Arrow table, with no schema given"""

from functools import partial

from ..compare import check_rows
from ..harness import WARM_UP_ROWS, reader

PEERS = ["duckdb", "polars", "pyarrow"]
ROWS = {"events": 500_000, "corpus": 100_000}
TARGETS = {"events": 2, "corpus": 1}


def ours(path):
    import headrace as hr

    return hr.read_json(path).to_arrow()


def with_duckdb(path):
    import duckdb

    return duckdb.read_json(path, format="newline_delimited").to_arrow_table()


def with_polars(path):
    import polars

    # The newest level hands the strings over as they are, with no copy.
    return polars.read_ndjson(path).to_arrow(compat_level=polars.CompatLevel.newest())


def with_pyarrow(path):
    import pyarrow.json

    return pyarrow.json.read_json(path)


def contenders(data, table, rows):
    read = partial(
        reader,
        warm_up=[data.json_lines(table, WARM_UP_ROWS)],
        arguments=[data.json_lines(table, rows)],
        check=partial(check_rows, data.table(table, rows)),
    )
    return [
        read("DuckDB", with_duckdb, peer="duckdb"),
        read("Polars", with_polars, peer="polars"),
        read("pyarrow", with_pyarrow, peer="pyarrow"),
        read("Headrace", ours),
    ]


def run(bench, data):
    results = {}
    for table in filter(ROWS.__contains__, bench.tables):
        rows = bench.rows(ROWS[table])
        results[table] = bench.race(f"{table}, {rows:,} rows", contenders(data, table, rows))
    bench.report_speedups("json_read", results, TARGETS)
