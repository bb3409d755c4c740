"""Save modes, and what a target holds after a failure or a kill at any step."""

import gzip
import itertools
import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr

OLD, NEW = [-1, -2], list(range(30))


def rows(ids):
    return hr.from_arrow(pa.table({"id": ids}))


def ids(path):
    return hr.read_parquet(path).to_arrow()["id"].to_pylist()


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def hidden(folder):
    return list(folder.rglob(".*"))


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "in.jsonl"
    path.write_text("".join(f'{{"id": {i}}}\n' for i in NEW))
    return path


def test_modes_of_a_folder(tmp_path, source):
    out = tmp_path / "new" / "out"
    rows(OLD).write_parquet(out, mode="error")
    with pytest.raises(
        hr.HeadraceError, match="out: it already exists; use mode overwrite or append"
    ):
        rows(NEW).write_parquet(out, mode="error")
    assert rows(NEW).write_parquet(out, mode="ignore").rows_read == 0
    with pytest.raises(hr.HeadraceError, match="it holds parquet files"):
        rows(NEW).write_json(out, mode="append")
    for _ in range(2):
        hr.read_json(source, schema="id: int64", override_num_blocks=12).write_parquet(out)

    expected = OLD + NEW + NEW
    assert ids(out) == expected
    assert pq.read_table(out)["id"].to_pylist() == expected
    assert pl.read_parquet(out)["id"].to_list() == expected
    assert duckdb.read_parquet(str(out)).fetchall() == [(i,) for i in expected]

    out.chmod(0o750)
    hr.read_parquet(out).limit(3).write_parquet(out, mode="overwrite")
    assert ids(out) == expected[:3]
    assert out.stat().st_mode & 0o777 == 0o750
    assert (out / "_SUCCESS").exists()
    assert not hidden(tmp_path)


def test_modes_of_a_file(tmp_path):
    rows(OLD).write_parquet(out := tmp_path / "out.parquet")
    for mode, message in (
        ("error", "already exists"),
        ("append", "only a folder"),
        ("upsert", "mode"),
    ):
        with pytest.raises(hr.HeadraceError, match=message):
            rows(NEW).write_parquet(out, mode=mode)
    rows(NEW).write_parquet(out, mode="ignore")
    out.chmod(0o600)
    hr.read_parquet(out).limit(1).write_parquet(out, mode="overwrite")
    assert ids(out) == OLD[:1]
    assert out.stat().st_mode & 0o777 == 0o600
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("name", ["out", "out.parquet"])
def test_a_link_stays_a_link(tmp_path, name):
    (link := tmp_path / name).symlink_to(f"real/{name}")
    for values in OLD, NEW:
        rows(values).write_parquet(link, mode="overwrite")
        assert link.is_symlink()
        assert ids(tmp_path / "real" / name) == values


def test_the_working_folder_is_overwritten_in_place(tmp_path, monkeypatch):
    rows(OLD).write_parquet(tmp_path / "out")
    monkeypatch.chdir(tmp_path / "out")
    rows(NEW).write_parquet(".", mode="overwrite")
    assert ids(Path.cwd()) == NEW
    assert not hidden(tmp_path)


def test_compressed_json(tmp_path, source):
    hr.read_json(source, override_num_blocks=3).write_json(one := tmp_path / "out.jsonl.gz")
    assert [
        json.loads(line)["id"] for line in gzip.decompress(one.read_bytes()).splitlines()
    ] == NEW
    hr.read_json(one).write_json(tmp_path / "out", compression="zstd")
    assert list(tmp_path.glob("out/part-*.jsonl.zst"))
    assert hr.read_json(tmp_path / "out").to_arrow()["id"].to_pylist() == NEW


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["out.xlsx"], "known format"),
        (["out.jsonl", "--compression", "gzip"], r"ends in .jsonl.gz"),
        (["out.parquet", "--compression", "bz2"], "must be snappy"),
        (["out.jsonl", "--format", "parquet"], "takes json, not parquet"),
        (["/dev/null", "--mode", "overwrite"], "a pipe or a device"),
    ],
)
def test_targets_that_make_no_sense(cli, tmp_path, source, arguments, message):
    result = cli("copy", source, *arguments, cwd=tmp_path)
    assert result.returncode == 2
    assert message in result.stderr
    assert list(tmp_path.iterdir()) == [source]


def test_a_closed_pipe_ends_quietly(cli, source):
    read_end, write_end = os.pipe()
    os.close(read_end)
    result = cli("copy", source, "-", stdout=write_end)
    os.close(write_end)
    assert result.returncode in (0, -signal.SIGPIPE)
    assert result.stderr == ""


def small_disk():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))


@pytest.mark.parametrize("fault", ["torn file", "full disk"])
@pytest.mark.parametrize(
    ("target", "mode"),
    [
        ("a/b/new", "error"),
        ("a/new.jsonl.gz", "error"),
        ("old", "append"),
        ("old", "overwrite"),
        ("old.parquet", "overwrite"),
    ],
)
def test_a_failure_changes_nothing(cli, tmp_path, source, fault, target, mode):
    rows(OLD).write_parquet(tmp_path / "old")
    rows(OLD).write_parquet(tmp_path / "old.parquet")
    torn = fault == "torn file"
    source.write_text("".join(f'{{"id": {i}}}\n' for i in range(20_000)) + '{"id' * torn)
    before = snapshot(tmp_path)
    result = cli(
        "copy",
        source,
        target,
        "--mode",
        mode,
        cwd=tmp_path,
        preexec_fn=None if torn else small_disk,
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert ("in.jsonl line 20001" if torn else f"{target}: File too large") in result.stderr
    assert snapshot(tmp_path) == before


KILLER = """
#include <dlfcn.h>
int raise(int);
#include <stdlib.h>

static int steps;
#define STEP(name)                                                        \\
    int name(long a, long b, long c, long d, long e) {                    \\
        if (++steps == atoi(getenv("KILL_AT_STEP")))                      \\
            raise(9);                                                     \\
        int (*real)(long, long, long, long, long) = dlsym(RTLD_NEXT, #name); \\
        return real(a, b, c, d, e);                                       \\
    }
STEP(rename) STEP(renameat2) STEP(link) STEP(unlink) STEP(rmdir)
"""


@pytest.fixture(scope="session")
def killer(tmp_path_factory):
    """A library that kills its process before the Nth change to a folder."""
    path = tmp_path_factory.mktemp("killer") / "killer.so"
    compile_it = ["cc", "-w", "-shared", "-fPIC", "-xc", "-", "-o", path, "-ldl"]
    subprocess.run(compile_it, input=KILLER, text=True, check=True)
    return path


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("name", "mode", "in_place"),
    [
        ("out", "overwrite", False),
        ("out.parquet", "overwrite", False),
        ("out", "overwrite", True),
        ("out", "append", True),
    ],
)
def test_a_kill_at_any_step_leaves_old_or_new(cli, tmp_path, source, killer, name, mode, in_place):
    final = OLD + NEW if mode == "append" else NEW
    seen = set()
    for step in itertools.count(1):
        rows(OLD).write_parquet(out := tmp_path / str(step) / name)
        environment = {"LD_PRELOAD": str(killer), "KILL_AT_STEP": str(step)}
        environment["MONGOC_DISABLE_SHM"] = "1"  # or each kill leaves a file in /dev/shm
        arguments = ["copy", source, out, "--mode", mode, "--splits", 2]
        result = cli(*arguments, env=environment, cwd=out if in_place else None)
        if result.returncode == 0:
            break
        assert result.returncode == -signal.SIGKILL
        if list(out.glob(".headrace-*/.commit")):
            seen.add("half")
            with pytest.raises(
                hr.HeadraceError, match=r"half done.*copy /dev/null FOLDER --mode ignore"
            ):
                ids(out)
            assert cli("copy", "/dev/null", out, "--mode", "ignore").returncode == 0
            assert ids(out) == final
            assert (out / "_SUCCESS").exists()
        assert ids(out) in (OLD, final)
        seen.add("old" if ids(out) == OLD else "new")
    assert ids(out) == final
    assert seen == ({"old", "half", "new"} if in_place else {"old", "new"})


def test_jobs_that_append_at_once(command, tmp_path, source):
    arguments = [command, "copy", source, tmp_path / "out", "--mode", "append", "--splits", "3"]
    jobs = [subprocess.Popen(arguments) for _ in range(4)]
    assert [job.wait() for job in jobs] == [0] * 4
    assert ids(tmp_path / "out") == NEW * 4
    assert not hidden(tmp_path)


@pytest.mark.parametrize(("rows", "expected"), [("2", '"n"\n0\n1\n'), ("0", '"n"\n')])
def test_csv_on_standard_output(cli, tmp_path, rows, expected):
    pq.write_table(pa.table({"n": range(5)}), path := tmp_path / "a.parquet")
    assert cli("copy", path, "-", "--format", "csv", "--limit", rows).stdout == expected
