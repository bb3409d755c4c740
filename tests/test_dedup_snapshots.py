"""ededup against what earlier jobs have seen."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from interrupt import kill_after

FIRST_VERSION = Path(__file__).parent / "fixtures" / "snapshot-1"


def unseen(values, folder, **options):
    options = {"use_snapshot": True, "snapshot_directory": folder} | options
    return hr.from_arrow(pa.table({"contents": list(values)})).transform("ededup", **options)


def kept(ds):
    return "".join(ds.to_arrow()["contents"].to_pylist())


def content(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def seen(tmp_path):
    """A snapshot of the texts a, b and c."""
    return shutil.copytree(FIRST_VERSION, tmp_path / "seen")


def write_files(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, values in files.items():
        pq.write_table(pa.table({"contents": list(values)}), folder / f"{name}.parquet")
    return folder


def test_a_snapshot_grows_and_leaves_nothing_behind(seen):
    assert kept(unseen("AdDe", seen)) == "de"
    assert kept(unseen("abcdef", seen)) == "f"
    assert json.loads((seen / "_snapshot.json").read_text())["hashes"] == 6
    assert len(list(seen.iterdir())) == 2


def test_another_folder_gets_the_old_hashes_too(seen, tmp_path):
    before = content(seen)
    assert kept(unseen("cd", seen, snapshot_output=tmp_path / "new")) == "d"
    assert content(seen) == before
    assert kept(unseen("ade", tmp_path / "new")) == "e"


def test_a_snapshot_larger_than_the_budget(tmp_path):
    values = [str(number) for number in range(12_000)]
    first = unseen(values[:-3], tmp_path, use_snapshot=False)
    first.with_options(memory="200KB").to_arrow()
    assert kept(unseen(values[-9:], tmp_path).with_options(memory="200KB")) == "".join(values[-3:])
    assert kept(unseen(values, tmp_path)) == ""


def test_on_an_object_store(s3):
    folder, report = f"{s3.url}/seen", f"{s3.url}/removed.jsonl"
    assert kept(unseen("ab", folder, use_snapshot=False)) == "ab"
    assert kept(unseen("bc", folder, removed_ids=report, doc_id_column="contents")) == "c"
    assert kept(unseen("abcd", folder)) == "d"
    assert hr.read_json(report).take_all() == [{"id": "b", "duplicate_of": None}]


def test_a_chain_lends_the_keys_of_its_bucket(cli, s3_server):
    files, given = s3_server.filesystem(), s3_server.client_environment
    files.create_dir("lent")
    pq.write_table(pa.table({"contents": ["a", "a"]}), "lent/in/x.parquet", filesystem=files)
    config = {
        "input_folder": "lent/in",
        "output_folder": "lent/out",
        "access_key": given["AWS_ACCESS_KEY_ID"],
        "secret_key": given["AWS_SECRET_ACCESS_KEY"],
        "url": given["AWS_ENDPOINT_URL"],
    }
    done = cli("run", "ededup", "--data_s3_config", config)
    assert done.returncode == 0, done.stderr
    assert json.load(files.open_input_file("lent/out/snapshot/_snapshot.json"))["hashes"] == 1
    assert (
        config["secret_key"].encode() not in files.open_input_file("lent/out/metadata.json").read()
    )


def test_only_a_job_that_delivers_every_row_saves(seen, tmp_path):
    def fail(batch):
        raise KeyError("mine")

    before, ds = content(seen), unseen("cdef", seen)
    assert (ds.count(), len(ds.take(1)), len(list(ds.iter_rows()))) == (3, 1, 3)
    ds.limit(1).write_json(tmp_path / "one")
    with pytest.raises(KeyError):
        ds.map_batches(fail).write_json(tmp_path / "none")
    assert content(seen) == before


def test_a_write_that_failed_half_way_saves_once_it_is_resumed(seen, mongo, collection):
    ds = unseen("cde", seen)
    mongo.client.test.create_collection(collection.name, validator={"contents": "d"})
    with pytest.raises(hr.HeadraceError, match="resume finishes"):
        ds.write_mongo(mongo.uri, "test", collection.name)
    assert unseen("cde", seen).count() == 2
    mongo.client.test.command("collMod", collection.name, validator={})
    ds.write_mongo(mongo.uri, "test", collection.name, resume=True)
    assert sorted(row["contents"] for row in collection.find()) == ["d", "e"]
    assert unseen("cde", seen).count() == 0


def test_two_jobs_at_once_do_not_lose_hashes_unseen(seen):
    def meanwhile(batch):
        assert kept(unseen("x", seen)) == "x"
        return batch

    with pytest.raises(hr.HeadraceError, match="another job"):
        unseen("y", seen).map_batches(meanwhile).to_arrow()
    assert kept(unseen("axy", seen)) == "y"


def part_of(folder):
    return next(folder.glob("_hashes-*/[0-9a-f]*"))


def pickled(folder):
    (folder / "_snapshot.json").rename(folder / "hash_collector_1")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: part_of(folder).write_bytes(bytes(120)), "is damaged"),
        (lambda folder: part_of(folder).unlink(), "0 of its 3 hashes"),
        (lambda folder: (folder / "_snapshot.json").write_text("{"), "is damaged"),
        (lambda folder: (folder / "_snapshot.json").write_text('{"version": 2}'), "upgrade"),
        (shutil.rmtree, "leave out use_snapshot"),
        (pickled, "a Python pickle"),
    ],
)
def test_a_snapshot_that_cannot_be_trusted_is_refused(seen, tmp_path, damage, message):
    damage(seen)
    with pytest.raises(hr.HeadraceError, match=f"the snapshot in {seen}: .*{message}"):
        kept(unseen("a", seen, snapshot_output=tmp_path / "new"))
    assert not (tmp_path / "new").exists()


def run(cli, source, target, *flags):
    done = cli("run", "ededup", "--input", source, "--output", target, *flags)
    assert done.returncode == 0, done.stderr
    return kept(hr.read_parquet(target))


def test_a_folder_gets_a_snapshot_that_no_reader_takes_for_data(cli, tmp_path):
    first, second = write_files(tmp_path / "1", x="ab"), write_files(tmp_path / "2", y="bc")
    assert run(cli, first, tmp_path / "out") == "ab"
    flags = ["--ededup_use_snapshot=True", "--mode=overwrite"]
    assert run(cli, second, tmp_path / "out", *flags) == "abc"
    assert pq.read_table(tmp_path / "out", ignore_prefixes=["_", "metadata"]).num_rows == 3


@pytest.mark.parametrize("again", ["--data_checkpointing=true", "--mode=overwrite"])
def test_a_rerun_does_not_empty_its_own_output(cli, seen, tmp_path, again):
    source = write_files(tmp_path / "in", x="ade", y="ef")
    flags = ["--ededup_use_snapshot=true", again]
    flags += [f"--ededup_snapshot_directory={seen}", f"--ededup_snapshot_output={seen}"]
    for _ in range(2):
        assert run(cli, source, tmp_path / "out", *flags) == "def"
    write_files(source, z="bfg")
    assert run(cli, source, tmp_path / "out", *flags) == "defg"
    assert run(cli, write_files(tmp_path / "next", x="adgh"), tmp_path / "other", *flags) == "h"


def test_a_killed_run_is_not_held_against_the_next(command, cli, seen, journals, tmp_path):
    files = {f"f{number}": [f"{number} {row};" for row in range(50)] for number in range(4)}
    source, target = write_files(tmp_path / "in", **files), tmp_path / "out"
    flags = ["--ededup_use_snapshot=true", "--data_checkpointing=true"]
    flags += [f"--ededup_snapshot_directory={seen}", f"--ededup_snapshot_output={seen}"]
    job = ["run", "ededup", "--input", source, "--output", target, *flags]
    kill_after(command, job, journals, 1, kind="file", rate=1000)
    assert len(list(seen.glob("_hashes-*"))) == 2
    assert run(cli, source, target, *flags) == "".join(map("".join, files.values()))
    assert len(list(seen.glob("_hashes-*"))) == 1


def test_a_failed_file_leaves_the_snapshot_alone(cli, seen, tmp_path):
    source, before = write_files(tmp_path / "in", y="de"), content(seen)
    (source / "x.parquet").write_text("no Parquet")
    flags = [f"--ededup_snapshot_output={seen}", "--ededup_use_snapshot=true"]
    done = cli("run", "ededup", "--input", source, "--output", tmp_path / "out", *flags)
    assert done.returncode == 1
    assert (kept(hr.read_parquet(tmp_path / "out")), content(seen)) == ("de", before)


def test_data_prep_kits_incremental_sample(shared_data, tmp_path):
    folder = shared_data / "data-prep-kit" / "ededup"
    ds = hr.read_parquet(folder / "input")
    ds.transform("ededup", snapshot_directory=tmp_path).to_arrow()
    table = ds.transform("ededup", snapshot_directory=tmp_path, use_snapshot=True).to_arrow()
    expected = pq.read_table(folder / "incremental")
    assert (table.column_names, len(table)) == (expected.column_names, len(expected))
