"""Parquet to an Arrow table and back, and a new Python process to its first row"""

import json
import os
import shutil
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from statistics import median

import pyarrow as pa
import pyarrow.parquet as pq

from ..compare import check_rows
from ..harness import BUILD, CACHE, WARM_UP_ROWS, Contender, Result, Sample, reader, run_process
from ..ray_peer import RAY_OPTIONS, ray_data

PEERS = ["duckdb", "polars", "pyarrow", "ray"]
ROWS = 1_000_000
FILES = 4  # in a folder that is read, of ROWS each
CPUS = os.cpu_count()
RAY_READ_TARGET, FIRST_ROW_TARGET = 8, 15


def read(path, by):
    if by == "DuckDB":
        import duckdb

        return duckdb.read_parquet(path).to_arrow_table()
    if by == "Polars":
        import polars

        return polars.read_parquet(path).to_arrow(compat_level=polars.CompatLevel.newest())
    if by == "pyarrow":
        return pq.read_table(path)
    if by == "Ray Data":
        import ray

        blocks = ray_data().read_parquet(path, override_num_blocks=CPUS).to_arrow_refs()
        return pa.concat_tables(ray.get(blocks))
    import headrace as hr

    return hr.read_parquet(path).to_arrow()


@cache
def loaded(path, by):
    """The rows in the contender's own form. The warm-up makes it, so it is not timed."""
    table = pq.read_table(path)
    if by == "Polars":
        import polars

        return polars.from_arrow(table)
    if by == "Ray Data":
        return ray_data().from_arrow(shares(table)).materialize()
    if by == "Headrace":
        import headrace as hr

        return hr.from_arrow(table)
    return table


def shares(rows):
    step = -(-len(rows) // CPUS)
    return [rows[at : at + step] for at in range(0, len(rows), step)]


def write_file(rows, path, by):
    if by == "DuckDB":
        import duckdb

        duckdb.connect().from_arrow(rows).write_parquet(str(path), compression="snappy")
    elif by == "Polars":
        rows.write_parquet(path, compression="snappy")
    elif by == "pyarrow":
        pq.write_table(rows, path)
    else:
        rows.write_parquet(path)


def write(source, scratch, by, folder):
    """Returns the folder that it wrote in. A peer that has no folders gets a thread for a file."""
    from concurrent.futures import ThreadPoolExecutor

    rows, target = loaded(source, by), Path(tempfile.mkdtemp(dir=scratch))
    if not folder:
        write_file(rows, target / "rows.parquet", by)
    elif by in ("Headrace", "Ray Data"):
        rows.write_parquet(str(target))
    else:
        paths = [target / f"{i:03}.parquet" for i in range(CPUS)]
        with ThreadPoolExecutor(CPUS) as threads:
            list(threads.map(partial(write_file, by=by), shares(rows), paths))
    return pa.table({"target": [str(target)]})


def check_written(expected, who, result):
    target = Path(pa.ipc.open_file(result).read_all()["target"][0].as_py())
    check_rows(expected, who, target)
    print(f"  {who} wrote {sum(file.stat().st_size for file in target.iterdir()) / 1e6:.1f} MB")


def race(bench, title, function, peers, **options):
    """Returns the median seconds of each contender, by name."""
    seconds = {name: [] for name in [*peers, "Headrace"]}

    def entrant(name):
        peer = name.split()[0].lower() if name in peers else None
        # Only the whole input starts all of Ray's workers.
        own = options | ({"warm_up": options["arguments"]} if peer == "ray" else {})
        contender = reader(name, function, peer=peer, by=name, **own)

        def run(checked):
            sample = contender.run(checked)
            seconds[name] += [] if checked else [sample.seconds]
            return sample

        return contender._replace(run=run)

    bench.race(title, list(map(entrant, seconds)))
    return {name: median(runs) for name, runs in seconds.items() if runs}


def first_row(name, python, code, path, expected):
    env = os.environ | {"PYTHONPATH": str(BUILD / "python") if name == "Headrace" else ""}
    # The clock stops at the row, so nobody pays for shutting down.
    code += "; import json, time; "
    code += "print(json.dumps([time.time(), time.process_time(), row], default=str))"

    def run(_):
        start = time.time()
        printed = run_process(
            python, "-c", f"import sys; path = sys.argv[1]; {code}", path, env=env
        )
        end, cpu_seconds, row = json.loads(printed.splitlines()[-1])
        if row != json.loads(json.dumps(expected, default=str)):
            sys.exit(f"WRONG RESULT: {name} gave another first row")
        return Sample(end - start, cpu_seconds)

    return Contender("ours" if name == "Headrace" else "peer", name, run)


def race_to_first_row(bench, path, expected):
    ray = f"import ray; ray.init(**{RAY_OPTIONS}); row = ray.data.read_parquet(path).take(1)"
    ours = "import headrace as hr; row = hr.read_parquet(path).take(1)"
    contenders = [
        first_row("Ray Data", CACHE / "ray" / "bin" / "python", ray, path, expected),
        first_row("Headrace", sys.executable, ours, path, expected),
    ]
    return bench.race("a new Python process to its first row", contenders)


def run(bench, data):
    if "trips" not in bench.tables:
        return
    rows = bench.rows(ROWS)
    table = data.table("trips", rows)

    def copies(folder):
        folder.mkdir()
        for i in range(FILES):
            shutil.copy(file, folder / f"{i}.parquet")

    file, small = (
        data.written(f"trips_{count}.parquet", partial(pq.write_table, table[:count]))
        for count in (rows, WARM_UP_ROWS)
    )
    local, times = ["DuckDB", "Polars", "pyarrow"], {}
    for task, path, expected in [
        ("read file", file, table),
        (
            "read many",
            data.written(f"trips_{rows}_x{FILES}", copies),
            pa.concat_tables([table] * FILES),
        ),
    ]:
        given = {"warm_up": [small], "arguments": [path], "check": partial(check_rows, expected)}
        times[task] = race(
            bench, f"{task}, {len(expected):,} trips", read, [*local, "Ray Data"], **given
        )
    for task, peers in ("write file", local), ("write many", [*local, "Ray Data"]):
        with tempfile.TemporaryDirectory() as scratch:
            given = {"warm_up": [file, scratch], "arguments": [file, scratch]}
            given |= {"check": partial(check_written, table), "folder": task == "write many"}
            times[task] = race(bench, f"{task}, {rows:,} trips", write, peers, **given)
    start = race_to_first_row(bench, file, table[:1].to_pylist())

    names = ["Ray Data", *local, "Headrace"]
    print(f"\n{'seconds':10}" + "".join(f"{name:>11}" for name in names))
    for task, of in times.items():
        print(f"{task:10}" + "".join(f"{f'{of[n]:.3f}' if n in of else '-':>11}" for n in names))
    print("\nAgainst pyarrow:", end="")
    results = {task: Result(of["Headrace"], of.get("pyarrow")) for task, of in times.items()}
    bench.report_speedups("parquet_files, pyarrow,", results, dict.fromkeys(results, 1))
    print("\nAgainst Ray Data:", end="")
    reads = ["read file", "read many"]
    results = {task: Result(times[task]["Headrace"], times[task].get("Ray Data")) for task in reads}
    targets = dict.fromkeys(reads, RAY_READ_TARGET) | {"first row": FIRST_ROW_TARGET}
    bench.report_speedups("parquet_files, Ray Data,", results | {"first row": start}, targets)
