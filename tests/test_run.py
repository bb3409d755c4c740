"""`headrace run` and `Dataset.transform`: flags, ends, and metadata.json."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import headrace as hr

ROOT = Path(__file__).parents[1]
FILES = {
    "a.parquet": {"n": [1, 2, 3], "contents": ["one fish", "two fish", "One fish!"]},
    "deep/b.parquet": {"n": [4, 5], "contents": ["red fish", "two fish"]},
}


def write_tree(folder, files=FILES):
    for name, columns in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), folder / name)
    return folder


def read_tree(folder):
    paths = sorted(folder.rglob("*.parquet"))
    return {str(path.relative_to(folder)): pq.read_table(path).to_pydict() for path in paths}


def account(folder):
    return json.loads((folder / "metadata.json").read_text())


@pytest.fixture
def source(tmp_path):
    return write_tree(tmp_path / "in")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(cli, source, out):
    def run(chain, *flags, status=0, source=source, out=out, **options):
        done = cli("run", chain, "--input", source, "--output", out, *flags, **options)
        assert done.returncode == status, done.stderr
        return done

    return run


def config(source, out):
    return repr({"input_folder": str(source), "output_folder": str(out)})


def test_data_prep_kits_flags_and_its_metadata(cli, source, out):
    (source / "notes.json").write_text("{}")
    flags = {
        "data_local_config": config(source, out),
        "data_checkpointing": "False",
        "data_max_files": -1,
        "data_num_samples": -1,
        "data_files_to_checkpoint": "['.parquet']",
        "runtime_num_processors": 0,
        "runtime_worker_options": {"num_cpus": 0.8, "runtime_env": {"env_vars": {"T": "s3cret"}}},
        "runtime_creation_delay": 0,
        "runtime_pipeline_id": "nightly",
        "runtime_job_id": "42",
        "runtime_code_location": {"github": "g", "commit_hash": "c", "path": "p"},
        "noop_sleep_sec": 0,
    }
    done = cli(
        "run", "noop", *(part for name, value in flags.items() for part in (f"--{name}", value))
    )
    assert done.returncode == 0 and done.stderr.startswith("wrote 5 rows"), done.stderr
    assert read_tree(out) == FILES
    metadata = account(out)
    details, stats = metadata["job details"], metadata["job_output_stats"]
    start, end = (
        datetime.strptime(details.pop(key), "%Y-%m-%d %H:%M:%S")
        for key in ("start_time", "end_time")
    )
    assert start <= end
    assert details == {
        "job category": "preprocessing",
        "job name": "noop",
        "job type": "threads",
        "job id": "42",
        "status": "success",
    }
    assert metadata["pipeline"] == "nightly"
    assert metadata["code"] == {"build-date": "UNDEFINED", **flags["runtime_code_location"]}
    assert metadata["source"] == {"name": str(source), "type": "path"}
    assert metadata["target"] == {"name": str(out), "type": "path"}
    params = {
        "checkpointing": False,
        "max_files": -1,
        "random_samples": -1,
        "files_to_use": [".parquet"],
        "num_processors": 0,
        "worker options": {"num_cpus": 0.8},
    }
    assert params.items() <= metadata["job_input_params"].items()
    assert list(metadata["execution_stats"]) == [
        "cpus",
        "gpus",
        "memory",
        "object_store",
        "execution time, min",
    ]
    for side, folder in ("source", source), ("result", out):
        size = sum(path.stat().st_size for path in folder.rglob("*.parquet"))
        assert [stats[f"{side}_{key}"] for key in ("files", "size", "doc_count")] == [2, size, 5]
    assert stats["processing_time"] > 0 and "failed_files" not in stats


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        (["--data_max_files", 1], ["a.parquet"]),
        (["--data-max-files=1"], ["a.parquet"]),
        (["--data_data_sets", "['deep']"], ["deep/b.parquet"]),
        (["--data_num_samples", 2, "--runtime_num_workers", 3, "--memory", "64MB"], list(FILES)),
    ],
)
def test_choosing_files(run, out, flags, names):
    run("noop", *flags)
    assert list(read_tree(out)) == names


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nope"], 'no transform "nope"; name .*ededup'),
        (["noop,"], 'no transform ""'),
        (["noop", "--ededup_doc_column=x"], "--ededup_doc_column is not an option"),
        (["noop", "--data_checkpointing", "maybe"], "--data_checkpointing must be true or false"),
        (["noop", "--data_max_files", "few"], "--data_max_files must be a whole number"),
        (["noop", "--data_max_files=1", "--data-max-files=2"], "given twice"),
        (["noop", "--data_files_to_use", "['.parquet'"], "--data_files_to_use must be a list"),
        (["noop", "--runtime_worker_options", "{'a' 1}"], "neither a Python literal nor JSON"),
        (["noop", "--runtime_code_location", "here"], "must be a dict"),
        (["noop", "--data_local_config", "{'input_folder': 'a'}"], "name both ends, in one way"),
        (["noop", "--data_s3_config", "{'secret': 's3cret'}"], "keys among"),
        (["noop", "--mode", "append"], "error or overwrite"),
        (["noop", "filter"], "join transforms with commas"),
        (["noop", "--run_locally", "True"], "needs the Python package"),
        (["filter", "--filter_logical_operator", "XOR"], r"must be AND\|OR"),
        (
            ["filter", "--filter_criteria_list", "['n > 1', 'len(contents)']"],
            "criterion 2.*no functions",
        ),
        (["filter", "--filter_criteria_list", "[1]"], "list of SQL conditions"),
        (["filter", "--filter_where", "n > 1", "--filter_columns_to_drop", "n"], "no other option"),
        (["module:Class"], "needs the Python package"),
        (["missing.so"], "missing.so: cannot open"),
    ],
)
def test_wrong_usage_is_refused_before_any_work(run, out, arguments, message):
    done = run(*arguments, status=2)
    assert re.search(message, done.stderr) and done.stderr.count("\n") == 1, done.stderr
    assert "s3cret" not in done.stderr and not out.exists()


def test_help_lists_transforms_and_then_their_options(cli):
    names = (
        "noop filter doc_id ededup fdedup resize profiler doc_quality gopher_repetition_annotator"
    )
    assert set(names.split()) <= set(re.findall(r"^  (\w+)", cli("run", "--help").stdout, re.M))
    flags = re.findall(
        r"^  --(\w+)", cli("run", "ededup,doc_quality,fdedup", "--help").stdout, re.M
    )
    assert {"ededup_doc_column", "docq_text_lang", "num_bands", "data_checkpointing"} <= set(flags)


text = st.text(
    st.characters(min_codepoint=1, max_codepoint=0xFFFF, codec="utf-8")
    | st.sampled_from("'\"\\,]😀")
)
literals = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.sampled_from([0.8, -1e-7])
    | text,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(text, inner),
)


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(literals, min_size=5))
def test_python_literals_are_read_as_python_reads_them(run, out, values):
    run(
        "noop",
        "--mode=overwrite",
        "--runtime_code_location",
        f"{{'v': {values!r}, 'w': (.5, 5.,), }}",
    )
    code = account(out)["code"]
    assert (code["v"], code["w"]) == (json.loads(json.dumps(values)), [0.5, 5.0])


def test_an_output_that_holds_files_is_refused_unless_asked(run, cli, source, out):
    run("noop", "--data_max_files", 1)
    before = account(out)
    assert "--mode overwrite" in run("noop", status=1).stderr
    assert account(out) == before
    assert "1 file done earlier" in run("noop", "--data_checkpointing", "yes").stderr
    run("filter", "--filter_columns_to_drop", "['contents']", "--mode", "overwrite")
    assert read_tree(out)["a.parquet"] == {"n": [1, 2, 3]}
    (out.parent / "ends").write_text(config(source, out))
    assert cli("run", "noop", "--data_local_config", f"@{out.parent}/ends").returncode == 0
    assert read_tree(out) == FILES


def test_a_checkpoint_does_not_depend_on_how_flags_are_typed(run):
    run("filter", "--filter_columns_to_drop=n", "--filter_criteria_list", "['n > 1']")
    again = ["--filter-criteria-list", '["n > 1"]', "--filter_columns_to_drop", "['n']", "--resume"]
    assert "2 files done earlier" in run("filter", *again, "--runtime_job_id=2").stderr


def test_failed_files_are_named_and_the_others_done(run, source, out):
    for name in "torn1.parquet", "torn2.parquet":
        (source / name).write_text("PAR1")
    errors = run("noop", status=1).stderr
    assert ["torn2" in line for line in errors.splitlines()] == [True, False] and "torn1" in errors
    assert read_tree(out) == FILES
    stats = account(out)["job_output_stats"]
    assert account(out)["job details"]["status"] == "failure" and stats["failed_reads"] == 2
    assert [each["file"] for each in stats["failed_files"]] == ["torn1.parquet", "torn2.parquet"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["ededup", "--ededup_doc_column=body"],
        ["filter", "--filter_criteria_list", "['body > 1']"],
        ["filter", "--filter_columns_to_drop", "['body']"],
    ],
)
def test_a_missing_column_fails_every_file(run, out, arguments):
    assert "body" in run(*arguments, status=1).stderr
    metadata = account(out)
    assert metadata["job details"]["status"] == "failure" and read_tree(out) == {}
    assert metadata["job_output_stats"]["transform execution exception"] == 2


@pytest.mark.parametrize("chain", ["noop", "profiler"])
def test_no_inputs_leave_an_account_that_does_not_block_the_next_run(run, tmp_path, out, chain):
    (tmp_path / "empty").mkdir()
    run(chain, source=tmp_path / "empty", status=1)
    assert "holds no" in account(out)["job details"]["error"]
    run(chain)
    assert account(out)["job details"]["status"] == "success"


def test_a_cancelled_run_leaves_an_account(command, tmp_path, out):
    source = write_tree(tmp_path / "many", {f"{n}.parquet": {"n": range(10)} for n in range(200)})
    arguments = ["run", "noop", "--input", source, "--output", out, "--max-rows-per-second=100"]
    with subprocess.Popen([command, *arguments], stderr=subprocess.DEVNULL) as job:
        while job.poll() is None and not list(out.glob("*.parquet")):
            time.sleep(0.01)
        job.send_signal(signal.SIGTERM)
    assert job.returncode == 1 and "cancelled" in account(out)["job details"]["error"]
    assert account(out)["job_output_stats"]["result_files"] == len(read_tree(out))


@pytest.mark.parametrize(("operator", "kept"), [("AND", [2, 5]), ("OR", [2, 3, 4, 5])])
def test_filter_and_its_statistics(run, out, operator, kept):
    criteria = ["n > 1 AND n IN (2, 3, 4, 5)", "contents LIKE 'two%'"]
    flags = ["--filter_criteria_list", criteria, "--filter_columns_to_drop", ["contents"]]
    run("filter", *flags, "--filter_logical_operator", operator)
    assert hr.read_parquet(out).to_arrow().to_pydict() == {"n": kept}
    expected = {
        "total_docs_count": 5,
        "total_columns_count": 4,
        "total_bytes_count": 101,
        f"docs_filtered_out_by '{criteria[0]}'": 1,
        f"bytes_filtered_out_by '{criteria[0]}'": 20,
        f"docs_matching '{criteria[1]}'": 2,
        "docs_after_filter": len(kept),
        "columns_after_filter": 2,
    }
    assert {key: account(out)["job_output_stats"][key] for key in expected} == expected


def test_a_filter_that_keeps_nothing_writes_no_file_unless_asked(run, out, tmp_path):
    flags = ["--filter_criteria_list", "['n > 9']", "--data_checkpointing", "true"]
    run("filter", *flags)
    assert read_tree(out) == {} and "2 files done earlier" in run("filter", *flags).stderr
    run("filter", *flags, "--keep_empty", out=tmp_path / "kept")
    assert read_tree(tmp_path / "kept") == {name: {"n": [], "contents": []} for name in FILES}


def test_noop_copies_lists_of_large_binaries(run, tmp_path, out):
    files = {"a.parquet": {"pages": [[os.urandom(1 << 20), b""], None, [], [None]] * 3}}
    run("noop", source=write_tree(tmp_path / "pages", files))
    assert read_tree(out) == files


def test_a_chain_gives_the_rows_of_separate_runs_and_no_other_files(run, source, out, tmp_path):
    options = {
        "doc_id": {"hash_column": "document_id", "int_column": "id"},
        "ededup": {"doc_column": "contents"},
        "filter": {"criteria_list": ["id > 0"]},
    }
    flags = {
        name: [f"--{name}_{key}={value}" for key, value in each.items()]
        for name, each in options.items()
    }
    run(",".join(flags), *(flag for each in flags.values() for flag in each))
    rows = hr.read_parquet(source)
    for name in flags:
        run(name, *flags[name], source=source, out=(source := tmp_path / name))
        rows = rows.transform(name, **options[name])
    assert read_tree(out) == read_tree(source)
    assert {path.name for path in out.iterdir()} == {
        "a.parquet",
        "deep",
        "metadata.json",
        "snapshot",
    }
    assert rows.to_arrow().equals(hr.read_parquet(out).to_arrow())
    assert rows.to_arrow()["n"].to_pylist() == [2, 4]
    assert account(out)["job_output_stats"]["de duplication %"] == 40
    assert rows.summary().counters["docs_after_filter"] == 2


def test_profiler_writes_one_csv(run, source, out):
    run("profiler")
    assert sorted(path.name for path in out.iterdir()) == ["metadata.json", "profile.csv"]
    counts = {"fish": 5, "one": 2, "red": 1, "two": 2}
    assert sorted((out / "profile.csv").read_text().split()) == [
        f"{w},{n}" for w, n in counts.items()
    ]
    table = hr.read_parquet(source).transform("profiler").to_arrow()
    assert dict(zip(*table.to_pydict().values(), strict=True)) == counts


def test_ends_that_are_single_files(run, source, out, tmp_path):
    run("ededup", source=source / "a.parquet")
    assert hr.read_parquet(out).to_arrow()["n"].to_pylist() == [1, 2]
    assert account(out)["job details"]["status"] == "success"
    run("ededup", source=source / "a.parquet", status=1)
    run("ededup", "--mode=overwrite", source=source / "deep/b.parquet")
    assert hr.read_parquet(out).to_arrow()["n"].to_pylist() == [4, 5]
    run("noop", out=tmp_path / "one" / "all.parquet")
    assert pq.read_table(tmp_path / "one")["n"].to_pylist() == [1, 2, 3, 4, 5]
    assert json.loads((tmp_path / "one" / "_all.parquet.metadata.json").read_text())["pipeline"]


def test_a_config_never_replaces_a_whole_folder_unasked(cli, run, source, out):
    run("noop", "--limit=4")
    assert hr.read_parquet(out).count() == 4
    assert cli("run", "profiler,noop", "--data_local_config", config(source, out)).returncode == 1
    assert cli("run", "profiler", "--data_local_config", config(source, out)).returncode == 0
    assert pq.read_table(out, ignore_prefixes=[".", "_", "metadata.json", "profile"]).num_rows == 4


def test_pyarrow_reads_a_folder_whose_account_is_hidden(run, out):
    run("ededup", "--metadata", out / "_metadata.json")
    assert pq.read_table(out)["n"].to_pylist() == [1, 2, 4]


def test_mongodb_as_output_and_as_input(run, mongo_auth, out, tmp_path):
    location = f"mongodb://admin:admin-s3cret@{mongo_auth.address}/test.fish?authSource=admin"
    flags = ["--metadata", tmp_path / "metadata.json", "--data_checkpointing", "true"]
    run("doc_id", "--doc_id_int_column=_id", *flags, out=location)
    assert sorted(mongo_auth.client.test.fish.distinct("_id")) == [0, 1, 2, 3, 4]
    assert account(tmp_path)["job_output_stats"]["result_doc_count"] == 5
    run("ededup,filter", "--filter_columns_to_drop=_id", source=location)
    assert hr.read_parquet(out).to_arrow()["n"].to_pylist() == [1, 2, 4]
    assert "s3cret" not in json.dumps([account(tmp_path), account(out)])
    assert (
        "chooses among files" in run("noop", "--data_max_files=1", source=location, status=2).stderr
    )
    mongo_auth.client.test.fish.drop()


@pytest.mark.unsanitized
@pytest.mark.parametrize("chain", ["noop", "ededup"])
def test_s3_config(cli, s3, s3_server, monkeypatch, chain):
    pq.write_table(
        pa.table(FILES["a.parquet"]), f"{s3.name}/in/a.parquet", filesystem=s3.filesystem
    )
    names = {
        "access_key": "AWS_ACCESS_KEY_ID",
        "secret_key": "AWS_SECRET_ACCESS_KEY",
        "url": "AWS_ENDPOINT_URL",
    }
    login = {key: os.environ[variable] for key, variable in names.items()}
    for variable in names.values():
        monkeypatch.delenv(variable)
    ends = {"input_folder": f"{s3.name}/in", "output_folder": f"{s3.name}/out/"}
    done = cli("run", chain, "--data_s3_config", ends | login)
    assert done.returncode == 0, done.stderr
    variables = {
        "S3_ACCESS_KEY": login["access_key"],
        "S3_SECRET_KEY": login["secret_key"],
        "S3_ENDPOINT": login["url"],
    }
    done = cli("run", chain, "--data_s3_config", ends, "--data_checkpointing", 1, env=variables)
    assert "1 file done earlier" in done.stderr
    assert pq.read_table(f"{s3.name}/out/a.parquet", filesystem=s3.filesystem)["n"][0].as_py() == 1
    text = s3.filesystem.open_input_stream(f"{s3.name}/out/metadata.json").read().decode()
    assert (
        json.loads(text)["job details"]["status"] == "success" and login["secret_key"] not in text
    )


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "length.so"
    example = ROOT / "examples/transforms/length.c"
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", f"-I{ROOT}/include"]
    subprocess.run(["cc", *flags, example, "-o", path], check=True)
    return path


def test_a_transform_from_a_shared_library(run, cli, library, source, out):
    run("length.so,filter", "--filter_criteria_list", "length > 8", cwd=library.parent)
    assert read_tree(out) == {"a.parquet": {"n": [3], "contents": ["One fish!"], "length": [9]}}
    assert account(out)["job_output_stats"]["texts measured"] == 5
    assert "--length_column" in cli("run", f"{library}:length", "--help").stdout
    assert "(length)" in run(f"{library}:width", status=2).stderr
    rows = hr.read_parquet(source).transform(f"{library}:length", column="contents")
    assert rows.to_arrow()["length"].to_pylist() == [8, 8, 9, 8, 8]


def test_a_c_program_runs_a_chain(command, source, out):
    subprocess.run([command.with_name("example_chain"), source, out], check=True)
    assert account(out)["job_output_stats"]["result_doc_count"] == 3


@pytest.mark.unsanitized
def test_a_chain_on_ray(ray_cluster, library, source, out):
    flags = [
        "--run_locally",
        "False",
        "--runtime_num_workers=2",
        "--runtime_worker_options",
        "{'num_cpus': 0.8}",
    ]
    arguments = ["run", f"ededup,{library}", "--data_local_config", config(source, out), *flags]
    environment = os.environ | {"RAY_ADDRESS": ray_cluster.address}
    subprocess.run([sys.executable, "-m", "headrace", *arguments], env=environment, check=True)
    assert [each["length"] for each in read_tree(out).values()] == [[8, 8], [8]]
    assert account(out)["job details"]["job type"] == "ray"


def test_transform_names_a_wrong_option(source):
    with pytest.raises(hr.UsageError, match='no option "column"; it takes doc_column'):
        hr.read_parquet(source).transform("ededup", column="contents").to_arrow()
