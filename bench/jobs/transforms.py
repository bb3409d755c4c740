"""Transforms over a folder of Parquet files against Data Prep Kit, whole process"""

import csv
import json
import os
import resource
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

from ..harness import BUILD, ROOT, Result, Sample, run_process

PEERS = ["data-prep-kit", "data-prep-kit-ray"]
SIZES = {"40k": 40_000, "400k": 400_000}
FILES = 8
ID = "int_id_column"  # Data Prep Kit's fdedup fails with any other name
TARGETS = {
    "noop": 1,
    "filter": 1,
    "resize": 1,
    "doc_id": 4,
    "ededup": 7,
    "fdedup": 12,
    "profiler": 10,
    "doc_quality": 40,
}
CHOICES = [*TARGETS, *SIZES]
CORES = os.cpu_count()

# Data Prep Kit's fdedup command takes no number of workers, with or without Ray. The others that
# are missing here refuse its process pool, and reach a second core only on Ray.
POOLED = {"noop", "filter", "resize", "doc_quality"}
# For each of those: its flags there, and how often it sleeps a second while actors start.
ON_RAY = {
    "doc_id": ({}, 1),
    "ededup": ({"ededup_num_hashes": 1, "ededup_hash_cpu": 0.5}, 2),
    "profiler": ({"profiler_num_aggregators": 1, "profiler_aggregator_cpu": 0.5}, 2),
}
# Starting Ray takes longer than it could save on a run that is shorter than this.
RAY_PAYS_SECONDS = 8
# Which of two equal texts comes first, and so what it is numbered, is left to chance on Ray.
CHANCE_ON_RAY = {"doc_id": ["number"], "ededup": [ID, "url"]}


def flags_of(name, rows):
    """Those that both sides get."""
    lists = ROOT.glob(".cache/data-prep-kit/lib/*/site-packages/dpk_doc_quality/ldnoobw/en")
    bad_words = next(lists, None)
    return {
        "noop": {"noop_sleep_sec": 0},
        "filter": {"filter_criteria_list": [f"{ID} % 3 > 0", "url LIKE '%e%'"]},
        # The pool loses the rows that are left of each file, so this size leaves none.
        "resize": {"resize_max_rows_per_table": rows // FILES // 5},
        "doc_id": {"doc_id_hash_column": "hash", "doc_id_int_column": "number"},
        "ededup": {"ededup_doc_id_column": ID},
        "fdedup": {"operation_mode": "filter_duplicates"},
        "profiler": {},
        "doc_quality": {"docq_bad_word_filepath": bad_words} if bad_words else {},
    }[name]


def corpus(data, rows):
    import pyarrow.parquet as pq

    def write(folder):
        folder.mkdir(exist_ok=True)
        table, size = data.table("corpus", rows).rename_columns({"doc_id": ID}), rows // FILES
        for number in range(FILES):
            pq.write_table(table.slice(number * size, size), folder / f"{number}.parquet")

    return data.written(f"corpus_{rows}_in_{FILES}_files", write)


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(words):
    start, cpu = time.perf_counter(), cpu_seconds()
    printed = run_process(*words)
    sample = Sample(time.perf_counter() - start, cpu_seconds() - cpu)
    if printed and any(json.loads(printed.splitlines()[-1])):  # the peer's own statuses
        sys.exit(f"Data Prep Kit failed (it does if another Ray is running):\n{printed[-3000:]}")
    return sample


def show(role, name, sample):
    print(f"  {role:6}{name:34}{sample.seconds:7.3f} s  (CPU {sample.cpu_seconds:.3f})")
    return sample.seconds


def time_ours(name, flags, source, folder, runs):
    """A first run warms the caches, and leaves its rows in `folder`."""

    def once(target):
        with tempfile.TemporaryDirectory() as journals:
            typed = (f"--{flag}={value}" for flag, value in flags.items())
            ends = ["--input", source, "--output", target or Path(journals, "out")]
            return timed(
                [BUILD / "headrace", "run", name, *ends, *typed, "--journal-dir", journals]
            )

    once(folder)
    samples = [once(None) for _ in range(runs)]
    return show("ours", "Headrace", Sample(*map(median, zip(*samples, strict=True))))


def time_peer(name, flags, source, ours, ray):
    from data_prep_kit import peer

    label, sleeps = "Data Prep Kit", 0
    if ray:
        extra, sleeps = ON_RAY[name]
        label = f"the same on Ray, less {sleeps} s of sleep"
        flags = flags | extra | {"runtime_num_workers": CORES}
    elif name in POOLED:
        label, flags = f"{label}, {CORES} processes", flags | {"runtime_num_processors": CORES}
    with tempfile.TemporaryDirectory() as folder:
        sample = timed(peer.command(peer.case(name, source, folder, **flags), ray=ray))
        seconds = show("peer", label, sample._replace(seconds=sample.seconds - sleeps))
        compare(name, ours, Path(folder), CHANCE_ON_RAY.get(name, []) if ray else [])
    return seconds


def word_counts(folder):
    counts = Counter()
    for path in folder.glob("*.csv"):
        with path.open(newline="") as lines:
            for word, count in csv.reader(lines):
                counts[word] += int(count)
    return counts


def row_hashes(folder, ignored):
    """The columns' names and a sorted hash of each row, so that two results fit in memory."""
    import polars as pl

    hashes, names = [], set()
    for path in [*folder.glob("*.parquet"), *folder.glob("cleaned/*.parquet")]:
        frame = pl.read_parquet(path).drop(ignored)
        names.update(frame.columns)
        same = pl.selectors.integer().cast(pl.Int64), pl.selectors.float().round(9)
        hashes += frame.with_columns(*same).select(sorted(frame.columns)).hash_rows().to_list()
    return names, sorted(hashes)


def compare(name, ours, theirs, ignored):
    if name == "profiler":
        mine, other = word_counts(ours), word_counts(theirs)
    else:
        mine, other = row_hashes(ours, ignored), row_hashes(theirs, ignored)
    if mine != other or not any(mine):
        sys.exit(f"WRONG RESULT: Headrace's {name} and Data Prep Kit's give different rows")


def race(bench, name, rows, source):
    print(f"\n{name}, {rows:,} texts in {FILES} files")
    flags, peers = flags_of(name, rows), []
    with tempfile.TemporaryDirectory() as folder:
        ours = time_ours(name, flags, source, Path(folder), bench.runs)
        if bench.peers:
            peers.append(time_peer(name, flags, source, Path(folder), ray=False))
        if peers and name in ON_RAY and peers[0] > RAY_PAYS_SECONDS:
            peers.append(time_peer(name, flags, source, Path(folder), ray=True))
    return Result(ours, min(peers, default=None))


def chosen(bench, choices):
    return [each for each in choices if each in bench.only] or list(choices)


def run(bench, data):
    if "corpus" not in bench.tables:
        return
    for size in chosen(bench, SIZES):
        rows = max(bench.rows(SIZES[size]) // (5 * FILES), 1) * 5 * FILES
        source = corpus(data, rows)
        results = {name: race(bench, name, rows, source) for name in chosen(bench, TARGETS)}
        bench.report_speedups(f"transforms {size}", results, TARGETS)
