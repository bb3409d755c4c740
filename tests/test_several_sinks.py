"""One read that feeds several sinks."""

import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from values import location, write_lines

ROWS = [{"n": n, "text": f"row {n}"} for n in range(500)]


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def source(tmp_path):
    return write_lines(tmp_path / "in.jsonl", ROWS)


class Witness(hr.Datasink):
    """Notes what a folder shows when its turn to commit comes."""

    staged = widens = True

    def __init__(self, folder, error=None):
        self.folder, self.error = folder, error

    def identify(self):
        return str(self.folder)

    def write(self, batches, task):
        return sum(map(len, batches))

    def commit(self, state, receipts, schema):
        self.rows = sum(receipts)
        self.saw = sorted(name for name in os.listdir(self.folder) if name[0] not in "._")
        if self.error:
            raise self.error


def test_one_read_and_commits_in_order(tmp_path):
    class Once(hr.Datasource):
        blocks = iter([pa.Table.from_pylist(ROWS)])

        def read(self, split):
            return self.blocks

    before, between = Witness(tmp_path), Witness(tmp_path)
    parquet, lines = tmp_path / "a.parquet", tmp_path / "b.jsonl"
    rows = hr.read_datasource(Once(), schema="n: int64, text: string")
    summary = rows.write(before, hr.parquet_sink(parquet), between, hr.json_sink(lines))
    assert (before.saw, between.saw) == ([], ["a.parquet"])
    assert summary.rows_read == summary.rows_written == before.rows == between.rows == len(ROWS)
    assert pq.read_table(parquet).to_pylist() == read_lines(lines) == ROWS


def test_a_failed_commit_keeps_the_sinks_before_it_and_aborts_the_rest(source, tmp_path):
    sinks = (
        hr.parquet_sink(tmp_path / "a"),
        Witness(tmp_path, KeyError()),
        hr.json_sink(tmp_path / "b"),
    )
    with pytest.raises(KeyError):
        hr.read_json(source).write(*sinks)
    assert pq.read_table(tmp_path / "a").to_pylist() == ROWS
    assert not (tmp_path / "b").exists()


def test_a_resume_completes_the_sinks_after_a_failed_commit(source, tmp_path):
    flaky = Witness(tmp_path, KeyError())
    sinks = hr.parquet_sink(tmp_path / "a"), flaky, hr.parquet_sink(tmp_path / "b")
    with pytest.raises(KeyError):
        hr.read_json(source).write(*sinks, resume=True)
    assert pq.read_table(tmp_path / "a").to_pylist() == ROWS
    flaky.error = flaky.write = flaky.rows = None  # its receipts must come from the journal
    hr.read_json(source).write(*sinks, resume=True)
    assert flaky.rows == len(ROWS)
    assert [pq.read_table(tmp_path / name).to_pylist() for name in "ab"] == [ROWS, ROWS]


class Halting(hr.Datasource):
    def __init__(self, version="one", fails_at=None):
        self.version, self.fails_at, self.done = version, fails_at, []

    def plan(self, parallelism):
        return range(4)

    def read(self, split):
        if split == self.fails_at:
            raise KeyError(split)
        self.done.append(split)
        yield pa.table({"n": [split]})

    def identify(self):
        return self.version


def test_a_resume_needs_the_same_source_and_the_same_target(tmp_path):
    def write(source, folder=tmp_path):
        hr.read_datasource(source).write(sink := Witness(folder), concurrency=1, resume=True)
        return source.done, sink.rows

    with pytest.raises(KeyError):
        write(Halting(fails_at=2))
    with pytest.raises(hr.UsageError, match="changed"):
        write(Halting("two"))
    with pytest.raises(hr.UsageError, match="`identify`"):
        write(Halting(None))
    assert write(Halting(), tmp_path.parent) == ([0, 1, 2, 3], 4)
    assert write(Halting()) == ([2, 3], 4)


def test_mongodb_beside_a_file(source, mongo, collection, tmp_path):
    target = location(mongo, collection)
    upsert = hr.mongo_sink(target, mode="upsert", key="n", create_index=True)
    for _ in range(2):
        hr.read_json(source).write(upsert, hr.parquet_sink(tmp_path / "a"))
    assert list(collection.find({}, {"_id": 0}).sort("n")) == ROWS
    assert pq.read_table(tmp_path / "a").num_rows == 2 * len(ROWS)
    with pytest.raises(hr.UsageError, match="share one key"):
        hr.read_json(source).write(upsert, hr.mongo_sink(target))


def test_an_option_skips_a_target_that_lacks_it(cli, source, mongo, collection, tmp_path):
    targets = tmp_path / "a", location(mongo, collection)
    done = cli("copy", source, *targets, "--format=json", "--omit-nulls")
    assert done.returncode == 0, done.stderr
    assert [read_lines(part) for part in targets[0].glob("*.json*")] == [ROWS]
    assert collection.count_documents({}) == len(ROWS)


def test_the_command_reads_once(cli, mongo, collection, tmp_path):
    collection.insert_many({"_id": n} for n in range(500))
    targets = tmp_path / "a.parquet", tmp_path / "b.jsonl"
    summary = tmp_path / "summary"
    done = cli("copy", location(mongo, collection), *targets, "-", "--summary-json", summary)
    assert done.returncode == 0, done.stderr
    printed = [json.loads(line) for line in done.stdout.splitlines()]
    assert printed == [{"_id": n} for n in range(500)]
    assert pq.read_table(targets[0]).to_pylist() == read_lines(targets[1]) == printed
    assert json.loads(summary.read_text())["rows_read"] == 500


def test_an_option_goes_to_every_target(cli, source, tmp_path):
    targets = tmp_path / "a", tmp_path / "b"
    for _ in range(2):
        assert cli("copy", source, *targets, "--mode=append", "--format=json").returncode == 0
    for target in targets:
        assert [read_lines(part) for part in target.glob("*.json*")] == [ROWS, ROWS]


def test_a_refused_target_leaves_the_others_unwritten(cli, source, tmp_path):
    (tmp_path / "b.parquet").write_text("old")
    done = cli("copy", source, tmp_path / "a.parquet", tmp_path / "b.parquet")
    assert (done.returncode, sorted(os.listdir(tmp_path))) == (1, ["b.parquet", "in.jsonl"])


def test_a_pattern_that_the_shell_expanded_overwrites_no_input(cli, source, tmp_path):
    other = write_lines(tmp_path / "other.jsonl", [{"keep": 1}])
    done = cli("copy", source, other, tmp_path / "out", "--mode=overwrite")
    assert (done.returncode, read_lines(other)) == (2, [{"keep": 1}])
    assert "in quotes" in done.stderr
    done = cli("copy", source, other.as_uri(), tmp_path / "out", "--mode=overwrite")
    assert (done.returncode, read_lines(other)) == (0, ROWS)


def test_the_same_target_twice_is_refused(cli, source):
    done = cli("copy", source, "-", "-")
    assert (done.returncode, done.stdout) == (2, "")
