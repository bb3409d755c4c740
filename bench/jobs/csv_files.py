"""One CSV file to an Arrow table with no schema given, and a table to CSV"""

import os
import shutil
import tempfile
from functools import cache, partial
from pathlib import Path
from statistics import median

import pyarrow as pa
from pyarrow import csv

from ..compare import check_rows
from ..harness import WARM_UP_ROWS, Result, reader
from ..ray_peer import ray_data

PEERS = ["duckdb", "polars", "pyarrow", "ray"]
ROWS = {"trips": 3_000_000, "corpus": 100_000}
LEVEL, AGAINST_RAY = 1, 5
CPUS = os.cpu_count()


def read(path, who, multiline):
    """Only pyarrow has to be told of quoted newlines, and it is faster without."""
    parsing = csv.ParseOptions(newlines_in_values=multiline)
    nulls = csv.ConvertOptions(strings_can_be_null=True)
    if who == "Headrace":
        import headrace as hr

        return hr.read_csv(path).to_arrow()
    if who == "DuckDB":
        import duckdb

        return duckdb.read_csv(path).to_arrow_table()
    if who == "Polars":
        import polars

        # It leaves times as text, which is several times faster than asking it to parse them.
        return polars.read_csv(path).to_arrow(compat_level=polars.CompatLevel.newest())
    if who == "pyarrow":
        return csv.read_csv(path, parse_options=parsing, convert_options=nulls)
    import ray

    rows = ray_data().read_csv(path, parse_options=parsing, convert_options=nulls).materialize()
    return pa.concat_tables(filter(len, ray.get(rows.to_arrow_refs())))


@cache
def writer_of(source, who):
    """A function that writes into a folder, with the rows already in its own form."""
    table = pa.ipc.open_file(pa.OSFile(source)).read_all()
    if who == "Headrace":
        import headrace as hr

        return hr.from_arrow(table).write_csv
    if who == "DuckDB":
        import duckdb

        return lambda folder: duckdb.from_arrow(table).write_csv(f"{folder}/part.csv")
    if who == "Polars":
        import polars

        frame = polars.from_arrow(table)
        return lambda folder: frame.write_csv(f"{folder}/part.csv")
    if who == "pyarrow":
        return lambda folder: csv.write_csv(table, f"{folder}/part.csv")
    step = -(-len(table) // CPUS)
    blocks = [table[at : at + step] for at in range(0, len(table), step)]
    return ray_data().from_arrow(blocks).materialize().write_csv


def write(source, who, timed_source, folder):
    """The warm-up also loads the rows of the timed call, and removes the last one's files."""
    if source != timed_source:
        writer_of(timed_source, who)
        shutil.rmtree(folder, ignore_errors=True)
    target = Path(folder) / Path(source).stem
    target.mkdir(parents=True)
    writer_of(source, who)(str(target))
    return pa.table({"folder": [str(target)]})


def check_written(expected, who, result):
    folder = Path(pa.ipc.open_file(result).read_all()["folder"][0].as_py())
    options = {
        "parse_options": csv.ParseOptions(newlines_in_values=True),
        "convert_options": csv.ConvertOptions(
            column_types=expected.schema, strings_can_be_null=True
        ),
    }
    table = pa.concat_tables(csv.read_csv(f, **options) for f in sorted(folder.glob("*.csv")))
    with pa.ipc.new_file(result, table.schema) as file:
        file.write_table(table)
    check_rows(expected, who, result)


def csv_file(data, table, rows):
    """As Polars writes it, so that a double has a point, and no peer's sample misleads it."""
    import polars

    frame = partial(data.table, table, rows)
    return data.written(f"{table}_{rows}.csv", lambda to: polars.from_arrow(frame()).write_csv(to))


def arrow_file(data, table, rows):
    def save(path):
        whole = data.table(table, rows)
        with pa.ipc.new_file(path, whole.schema) as file:
            file.write_table(whole)

    return data.written(f"{table}_{rows}.arrow", save)


def race(bench, title, function, **how):
    """The results against the best of the libraries, and against Ray Data."""
    ray, of_ray = reader("Ray Data", function, peer="ray", who="Ray Data", **how), []

    def run_ray(checked):
        of_ray.append(ray.run(checked))
        return of_ray[-1]

    libraries = ["DuckDB", "Polars", "pyarrow"]
    result = bench.race(
        title,
        [
            ray._replace(run=run_ray),
            *(reader(name, function, peer=name.lower(), who=name, **how) for name in libraries),
            reader("Headrace", function, who="Headrace", **how),
        ],
    )
    return result, Result(result.ours, median(s.seconds for s in of_ray[1:]) if of_ray else None)


def run(bench, data):
    best, ray = {}, {}
    for table in filter(ROWS.__contains__, bench.tables):
        rows = bench.rows(ROWS[table])
        expected = data.table(table, rows)
        best[f"{table} in"], ray[table] = race(
            bench,
            f"read {table}, {rows:,} rows",
            read,
            warm_up=[csv_file(data, table, WARM_UP_ROWS)],
            arguments=[csv_file(data, table, rows)],
            check=partial(check_rows, expected),
            multiline=table == "corpus",
        )
        with tempfile.TemporaryDirectory() as folder:
            source = arrow_file(data, table, rows)
            best[f"{table} out"], _ = race(
                bench,
                f"write {table}, {rows:,} rows",
                write,
                warm_up=[arrow_file(data, table, min(WARM_UP_ROWS, rows - 1))],
                arguments=[source],
                check=partial(check_written, expected),
                timed_source=source,
                folder=f"{folder}/out",
            )
    print("\nAgainst the fastest peer")
    bench.report_speedups("csv_files", best, dict.fromkeys(best, LEVEL), aim=2)
    print("\nReading, against Ray Data")
    bench.report_speedups("csv_files against Ray Data", ray, dict.fromkeys(ray, AGAINST_RAY))
