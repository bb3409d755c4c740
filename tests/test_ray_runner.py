"""Whole jobs as Ray tasks. The conformance suite runs on this runner too."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from bson import ObjectId

import headrace as hr
from values import assert_holds, read_collection, write_lines

pytestmark = pytest.mark.unsanitized


@pytest.fixture(autouse=True)
def on_ray(ray_cluster):
    with hr.runner("ray"):
        yield


def numbers(count, **options):
    return hr.from_arrow(pa.table({"n": range(count)})).with_options(**options)


def stored(path):
    return sorted(pq.read_table(path)["n"].to_pylist())


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def meanwhile(action):
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(action)
        yield
        done.result()


class Probe(hr.Datasource):
    """Each split tells where and when it ran."""

    def __init__(self, splits, seconds=0.0):
        self.splits, self.seconds = splits, seconds

    def plan(self, parallelism):
        return range(self.splits)

    def read(self, split):
        start = time.monotonic()
        time.sleep(self.seconds)
        facts = {"parent": os.getppid(), "start": start, "end": time.monotonic()}
        yield pa.Table.from_pylist([facts])


class Failing(hr.Datasource):
    """Notes each attempt in a file."""

    def __init__(self, log, crash):
        self.log, self.crash = log, crash

    def read(self, split):
        with self.log.open("a") as log:
            log.write("x")
        if self.crash:
            os.kill(os.getpid(), signal.SIGKILL)
        raise ZeroDivisionError("mine")


def test_tasks_run_on_every_node_and_threads_can_be_chosen_again():
    rows = hr.read_datasource(Probe(6, 0.3))
    parents = {row["parent"] for row in rows.to_arrow().to_pylist()}
    assert len(parents) == 2 and os.getppid() not in parents
    with hr.runner("threads"):
        assert hr.read_datasource(Probe(1)).take()[0]["parent"] == os.getppid()


def test_concurrency_caps_the_running_tasks():
    spans = hr.read_datasource(Probe(4, 0.1), concurrency=1).to_arrow().to_pydict()
    assert all(end <= start for end, start in zip(spans["end"], spans["start"][1:], strict=False))


def test_a_task_takes_the_cpus_it_was_given_and_shows_no_secret():
    import ray

    from headrace._job import Job
    from headrace._ray_runner import Shipment

    shipment = Shipment(Job(), '{"threads": 64, "source": {"password": "s3cret"}}')
    job = ray.get(ray.remote(num_cpus=1)(lambda: shipment.unpack()).remote())
    assert job.options["threads"] == 1
    assert "s3cret" not in repr(shipment) + repr(job)


def test_a_late_widening_redoes_tasks_and_keeps_markers(collection, mongo, tmp_path):
    values = [1] * 300 + [2.5] * 300 + ["x"]
    documents = [{"_id": ObjectId(), "v": value} for value in values]
    collection.insert_many(documents)
    rows = read_collection(mongo, collection, override_num_blocks=4)
    assert_holds(rows.to_arrow(), documents)
    assert rows.write_parquet(tmp_path / "out").json_columns == ["v"]
    assert_holds(hr.read_parquet(tmp_path / "out").to_arrow(), documents)


def test_relative_paths_are_the_drivers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "in.jsonl", [{"n": 1}, {"n": "x"}, {"n": 2}])
    rows = hr.read_json("in.jsonl", schema="n: int64", on_error="reject", rejects="bad.jsonl")
    assert rows.write_parquet("out").rows_rejected == 1
    assert stored(tmp_path / "out") == [1, 2]
    assert len((tmp_path / "bad.jsonl").read_text().splitlines()) == 1


def test_an_error_is_the_one_that_threads_raise(tmp_path):
    path = write_lines(tmp_path / "in.jsonl", [{"n": 1}] * 50 + [{"n": "x"}])
    rows = hr.read_json(path, schema="n: int64", override_num_blocks=3)
    with pytest.raises(hr.DataError) as there:
        rows.write_parquet(tmp_path / "out")
    with hr.runner("threads"), pytest.raises(hr.DataError) as here:
        rows.write_parquet(tmp_path / "out")
    assert (there.type, str(there.value)) == (here.type, str(here.value))
    assert not (tmp_path / "out").exists()


def test_an_exception_is_not_retried_but_a_crash_is(tmp_path):
    with pytest.raises(ZeroDivisionError, match=r"^mine$"):
        hr.read_datasource(Failing(tmp_path / "raised", crash=False)).to_arrow()
    assert (tmp_path / "raised").read_text() == "x"
    crashing = hr.read_datasource(Failing(tmp_path / "crashed", crash=True))
    with pytest.raises(hr.UnavailableError, match="Ray gave up on task 0"):
        crashing.with_options(max_retries=1).to_arrow()
    assert (tmp_path / "crashed").read_text() == "xx"


def test_tasks_of_an_overwrite_keep_each_others_files(tmp_path):
    hr.from_arrow(pa.table({"n": [-1]})).write_parquet(tmp_path / "out")
    assert numbers(1000, splits=10).write_parquet(tmp_path / "out", mode="overwrite").splits == 10
    assert stored(tmp_path / "out") == list(range(1000))


def slow_numbers(tmp_path):
    path = write_lines(tmp_path / "in.jsonl", [{"n": n} for n in range(2000)])
    rows = hr.read_json(path, schema="n: int64", override_num_blocks=2)
    return rows.with_options(memory="64KiB", max_rows_per_second=1500)


def test_tasks_share_the_rate(tmp_path):
    start = time.monotonic()
    rows = slow_numbers(tmp_path).with_options(max_rows_per_second=2000)
    assert rows.to_arrow().num_rows == 2000
    assert time.monotonic() - start > 0.8


def test_a_writer_killed_after_its_first_batch(ray_cluster, mongo, collection, tmp_path):
    def kill():
        wait_until(collection.find_one)
        assert ray_cluster.kill_worker(1)

    with meanwhile(kill):
        summary = slow_numbers(tmp_path).write_mongo(mongo.uri, "test", collection.name)
    assert summary.rows_written == 2000
    assert sorted(document["n"] for document in collection.find()) == list(range(2000))


def test_a_removed_node(ray_cluster, tmp_path):
    def remove():
        wait_until(lambda: len(ray_cluster.busy_workers()) == 2)
        ray_cluster.remove_node()

    with meanwhile(remove):
        assert slow_numbers(tmp_path).write_parquet(tmp_path / "out").rows_written == 2000
    ray_cluster.add_node()
    assert stored(tmp_path / "out") == list(range(2000))


class FailsAtTheSeventh(hr.Datasource):
    repeatable = True

    def __init__(self, folder):
        self.folder = folder

    def plan(self, parallelism):
        return range(10)

    def identify(self):
        return "ten"

    def read(self, split):
        if split == 6 and not (self.folder / "mended").exists():
            raise ConnectionResetError
        with (self.folder / "read").open("a") as log:
            log.write(str(split))
        yield pa.table({"n": [split]})


def test_a_resume_redoes_only_unfinished_tasks(tmp_path):
    rows = hr.read_datasource(FailsAtTheSeventh(tmp_path), concurrency=1).with_options(resume=True)
    with pytest.raises(ConnectionResetError):
        rows.write_parquet(tmp_path / "out")
    (tmp_path / "mended").touch()
    rows.write_parquet(tmp_path / "out")
    assert (tmp_path / "read").read_text() == "0123456789"
    assert stored(tmp_path / "out") == list(range(10))


def test_ctrl_c_cancels_the_tasks(ray_cluster, tmp_path):
    def interrupt():
        wait_until(ray_cluster.busy_workers)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    rows = slow_numbers(tmp_path).with_options(max_rows_per_second=10)
    with meanwhile(interrupt), pytest.raises(KeyboardInterrupt):
        rows.write_parquet(tmp_path / "out")
    wait_until(lambda: not ray_cluster.busy_workers())
    assert [path.name for path in tmp_path.iterdir()] == ["in.jsonl"]


@pytest.fixture
def python_cli(ray_cluster, tmp_path):
    def run(*arguments, env=None, **options):
        return subprocess.run(
            [sys.executable, "-m", "headrace", *arguments, "--runner", "ray"],
            env=os.environ | {"RAY_ADDRESS": ray_cluster.address} | (env or {}),
            **{"cwd": tmp_path, "capture_output": True, "text": True, "timeout": 120} | options,
        )

    return run


def test_the_command_with_a_password_from_its_environment(
    python_cli, ray_cluster, mongo_auth, tmp_path
):
    mongo_auth.client.test.for_ray.insert_many({"n": n} for n in range(100))
    source = f"mongodb://{mongo_auth.address}/test.for_ray?authSource=admin"
    password = {"HEADRACE_MONGODB_PASSWORD": "admin-s3cret"}
    done = python_cli("copy", source, "out", "--username=admin", "--splits=3", env=password)
    assert done.stderr.startswith("copied 100 rows") and not done.stdout
    assert stored(tmp_path / "out") == list(range(100))
    logs = list(ray_cluster.folder.glob("ray/session_latest/logs/**/*"))
    assert logs and not any(b"s3cret" in log.read_bytes() for log in logs if log.is_file())


def test_the_command_reports_errors_in_one_line(python_cli, tmp_path):
    piped = python_cli("count", "-", input="")
    assert piped.returncode == 2 and "cannot read a pipe" in piped.stderr
    (tmp_path / "in.jsonl").write_text('{"n": 1}\n{"n": }\n')
    done = python_cli("copy", "in.jsonl", "out")
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1 and "line 2" in done.stderr


def test_wrong_runners(cli):
    native = cli("count", "in.jsonl", "--runner=ray")
    assert native.returncode == 2 and "Python package" in native.stderr
    assert "threads or ray" in cli("count", "in.jsonl", "--runner=spark").stderr
    with pytest.raises(hr.UsageError, match="no runner 'spark'"), hr.runner("spark"):
        pass
