"""Seeded chains that are killed at random points and resumed, each of which must leave exactly the
files of an undisturbed run. CI has a few; `make chaos` has 200."""

import os
import random
import subprocess
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mirror_support import tables

pytestmark = pytest.mark.unsanitized

RUNS = int(os.environ.get("HEADRACE_CHAOS_RUNS", "6"))
CHAINS = [
    "doc_id,ededup,filter,resize",
    "doc_id,ededup,filter",
    "doc_id,resize,ededup",
    "filter,resize",
    "doc_id,fdedup,resize",
    "noop",
]


def write_corpus(rng, folder):
    def text():
        words = random.Random(rng.randrange(1500))
        return " ".join("".join(words.choices("abcdé", k=5)) for _ in range(12))

    for index in range(rng.randint(8, 24)):
        rows = rng.choice([0, 1, 7, 40, 90, 600])
        path = folder / rng.choice(["", "x", "x/y"]) / f"{index}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        columns = {
            "contents": pa.array([text() for _ in range(rows)], pa.string()),
            "n": pa.array([rng.randrange(10) for _ in range(rows)], pa.int64()),
        }
        pq.write_table(pa.table(columns), path, row_group_size=rng.choice([50, 1000]))


def draw_flags(rng, chain):
    sizes = [
        f"rows_per_table={rng.randint(20, 300)}",
        f"mbytes_per_table={rng.uniform(0.002, 0.02)}",
    ]
    flags = {
        "doc_id": ["--doc_id_int_column=int_id_column", "--doc_id_hash_column=document_id"],
        "filter": ["--filter_criteria_list=['n > 2']"],
        "resize": [f"--resize_max_{rng.choice(sizes)}"],
    }
    return [flag for name in chain.split(",") for flag in flags.get(name, [])]


def written(folder):
    found = [f"{top}/{name}" for top, _, files in os.walk(folder) for name in files]
    return {(path, os.stat(path).st_ino) for path in found if path.endswith(".parquet")}


def kill_at_random(rng, child, out, seconds, files):
    """Either by the clock, or just after some more files have appeared."""
    if rng.random() < 0.3:
        time.sleep(rng.uniform(0, seconds))
    else:
        before, wanted = written(out), rng.randint(1, files // 2 + 1)
        while child.poll() is None and len(written(out) - before) < wanted:
            time.sleep(0.0005)
    child.kill()


@pytest.mark.parametrize("seed", range(RUNS))
def test_a_killed_chain_resumes_to_the_same_files(seed, command, tmp_path, record_property):
    rng = random.Random(seed)
    chain = CHAINS[seed % len(CHAINS)]
    write_corpus(rng, tmp_path / "in")
    job = [command, "run", chain, "--input", tmp_path / "in", *draw_flags(rng, chain)]
    start = time.monotonic()
    subprocess.run([*job, "--output", tmp_path / "undisturbed"], check=True)
    seconds, expected = time.monotonic() - start, tables(tmp_path / "undisturbed")

    out, kills = tmp_path / "out", 0
    for attempts_left in range(rng.randint(1, 4), -1, -1):
        tuning = [f"--threads={rng.choice([1, 2, 5])}", f"--splits={rng.choice([1, 8, 40])}"]
        with subprocess.Popen(
            [*job, "--output", out, "--data_checkpointing=true", *tuning]
        ) as child:
            if attempts_left:
                kill_at_random(rng, child, out, seconds, len(expected))
        assert child.returncode in ((0, -9) if attempts_left else (0,))
        kills += child.returncode == -9
        assert tables(out).items() <= expected.items()

    record_property("kills", kills)
    assert tables(out) == expected
    assert not list(out.glob(".headrace-*"))
