"""A write that breaks off is finished by `resume`, with each row once."""

import json
import subprocess
import time

import pyarrow as pa
import pytest

import headrace as hr
from interrupt import kill_after, recorded
from mongo_support import fill
from values import location, write_lines

ROWS = [{"n": n} for n in range(1000)]


@pytest.fixture
def files(tmp_path):
    """Ten files of the same size."""
    folder = tmp_path / "in"
    folder.mkdir()
    for i in range(10):
        part = write_lines(folder / f"{i}.jsonl", ROWS[i * 100 :][:100])
        part.write_text(part.read_text().ljust(2000))
    return folder


@pytest.fixture
def target(tmp_path):
    return tmp_path / "work" / "out"


def rows_of(path):
    return (hr.read_json if path.suffix == ".jsonl" else hr.read_parquet)(path).take(10_000)


def resumed(cli, arguments, tmp_path):
    done = cli(*arguments, "--resume", "--summary-json", tmp_path / "summary.json")
    assert done.returncode == 0, done.stderr
    return json.loads((tmp_path / "summary.json").read_text())


@pytest.mark.parametrize("name", ["out", "out.parquet", "out.jsonl"])
def test_only_unfinished_splits_are_redone(command, cli, files, target, journals, tmp_path, name):
    target = target.with_name(name)
    job = ["copy", files, target, "--splits", 10]
    kill_after(command, [*job, "--resume"], journals, 6)
    finished = recorded(journals, "receipt")
    assert not target.exists()

    summary = resumed(cli, job, tmp_path)
    assert (summary["tasks_resumed"], summary["rows_written"]) == (finished, 1000)
    assert rows_of(target) == ROWS
    assert list(target.parent.iterdir()) == [target]
    assert list(journals.iterdir()) == []


def test_a_late_type_reaches_the_splits_of_the_earlier_run(
    command, cli, target, journals, tmp_path
):
    values = [1, 2.5] * 500 + ["x"]
    source = write_lines(tmp_path / "in.jsonl", [{"v": value} for value in values])
    job = ["copy", source, target, "--splits", 8]
    kill_after(command, job, journals, 3)
    resumed(cli, job, tmp_path)
    assert [row["v"] for row in rows_of(target)] == [json.dumps(value) for value in values]


def test_a_torn_journal_loses_only_its_last_line(command, cli, files, target, journals, tmp_path):
    job = ["copy", files, target, "--splits", 10]
    kill_after(command, job, journals, 4)
    (journal,) = journals.iterdir()
    journal.write_bytes(journal.read_bytes()[:-9])
    whole = recorded(journals, "receipt") - 1
    assert resumed(cli, job, tmp_path)["tasks_resumed"] == whole
    assert rows_of(target) == ROWS


@pytest.mark.parametrize("change", ["edited", "added", "option"])
def test_a_change_is_noticed(command, cli, files, target, journals, change):
    job = ["copy", files, target, "--splits", 10]
    kill_after(command, job, journals, 2)
    if change == "option":
        job += ["--columns", "n"]
    else:
        write_lines(files / ("0.jsonl" if change == "edited" else "a.jsonl"), ROWS[:100])
    refused = cli(*job, "--resume")
    assert refused.returncode == 2
    assert f"the {'job' if change == 'option' else 'input'} has changed" in refused.stderr

    assert cli(*job, "--restart").returncode == 0
    assert rows_of(target) == hr.read_json(files).take(10_000)
    assert list(target.parent.iterdir()) == [target]
    assert list(journals.iterdir()) == []


def test_a_plain_rerun_clears_what_was_staged(command, cli, files, target, journals):
    kill_after(command, ["copy", files, target, "--splits", 10], journals, 2)
    assert cli("copy", files, target).returncode == 0
    assert rows_of(target) == ROWS
    assert list(target.parent.iterdir()) == [target]


def test_a_running_job_is_left_alone(command, cli, files, target, journals):
    job = ["copy", files, target, "--mode", "append"]
    with subprocess.Popen([command, *job, "--max-rows-per-second", "1500"]) as first:
        while not recorded(journals, "ready"):
            time.sleep(0.002)
        assert cli(*job, "--resume").returncode == 0
    assert first.returncode == 0
    assert rows_of(target) == ROWS * 2


def test_a_failure_keeps_its_work_only_when_asked(files, target, journals):
    bad = files / "6.jsonl"
    bad.write_text(bad.read_text().replace("650", '"x"'))
    rows = hr.read_json(files, schema="n: int64", parallelism=10, concurrency=1)
    with pytest.raises(hr.DataError, match=r"6\.jsonl line 51"):
        rows.write_parquet(target)
    assert not target.parent.exists()
    assert list(journals.iterdir()) == []

    with pytest.raises(hr.DataError, match="resume finishes the job"):
        rows.with_options(resume=True).write_parquet(target)
    assert recorded(journals, "receipt") == 6


def test_rows_in_memory_are_known_by_their_values(target):
    def rows(last):
        table = pa.table({"n": [*range(99), last], "text": ["a"] * 100})
        return hr.from_arrow(table).with_options(splits=4, threads=1, schema="n: int8")

    for last, error in [(1000, hr.DataError), (1000, hr.DataError), (1001, hr.UsageError)]:
        with pytest.raises(error, match="row 100" if last == 1000 else "input has changed"):
            rows(last).with_options(resume=True).write_parquet(target)


def test_a_collection_is_not_planned_again(command, cli, mongo_auth, target, journals, tmp_path):
    collection = mongo_auth.client.test.resumed
    fill(collection, range(1000))
    job = ["copy", f"{mongo_auth.uri_for('reader')}/test.resumed", target, "--splits", 10]
    kill_after(command, job, journals, 5)
    assert "r3ad" not in next(journals.iterdir()).read_text()
    collection.delete_many({"n": {"$lt": 100}})

    assert resumed(cli, job, tmp_path)["tasks_resumed"] >= 5
    assert [row["n"] for row in rows_of(target)] == list(range(1000))


def test_an_expired_snapshot_is_refused(command, cli, mongo, collection, target, journals):
    fill(collection, range(1000))
    job = ["copy", location(mongo, collection), target, "--splits", 10, "--snapshot"]
    kill_after(command, job, journals, 2)
    failure = {"failCommands": ["find", "aggregate"], "appName": "headrace", "errorCode": 239}
    mongo.client.admin.command("configureFailPoint", "failCommand", mode="alwaysOn", data=failure)
    try:
        refused = cli(*job, "--resume")
    finally:
        mongo.client.admin.command("configureFailPoint", "failCommand", mode="off")
    assert refused.returncode == 1
    assert "snapshot" in refused.stderr
    assert not target.exists()


def test_standard_output_cannot_be_resumed(cli, files):
    refused = cli("copy", files, "-", "--resume")
    assert (refused.returncode, refused.stdout) == (2, "")


def test_a_rate_holds_over_all_threads(mongo, collection):
    fill(collection, range(600))
    rows = hr.read_mongo(location(mongo, collection), parallelism=4, concurrency=4)
    rows = rows.with_options(max_rows_per_second=2000)
    assert rows.to_arrow().num_rows == 600
    assert rows.summary().seconds >= 0.3
