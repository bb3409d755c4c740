"""The command: its arguments, its output, its exit status and its signals."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from values import location, write_lines

SAMPLE = Path(__file__).parents[1] / "examples" / "orders.jsonl"
SECRET = "hunter2"


@pytest.fixture
def numbers(tmp_path):
    return write_lines(tmp_path / "in.jsonl", [{"n": n, "text": f"t{n}"} for n in range(25)])


def output(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def rows_of(done):
    return [json.loads(line) for line in output(done).splitlines()]


def failure(done, status=1):
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    assert re.fullmatch(r"headrace: .+\n", done.stderr)
    assert SECRET not in done.stderr
    return done.stderr


def test_version(cli):
    assert output(cli("--version")) == f"headrace {hr.__version__}\n"


def test_help_lists_what_each_command_takes(cli):
    overview = output(cli("--help"))
    for command in "copy", "schema", "head", "count":
        assert f"  {command} SOURCE" in overview
        text = output(cli(command, "--help"))
        assert "--spill-dir" in text and "--read-preference" in text
        assert ("--partition-by" in text) == (command == "copy")
        assert ("-n, --limit" in text) == (command == "head")
        assert max(map(len, text.splitlines())) <= 100


def test_python_has_every_job_option(cli):
    section = output(cli("copy", "--help")).split("\n\n")[1]
    options = {name.replace("-", "_") for name in re.findall(r"^  --([\w-]+)", section, re.M)}
    methods = {"columns", "limit", "where", "incremental", "state", "runner"}
    assert options - methods == set(hr.JobOptions.__annotations__)


def test_copy_ends_with_one_line_that_names_json_columns(cli, tmp_path):
    done = cli("copy", SAMPLE, tmp_path / "out.parquet")
    assert output(done) == ""
    assert re.fullmatch(r"copied 6 rows in [\d.]+ s; kept as JSON: zip\n", done.stderr)
    assert pq.read_table(tmp_path / "out.parquet").num_rows == 6


def test_rejected_rows_and_nulled_values_are_counted(cli, tmp_path):
    strict = SAMPLE, "--schema", "total: int64"
    assert "total" in failure(cli("copy", *strict, tmp_path / "out"))
    rejecting = "--on-error=reject", "--rejects", tmp_path / "rejects.jsonl"
    done = cli("copy", *strict, tmp_path / "out", *rejecting)
    assert re.fullmatch(r"copied 3 rows in .* s; 3 rows rejected\n", done.stderr)
    assert "3 values set to null" in cli("head", *strict, "--on-error=null").stderr


def test_copy_refuses_an_existing_target_by_default(cli, numbers, tmp_path):
    target = tmp_path / "out.parquet"
    output(cli("copy", numbers, target, "--limit", 3, "--columns", "text"))
    assert "overwrite" in failure(cli("copy", numbers, target))
    assert pq.read_table(target).to_pydict() == {"text": ["t0", "t1", "t2"]}
    output(cli("copy", "--mode", "overwrite", "--", numbers, target))
    assert pq.read_table(target).shape == (25, 2)


@pytest.mark.parametrize(
    ("arguments", "rows"), [([], 10), (["-n", 3], 3), (["-n0"], 0), (["--limit=99"], 25)]
)
def test_head(cli, numbers, arguments, rows):
    done = cli("head", numbers, *arguments)
    assert rows_of(done) == [{"n": n, "text": f"t{n}"} for n in range(rows)]
    assert done.stderr == ""


def test_count(cli, numbers):
    assert output(cli("count", numbers)) == "25\n"
    assert output(cli("count", "-", "--limit", 7, input=numbers.read_text())) == "7\n"


def test_schema_prints_what_the_option_takes(cli, tmp_path):
    odd = {"a b": 1, 'q",: <>': [{"é": True}], "": None, "d": {"$numberDecimal": "1.5"}}
    source = tmp_path / "in.jsonl"
    source.write_text(SAMPLE.read_text() + json.dumps(odd) + "\n")
    text = output(cli("schema", source))
    assert "total: double" in text.splitlines()
    assert len(text.splitlines()) == len(hr.read_json(source).schema())
    (tmp_path / "schema.txt").write_text(text)
    for given in text, f"@{tmp_path}/schema.txt":
        output(cli("copy", source, tmp_path / "out.parquet", "--schema", given, "--mode=overwrite"))
        assert pq.read_table(tmp_path / "out.parquet").equals(hr.read_json(source).to_arrow())
    assert "absent.txt" in failure(cli("head", source, "--schema", f"@{tmp_path}/absent.txt"))


def test_format_is_the_targets_in_copy_and_the_sources_elsewhere(cli, numbers, tmp_path):
    output(cli("copy", numbers, tmp_path / "a.parquet"))
    unnamed = (tmp_path / "a.parquet").rename(tmp_path / "data")
    assert output(cli("count", unnamed, "--format", "parquet")) == "25\n"
    output(cli("copy", unnamed, tmp_path / "out", "--source-format=parquet", "--format=json"))
    (part,) = (tmp_path / "out").glob("*.json*")
    assert len(part.read_text().splitlines()) == 25


def test_endpoint_goes_to_the_end_that_is_on_a_server(cli, numbers, tmp_path, s3, s3_server):
    unset = {"AWS_ENDPOINT_URL": "", "AWS_ENDPOINT_URL_S3": ""}
    endpoint = "--endpoint", f"http://{s3_server.address}"
    output(cli("copy", numbers, f"{s3.url}/a.parquet", *endpoint, env=unset))
    output(cli("copy", f"{s3.url}/a.parquet", tmp_path / "b.parquet", *endpoint, env=unset))
    assert pq.read_table(tmp_path / "b.parquet").num_rows == 25
    assert "--source-endpoint" in failure(cli("copy", f"{s3.url}/a", f"{s3.url}/b", *endpoint), 2)


def test_flags_take_an_optional_value(cli):
    def first_id(flag):
        return rows_of(cli("copy", SAMPLE, "-", "--format=json", flag))[0]["_id"]

    assert first_id("--plain=false") == {"$oid": first_id("--plain")}


def test_options_of_the_mongodb_source(cli, mongo, collection, tmp_path):
    collection.insert_many({"_id": n} for n in range(5))
    pipeline = '[{"$match": {"_id": {"$gte": 3}}}]'
    done = cli("head", location(mongo, collection), "--pipeline", pipeline)
    assert rows_of(done) == [{"_id": 3}, {"_id": 4}]
    named = mongo.uri, "--database", "test", "--collection", collection.name
    output(cli("copy", *named, tmp_path / "out", "--summary-json", tmp_path / "summary.json"))
    assert json.loads((tmp_path / "summary.json").read_text())["rows_written"] == 5


URL = f"mongodb://user:{SECRET}@127.0.0.1:1/shop.orders"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "must be a command"),
        ([URL], "must be a command"),
        (["copy", URL], "takes SOURCE TARGET"),
        (["count", SAMPLE, URL], "takes SOURCE,"),
        (["count", SAMPLE, f"--pasword={SECRET}"], "--pasword is not an option"),
        (["count", SAMPLE, f"-p{SECRET}"], "-p is not an option"),
        (["count", SAMPLE, "--mode=append"], "--mode is not an option"),
        (["count", SAMPLE, "--limit"], "--limit needs a value"),
        (["count", SAMPLE, "--password", SECRET], "--password does not apply"),
        (["count", SAMPLE, "--threads", SECRET], "threads"),
        (["count", SAMPLE, "--memory", "lots"], "512MB"),
        (["head", SAMPLE, "--schema", "a: int65"], "int65"),
        (["head", SAMPLE, "--columns=a", "--columns=b"], "--columns is given twice"),
        (["copy", SAMPLE, "-", "--format=json", "--target-format=json"], "given twice"),
        (["copy", SAMPLE, "-", "--mode=sideways"], "overwrite"),
        (["count", f"gopher://user:{SECRET}@127.0.0.1/x"], "gopher://"),
    ],
)
def test_wrong_usage(cli, arguments, message):
    assert message in failure(cli(*arguments), status=2)


def test_failures_leave_no_target(cli, mongo_auth, tmp_path):
    torn = tmp_path / "torn.jsonl"
    torn.write_text('{"a": 1}\n{"a": ')
    wrong_password = mongo_auth.uri_for("reader", SECRET) + "/test.x?authSource=admin"
    sources = {torn: "line 2", tmp_path / "absent.json": "absent.json", wrong_password: "password"}
    for source, message in sources.items():
        assert message in failure(cli("copy", source, tmp_path / "out"))
        assert list(tmp_path.iterdir()) == [torn]


@pytest.mark.parametrize("name", ["head", "count", "schema"])
def test_a_full_standard_output_is_a_failure(cli, name):
    with open("/dev/full", "w") as full:
        done = cli(name, SAMPLE, stdout=full)
    assert done.returncode == 1
    assert "No space left" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("through_python", [False, True])
def test_a_signal_cancels_the_job(command, tmp_path, number, through_python):
    program = [sys.executable, "-m", "headrace"] if through_python else [command]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*program, "copy", "-", tmp_path / "out"], **pipes) as process:
        process.stdin.write(b'{"a": 1}\n' * 50_000)  # more than a pipe holds, so the job has begun
        process.stdin.flush()
        process.send_signal(number)
        assert process.wait(timeout=10) == 1
        assert re.fullmatch(rb"headrace: .*cancelled.*\n", process.stderr.read())
    assert list(tmp_path.iterdir()) == []


def test_a_second_signal_kills(command, numbers, tmp_path):
    """Opening a FIFO that nobody reads is a wait that no cancellation ends."""
    os.mkfifo(tmp_path / "fifo")
    arguments = "copy", numbers, tmp_path / "out.json", "--summary-json", tmp_path / "fifo"
    with subprocess.Popen([command, *arguments]) as process:
        try:
            while process.poll() is None and not (tmp_path / "out.json").exists():
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)
            time.sleep(1)
            assert process.poll() is None
            process.send_signal(signal.SIGTERM)
            assert process.wait(timeout=10) == -signal.SIGTERM
        finally:
            process.kill()


def test_the_python_command_is_the_same_command(cli, tmp_path):
    pq.write_table(pa.table({"a": [1, 2]}), tmp_path / "é.parquet")
    for arguments in ["head", tmp_path / "é.parquet"], ["count"]:
        native = cli(*arguments)
        done = subprocess.run(
            [sys.executable, "-m", "headrace", *arguments], capture_output=True, text=True
        )
        assert (done.returncode, done.stdout) == (native.returncode, native.stdout)
        assert done.stderr == native.stderr


def test_any_field_name_prints_on_one_line_and_parses_back(cli, tmp_path):
    row = {"a\nb": 1, "a\\nb": 2, 'c"\r\t\\': 3}
    (path := tmp_path / "in.jsonl").write_text(json.dumps(row))
    schema = cli("schema", path).stdout
    assert len(schema.splitlines()) == len(row)
    assert json.loads(cli("head", path, "--schema", schema).stdout) == row
