"""The embedded store's log, its upkeep and its command."""

import json
import shutil
from pathlib import Path

import pytest

from store_support import DOCS, GRAPH, WORDS, Store, docs, lines, succeeded

FIXTURE = Path(__file__).parent / "fixtures" / "feature-store-1"
BUMPED = [DOCS | {"fields": [{"key": "text", "code_version": "2"}]}, WORDS]


@pytest.fixture
def store(cli, tmp_path):
    return Store(cli, tmp_path / "a store")


@pytest.fixture
def released(cli, tmp_path):
    """A copy of the store that format 1's first version wrote."""
    return Store(cli, shutil.copytree(FIXTURE, tmp_path / "released"))


def segments(store):
    return sorted(store.place.glob("segments/*/*.parquet"))


def failure(done, status=1):
    assert (done.returncode, done.stderr.count("\n")) == (status, 1), done.stderr
    return done.stderr


def counts(store, **options):
    names = "rows", "new", "stale", "orphaned"
    features = store.ask("status", **options)["features"]
    return {feature["key"]: tuple(feature[name] for name in names) for feature in features}


def test_a_write_of_many_tasks_is_one_commit_whose_last_row_wins(store, tmp_path):
    source = tmp_path / "in.jsonl"
    source.write_text(lines(docs(range(900)) + docs([0], "last")))
    succeeded(store.cli("copy", source, store.url(), "--graph", json.dumps(GRAPH), "--splits", 4))
    (commit,) = store.ask("history")
    assert (commit["feature"], commit["rows"], commit["segments"]) == ("docs", 901, 4)
    assert store.texts() == dict.fromkeys(range(900), "a") | {0: "last"}


def test_a_bad_row_fails_the_whole_write_unless_it_may_be_rejected(store, tmp_path):
    rows = [*docs([1]), {"id": 2, "text": "no provenance"}, *docs([3])]
    assert "row 2" in failure(store.try_write(rows))
    assert not list(store.place.glob("segments/*")) and store.ask("history") == []
    store.write(rows, rejects=str(tmp_path / "bad.jsonl"))
    assert store.texts() == {1: "a", 3: "a"}
    assert "no provenance" in (tmp_path / "bad.jsonl").read_text()


def test_the_released_store_opens_whole(released):
    stored = [(n, "a") for n in range(1, 5)] + [(1, f"edit {n}") for n in range(14)]
    stored += [(2, None), (5, "late")]
    assert released.log() == stored
    assert released.log(commit=5) == stored[:7]
    assert released.texts() == {1: "edit 13", 3: "a", 4: "a", 5: "late"}
    assert counts(released) == {"docs": (4, None, None, None), "text/words": (4, 1, 1, 1)}
    operations = [commit["operation"] for commit in released.ask("history")]
    assert operations == ["write"] * 16 + ["delete", "compact", "clean", "write"]
    shutil.rmtree(released.place / "_checkpoints")
    assert released.log() == stored
    released.write(docs([6]), graph=None)
    assert released.log() == [*stored, (6, "a")]


def test_the_command_prints_tables(released):
    status = succeeded(released.cli("features", "status", released.place)).splitlines()
    assert [row.split()[:1] + row.split()[2:] for row in status] == [
        ["feature", "rows", "new", "stale", "orphaned", "depends", "on"],
        ["docs", "4", "-", "-", "-"],
        ["text/words", "4", "1", "1", "1", "docs"],
    ]
    history = succeeded(released.cli("features", "history", released.url("text/words")))
    assert [row.split()[2:4] for row in history.splitlines()[1:]] == [["write", "text/words"]]
    assert "--retain-hours" in succeeded(released.cli("features", "--help"))
    assert "status|history|compact" in failure(released.cli("features", "drop", released.place), 2)
    assert "no feature store" in failure(released.cli("features", "status", released.place / "x"))


def test_status_follows_new_definitions_and_survives_one_that_no_longer_fits(released):
    bumped = [WORDS | {"fields": [{"key": "count", "code_version": "2"}]}]
    assert counts(released, graph=bumped)["text/words"] == (0, 4, 0, 0)
    needs_gone = [{"key": "count", "deps": [{"feature": "docs", "fields": ["gone"]}]}]
    root, child = released.ask("status", graph=[WORDS | {"fields": needs_gone}])["features"]
    assert root["rows"] == 4 and "gone" in child["error"]


def test_compaction_keeps_order_versions_types_and_every_earlier_state(store):
    store.write(docs([1, 2]))
    store.write([{"id": 2}], mode="delete")
    store.write(docs([1], "b"), graph=BUMPED)
    store.write(docs([1], "c"))
    store.write(docs([3], "d"))
    store.write([docs([4])[0] | {"text": 5}])
    before = [(store.log(commit=n), store.texts(commit=n)) for n in range(1, 7)]
    assert [texts for _, texts in before[1:4]] == [{1: "a"}, {1: "b"}, {1: "c"}]
    report = store.ask("compact")
    assert report == {"commit": 7, "segments_merged": 4, "segments_written": 2, "files_removed": 0}
    assert len(segments(store)) == 8
    (store.place / "segments" / "notes.txt").write_text("not ours")
    assert store.ask("compact", retain_hours=0)["files_removed"] == 4
    assert len(segments(store)) == 4 and (store.place / "segments" / "notes.txt").exists()
    assert [(store.log(commit=n), store.texts(commit=n)) for n in range(1, 7)] == before
    assert store.ask("compact", retain_hours=0)["commit"] == 8
    assert "the last is 8" in failure(store.try_read(commit=9), 2)


def test_opening_reads_a_checkpoint_and_not_the_commits_before_it(released):
    expected = released.texts()
    (released.place / "_log" / "000000000003.json").write_text("{")
    assert released.texts() == expected
    (released.place / "_checkpoints" / "000000000016.json").write_text("{")
    assert "000000000003.json is damaged" in failure(released.try_read())


def test_a_lost_commit_is_not_taken_for_the_end_of_the_log(released):
    (released.place / "_log" / "000000000018.json").unlink()
    assert "000000000018.json is missing" in failure(released.try_read())
    assert "000000000018.json is missing" in failure(released.try_write(docs([9])))


def test_a_later_format_is_refused(released):
    (released.place / "_store.json").write_text('{"format": 2}')
    assert "upgrade" in failure(released.try_read())


def test_the_hash_and_the_ids_are_fixed_by_the_first_write(store):
    store.write(docs([1]), hash_algorithm="md5", hash_length=8)
    store.write(docs([2]))
    assert {len(row["metaxy_provenance"]) for row in store.read()} == {8}
    assert "md5 cut to 8" in failure(store.try_write(docs([3]), hash_algorithm="xxhash64"), 2)
    assert "md5 cut to 8" in failure(store.try_read(hash_length=16), 2)
    other_ids = [DOCS | {"id_columns": ["text"]}]
    assert "id_columns" in failure(store.try_write(docs([3]), graph=other_ids), 2)


def test_a_pipeline_needs_only_the_command(store, tmp_path):
    source = tmp_path / "docs.jsonl"

    def refresh(texts):
        source.write_text(lines({"id": n, "text": text} for n, text in texts.items()))
        ends = "copy", store.url(), store.url(), f"--source-samples={source}"
        graphs = [f"--{end}-graph={json.dumps(GRAPH)}" for end in ("source", "target")]
        succeeded(store.cli(*ends, *graphs, "--source-incremental", "--hash-columns=text"))
        succeeded(store.cli(*ends, "--statuses=orphaned", "--mode=delete"))
        return [(commit["operation"], commit["rows"]) for commit in store.ask("history")]

    assert refresh({1: "a", 2: "b", 3: "c"}) == [("write", 3)]
    assert refresh({1: "a", 2: "B"}) == [("write", 3), ("write", 1), ("delete", 1)]
    assert store.texts() == {1: "a", 2: "B"}


def test_a_commit_that_is_repeated_recognises_itself(store, tmp_path):
    """The second target fails after the first commit, whose record is then lost, as in a crash."""
    source, blocked = tmp_path / "in.jsonl", tmp_path / "blocked"
    source.write_text(lines(docs([1])))
    store.write(docs([0]))
    other = Store(store.cli, blocked)
    other.write(docs([0]))
    (blocked / "_log" / "000000000002.json").symlink_to("nowhere")
    arguments = (
        "copy",
        source,
        store.url(),
        other.url(),
        "--resume",
        "--journal-dir",
        tmp_path / "j",
    )
    assert "cannot be read" in failure(store.cli(*arguments))
    (journal,) = (tmp_path / "j").iterdir()
    records = journal.read_text().splitlines(keepends=True)
    kept = [record for record in records if not record.startswith("committed")]
    assert len(kept) == len(records) - 1
    journal.write_text("".join(kept))
    (blocked / "_log" / "000000000002.json").unlink()
    store.ask("compact", retain_hours=0)
    succeeded(store.cli(*arguments))
    assert store.log() == other.log() == [(0, "a"), (1, "a")]


def test_a_store_without_exclusive_creation_is_refused(cli):
    assert "on a disk or on S3" in failure(cli("features", "status", "hdfs://127.0.0.1:9/store"), 2)
