"""Runs jobs whose target mirrors their input, and reads what they leave."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import headrace as hr
from headrace import _core, _runner
from headrace._job import Job


def put(folder, name, ids, **options):
    """A Parquet file with one column, `n`."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"n": pa.array(ids, pa.int64())}), path, **options)
    return path


def resize(rows):
    return {"type": "resize", "max_rows_per_table": rows}


def mirror(origin, target, *steps, source=None, sink=None, **options):
    """The summary of the job."""
    job = Job({"location": str(origin)} | (source or {}), steps=steps, options=options)
    sinks = [{"type": "mirror", "location": str(target)} | (sink or {})]
    with job.call(sinks, _runner.current(job)) as call:
        return json.loads(_core.run(*call)[1])


def failing(origin, target, summary, *steps, **options):
    """The message and the summary of a job that must fail."""
    try:
        mirror(origin, target, *steps, summary_json=str(summary), **options)
    except hr.HeadraceError as error:
        return str(error), json.loads(summary.read_text())
    raise AssertionError("the job succeeded")


def names(folder):
    """Of all files below `folder`, hidden ones too."""
    return sorted(str(p.relative_to(folder)) for p in Path(folder).rglob("*") if p.is_file())


def tables(folder):
    return {
        name: pq.ParquetFile(folder / name).read()
        for name in names(folder)
        if name.endswith(".parquet")
    }


def ids(folder):
    return {name: pq.ParquetFile(folder / name).read()["n"].to_pylist() for name in names(folder)}
