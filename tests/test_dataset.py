"""The Python package."""

import datetime
import decimal
import json
import pickle
import re
import signal
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import bson
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from values import location, read_collection, write_lines

ROWS = [{"n": n, "text": f"t{n}"} for n in range(30)]
TABLE = pa.Table.from_pylist(ROWS)


@pytest.fixture
def numbers(tmp_path):
    return hr.read_json(write_lines(tmp_path / "in.jsonl", ROWS))


def python(script, *arguments, **options):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def test_import_leaves_the_heavy_packages_alone():
    script = "import sys, headrace; print({'pyarrow', 'pandas', 'numpy', 'bson'} & {*sys.modules})"
    assert python(script).communicate()[0] == "set()\n"


def test_a_data_set_is_lazy_and_reads_anew_each_time(tmp_path):
    rows = hr.read_json(tmp_path / "in.jsonl").limit(5)
    for count in 2, 3:
        write_lines(tmp_path / "in.jsonl", ROWS[:count])
        assert rows.count() == count


def test_steps_make_new_data_sets(numbers):
    cut = numbers.select_columns(["text", "n"]).limit(np.int64(4)).limit(9)
    assert cut.to_arrow().equals(TABLE.select(["text", "n"])[:4])
    assert cut.select_columns("n").schema() == pa.schema({"n": pa.int64()})
    assert (cut.count(), numbers.count()) == (4, 30)
    assert pickle.loads(pickle.dumps(cut)).take(1) == ROWS[:1]


def test_take(numbers):
    assert numbers.take() == ROWS[:20]
    assert numbers.take(99) == ROWS
    assert numbers.take(0) == []


def test_other_libraries_read_the_stream(numbers):
    assert pa.table(numbers).equals(TABLE)
    assert pl.DataFrame(numbers).to_dicts() == ROWS
    assert duckdb.sql("select sum(n) from numbers").fetchall() == [(435,)]


@pytest.mark.parametrize(
    "data",
    [
        lambda: TABLE,
        lambda: [TABLE[:7], TABLE[7:]],
        lambda: TABLE.to_batches(4),
        lambda: TABLE.to_reader(4),
        lambda: TABLE.to_pandas(),
        lambda: pl.from_arrow(TABLE),
        lambda: hr.from_arrow(TABLE),
        lambda: TABLE.schema.serialize().to_pybytes() + TABLE.to_batches()[0].serialize(),
    ],
)
def test_from_arrow_can_run_twice(data):
    rows = hr.from_arrow(data())
    assert rows.take(99) == rows.take(99) == ROWS


def test_from_arrow_widens_tables_and_keeps_empty_ones():
    rows = hr.from_arrow([pa.table({"a": [1]}), pa.table({"a": [0.5], "b": ["x"]})])
    assert rows.take() == [{"a": 1.0, "b": None}, {"a": 0.5, "b": "x"}]
    assert hr.from_arrow(TABLE[:0]).schema() == TABLE.schema
    assert hr.from_arrow([]).count() == 0


def test_to_pandas_rounds_no_integer(tmp_path):
    big = 2**53 + 1
    documents = [
        {"full": big, "holes": big, "list": [big, None], "struct": {"a": big, "b": [big, None]}},
        {"full": 1, "struct": {}},
    ]
    frame = hr.read_json(write_lines(tmp_path / "in.jsonl", documents)).to_pandas()
    assert (frame["full"].dtype, frame["holes"].dtype) == (np.int64, pd.Int64Dtype())
    assert frame["holes"].tolist() == [big, pd.NA]
    assert frame["list"][0].tolist() == frame["struct"][0]["b"].tolist() == [big, None]
    assert frame["struct"][0]["a"] == big


def test_to_pandas_takes_marked_columns(tmp_path):
    document = {
        "id": bson.ObjectId(),
        "any": bson.MinKey(),
        "at": datetime.datetime(9999, 1, 1),
        "uuid": bson.Binary.from_uuid(uuid.UUID(int=1)),
    }
    frame = hr.read_json(write_lines(tmp_path / "in.jsonl", [document, {}])).to_pandas()
    assert frame["id"][0] == str(document["id"])
    assert json.loads(frame["any"][0]) == {"$minKey": 1}
    assert frame["at"][0] == document["at"]
    assert frame.isna().values.tolist() == [[False] * 4, [True] * 4]


def test_to_pandas_limit(numbers):
    assert numbers.to_pandas(limit=30).to_dict("records") == ROWS
    with pytest.raises(ValueError, match="more than 29"):
        numbers.to_pandas(limit=29)


@pytest.mark.parametrize("format", ["parquet", "json"])
def test_writes_append_by_default(numbers, tmp_path, format):
    write, target = getattr(numbers, f"write_{format}"), tmp_path / "out"
    written = getattr(hr, f"read_{format}")(target)
    assert write(target).rows_written == 30
    write(target, concurrency=1)
    assert written.count() == 60
    with pytest.raises(FileExistsError):
        write(target, mode="error")
    assert write(target, mode="ignore").rows_written == 0
    assert written.count() == 60
    write(target, mode="overwrite")
    assert written.to_arrow().equals(TABLE)


def test_read_parquet_takes_paths_and_columns(numbers, tmp_path):
    paths = [tmp_path / "b.parquet", tmp_path / "a.parquet"]
    numbers.limit(1).write_parquet(paths[0], compression="gzip")
    numbers.limit(2).write_parquet(paths[1])
    assert pq.read_metadata(paths[0]).row_group(0).column(0).compression == "GZIP"
    assert hr.read_parquet(paths, columns=["n"]).take() == [{"n": 0}, {"n": 0}, {"n": 1}]


def test_options_and_the_summary(numbers, tmp_path):
    path = tmp_path / "summary.json"
    rows = numbers.with_options(memory="1MB", threads=2, spill_dir=tmp_path, summary_json=path)
    assert rows.summary() is None
    rows.to_arrow()
    assert rows.summary().rows_read == json.loads(path.read_text())["rows_read"] == 30
    assert rows.summary().bytes_read == (tmp_path / "in.jsonl").stat().st_size
    assert numbers.summary() is None


@pytest.mark.parametrize(
    "options", [{"memry": 1}, {"memory": "lots"}, {"threads": -1}, {"schema": {1, 2}}]
)
def test_a_wrong_option_is_a_value_error(numbers, options):
    with pytest.raises(hr.UsageError) as raised:
        numbers.with_options(**options).count()
    assert isinstance(raised.value, ValueError)


def test_errors_are_also_the_natural_built_ins(mongo, mongo_auth, tmp_path):
    (tmp_path / "torn.json").write_text('{"a":')
    unreachable = "mongodb://127.0.0.1:1/?serverSelectionTimeoutMS=100"
    for rows, built_in in [
        (hr.read_json(tmp_path / "absent.json"), FileNotFoundError),
        (hr.read_json(tmp_path / "torn.json"), ValueError),
        (hr.read_mongo(mongo.uri, "test", "absent"), FileNotFoundError),
        (hr.read_mongo(mongo_auth.uri_for("reader", "hunter2"), "test", "x"), PermissionError),
        (hr.read_mongo(unreachable, "test", "x").with_options(max_retries=0), ConnectionError),
    ]:
        with pytest.raises(built_in) as raised:
            rows.to_arrow()
        assert isinstance(raised.value, hr.HeadraceError)
        assert "hunter2" not in str(raised.value)


def test_repr_shows_no_password():
    rows = hr.read_mongo("mongodb://me:hunter2@127.0.0.1", "shop", "orders", password="hunter2")
    shown = "Dataset(read_mongo('mongodb://me:***@127.0.0.1', 'shop', 'orders').limit(3))"
    assert repr(rows.limit(3)) == shown


def test_schema_in_each_form(numbers):
    class PyMongoArrowSchema:
        def to_arrow(self):
            return schema

    schema = pa.schema({"n": pa.int16()})
    for given in schema, "n: int16", PyMongoArrowSchema():
        assert (
            numbers.with_options(schema=given).to_arrow().equals(TABLE.select(["n"]).cast(schema))
        )


def test_pipeline_values_reach_the_server_with_their_types(mongo, collection):
    collection.insert_one({})
    zone = datetime.timezone(datetime.timedelta(hours=2))
    values = [
        *(None, True, "é\0", b"\xff", 1, 2**31, -(2**63), 1.0, 1e300, -0.0, float("-inf")),
        datetime.datetime(1969, 1, 1, microsecond=1500),
        datetime.datetime(2024, 1, 1, tzinfo=zone),
        re.compile("^a", re.I | re.S),
        *(bson.ObjectId(), bson.Int64(1), bson.Decimal128("1.10"), bson.Binary(b"a", 128)),
        *(bson.Regex("b", "m"), bson.Timestamp(1, 2), bson.Code("f"), bson.MaxKey()),
        *(bson.DatetimeMS(2**60), bson.SON(b=(1, 2), a={})),
    ]
    stand_ins = [
        (uuid.UUID(int=5), bson.Binary.from_uuid(uuid.UUID(int=5))),
        (decimal.Decimal("1.10"), bson.Decimal128("1.10")),
        (np.int64(7), 7),
        (np.float32(0.5), 0.5),
    ]
    for ours, pymongos in [(value, value) for value in values] + stand_ins:
        pipeline = [{"$replaceWith": {"$literal": {"v": ours}}}]
        (row,) = read_collection(mongo, collection, pipeline=pipeline, raw=True).take()
        assert list(row.values()) == [bson.encode({"v": pymongos})], ours


@pytest.mark.parametrize(
    "condition",
    [
        {"$regex": "^a"},
        {"$regex": "^a", "$options": "i"},
        {"$options": "i", "$regex": "^a"},
        {"$regex": "^a", "$ne": "ab"},
        {"$ne": "ab", "$regex": "^a", "$options": "i"},
        {"$regex": re.compile("^a")},
        {"$not": {"$regex": "^a"}},
        {"$type": "string"},
        {"$type": "date"},
        {"$type": 2, "$ne": "ab"},
        {"$type": ["int", "null"]},
    ],
    ids=str,
)
def test_operators_that_look_like_extended_json(mongo, collection, condition):
    collection.insert_many({"_id": i, "v": v} for i, v in enumerate(["ab", "Ab", "ac", "b", 1]))
    pipeline = [{"$match": {"v": condition}}, {"$project": {"_id": 1}}]
    rows = read_collection(mongo, collection, pipeline=pipeline)
    assert rows.take() == list(collection.aggregate(pipeline))


def test_a_value_that_bson_lacks_is_refused():
    for value in datetime.date.today(), 2**63:
        with pytest.raises(hr.UsageError, match="MongoDB"):
            hr.read_mongo("mongodb://127.0.0.1", "a", "b", pipeline=[{"$match": {"v": value}}])


def test_pipelines_and_aggregate_options(mongo, collection):
    collection.insert_many({"_id": i, "v": v} for i, v in enumerate("aAbB"))
    pipelines = [[{"$match": {"v": "b"}}], [{"$match": {"v": "a"}}]]
    blind = {"locale": "en", "strength": 1}
    rows = read_collection(mongo, collection, pipelines=pipelines, collation=blind)
    assert [row["v"] for row in rows.take()] == list("bBaA")


@pytest.fixture
def slow_location(mongo, collection):
    """A collection that takes 50 ms for each batch, and has hundreds under a small budget."""
    collection.insert_many({"_id": i, "text": "." * 1000} for i in range(3000))
    slowness = {
        "failCommands": ["getMore"],
        "appName": collection.name,
        "blockConnection": True,
        "blockTimeMS": 50,
    }
    mongo.client.admin.command("configureFailPoint", "failCommand", mode="alwaysOn", data=slowness)
    yield f"{location(mongo, collection)}?appName={collection.name}"
    mongo.client.admin.command("configureFailPoint", "failCommand", mode="off")


def test_other_threads_run_meanwhile(tmp_path):
    """The job ends only once a Python thread has written its input."""
    script = """if True:
        import os, threading, time, headrace
        read, write = os.pipe()
        os.dup2(read, 0)
        def feed():
            time.sleep(0.5)
            os.write(write, b'{"a": 1}')
            os.close(write)
        threading.Thread(target=feed).start()
        print(headrace.read_json("-").count())
    """
    with python(script) as process:
        try:
            assert process.communicate(timeout=30)[0] == "1\n"
        finally:
            process.kill()


def test_one_data_set_serves_many_threads(numbers):
    with ThreadPoolExecutor(4) as pool:
        assert all(table.equals(TABLE) for table in pool.map(hr.Dataset.to_arrow, [numbers] * 12))


@pytest.mark.parametrize(
    "call",
    [
        "rows.to_arrow()",
        "rows.write_parquet(sys.argv[2])",
        "pa.table(rows)",
        "pyarrow.dataset.Scanner.from_batches(pa.RecordBatchReader.from_stream(rows)).to_table()",
        "duckdb.sql('select max(text) from rows').fetchall()",
    ],
)
def test_ctrl_c_raises_keyboard_interrupt(slow_location, tmp_path, call):
    script = f"""if True:
        import signal, sys, duckdb, headrace, pyarrow as pa, pyarrow.dataset
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rows = headrace.read_mongo(sys.argv[1], schema="text: string", concurrency=1)
        rows = rows.with_options(memory="64KiB")
        try:
            print("started", flush=True)
            try:
                {call}
            except OSError as error:  # pyarrow reports its stream first; Python raises right after
                assert "cancelled" in str(error)
            except RuntimeError as error:  # DuckDB's own word for it, when it sees the signal first
                assert str(error) == "Query interrupted"
                raise KeyboardInterrupt from None
        except KeyboardInterrupt:
            print("interrupted", rows.limit(2).count())
    """
    with python(script, slow_location, tmp_path / "out") as process:
        try:
            assert process.stdout.readline() == "started\n"
            time.sleep(0.7)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=5)[0] == "interrupted 2\n"
        finally:
            process.kill()
    assert process.returncode == 0
    assert list(tmp_path.iterdir()) == []


def test_the_driver_keeps_no_file_in_shared_memory():
    script = "import os, headrace; print(os.path.exists(f'/dev/shm/mongoc-{os.getpid()}'))"
    done = subprocess.run(
        ["env", "-u", "MONGOC_DISABLE_SHM", sys.executable, "-c", script], capture_output=True
    )
    assert (done.stdout, done.stderr) == (b"False\n", b"")
