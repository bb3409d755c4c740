"""Python classes as transforms: from a data set, from the command and from a launcher."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

import headrace as hr
import user_transforms as user
from user_transforms import read_files, write_files

FILES = {"a.parquet": [1, 2, 2], "b.parquet": [3], "sub/c.parquet": [4, 5, 1]}


@pytest.fixture
def source(tmp_path):
    return write_files(tmp_path / "in", FILES)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def launch(source, out, tmp_path):
    """Returns the exit status."""

    def run(transform, *flags, config=None):
        flags = [*flags, "--input", source, "--output", out, "--journal-dir", tmp_path / "journal"]
        if config:
            flags += [f"--{transform.__name__.lower()}_config", repr(config)]
        return hr.TransformLauncher(transform).launch([str(flag) for flag in flags])

    return run


@pytest.fixture
def run(source, out, tmp_path):
    def command(chain, *flags, cwd=Path(__file__).parent, **variables):
        places = ["--input", source, "--output", out, "--journal-dir", tmp_path / "journal"]
        return subprocess.run(
            [sys.executable, "-P", "-m", "headrace", "run", chain, *places, *flags],
            cwd=cwd,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )

    return command


def metadata(out):
    return json.loads((out / "metadata.json").read_text())


@pytest.mark.unsanitized
def test_each_call_gets_a_whole_file_and_each_worker_one_instance(source, tmp_path):
    log = tmp_path / "log"
    rows = (
        hr.read_parquet(source)
        .with_options(threads=2)
        .transform(user.Plain, log=log, meet=2, concurrency=2)
    )
    summary = rows.write_parquet(tmp_path / "out")
    table = hr.read_parquet(tmp_path / "out").to_arrow()
    assert [(row["file"], row["rows"], row["n"]) for row in table.to_pylist()] == [
        (str(source / name), len(numbers), n) for name, numbers in FILES.items() for n in numbers
    ]
    pids = set(table["pid"].to_pylist())
    assert len(pids) == log.read_text().count("new ") == 2
    assert os.getpid() not in pids
    stats = {"tables": 3, "halves": 1.5, "sizes": [3, 1, 3], "Plain_seconds": 21}
    assert stats.items() <= summary.counters.items()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
@pytest.mark.unsanitized
def test_workers_are_several_by_default(launch, out, tmp_path):
    assert launch(user.Plain, config={"log": str(tmp_path / "log"), "meet": 2}) == 0
    assert len({pid for pids in read_files(out, "pid").values() for pid in pids}) > 1
    assert metadata(out)["job_output_stats"]["halves"] == 1.5


@pytest.mark.unsanitized
def test_rows_with_no_file_and_a_configuration_by_name():
    rows = hr.from_arrow(pa.table({"n": [1, 2]}))
    scaled = rows.transform("user_transforms:ScaleConfiguration", by=5).transform(user.Plain)
    assert [(row["n"], row["file"]) for row in scaled.take_all()] == [(5, None), (10, None)]


@pytest.mark.parametrize(
    ("transform", "options", "message"),
    [
        (user.ScaleConfiguration, {"factor": 1}, "scale has no option factor; it has by, token"),
        (user.ScaleConfiguration, {"by": "x"}, "invalid int value: 'x'"),
        (user.ScaleConfiguration, {"by": 0}, "refused the options"),
        (user.Seen, {}, r"Seen needs a method transform\(table, file_name\)"),
        ("user_transforms:Nothing", {}, "user_transforms has no Nothing"),
        ("no_such_module:Class", {}, "No module named 'no_such_module'"),
    ],
)
def test_wrong_usage_is_refused_at_once(transform, options, message):
    with pytest.raises(hr.UsageError, match=message):
        hr.range(1).transform(transform, **options)


@pytest.mark.unsanitized
def test_declared_flags_reach_the_class_and_the_metadata_but_secrets_do_not(run, out, tmp_path):
    flags = ["--scale_by", "-3", "--scale_token", "hunter2", "--scale_loudly", "--scale_tags=x y"]
    done = run("user_transforms:Scale", *flags, "--data_checkpointing", "true")
    assert done.returncode == 0, done.stderr
    assert read_files(out) == {name: [-3 * n for n in ns] for name, ns in FILES.items()}
    assert metadata(out)["job details"]["job name"] == "scale"
    given = {"by": -3, "loudly": True, "tags": ["x", "y"]}
    assert given.items() <= metadata(out)["job_input_params"].items()
    assert not any(b"hunter2" in p.read_bytes() for p in tmp_path.rglob("*") if p.is_file())


def test_flags_are_listed_and_checked_before_any_work(launch, out, capfd):
    assert launch(user.ScaleConfiguration(), "--help") == 0
    shown = capfd.readouterr().out
    assert "--scale_by" in shown
    assert "the factor (default: 2)" in shown
    for flags in ["--scale_by", "x"], ["--scale_by", "0"], ["--scale_size", "1"]:
        assert launch(user.ScaleConfiguration(), *flags) == 2
    assert "invalid int value" in capfd.readouterr().err
    assert not out.exists()


@pytest.mark.unsanitized
def test_zero_or_more_tables_are_as_many_files(launch, source, out):
    write_files(source, {"a.parquet": [0], "sub/c.parquet": [4, 0, 5]})
    assert launch(user.Split) == 0
    assert read_files(out) == {"b.parquet": [3], "sub/c_0.parquet": [4], "sub/c_1.parquet": [5]}


def test_bytes_in_and_bytes_out(launch, source, out):
    for name, text in {"x.txt": "one", "sub/y.txt": "two", "z.txt": "none"}.items():
        (source / name).write_text(text)
    assert launch(user.Shout, "--data_files_to_use", "['.txt']") == 0
    written = {str(p.relative_to(out)): p.read_text() for p in out.rglob("[xyz]*")}
    assert written == {
        "x.loud": "ONE",
        "sub/y_0.loud": "TWO",
        "sub/y_1.name": f"{source}/sub/y.txt",
    }
    assert metadata(out)["job_output_stats"]["bytes"] == 10


@pytest.mark.parametrize(
    ("flags", "config", "tables"),
    [
        ([], {}, [[1, 2], [2, 3], [4, 5], [1]]),
        ([], {"by_folder": True}, [[1, 2], [2], [4, 5], [1]]),
        (["--runtime_num_workers", "2"], {}, [[1, 2], [2], [3], [4, 5], [1]]),
    ],
    ids=["one instance", "by folder", "two workers"],
)
@pytest.mark.unsanitized
def test_held_rows_are_flushed(launch, source, out, flags, config, tables):
    if config:
        (source / "b.parquet").unlink()
    assert launch(user.Pairs, *flags, config=config) == 0
    assert list(read_files(out).values()) == tables


@pytest.mark.unsanitized
def test_a_stateful_class_sees_all_files_in_order_and_starts_anew_for_each_run(source):
    rows = hr.read_parquet(source).with_options(threads=4).transform(user.Number)
    for _ in range(2):
        assert rows.to_arrow()["number"].to_pylist() == list(range(7))


@pytest.mark.unsanitized
def test_a_folder_boundary_holds_without_a_mirror(source):
    write_files(source, {"b.parquet": [3, 3]})
    rows = hr.read_parquet(source).transform(user.Pairs, by_folder=True).transform(user.Plain)
    assert rows.to_arrow()["rows"].to_pylist() == [2, 2, 2, 2, 1, 2, 2, 1]


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("raise", r"Faulty raised KeyError\(.*missing.* at user_transforms.py line \d+"),
        ("bare", "Faulty.transform gave a Table; give a list of outputs and a dictionary"),
        ("twice", 'Faulty.transform gave the column "n" twice'),
        ("die", "a worker process of Faulty exited with status 9"),
    ],
)
@pytest.mark.unsanitized
def test_a_failure_is_its_files_alone(launch, out, capfd, how, cause):
    assert launch(user.Faulty, "--threads", "1", config={"how": how}) == 1
    assert read_files(out) == {name: FILES[name] for name in ("a.parquet", "sub/c.parquet")}
    assert metadata(out)["job details"]["status"] == "failure"
    assert metadata(out)["job_output_stats"]["good"] == 2
    assert re.search(f"b.parquet: {cause}", capfd.readouterr().err)


def test_held_rows_outlive_a_failed_file(launch, source, out):
    write_files(source, {"b.parquet": [-1]})
    assert launch(user.Pairs) == 1
    assert list(read_files(out).values()) == [[1, 2], [2, 4], [5, 1]]


@pytest.mark.parametrize(
    ("how", "cause", "done"),
    [("construct", "OSError('no model')", []), ("unrecoverable", "give up", ["a.parquet"])],
)
@pytest.mark.unsanitized
def test_some_failures_end_the_job(launch, out, capfd, how, cause, done):
    assert launch(user.Faulty, "--threads", "1", config={"how": how}) == 1
    assert list(read_files(out)) == done
    assert metadata(out)["job details"]["status"] == "failure"
    assert cause in capfd.readouterr().err


@pytest.mark.unsanitized
def test_a_data_set_raises_the_exception_itself(source):
    with pytest.raises(KeyError, match="missing") as raised:
        hr.read_parquet(source).transform(user.Faulty, how="raise").count()
    assert raised.value.__notes__[0].startswith("b.parquet: Faulty raised KeyError")


@pytest.mark.parametrize("unpicklable", [False, True])
def test_held_rows_survive_a_kill(run, out, tmp_path, unpicklable):
    log = tmp_path / "log"
    config = {"log": str(log), "unpicklable": unpicklable}
    arguments = "user_transforms:Pairs", "--pairs_config", repr(config), "--data_checkpointing", "1"
    assert run(*arguments, KILL_AT="b.parquet").returncode == -signal.SIGKILL
    log.unlink()
    done = run(*arguments)
    assert done.returncode == 0, done.stderr
    assert list(read_files(out).values()) == [[1, 2], [2, 3], [4, 5], [1]]
    assert log.read_text().split() == ["a.parquet"] * unpicklable + ["b.parquet", "c.parquet"]


@pytest.mark.unsanitized
def test_a_checkpoint_notices_another_source_or_config(run, source, out, tmp_path):
    text = "class Keep:\n    def transform(self, table):\n        return [table[:%d]], {}\n"
    (tmp_path / "mine.py").write_text(text % 1)

    def resume(*flags):
        return run("mine:Keep", "--data_checkpointing", "true", *flags, cwd=tmp_path)

    assert resume().returncode == 0
    write_files(source, {"d.parquet": [8, 9]})
    assert resume().returncode == 0
    assert metadata(out)["job_output_stats"]["source_files"] == 1
    assert "have changed" in resume("--keep_config", "{'x': 1}").stderr
    (tmp_path / "mine.py").write_text(text % 22)
    assert "have changed" in resume().stderr


@pytest.mark.unsanitized
def test_a_class_before_two_passes_runs_once(run, out, tmp_path):
    config = repr({"log": str(tmp_path / "log")})
    flags = "--plain_config", config, "--ededup_doc_column", "file", "--ededup_doc_id_column", "n"
    done = run("user_transforms:Plain,ededup", *flags)
    assert done.returncode == 0, done.stderr
    assert read_files(out) == {name: numbers[:1] for name, numbers in FILES.items()}
    assert (tmp_path / "log").read_text().count("call ") == len(FILES)


@pytest.mark.parametrize(
    ("configuration", "workers"), [(user.UnseenLocally, 1), (user.UnseenByManager, 2)]
)
@pytest.mark.unsanitized
def test_a_runtime_shares_state_and_adds_statistics(launch, out, configuration, workers):
    assert launch(configuration(), "--runtime_num_workers", workers) == 0
    assert sorted(n for numbers in read_files(out).values() for n in numbers) == [1, 2, 3, 4, 5]
    stats = {"distinct": 5, "looked_at": 7, "listed": ["a.parquet", "b.parquet", "c.parquet"]}
    assert stats.items() <= metadata(out)["job_output_stats"].items()


@pytest.mark.unsanitized
def test_shared_state_is_built_again_for_a_checkpoint(launch, out):
    flags = "--runtime_num_workers", 2, "--data_checkpointing", "true"
    assert launch(user.UnseenByManager(), *flags, "--data_max_files", 1) == 0
    assert launch(user.UnseenByManager(), *flags) == 0
    assert sorted(n for numbers in read_files(out).values() for n in numbers) == [1, 2, 3, 4, 5]
    assert launch(user.UnseenByManager(), *flags) == 0
    assert "distinct" not in metadata(out)["job_output_stats"]


def test_each_run_of_a_data_set_has_a_runtime_of_its_own(source, tmp_path):
    rows = hr.read_parquet(source).transform(user.UnseenLocally)
    assert rows.to_arrow()["n"].to_pylist() == [1, 2, 3, 4, 5]
    summary = rows.write_parquet(tmp_path / "out")
    assert (summary.rows_written, summary.counters["distinct"]) == (5, 5)


def test_state_that_cannot_be_shared_is_refused(source):
    with pytest.raises(hr.UsageError, match='its own copy of "seen"'):
        hr.read_parquet(source).transform(user.UnseenLocally, concurrency=2).count()
    with pytest.raises(hr.UsageError, match="keeps its state in Ray"):
        hr.read_parquet(source).transform(user.UnseenOnRay).count()
