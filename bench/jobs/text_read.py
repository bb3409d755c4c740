"""The lines of one text file, as an Arrow table and counted"""

from functools import partial

import pyarrow as pa

from ..compare import check_rows
from ..harness import WARM_UP_ROWS, reader

PEERS = ["duckdb", "polars", "pyarrow"]
ROWS = 100_000  # of the corpus, with about 22 lines each
TARGETS = {"read": 1, "count": 1}
NO_DELIMITER = "\x1f"


def counted(rows):
    return pa.table({"lines": [rows]})


def ours(path, count):
    import headrace as hr

    lines = hr.read_text(path)
    return counted(lines.count()) if count else lines.to_arrow()


def with_duckdb(path, count):
    import duckdb

    lines = duckdb.read_csv(
        path, sep=NO_DELIMITER, quotechar="", columns={"text": "VARCHAR"}, auto_detect=False
    )
    return counted(lines.count("*").fetchall()[0][0]) if count else lines.to_arrow_table()


def with_polars(path, count):
    import polars

    lines = polars.scan_lines(path, name="text")
    if count:
        return counted(lines.select(polars.len()).collect().item())
    return lines.collect().to_arrow(compat_level=polars.CompatLevel.newest())


def with_pyarrow(path, count):
    from pyarrow import csv

    lines = csv.read_csv(
        path,
        csv.ReadOptions(column_names=["text"]),
        csv.ParseOptions(delimiter=NO_DELIMITER, quote_char=False),
        csv.ConvertOptions(column_types={"text": pa.string()}),
    )
    return counted(len(lines)) if count else lines


def text_file(data, rows):
    def write(path):
        with path.open("w", encoding="utf-8") as file:
            file.writelines(f"{text}\n" for text in data.table("corpus", rows)["contents"])

    return data.written(f"corpus_{rows}.txt", write)


def run(bench, data):
    if "corpus" not in bench.tables:
        return
    path = text_file(data, bench.rows(ROWS))
    lines = pa.table({"text": path.read_text(encoding="utf-8").splitlines()})
    results = {}
    for task, expected in {"read": lines, "count": counted(len(lines))}.items():
        read = partial(
            reader,
            warm_up=[text_file(data, WARM_UP_ROWS)],
            arguments=[path],
            check=partial(check_rows, expected),
            count=task == "count",
        )
        contenders = [
            read("DuckDB", with_duckdb, peer="duckdb"),
            read("Polars", with_polars, peer="polars"),
            read("pyarrow", with_pyarrow, peer="pyarrow"),
            read("Headrace", ours),
        ]
        results[task] = bench.race(f"{task} {len(lines):,} lines", contenders)
    bench.report_speedups("text_read", results, TARGETS)
