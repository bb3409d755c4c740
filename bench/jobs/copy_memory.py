"""Peak memory of `headrace copy` from MongoDB to Parquet"""

import tempfile
from pathlib import Path
from statistics import median

import pyarrow as pa

from ..compare import check_rows
from ..harness import BUILD, run_process

PEERS = []
ROWS = 1_000_000
TIMES = 10
MOST_RUNS = 3
LIMIT_MB = 400
GROWTH_LIMIT = 1.2


def copy(source, expected):
    """Returns the seconds and the peak megabytes of one copy, checked if `expected` is given."""
    with tempfile.TemporaryDirectory() as folder:
        target, usage = Path(folder) / "trips", Path(folder) / "usage"
        # Linux starts a child's peak at its parent's size, so the parent must be a small one.
        time = ["time", "--format=%e %M", f"--output={usage}"]
        run_process(*time, BUILD / "headrace", "copy", source, target)
        if expected is not None:
            check_rows(expected, "Headrace", target, ignore=("_id",))
        seconds, kib = usage.read_text().split()
    return float(seconds), int(kib) * 1024 / 1e6


def peak(bench, data, collection, expected):
    source = f"{data.mongo.uri}/{collection.full_name}"
    runs = range(min(bench.runs, MOST_RUNS))
    samples = [copy(source, None if run else expected) for run in runs]
    seconds, megabytes = map(median, zip(*samples, strict=True))
    print(f"  {len(expected):>12,} trips {megabytes:6.0f} MB {seconds:7.2f} s")
    return megabytes


def run(bench, data):
    if "trips" not in bench.tables:
        return
    rows = bench.rows(ROWS)
    collection, table = data.collection("trips", rows), data.table("trips", rows)
    small = peak(bench, data, collection, table)
    large = peak(bench, data, data.repeated(collection, TIMES), pa.concat_tables([table] * TIMES))

    verdict = bench.verdict("copy_memory peak", large < LIMIT_MB)
    print(f"\npeak    {large:5.0f} MB  target under {LIMIT_MB} MB  {verdict}")
    verdict = bench.verdict("copy_memory growth", large <= GROWTH_LIMIT * small)
    print(f"growth  {large / small:7.2f}x  target at most {GROWTH_LIMIT}x  {verdict}")
