"""Each run gives the rows that no earlier one gave, and loses none."""

import json
import math
import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from bson import Decimal128, ObjectId

import headrace as hr
from mongo_support import numbers, read
from test_filter_mongodb import CASE_BLIND, profiled


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state.json"


@pytest.fixture
def log(tmp_path):
    """Appends documents to one file, and returns its data set."""

    def append(*documents):
        with (tmp_path / "log.jsonl").open("a") as file:
            file.writelines(json.dumps(document) + "\n" for document in documents)
        return hr.read_json(tmp_path / "log.jsonl")

    return append


def mark(state):
    return json.loads(state.read_text())["watermark"]


RISING = {
    "integer": lambda step: step,
    "any number": lambda step: [step, float(step), Decimal128(f"{step}.5")][step % 3],
    "date": lambda step: datetime(2024, 1, 1) + timedelta(milliseconds=step),
    "string": lambda step: f"2024-01-01T00:00:{step:02}",
    "objectid": lambda step: ObjectId(f"{step:024x}"),
}


@pytest.mark.parametrize("kind", RISING)
@pytest.mark.parametrize("indexed", [False, True])
def test_every_row_comes_once_through_ties(mongo, collection, state, kind, indexed):
    rng, step, count = random.Random(kind), 0, 0
    collection.create_index("meta.at" if indexed else "other")
    for _ in range(10):
        fresh = list(range(count, count := count + rng.choice([0, 1, 5, 12])))
        for n in fresh:
            step += rng.random() < 0.25
            collection.insert_one({"_id": rng.random(), "n": n, "meta": {"at": RISING[kind](step)}})
        rows = read(mongo, collection, override_num_blocks=rng.choice([1, 3]))
        rows = rng.choice([rows, rows.select_columns("n")])
        assert sorted(numbers(rows.incremental("meta.at", state))) == fresh
    assert count > 10


@pytest.mark.parametrize(
    "values",
    [
        pa.array([0.1, 0.2], pa.float32()),
        pa.array([0.1, math.inf]),
        pa.array([2**64 - 2, 2**64 - 1], pa.uint64()),
        pa.array([Decimal("1.10"), Decimal("1.11")]),
        pa.array([date(2024, 1, 1), date(2024, 1, 2)]),
        pa.array([1, 2], pa.timestamp("ns", "Asia/Tokyo")),
        pa.array([-2, -1], pa.timestamp("s")),
    ],
    ids=lambda values: str(values.type),
)
def test_the_watermark_of_a_typed_column_is_exact(tmp_path, state, values):
    folder = tmp_path / "parts"
    folder.mkdir()
    rows = hr.read_parquet(folder, columns=["n"]).incremental("at", state)
    for n, index in enumerate([0, 0, 1, 1]):
        pq.write_table(pa.table({"n": [n], "at": values.take([index])}), folder / f"{n}.parquet")
        assert numbers(rows) == [n]


def test_ties_are_told_apart_by_the_key_else_whole(log, state, tmp_path):
    whole = log({"n": 0, "at": 1, "id": "a"}).incremental("at", state)
    keyed = whole.incremental("at", tmp_path / "keyed.json", key="id").select_columns("n")
    assert numbers(whole) == numbers(keyed) == [0]
    log({"n": 1, "at": 1, "id": "b"})
    assert numbers(whole) == numbers(keyed) == [1]
    log({"n": 1, "at": 1, "id": "b"})
    with pytest.warns(UserWarning, match="give a key"):
        assert numbers(whole) == []


def test_a_row_written_behind_the_cursor_is_not_lost(mongo, collection, state):
    collection.insert_many({"_id": n, "n": n, "at": n} for n in range(1, 9))
    arrived = []

    class Writers(hr.Datasink):
        def write(self, batches, task):
            found = [n for batch in batches for n in batch["n"].to_pylist()]
            if not arrived:
                collection.update_one({"_id": 1}, {"$set": {"at": 20}})
                collection.insert_one({"_id": 0, "n": 0, "at": 8})
                collection.insert_one({"_id": 9, "n": 9, "at": 21})
            arrived.extend(found)

    halves = [[{"$match": {"_id": {op: 4}}}] for op in ("$lte", "$gt")]
    rows = read(mongo, collection, pipelines=halves, concurrency=1, schema="n: int32, at: int32")
    rows = rows.incremental("at", state)
    assert rows.write_datasink(Writers()).counters["rows_deferred"] == 1
    assert (sorted(arrived), mark(state)) == ([*range(1, 9)], 8)
    assert sorted(numbers(rows)) == [0, 1, 9]


@pytest.mark.parametrize("field", ["at", "_id"])
def test_an_index_spares_the_old_rows(mongo, collection, state, field):
    collection.insert_many({"_id": n, "at": n} for n in range(2000))
    collection.create_index("at")
    rows = read(mongo, collection).incremental(field, state)
    assert len(rows.to_arrow()) == 2000
    collection.insert_one({"_id": 2000, "at": 2000})
    found, examined, _ = profiled(collection, rows)
    assert found == [2000]
    assert examined <= 10


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize("stray", [{}, {"at": None}, {"at": "9"}, {"at": [1]}, {"at": math.nan}])
def test_a_row_with_no_place_in_the_order_is_reported(
    mongo, collection, state, tmp_path, stray, indexed
):
    collection.create_index("at" if indexed else "other")
    collection.insert_one({"n": 0, "at": 5})
    rows = read(mongo, collection).incremental("at", state)
    assert numbers(rows) == [0]
    collection.insert_many([{"_id": "stray", "n": 1, **stray}, {"n": 2, "at": 6}])
    with pytest.raises(
        hr.DataError, match=r"stray.*the incremental field is .* a number is needed"
    ):
        rows.to_arrow()
    assert mark(state) == 5
    assert rows.filter("at >= 0").count() == 1
    assert numbers(rows.with_options(rejects=tmp_path / "rejects.jsonl")) == [2]
    assert json.loads((tmp_path / "rejects.jsonl").read_text())["row"]["n"] == 1


def test_a_first_run_over_two_kinds_fails(log, state):
    with pytest.raises(hr.DataError, match="a number in one row and a string in another"):
        log({"at": 1}, {"at": "a"}).incremental("at", state).to_arrow()
    assert not state.exists()


def test_a_collation_does_not_hide_strings(mongo, collection, state):
    collection.database.create_collection(collection.name, collation=CASE_BLIND)
    rows = read(mongo, collection).incremental("at", state)
    for n, pair in enumerate([("A", "B"), ("a", "Z"), ("b", "c")]):
        collection.insert_many({"n": n, "at": value} for value in pair)
        assert numbers(rows) == [n, n]


def test_a_schema_can_make_times_of_strings(mongo, collection, state):
    rows = read(mongo, collection, schema="n: int32, at: timestamp[s]").incremental("at", state)
    for n, day in enumerate([1, 1, 2]):
        collection.insert_one({"n": n, "at": f"2024-01-0{day}T00:00:00Z"})
        assert numbers(rows) == [n]
    assert mark(state) == {"$date": "2024-01-02T00:00:00Z"}
    collection.insert_many([{"n": 3, "at": datetime(2024, 1, 3)}, {"n": 4, "at": "2024-01-04"}])
    assert numbers(rows) == [3, 4]


def test_only_a_whole_read_that_succeeds_moves_the_watermark(log, state, tmp_path):
    rows = log({"n": 0, "at": 1}, {"n": 1, "at": 2}).incremental("at", state)
    assert rows.count() == len(rows.take(5)) == len(pa.table(rows)) == len(rows.schema()) == 2
    assert rows.limit(9).write_json(tmp_path / "limited").rows_written == 2

    class Refusing(hr.Datasink):
        def write(self, batches, task):
            list(batches)

        def commit(self, state, receipts, schema):
            raise OSError("refused")

    with pytest.raises(OSError, match="refused"):
        rows.write_datasink(Refusing())
    rows.write_json(tmp_path / "limited", mode="ignore")
    assert not state.exists()
    assert rows.write_parquet(tmp_path / "out").rows_written == 2
    assert (mark(state), rows.count()) == (2, 0)
    assert [path.name for path in tmp_path.glob("state*")] == ["state.json"]


def test_a_state_of_another_read_is_refused(log, state, tmp_path):
    rows = log({"n": 0, "at": 1})
    rows.incremental("at", state).to_arrow()
    (tmp_path / "other.jsonl").write_text('{"at": 2}')
    for other, difference in [
        (rows.incremental("n", state), r'its field is \["at"\]'),
        (rows.incremental("at", state, key="n"), "its key is null"),
        (hr.read_json(tmp_path / "other.jsonl").incremental("at", state), "its source is .*log"),
    ]:
        with pytest.raises(hr.UsageError, match=difference):
            other.to_arrow()
    newer = json.dumps(json.loads(state.read_text()) | {"version": 2})
    for content, cause in [(newer, "its version is 2"), ("{", "no watermark")]:
        state.write_text(content)
        with pytest.raises(hr.UsageError, match=cause):
            rows.incremental("at", state).to_arrow()
        assert state.read_text() == content


def test_a_state_that_cannot_be_written_stops_the_job_first(log, tmp_path):
    with pytest.raises(hr.NotFoundError, match="folder of the state"):
        log({"at": 1}).incremental("at", tmp_path / "no" / "state").write_json(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_command_shares_a_state_with_python(mongo_auth, cli, state, tmp_path):
    collection = mongo_auth.client.test.incremental
    collection.insert_one({"n": 0, "at": 1})
    assert numbers(read(mongo_auth, collection).incremental("at", state)) == [0]
    assert "s3cret" not in state.read_text()
    collection.insert_one({"n": 1, "at": 1})
    source = f"mongodb://admin:admin-s3cret@{mongo_auth.address}/test.incremental?authSource=admin"
    options = ["--incremental", "at", "--columns", "n", "--format", "json"]
    for expected in ['{"n":1}\n', ""]:
        result = cli("copy", source, "-", *options, "--state", state)
        assert (result.returncode, result.stdout) == (0, expected), result.stderr
    assert cli("copy", source, "-", *options).returncode == 2


def test_a_resume_keeps_the_watermark_and_the_bound(mongo, collection, state, tmp_path):
    class FailsOnce(hr.Datasink):
        failed = False

        def identify(self):
            return "fails once"

        def write(self, batches, task):
            list(batches)
            if not FailsOnce.failed:
                FailsOnce.failed = True
                raise OSError("once")

    collection.insert_one({"n": 0, "at": 0})
    rows = read(mongo, collection).incremental("at", state)
    assert numbers(rows) == [0]
    collection.insert_one({"n": 1, "at": 1})
    with pytest.raises(OSError, match="once"):
        rows.write_datasink(FailsOnce(), resume=True)
    collection.insert_one({"n": 2, "at": 2})
    assert rows.write_datasink(FailsOnce(), resume=True).rows_written == 1
    assert numbers(rows) == [2]


@pytest.mark.unsanitized
def test_on_ray(ray_cluster, mongo, collection, state):
    rows = read(mongo, collection, override_num_blocks=2).filter("n % 10 != 9")
    with hr.runner("ray"):
        for fresh in (range(25), range(25, 50)):
            collection.insert_many({"n": n, "at": n // 10} for n in fresh)
            assert numbers(rows.incremental("at", state)) == [n for n in fresh if n % 10 != 9]
