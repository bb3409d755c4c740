"""Data Prep Kit's own classes, unchanged, as steps of ours."""

import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from data_prep_kit import peer
from user_transforms import read_files, write_files

FILES = {"a.parquet": range(5), "b.parquet": range(5, 9), "sub/c.parquet": range(9, 13)}
# Its packages come last, so that pyarrow stays the one that Headrace was built for.
MAIN = "import runpy, sys; sys.path.append(sys.argv.pop(1))\n"
MAIN += "runpy.run_module('headrace', None, '__main__')"


@pytest.fixture
def run(tmp_path):
    """Returns the job's metadata."""
    (packages,) = peer.python().parents[1].glob("lib/*/site-packages")

    def command(spec, *flags):
        folders = {"input_folder": str(tmp_path / "in"), "output_folder": str(tmp_path / "ours")}
        arguments = ["run", spec, "--data_local_config", repr(folders), *flags]
        subprocess.run([sys.executable, "-c", MAIN, packages, *arguments], check=True)
        return json.loads((tmp_path / "ours" / "metadata.json").read_text())

    return command


def test_noop(run, tmp_path):
    source = write_files(tmp_path / "in", FILES)
    spec = "data_processing.test_support.transform.noop_transform:NOOPTransform"
    metadata = run(spec, "--noop_sleep_sec", "0", "--noop_pwd", "hunter2")
    assert read_files(tmp_path / "ours") == read_files(source)
    assert {"nfiles": 3, "nrows": 13}.items() <= metadata["job_output_stats"].items()
    assert metadata["job_input_params"]["sleep_sec"] == 0
    assert "hunter2" not in json.dumps(metadata)


def test_resize_holds_rows_within_a_folder(run, tmp_path):
    write_files(tmp_path / "in", FILES)
    spec = "dpk_resize.runtime:ResizePythonTransformConfiguration"
    run(spec, "--resize_max_rows_per_table", "2", "--data_checkpointing", "true")
    tables = [[0, 1], [2, 3], [4, 5], [6, 7], [8], [9, 10], [11, 12]]
    assert list(read_files(tmp_path / "ours").values()) == tables


def test_ededup_shares_its_hashes_through_its_runtime(run, tmp_path):
    (tmp_path / "in").mkdir()
    for name, texts in {"a": ["x", "y", "x"], "b": ["y", "z"]}.items():
        table = pa.table({"contents": texts, "document_id": [name + t for t in texts]})
        pq.write_table(table, tmp_path / "in" / f"{name}.parquet")
    metadata = run("dpk_ededup.runtime:EdedupPythonTransformRuntimeConfiguration")
    assert read_files(tmp_path / "ours", "contents") == {
        "a.parquet": ["x", "y"],
        "b.parquet": ["z"],
    }
    assert metadata["job_output_stats"]["number of hashes"] == 3
