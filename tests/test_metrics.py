"""The endpoint for Prometheus."""

import http.client
import socket
import subprocess
import threading
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from servers.process import free_port
from servers.prometheus import Prometheus

GAUGES = [
    "files_in_progress",
    "files_processed_total",
    "available_cpus",
    "available_gpus",
    "available_memory",
    "available_object_store",
]
COUNTERS = [
    "data_read",
    "data_written",
    "source_files_processed",
    "result_files_written",
    "empty_tables",
    "source_documents_processed",
    "result_documents_written",
    "failed_read_files",
    "failed_write_files",
    "transform_exceptions",
    "data_access_retries",
]


def fetch(port, path="/metrics", method="GET"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def figures(port):
    try:
        lines = fetch(port)[1].splitlines()
    except OSError:
        return {}
    return {line.rpartition(" ")[0]: float(line.split()[-1]) for line in lines if line[0] != "#"}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def write_files(folder, count, rows=20):
    folder.mkdir()
    for number in range(count):
        pq.write_table(pa.table({"x": range(rows)}), folder / f"{number:03}.parquet")
    return folder


@pytest.mark.unsanitized
def test_prometheus_scrapes_a_running_chain(command, tmp_path):
    source, port = write_files(tmp_path / 'a "b\\c\nd', 300), free_port()
    (source / "000.parquet").write_text("torn")
    criterion = "\"x\" >= 5\nAND 'a\\' <> ''"
    arguments = [command, "run", "filter", "--input", source, "--output", tmp_path / "out"]
    arguments += ["--filter_criteria_list", repr([criterion]), f"--metrics-port={port}"]
    with (
        Prometheus(port) as prometheus,
        subprocess.Popen([*arguments, "--max-rows-per-second=100"]) as job,
    ):
        try:
            wait_for(lambda: prometheus.query("delta(result_files_written[1m]) > 1"))
            series = prometheus.query('{job="headrace"}')
        finally:
            job.terminate()
    values = {each["metric"]["__name__"]: float(each["value"][1]) for each in series}
    assert {*GAUGES, *COUNTERS} <= values.keys()
    assert values["up"] == values["failed_read_files"] == 1
    assert 1 < values["files_processed_total"] < values["headrace_files"] == 300
    assert values["source_documents_processed"] > values["result_documents_written"] > 0
    assert values["data_read"] > 0 and values["data_written"] > 0 and values["files_in_progress"]
    labels = {value for each in series for value in each["metric"].values()}
    assert {str(source), f"docs_matching '{criterion}'"} <= labels


def test_a_copy_serves_on_loopback_alone_and_shows_no_password(command, mongo_auth, tmp_path):
    mongo_auth.client.test.slow.insert_many({"x": x} for x in range(1000))
    port = free_port()
    source = f"mongodb://admin:admin-s3cret@{mongo_auth.address}/test.slow?authSource=admin"
    arguments = [command, "copy", source, tmp_path / "out", "--max-rows-per-second=20"]
    with subprocess.Popen([*arguments, f"--metrics-port={port}"]) as job:
        try:
            wait_for(lambda: figures(port).get("source_documents_processed"))
            assert "s3cret" not in fetch(port)[1]
            assert (fetch(port, "/other")[0], fetch(port, method="DELETE")[0]) == (404, 405)
            with open("/proc/net/tcp") as sockets:
                assert f" 0100007F:{port:04X} 00000000:0000 0A " in sockets.read()
        finally:
            job.terminate()
    mongo_auth.client.test.slow.drop()


def test_a_taken_port_fails_before_any_work(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = cli(
            "copy", write_files(tmp_path / "in", 1), tmp_path / "out", "--metrics-port", port
        )
    assert done.returncode == 1 and f"port {port}" in done.stderr and "in use" in done.stderr
    assert not (tmp_path / "out").exists()
    assert cli("count", tmp_path / "in", "--metrics-port", 70000).returncode == 2


def test_other_jobs_do_not_load_the_server(command):
    needed = subprocess.run(["readelf", "-d", command], capture_output=True, text=True, check=True)
    assert "libc.so" in needed.stdout and "microhttpd" not in needed.stdout


@pytest.mark.parametrize("runner", ["threads", pytest.param("ray", marks=pytest.mark.unsanitized)])
def test_figures_rise_during_a_job_from_python(runner, request, tmp_path):
    if runner == "ray":
        request.getfixturevalue("ray_cluster")
    port, seen, done = free_port(), [], threading.Event()

    def watch():
        while not done.wait(0.02):
            seen.append(figures(port).get("source_documents_processed"))

    rows = hr.read_parquet(write_files(tmp_path / "in", 10), override_num_blocks=10)
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        with hr.runner(runner):
            rows.with_options(metrics_port=port, max_rows_per_second=300).write_parquet(
                tmp_path / "out"
            )
    finally:
        done.set()
        watcher.join()
    counts = [count for count in seen if count is not None]
    assert counts == sorted(counts) and any(0 < count < 200 for count in counts)
    assert figures(port) == {}
