"""Deduplication and Python transforms as Ray's tasks and actors."""

import json
import os
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
import user_transforms as user
from headrace._command import run_command
from headrace._ray_runner import RayRunner
from user_transforms import read_files, write_files

pytestmark = [pytest.mark.unsanitized, pytest.mark.usefixtures("ray_cluster")]

FILES = {"a.parquet": [1, 2, 2], "b.parquet": [3], "sub/c.parquet": [4, 5, 1]}


@pytest.fixture
def corpus(tmp_path):
    """Each file repeats texts of the others, exactly and nearly."""
    chance = random.Random(1)
    words = ["".join(chance.choices("abcdefgh", k=5)) for _ in range(500)]
    texts = [" ".join(chance.choices(words, k=80)) for _ in range(60)]
    (tmp_path / "in").mkdir()
    for file in range(3):
        rows = [chance.choice(texts) + chance.choice(["", " more"]) for _ in range(50)]
        pq.write_table(pa.table({"contents": rows}), tmp_path / "in" / f"{file}.parquet")
    return tmp_path / "in"


def test_a_mirrored_deduplication_gives_the_rows_of_threads(corpus, tmp_path, monkeypatch):
    import ray

    places = []
    submit = RayRunner.submit

    def watched(runner, index, task, leaves):
        if leaves == 0:
            parcels = [left[index] for left in runner._parcels.values()]
            places.extend(ray.experimental.get_object_locations(parcels).values())
        submit(runner, index, task, leaves)

    monkeypatch.setattr(RayRunner, "submit", watched)
    monkeypatch.chdir(tmp_path)
    chain = ["headrace", "run", "doc_id,ededup,fdedup", "--input", "in"]
    chain += ["--doc_id_hash_column", "document_id", "--doc_id_int_column", "int_id_column"]
    assert run_command([*chain, "--output", "threads"]) == 0
    assert run_command([*chain, "--output", "ray", "--run_locally", "false"]) == 0

    kept = read_files(tmp_path / "threads", "int_id_column")
    assert 40 < sum(map(len, kept.values())) <= 60
    assert read_files(tmp_path / "ray", "int_id_column") == kept
    assert os.listdir(tmp_path / "ray" / "snapshot")
    # What Ray sends to the driver is in no node's store.
    assert len(places) > 6
    assert all(place["node_ids"] for place in places)


def test_actors_deduplicate_a_data_set_as_threads_do(corpus):
    rows = hr.read_parquet(corpus).transform("doc_id", hash_column="document_id", int_column="n")
    rows = rows.transform("ededup").transform("fdedup", document_id_column="n")
    expected = rows.to_arrow()
    with hr.runner("ray"):
        table = rows.transform(user.Plain).to_arrow()
    assert table.select(expected.column_names) == expected
    assert os.getpid() not in table["pid"].to_pylist()


def test_a_runtime_shares_state_through_its_actors(tmp_path):
    source, out = write_files(tmp_path / "in", FILES), tmp_path / "out"
    flags = ["--runtime_num_workers", "2", "--runtime_worker_options", "{'num_cpus': 0.5}"]
    launcher = hr.TransformLauncher(user.UnseenOnRay())
    assert launcher.launch(["--input", str(source), "--output", str(out), *flags]) == 0
    assert sorted(n for numbers in read_files(out).values() for n in numbers) == [1, 2, 3, 4, 5]
    stats = json.loads((out / "metadata.json").read_text())["job_output_stats"]
    assert (stats["distinct"], stats["looked_at"]) == (5, 7)


@pytest.mark.parametrize(
    ("how", "done"), [("raise", ["a.parquet", "sub/c.parquet"]), ("unrecoverable", ["a.parquet"])]
)
def test_an_exception_fails_its_file_or_the_job(tmp_path, capfd, how, done):
    source, out = write_files(tmp_path / "in", FILES), tmp_path / "out"
    flags = ["--runner", "ray", "--runtime_num_workers", "1", "--faulty_config", repr({"how": how})]
    launcher = hr.TransformLauncher(user.Faulty)
    assert launcher.launch(["--input", str(source), "--output", str(out), *flags]) == 1
    assert list(read_files(out)) == done
    assert "b.parquet: Faulty raised" in capfd.readouterr().err
    assert json.loads((out / "metadata.json").read_text())["job details"]["status"] == "failure"
