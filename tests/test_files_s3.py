"""Files on a real S3 server, which has no rename."""

import json
import os
import socket
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import headrace as hr

TABLE = pa.table({"id": range(3000)})


def contents(s3):
    infos = s3.filesystem.get_file_info(fs.FileSelector(s3.name, recursive=True))
    return sorted(info.path.removeprefix(s3.name + "/") for info in infos)


def put(s3, name, text):
    with s3.filesystem.open_output_stream(f"{s3.name}/{name}") as stream:
        stream.write(text.encode())


def test_modes_of_a_folder(s3):
    out = f"{s3.url}/a b/out"
    hr.from_arrow(TABLE).write_parquet(out, mode="error")
    with pytest.raises(hr.HeadraceError, match="already exists"):
        hr.from_arrow(TABLE).write_parquet(out, mode="error")
    hr.from_arrow(TABLE).write_parquet(out, mode="append")
    assert hr.read_parquet(out + "/*.parquet").to_arrow().equals(pa.concat_tables([TABLE] * 2))
    hr.read_parquet(out).limit(5).write_parquet(out, mode="overwrite")
    assert pq.read_table(f"{s3.name}/a b/out", filesystem=s3.filesystem).equals(TABLE[:5])
    assert [name[:13] for name in contents(s3)[2:]] == ["a b/out/_SUCC", "a b/out/part-"]


@pytest.mark.parametrize("target", ["", "/out", "/out.parquet"])
def test_a_late_field_is_rewritten_on_the_server(cli, s3, target):
    put(s3, ".in.jsonl", '{"a": 1}\n' * 999 + '{"b": 2}')
    result = cli("copy", f"{s3.url}/.in.jsonl", s3.url + target, "--splits", 4)
    assert result.returncode == 0, result.stderr
    table = pq.read_table(s3.name + target, filesystem=s3.filesystem)
    assert table.to_pydict() == {"a": [1] * 999 + [None], "b": [None] * 999 + [2]}
    assert not [name for name in contents(s3) if ".headrace" in name]


@pytest.mark.parametrize("target", ["old", "new/out", "new/out.jsonl.gz"])
def test_a_failure_changes_nothing(cli, s3, target):
    hr.from_arrow(TABLE).write_parquet(f"{s3.url}/old")
    put(s3, "in.jsonl", '{"a": 1}\n' * 999 + '{"b')
    before = contents(s3)
    arguments = ["--mode", "overwrite", "--splits", 4]
    result = cli("copy", f"{s3.url}/in.jsonl", f"{s3.url}/{target}", *arguments)
    assert result.returncode == 1
    assert f"{s3.url}/in.jsonl line 1000" in result.stderr
    assert contents(s3) == before


def test_the_next_job_finishes_a_half_done_commit(s3):
    intent = {"moves": [[".0", "part-0.jsonl"], [".1", "part-1.jsonl"]], "remove": ["old.jsonl"]}
    put(s3, "out/.headrace-0/.commit", json.dumps(intent))
    put(s3, "out/old.jsonl", '{"id": -1}\n')
    put(s3, "out/part-0.jsonl", '{"id": 0}\n')
    put(s3, "out/.headrace-0/.1", '{"id": 1}\n')
    with pytest.raises(hr.HeadraceError, match="half done"):
        hr.read_json(f"{s3.url}/out").count()
    hr.from_arrow(TABLE[2:3]).write_json(f"{s3.url}/out", mode="append")
    assert sorted(hr.read_json(f"{s3.url}/out").to_arrow()["id"].to_pylist()) == [0, 1, 2]


def test_the_endpoint_option_and_credentials_in_the_url(s3, monkeypatch):
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    user = f"{os.environ['AWS_ACCESS_KEY_ID']}:{os.environ['AWS_SECRET_ACCESS_KEY']}"
    for variable in "AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
        monkeypatch.delenv(variable)
    url = f"s3://{user}@{s3.name}/out.jsonl.zst"
    hr.from_arrow(TABLE).write_json(url, endpoint=endpoint)
    assert hr.read_json(url, endpoint=endpoint).count() == len(TABLE)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("s3://headrace:wr0ng/pass@{}/out", "access is denied"),
        ("s3://headrace:wr0ng pass@{}/out", "cannot open this URL"),
        ("s3://no-such-bucket/out", "no such"),
    ],
)
def test_one_clear_line(cli, s3, url, message):
    url = url.format(s3.name)
    for result in cli("count", url), cli("copy", "-", url, input='{"a": 1}'):
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert message in result.stderr
        assert "wr0ng" not in result.stderr


def test_an_unreachable_server(cli, s3):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        result = cli("count", f"{s3.url}/in", "--endpoint", endpoint)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "cannot be reached" in result.stderr


@pytest.mark.parametrize("name", ["out.parquet", "out.jsonl"])
def test_a_file_of_many_upload_parts(s3, name):
    table = pa.table({"text": [os.urandom(5000).hex() for _ in range(2500)]})
    write, read = (
        (hr.Dataset.write_json, hr.read_json)
        if name == "out.jsonl"
        else (hr.Dataset.write_parquet, hr.read_parquet)
    )
    write(hr.from_arrow(table), f"{s3.url}/{name}")
    assert read(f"{s3.url}/{name}").to_arrow().equals(table)
    assert contents(s3) == [name]


@pytest.mark.parametrize("first", ["pass", "import pyarrow.fs; pyarrow.fs.ensure_s3_initialized()"])
def test_python_exits_cleanly_whoever_started_s3(s3, first):
    put(s3, "in.jsonl", "{}\n{}\n")
    code = f"{first}; import headrace as hr; print(hr.read_json('{s3.url}/in.jsonl').count())"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"2\n", b"")


@pytest.mark.parametrize("format", ["parquet", "json", "csv", "tfrecords"])
def test_partitions_in_every_format(s3, format):
    def write(keys, mode):
        data = hr.from_arrow(pa.table({"id": range(len(keys)), "k": keys}))
        getattr(data, f"write_{format}")(f"{s3.url}/out", partition_cols=["k"], mode=mode)

    write(["a b/c", "old"], "error")
    write(["a b/c", "z"], "overwrite")
    write(["z"], "append")
    data = getattr(hr, f"read_{format}")(f"{s3.url}/out", include_paths=True)
    assert data.to_arrow().select(["id", "k"]).to_pydict() == {
        "id": [0, 1, 0],
        "k": ["a b/c", "z", "z"],
    }
    [row] = data.filter("k = 'a b/c'").take_all()
    assert row["path"].startswith(f"{s3.name}/out/k=a%20b%2Fc/part-")


def test_formats_that_are_only_read(s3):
    put(s3, "k=1/a.bson", document := "\x0c\0\0\0\x10n\0\x07\0\0\0\0")
    assert hr.read_bson(s3.url).take_all() == [{"n": 7, "k": "1"}]
    assert hr.read_text(s3.url).take_all() == [{"text": document, "k": "1"}]
    assert hr.read_binary_files(s3.url).take_all() == [{"bytes": document.encode(), "k": "1"}]
