"""doc_id, ededup and fdedup beside Data Prep Kit's own."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from data_prep_kit import peer
from near_duplicates import planted, quality

# Data Prep Kit hashes a null as "null" in doc_id and as "None" in ededup, and fails in fdedup.
CASES = {
    "doc_id": {"doc_id_hash_column": "document_id", "doc_id_int_column": "n", "doc_id_start_id": 3},
    "ededup": {},
    "fdedup": {"operation_mode": "annotate", "word_shingle_size": 100},
}
PIECES = [*"aA .,\n\t-7٣ÉéİßẞΩ中。«\u0301\u00a0", "2.5", "", "word"]


def write(folder, table, files):
    folder.mkdir()
    size = len(table) // files
    for number in range(files):
        pq.write_table(table.slice(number * size, size), folder / f"{number}.parquet")
    return folder


def read(folder):
    return pa.concat_tables(map(pq.read_table, sorted(folder.glob("*.parquet"))))


@pytest.fixture(scope="module")
def pairs():
    return planted(2000, 1000, 0, (50, 150))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, pairs):
    folder, rng = tmp_path_factory.mktemp("dedup"), random.Random(0)
    texts = ["".join(rng.choices(PIECES, k=rng.randrange(6))) for _ in range(900)]
    ids = rng.sample(range(900), 900)
    table = pa.table({"contents": texts, "document_id": map(str, ids), "int_id_column": ids})
    source = write(folder / "in", table, 3)
    peer.run(
        *(peer.case(name, source, folder / name, **flags) for name, flags in CASES.items()),
        peer.case(
            "fdedup",
            write(folder / "pairs", pairs, 1),
            folder / "near",
            operation_mode="filter_duplicates",
        ),
    )
    return folder


def ours(cli, name, source, target, flags):
    flags = (f"--{flag}={value}" for flag, value in flags.items())
    done = cli("run", name, "--input", source, "--output", target, *flags)
    assert done.returncode == 0, done.stderr
    return read(target)


@pytest.mark.parametrize("name", CASES)
def test_the_same_rows(cli, folder, tmp_path, name):
    table = ours(cli, name, folder / "in", tmp_path, CASES[name])
    theirs = read(folder / name / ("annotated" if name == "fdedup" else ""))
    assert table.column_names == theirs.column_names
    assert table.to_pylist() == theirs.to_pylist()


def test_the_same_statistics(cli, folder, tmp_path):
    ours(cli, "ededup", folder / "in", tmp_path, {})
    own, theirs = (
        json.loads((path / "metadata.json").read_text())["job_output_stats"]
        for path in (tmp_path, folder / "ededup")
    )
    for key in ["source_documents", "result_documents", "number of hashes", "de duplication %"]:
        assert own[key] == pytest.approx(theirs[key])
    assert own["removed_documents"] == len(theirs["removed_documents"])


def test_recall_and_precision_are_at_least_its_own(cli, folder, pairs, tmp_path):
    own, theirs = (
        quality(pairs, table["int_id_column"].to_pylist())
        for table in (
            ours(cli, "fdedup", folder / "pairs", tmp_path, {}),
            read(folder / "near" / "cleaned"),
        )
    )
    assert own.recall >= theirs.recall
    assert own.precision >= theirs.precision
