"""A user's own source and sink."""

import os
import runpy
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr

EXAMPLE = Path(__file__).parents[1] / "examples" / "connector.py"


class Blocks(hr.Datasource):
    """Each argument is the blocks of one split."""

    def __init__(self, *splits):
        self.splits = splits

    def plan(self, parallelism):
        return range(len(self.splits))

    def read(self, split):
        return self.splits[split]


class Numbers(hr.Datasource):
    def __init__(self, batches=5):
        self.batches, self.threads, self.closed = batches, [], []

    def plan(self, parallelism):
        return [{"first": n * self.batches * 10} for n in range(4)]

    def read(self, split):
        self.threads.append(threads := set())
        try:
            for n in range(self.batches):
                threads.add(threading.get_ident())
                yield pa.record_batch({"n": range(first := split["first"] + n * 10, first + 10)})
        finally:
            threads.add(threading.get_ident())
            self.closed.append(split)


class Recorder(hr.Datasink):
    def __init__(self, **traits):
        self.__dict__.update(traits)
        self.calls = []

    def begin(self, run):
        return {"run": run}

    def write(self, batches, task):
        assert task.state == {"run": task.run}
        return [row for batch in batches for row in batch.to_pylist()]

    def commit(self, state, receipts, schema):
        self.calls.append("commit")
        self.receipts, self.schema = receipts, schema

    def abort(self, state):
        self.calls.append("abort")


@pytest.mark.parametrize("threads", [1, 3])
def test_receipts_come_in_row_order(threads):
    sink = Recorder()
    summary = hr.read_datasource(Numbers()).write_datasink(sink, concurrency=threads)
    assert [row["n"] for rows in sink.receipts for row in rows] == list(range(200))
    assert (summary.rows_written, len(sink.receipts), sink.calls) == (200, 4, ["commit"])
    assert sink.schema == pa.schema({"n": pa.int64()})


def test_an_ordered_sink_has_one_task():
    hr.read_datasource(Numbers()).write_datasink(sink := Recorder(ordered=True), concurrency=3)
    assert sink.receipts == [[{"n": n} for n in range(200)]]


@pytest.mark.parametrize(
    ("schema", "traits", "passes"),
    [(None, {}, 2), ("n: int64", {}, 1), (None, {"staged": True, "widens": True}, 1)],
)
def test_a_first_pass_only_where_the_schema_is_needed(schema, traits, passes):
    hr.read_datasource(source := Numbers(), schema=schema).write_datasink(Recorder(**traits))
    assert len(source.closed) == 4 * passes


def test_blocks_of_any_kind_widen_to_one_schema():
    frame = pd.DataFrame({"n": [0, 3]})
    named = pd.DataFrame({"n": [4]}, index=pd.Index([7], name="id"))
    blocks = [pa.table({"n": [1]}), pl.DataFrame({"n": [2.5]})], [frame[frame.n > 0], named], []
    rows = hr.read_datasource(Blocks(*blocks)).take()
    assert rows == [{"n": n, "id": 7 if n == 4 else None} for n in (1, 2.5, 3, 4)]


def test_an_empty_block_gives_its_columns():
    schema = pa.schema({"a": pa.list_(pa.string())})
    assert hr.read_datasource(Blocks([schema.empty_table()])).schema() == schema


def test_markers_reach_a_sink_and_come_back(tmp_path):
    class Keeper(hr.Datasink):
        def write(self, batches, task):
            kept.extend(batches)

    kept, line = [], '{"_id":{"$oid":"0123456789abcdef01234567"}}\n'
    (tmp_path / "in.jsonl").write_text(line)
    hr.read_json(tmp_path / "in.jsonl").write_datasink(Keeper())
    hr.read_datasource(Blocks(kept)).write_json(tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text() == line


class Oops(Exception):
    pass


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("method", ["plan", "read", "begin", "write", "commit"])
def test_an_exception_comes_back_unchanged_and_aborts(method, threads):
    def misbehave(*arguments):
        try:
            raise KeyError("cause")
        except KeyError:
            raise Oops("mine", 7)  # noqa: B904

    source, sink = Numbers(), Recorder()
    setattr(source if method in ("plan", "read") else sink, method, misbehave)
    with pytest.raises(Oops) as caught:
        hr.read_datasource(source).write_datasink(sink, concurrency=threads)
    assert caught.value.args == ("mine", 7)
    assert isinstance(caught.value.__context__, KeyError)
    assert traceback.extract_tb(caught.tb)[-1].name == "misbehave"
    assert sink.calls == ([] if method in ("plan", "begin") else ["abort"])


def test_a_writer_hears_of_a_failure_before_the_abort_and_a_failed_abort_hides_nothing():
    class Careful(Recorder):
        def write(self, batches, task):
            try:
                return list(batches)
            except hr.HeadraceError:
                time.sleep(0.05)
                self.calls.append("rollback")
                raise

        def abort(self, state):
            super().abort(state)
            raise Oops

    source = Blocks([pa.table({"n": [1]}), pa.table({"n": ["x"]})])
    with pytest.warns(UserWarning, match="could not abort"), pytest.raises(hr.DataError):
        hr.read_datasource(source, schema="n: int64").write_datasink(sink := Careful())
    assert sink.calls == ["rollback", "abort"]


@pytest.mark.parametrize("batches", [2, 50])
def test_a_write_that_leaves_batches_fails(batches):
    sink = Recorder()
    sink.write = lambda batches, task: len(next(batches))
    with pytest.raises(hr.UsageError, match="must take every batch"):
        hr.read_datasource(Numbers(batches)).write_datasink(sink)
    assert sink.calls == ["abort"]


def test_wrong_objects_are_named():
    rows = hr.read_datasource(Numbers())
    for attempt, message in [
        (lambda: hr.read_datasource("path"), "a str is no Datasource"),
        (lambda: hr.read_datasource(Numbers(), colour=1), 'no option "colour"'),
        (lambda: rows.write("path"), "a str is no sink"),
        (lambda: rows.write(), "no sink"),
        (lambda: rows.write(Recorder(widens=True)), "must be staged"),
        (hr.read_datasource(Blocks([[1]])).count, "Blocks yielded a list"),
    ]:
        with pytest.raises(hr.UsageError, match=message):
            attempt()


@pytest.mark.parametrize("threads", [1, 3])
def test_a_split_stays_on_one_thread_whoever_pulls(threads):
    rows = hr.read_datasource(source := Numbers(), schema="n: int64", concurrency=threads)
    reader = pa.RecordBatchReader.from_stream(rows)
    for _ in range(3):
        puller = threading.Thread(target=reader.read_next_batch)
        puller.start()
        puller.join()
        reader.read_next_batch()
    reader.close()
    assert len(source.closed) == len(source.threads)
    assert {len(threads) for threads in source.threads} == {1}


@pytest.mark.parametrize("threads", [1, 3])
def test_other_engines_pull_a_stream(threads):
    rows = hr.read_datasource(Numbers(), concurrency=threads)
    assert duckdb.sql("select sum(n) from rows").fetchall() == [(19900,)]
    assert pl.DataFrame(rows)["n"].sum() == 19900


def test_a_stream_names_the_exception():
    rows = hr.read_datasource(Blocks(1 / n for n in [0]), schema="n: int64")
    with pytest.raises(OSError, match=r"Blocks raised ZeroDivision.* at test_plugins.py line"):
        pa.table(rows)


PROGRAM = """
import sys, threading, time, pyarrow as pa, headrace as hr

class Endless(hr.Datasource):
    pause = 0
    def plan(self, parallelism):
        return range(4)
    def read(self, split):
        import numpy
        while True:
            yield pa.record_batch({"n": numpy.arange(1000)})
            if self.pause:
                print("reading", flush=True)
                time.sleep(self.pause)

class Drain(hr.Datasink):
    def write(self, batches, task):
        sum(map(len, batches))
    def abort(self, state):
        print("aborted", file=sys.stderr)

rows = hr.read_datasource(Endless(), schema="n: int64", concurrency=int(sys.argv[1]))
"""


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize(
    "ending",
    [
        "rows.__arrow_c_stream__(); pa.RecordBatchReader.from_stream(rows).read_next_batch()",
        "alive = pa.RecordBatchReader.from_stream(rows); alive.read_next_batch()",
        "import duckdb; assert len(duckdb.sql('from rows limit 5').fetchall()) == 5",
        "threading.Thread(target=rows.write, args=[Drain()], daemon=True).start(); time.sleep(.2)",
    ],
    ids=["dropped", "alive", "duckdb", "daemon"],
)
def test_the_interpreter_exits_over_an_endless_source(ending, threads):
    subprocess.run([sys.executable, "-c", PROGRAM + ending, threads], timeout=30, check=True)


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("action", ["rows.write(Drain())", "pa.table(rows)"])
def test_ctrl_c_stops_a_read_that_is_stuck(action, threads):
    program = f"{PROGRAM}Endless.pause = 999\ntry: {action}\nexcept OSError: time.sleep(0)"
    arguments = [sys.executable, "-c", program, threads]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            time.sleep(0.2)
            process.send_signal(signal.SIGINT)
            message = process.communicate(timeout=20)[1].decode()
        finally:
            process.kill()
    assert message.endswith("KeyboardInterrupt\n")
    assert ("aborted" in message) == ("Drain" in action)


def make_database(tmp_path):
    db = sqlite3.connect(tmp_path / "shop.db")
    db.execute("create table orders (id, note)")
    db.executemany("insert into orders values (?, ?)", ORDERS)
    db.commit()
    db.close()
    return tmp_path / "shop.db"


ORDERS = [(n, "late" if n == 99 else None) for n in range(100)]


def read_folder(folder):
    table = pa.concat_tables(pa.ipc.open_file(path).read_all() for path in sorted(folder.iterdir()))
    return [tuple(row.values()) for row in table.to_pylist()]


def test_the_python_example(tmp_path):
    database = make_database(tmp_path)
    printed = subprocess.check_output([sys.executable, EXAMPLE, database, "orders", tmp_path / "o"])
    assert printed == b"100\n"
    assert read_folder(tmp_path / "o") == ORDERS


def test_the_python_example_leaves_nothing_after_a_failure(tmp_path):
    database = make_database(tmp_path)
    example = runpy.run_path(EXAMPLE)
    rows = hr.read_datasource(example["SqliteSource"](database, "orders"), schema="note: int64")
    with pytest.raises(hr.DataError):
        rows.write_datasink(example["ArrowFolderSink"](tmp_path / "out"))
    assert os.listdir(tmp_path) == ["shop.db"]


def test_the_c_example(command, tmp_path):
    program = command.with_name("example_connector")
    assert int(subprocess.check_output([program, "50000", tmp_path / "o"])) == sum(range(50000))
    assert pq.read_table(tmp_path / "o")["n"].to_pylist() == list(range(50000))


def test_a_source_that_uses_up_its_rows_fails_the_job(tmp_path):
    def queue():
        return Blocks(iter([pa.table({"n": [1, 2]})]))

    with pytest.raises(hr.DataError, match="gave 2 rows while its schema was learnt"):
        hr.read_datasource(queue()).write_json(tmp_path / "out")
    assert (
        hr.read_datasource(queue(), schema="n: int64").write_json(tmp_path / "out").rows_written
        == 2
    )
