"""Writers, compactions and readers of one feature store, side by side and killed at random.

Every write is wholly there, once, or not at all; one that succeeded is there; and what any reader
saw is the start of the final history. CI has a few runs; `make chaos` has 200.
"""

import json
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import pytest

from store_support import Store, docs, lines, succeeded

pytestmark = pytest.mark.unsanitized

RUNS = int(os.environ.get("HEADRACE_CHAOS_RUNS", "3"))
WRITERS, WRITES, IDS = 3, 3, range(30)
# What may befall a job that outlasts the retention. The last is S3's, in the middle of a file.
OUTLASTED = "longer retention", "removed", "is gone", "no such file", "does not exist", "getobject"


def killed_after(seconds, *arguments):
    """Whether the command succeeded, and what it printed."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, arguments)), **pipes) as process:
        try:
            output, error = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            process.kill()
            return None, "", ""
        return process.returncode, output, error


@pytest.mark.parametrize("seed", range(RUNS))
def test_no_commit_is_half_visible_or_lost(seed, cli, command, tmp_path, request):
    on_s3 = seed % 3 == 2
    store = Store(cli, request.getfixturevalue("s3").url if on_s3 else tmp_path / "store")
    retention = random.Random(seed).choice([0, 1])
    started = time.monotonic()
    store.write(docs(IDS, "first"))
    usual = (time.monotonic() - started) * 3  # under the load below
    acknowledged, seen = {"first"}, []

    def attempt(seconds, *arguments):
        status, output, error = killed_after(seconds, command, *arguments)
        excused = not retention and any(cause in error.lower() for cause in OUTLASTED)
        assert status in (0, None) or (status == 1 and excused), error
        return output if status == 0 else None

    def patience(rng):
        return rng.choice([60, usual * rng.uniform(0.3, 1.2)])

    def write(writer):
        rng = random.Random(f"{seed} {writer}")
        for name in (f"{writer}-{turn}" for turn in range(WRITES)):
            source = tmp_path / f"{name}.jsonl"
            source.write_text(lines(docs(IDS, name)))
            job = "copy", source, store.url(), "--splits", 3, "--resume"
            job += "--journal-dir", tmp_path / name
            done = attempt(patience(rng), *job)
            # Without a journal it has not begun, or has finished, and cannot tell which.
            if done is None and list((tmp_path / name).glob("*")) and rng.random() < 0.5:
                done = attempt(60, *job)
            if done is not None:
                acknowledged.add(name)

    def compact(compactor):
        rng = random.Random(f"{seed} compactor {compactor}")
        for _ in range(2):
            time.sleep(usual * rng.random())
            attempt(patience(rng), "features", "compact", store.place, "--retain-hours", retention)

    def read(_):
        for _ in range(WRITES):
            if text := attempt(60, "copy", store.url(), "-", "--latest-only=false"):
                seen.append(
                    [(row["id"], row["text"]) for row in map(json.loads, text.splitlines())]
                )

    work = [*((write, n) for n in range(WRITERS)), (compact, 0), (compact, 1), (read, 0)]
    with ThreadPoolExecutor(len(work)) as pool:
        for future in [pool.submit(*each) for each in work]:
            future.result()

    history = store.log()
    names = [name for name, _ in groupby(name for _, name in history)]
    assert history == [(n, name) for name in dict.fromkeys(names) for n in IDS]
    assert acknowledged <= set(names)
    for rows in seen:
        assert rows == history[: len(rows)] and len(rows) % len(IDS) == 0
    succeeded(cli("features", "compact", store.place, "--retain-hours", 0))
    assert store.log() == history
    assert store.texts() == dict.fromkeys(IDS, names[-1])
