"""Functions in worker processes and on Ray, and how a job that calls one ends."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr

pytestmark = pytest.mark.unsanitized


def numbers(count):
    return hr.from_arrow(pa.table({"id": np.arange(count)}))


def script(text, **options):
    prelude = "import headrace as hr, pyarrow as pa, os, time\n"
    prelude += "rows = hr.from_arrow(pa.table({'id': range(1000)}))\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(text)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def probe(folder, workers):
    """A class whose calls wait until that many instances are in a call."""

    class Probe:
        def __init__(self):
            self.instance = uuid.uuid4().hex

        def __call__(self, batch):
            (folder / self.instance).touch()
            deadline = time.monotonic() + 30
            while len(os.listdir(folder)) < workers and time.monotonic() < deadline:
                time.sleep(0.01)
            gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "")
            facts = {"pid": os.getpid(), "instance": self.instance, "gpus": gpus}
            return batch | {name: [fact] * len(batch["id"]) for name, fact in facts.items()}

    return Probe


def test_one_split_keeps_every_worker_busy_with_its_own_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    pool = hr.ActorPoolStrategy(min_size=1, max_size=2)
    rows = numbers(200).map_batches(probe(tmp_path, 2), batch_size=10, compute=pool, num_gpus=2)
    got = rows.with_options(threads=1).to_arrow().to_pydict()
    assert got["id"] == list(range(200))
    assert set(got["gpus"]) == {"4,5", "6,7"}
    assert len(set(got["instance"])) == len(set(got["pid"]) - {os.getpid()}) == 2
    assert not any(map(is_running, set(got["pid"])))


def test_too_few_gpus_are_refused(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    with pytest.raises(hr.UsageError, match=r"more than the 1 GPU\(s\) here"):
        numbers(1).map(lambda row: row, num_gpus=0.5, concurrency=3).count()


def test_a_workers_exception_keeps_its_class_and_tells_its_place():
    class Refused(Exception):
        def __init__(self, row, *, code):
            super().__init__(f"row {row}")
            self.code = code

    def refuses(row):
        raise Refused(row["id"], code=7)

    with pytest.raises(Refused, match="row 0") as caught:
        numbers(9).map(refuses, concurrency=(1, 2)).count()
    assert caught.value.code == 7
    assert "in refuses" in str(caught.value.__cause__)


def test_a_worker_that_dies_is_named():
    def dies(row):
        os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(hr.HeadraceError, match="worker process of dies was killed"):
        numbers(1).map(dies, concurrency=(1, 2)).count()


def test_what_cannot_be_pickled_is_named():
    lock = threading.Lock()
    with pytest.raises(hr.UsageError, match=r"cannot be sent to a worker process.*lock"):
        numbers(1).map(lambda row: lock and row, concurrency=2).count()


def test_workers_of_a_script_with_no_main_guard_end_when_it_is_killed():
    with script("""
        class Stuck:
            def __call__(self, row):
                os.write(1, b"%d\\n" % os.getpid())
                sum(range(10**12))  # holds the GIL
        rows.map(Stuck, concurrency=2).count()
    """) as parent:
        workers = [int(parent.stdout.readline()) for _ in range(2)]
        parent.kill()
    assert eventually(lambda: not any(map(is_running, workers)))


@pytest.mark.parametrize("concurrency", [None, (1, 2)])
def test_ctrl_c_ends_a_job_whose_function_hangs(concurrency):
    with script(f"""
        def hangs(batch):
            print(os.getpid(), flush=True)
            time.sleep(600)
        try:
            rows.map_batches(hangs, concurrency={concurrency}).to_arrow()
        except KeyboardInterrupt:
            print("interrupted")
    """) as parent:
        worker = int(parent.stdout.readline())
        parent.send_signal(signal.SIGINT)
        assert parent.communicate(timeout=20)[0] == "interrupted\n"
    assert parent.returncode == 0
    assert not is_running(worker)


def test_streams_that_are_half_read_end_when_dropped_and_at_exit():
    with script(
        """
        def opened():
            many = rows.map_batches(lambda b: (b for _ in range(20)), batch_size=50)
            reader = pa.RecordBatchReader.from_stream(many.with_options(memory="1MB"))
            reader.read_next_batch()
            return reader
        opened()
        kept = opened()
        print("done")
    """,
        stderr=subprocess.STDOUT,
    ) as parent:
        assert parent.communicate(timeout=20)[0] == "done\n"
    assert parent.returncode == 0


@pytest.fixture
def splits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("splits")
    for part in range(6):
        pq.write_table(pa.table({"id": [2 * part, 2 * part + 1]}), folder / f"{part}.parquet")
    return hr.read_parquet(folder, override_num_blocks=6)


def test_on_ray_each_worker_has_one_instance_and_a_gpu(ray_cluster, splits, tmp_path):
    with hr.runner("ray"):
        got = (
            splits.map_batches(probe(tmp_path, 1), concurrency=1, num_gpus=1).to_arrow().to_pydict()
        )
    assert got["id"] == list(range(12))
    assert len(set(got["instance"])) == 1
    assert set(got["gpus"]) == {"0"}
    assert eventually(lambda: not is_running(got["pid"][0]))


def test_on_ray_an_exception_comes_back(ray_cluster, splits):
    class Fails:
        def __call__(self, row):
            raise KeyError(os.getpid())

    with hr.runner("ray"), pytest.raises(KeyError) as caught:
        splits.map(Fails, concurrency=1).count()
    assert eventually(lambda: not is_running(caught.value.args[0]))


def test_on_ray_the_branches_of_a_union_keep_the_drivers_paths(ray_cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(pa.table({"id": [1]}), "in.parquet")
    rows = hr.read_parquet("in.parquet")
    with hr.runner("ray"):
        table = rows.union(rows.map(lambda row: {"id": 2})).to_arrow()
    assert table["id"].to_pylist() == [1, 2]


def test_under_ray_data_each_worker_has_one_instance(ray_cluster, splits, tmp_path):
    got = splits.map_batches(probe(tmp_path, 1), concurrency=1).to_ray().take_all()
    assert sorted(row["id"] for row in got) == list(range(12))
    assert len({row["instance"] for row in got}) == len({row["pid"] for row in got})
