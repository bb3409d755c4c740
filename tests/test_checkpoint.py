"""A mirrored job with `resume` does what its target lacks, and nothing else."""

import json
import os
import shutil
import subprocess
import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import headrace as hr
from mirror_support import failing, ids, mirror, names, put, resize, tables

NUMBER = {"type": "doc_id", "doc_column": "text", "int_column": "id"}
DEDUP = {"type": "ededup", "doc_column": "text", "doc_id_column": "id"}
FILES = {"a.parquet": [1, 2], "b.parquet": [3, 4, 5], "c.parquet": [6, 7], "d.parquet": [8]}


@pytest.fixture
def origin(tmp_path):
    for name, rows in FILES.items():
        put(tmp_path / "in", name, rows)
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def redone(origin, out, *steps, **options):
    """How many inputs a resume works on."""
    return mirror(origin, out, *steps, resume=True, **options).get("source_files", 0)


def undisturbed(origin, *steps):
    target = origin.parent / f"undisturbed-{time.monotonic_ns()}"
    mirror(origin, target, *steps)
    return tables(target)


def put_texts(folder, name, texts):
    folder.mkdir(exist_ok=True)
    pq.write_table(pa.table({"text": list(texts)}), folder / f"{name}.parquet")


@pytest.mark.parametrize(
    "steps", [[], [{"type": "filter", "where": "n > 5"}], [resize(1)], [resize(3)]]
)
@pytest.mark.parametrize("first_resumes", [False, True])
def test_finished_files_are_skipped_with_any_number_of_outputs(origin, out, steps, first_resumes):
    mirror(origin, out, *steps, resume=first_resumes)
    before = {name: (out / name).stat().st_ino for name in names(out)}
    for _ in range(2):
        assert mirror(origin, out, *steps, resume=True)["files_skipped"] == len(FILES)
    assert {name: (out / name).stat().st_ino for name in names(out)} == before
    assert mirror(origin, out, *steps)["source_files"] == len(FILES)


def test_new_changed_and_removed_inputs(origin, out):
    step = {"type": "filter", "where": "n > 0"}
    assert redone(origin, out, step) == 4
    put(origin, "e.parquet", [9])
    put(origin, "a.parquet", [10, 20])
    put(origin, "b.parquet", [0])
    (origin / "d.parquet").unlink()
    assert redone(origin, out, step) == 3
    kept = {"c.parquet": [6, 7], "d.parquet": [8]}
    assert ids(out) == {"a.parquet": [10, 20], "e.parquet": [9]} | kept


def test_deleted_and_torn_outputs_are_written_again(origin, out):
    redone(origin, out)
    (out / "a.parquet").unlink()
    os.truncate(out / "b.parquet", 100)
    (out / "c.parquet").write_bytes(bytes((out / "c.parquet").stat().st_size))
    os.utime(out / "c.parquet", (0, 0))
    assert redone(origin, out) == 3
    assert ids(out) == FILES


def test_changed_options_are_refused_until_all_is_done_anew(origin, out):
    redone(origin, out, resize(1))
    with pytest.raises(ValueError, match="options have changed"):
        redone(origin, out, resize(8))
    assert redone(origin, out, resize(1), threads=1, memory="64MB") == 0
    mirror(origin, out, resize(8))
    assert ids(out) == {"d.parquet": [1, 2, 3, 4, 5, 6, 7, 8]}
    assert redone(origin, out, resize(8)) == 0
    shutil.rmtree(out)
    assert redone(origin, out, resize(2)) == 4


@pytest.mark.parametrize("limit", ["max_files", "sample_files"])
def test_a_limit_on_files_goes_on_run_by_run(origin, out, limit):
    assert [redone(origin, out, source={limit: 3}) for _ in range(3)] == [3, 1, 0]
    assert ids(out) == FILES


def test_rows_that_were_flushed_move_on_with_later_files(origin, out):
    for done in range(1, 5):
        redone(origin, out, resize(3), source={"max_files": 1})
        rows = [n for rows in ids(out).values() for n in rows]
        assert rows == [n for rows in list(FILES.values())[:done] for n in rows]
    assert tables(out) == undisturbed(origin, resize(3))


def test_a_new_input_does_not_take_the_name_of_an_output(origin, out):
    redone(origin, out, source={"max_files": 1})
    (origin / "a.parquet").rename(origin / "a.pq")
    redone(origin, out)
    put(origin, "a.parquet", [9])
    redone(origin, out)
    assert sorted(ids(out).values()) == [*FILES.values(), [9]]


def test_a_failed_file_is_tried_again(origin, out, tmp_path):
    (origin / "b.parquet").write_bytes(b"torn")
    failing(origin, out, tmp_path / "summary", resume=True)
    put(origin, "b.parquet", FILES["b.parquet"])
    assert redone(origin, out) == 1
    assert ids(out) == FILES


def test_held_rows_are_restored_from_the_journal(origin, out, tmp_path):
    (out / "b.parquet").mkdir(parents=True)
    failing(origin, out, tmp_path / "summary", resize(3), resume=True)
    (out / "b.parquet").rmdir()
    assert redone(origin, out, resize(3)) == 3
    assert tables(out) == undisturbed(origin, resize(3))


def test_ids_and_duplicates_follow_the_input(tmp_path, out):
    origin = tmp_path / "texts"
    for name, texts in {"a": "xy", "b": "yz", "c": "zw"}.items():
        put_texts(origin, name, texts)
    redone(origin, out, NUMBER, DEDUP)
    put_texts(origin, "d", "wv")
    assert redone(origin, out, NUMBER, DEDUP) == 1
    assert tables(out)["d.parquet"].to_pylist() == [{"text": "v", "id": 7}]
    put_texts(origin, "b", "yq")
    assert redone(origin, out, NUMBER, DEDUP) == 2
    assert tables(out) == undisturbed(origin, NUMBER, DEDUP)
    (origin / "a.parquet").unlink()
    with pytest.raises(ValueError, match=r"a\.parquet of the checkpoint is gone"):
        redone(origin, out, NUMBER, DEDUP)
    (out / "a.parquet").unlink()
    assert redone(origin, out, NUMBER, DEDUP) == 3
    assert tables(out) == undisturbed(origin, NUMBER, DEDUP)


@pytest.mark.unsanitized
def test_state_survives_a_kill_and_its_staging_is_removed(tmp_path, out):
    origin = tmp_path / "texts"
    for index in range(30):
        put_texts(origin, f"{index:02}", [f"t{index // 2}", f"u{index}", f"v{index}"])
    steps = [NUMBER, DEDUP, resize(4), {"type": "noop", "sleep_sec": 0.03}]
    program = f"from mirror_support import *; mirror('{origin}', '{out}', *{steps}, resume=True)"
    with subprocess.Popen([sys.executable, "-c", program]) as child:
        while child.poll() is None and len(list(out.glob("*.parquet"))) < 5:
            time.sleep(0.005)
        child.kill()
    assert list(out.glob(".headrace-*"))
    assert 0 < redone(origin, out, *steps, threads=8) < 30
    assert tables(out) == undisturbed(origin, *steps[:3])
    assert sorted(os.listdir(out)) == list(tables(out))


def test_on_s3_with_keys_of_its_own(s3, origin, out, tmp_path, journals, monkeypatch):
    store = {
        "access_key": os.environ["AWS_ACCESS_KEY_ID"],
        "secret_key": os.environ["AWS_SECRET_ACCESS_KEY"],
        "endpoint": os.environ["AWS_ENDPOINT_URL"],
    }
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another")
    put(origin, "deep/big.parquet", range(3000), row_group_size=500)
    (origin / "torn.parquet").write_bytes(b"torn")
    for name in names(origin):
        with s3.filesystem.open_output_stream(f"{s3.name}/in/{name}") as stream:
            stream.write((origin / name).read_bytes())
    places = f"{s3.url}/in", f"{s3.url}/in/out"
    options = {"source": store, "sink": store, "splits": 3}
    message, _ = failing(*places, tmp_path / "summary", resume=True, **options)
    assert "torn.parquet" in message
    s3.filesystem.delete_file(f"{s3.name}/in/torn.parquet")
    s3.filesystem.delete_file(f"{s3.name}/in/out/a.parquet")
    assert [redone(*places, **options) for _ in range(2)] == [1, 0]

    out.mkdir()
    fs.copy_files(f"{s3.name}/in/out", str(out), source_filesystem=s3.filesystem)
    assert ids(out) == FILES | {"deep/big.parquet": list(range(3000))}
    assert not any(store["secret_key"] in path.read_text() for path in journals.iterdir())
    with pytest.raises(hr.HeadraceError, match="access is denied") as caught:
        mirror(*places, source=store | {"secret_key": "wr/ong@"})
    assert "ong" not in str(caught.value)


@pytest.mark.unsanitized
def test_on_the_ray_runner(ray_cluster, origin, out, tmp_path):
    put(origin, "big.parquet", range(3000), row_group_size=500)
    (origin / "b.parquet").write_bytes(b"torn")
    summary = tmp_path / "summary"
    with hr.runner("ray"):
        failing(origin, out, summary, {"type": "noop"}, resume=True, splits=3)
        assert json.loads(summary.read_text())["result_files"] == 4
        put(origin, "b.parquet", FILES["b.parquet"])
        assert redone(origin, out, {"type": "noop"}, splits=3) == 1
    assert ids(out) == FILES | {"big.parquet": list(range(3000))}
