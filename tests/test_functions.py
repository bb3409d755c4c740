"""map, flat_map, filter, add_column and map_batches, in this process."""

import itertools
import sqlite3
import threading
import time
import traceback

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr


def numbers(count, chunk=None):
    table = pa.table({"id": np.arange(count)})
    return hr.from_arrow(pa.Table.from_batches(table.to_batches(chunk), table.schema))


def column(rows, name="id"):
    return rows.to_arrow()[name].to_pylist()


@pytest.fixture
def files(tmp_path):
    """The ids up to 4,000, in eight splits."""
    for part in range(8):
        ids = np.arange(500 * part, 500 * (part + 1))
        pq.write_table(pa.table({"id": ids}), tmp_path / f"{part}.parquet")
    return hr.read_parquet(tmp_path, override_num_blocks=8).with_options(threads=4)


def test_row_functions_chain_and_take_arguments(files):
    rows = (
        files.map(
            lambda row, by, plus: {"id": row["id"] * by + plus}, fn_args=[2], fn_kwargs={"plus": 1}
        )
        .filter(lambda row: row["id"] % 3)
        .flat_map(lambda row: [row, {"id": -row["id"]}])
    )
    assert column(rows) == [s * n for n in range(1, 8000, 2) if n % 3 for s in (1, -1)]


def test_a_row_that_is_filled_again_and_again_keeps_each_value():
    def spread(row):
        for row["copy"] in range(3):
            yield row

    assert column(numbers(2).flat_map(spread), "copy") == [0, 1, 2, 0, 1, 2]


def test_an_array_that_is_filled_again_and_again_keeps_each_value():
    out = np.zeros(2, np.int64)
    rows = numbers(8).map_batches(
        lambda b: {"id": np.add(b["id"], 1, out=out)}, batch_size=2, concurrency=1
    )
    assert column(rows) == list(range(1, 9))


@pytest.mark.parametrize(
    ("name", "kind"),
    [("default", dict), ("numpy", dict), ("pandas", pd.DataFrame), ("pyarrow", pa.Table)],
)
def test_batch_formats(name, kind):
    seen = set()
    rows = numbers(5).map_batches(lambda batch: seen.add(type(batch)) or batch, batch_format=name)
    assert column(rows) == [0, 1, 2, 3, 4]
    assert seen == {kind}


@pytest.mark.parametrize("chunk", [1, 7, 64, 1000])
def test_batches_have_exactly_batch_size_rows(chunk):
    rows = numbers(100, chunk).with_options(threads=1)
    batches = column(rows.map_batches(lambda b: {"id": [b["id"].tolist()]}, batch_size=32))
    assert batches == [list(range(n, min(n + 32, 100))) for n in range(0, 100, 32)]


def test_a_batch_joins_rows_whose_types_widened():
    rows = numbers(6).map(lambda row: {"id": row["id"], **({"late": 0.5} if row["id"] > 3 else {})})
    whole = rows.map_batches(lambda batch: batch, batch_size=6, batch_format="pyarrow")
    assert column(whole, "late") == [None] * 4 + [0.5] * 2


def test_a_batch_is_writable_only_if_asked():
    def double(batch):
        batch["id"] *= 2
        return batch

    source = numbers(3)
    assert column(source.map_batches(double, zero_copy_batch=False)) == [0, 2, 4]
    assert column(source.map_batches(double, batch_format="pandas")) == [0, 2, 4]
    assert column(source) == [0, 1, 2]
    with pytest.raises(ValueError, match="zero_copy_batch=False"):
        source.map_batches(double).to_arrow()


def test_add_column():
    rows = (
        numbers(3)
        .add_column("twice", lambda frame: (frame["id"] * 2)[::-1])
        .add_column("tag", lambda frame: "x")
        .add_column("id", lambda batch: batch["id"] + 1, batch_format="numpy")
        .add_column("same", lambda table: table["id"], batch_format="pyarrow")
    )
    expected = {"id": [1, 2, 3], "twice": [0, 2, 4], "tag": ["x"] * 3, "same": [1, 2, 3]}
    assert rows.to_arrow().to_pydict() == expected


def test_a_class_is_constructed_once_and_lives_on_one_thread(files):
    made = []

    class Lookup:
        def __init__(self, factor, *, plus):
            made.append(threading.get_ident())
            self.database = sqlite3.connect(":memory:")  # refuses any other thread
            self.factor, self.plus = self.database.execute("select ?, ?", (factor, plus)).fetchone()

        def __call__(self, batch):
            self.database.execute("select 1")
            yield from (
                {"id": half * self.factor + self.plus} for half in np.array_split(batch["id"], 5)
            )

    rows = files.map_batches(
        Lookup, batch_size=100, fn_constructor_args=[3], fn_constructor_kwargs={"plus": 1}
    )
    assert column(rows) == list(range(1, 12000, 3))
    assert len(made) == 1


def test_a_function_runs_once_for_each_row_whoever_consumes(files, tmp_path_factory):
    for consume in (
        hr.Dataset.to_arrow,
        hr.Dataset.count,
        pa.table,
        lambda rows: rows.write_parquet(tmp_path_factory.mktemp("out")),
    ):
        seen = []
        consume(files.map(lambda row, seen=seen: seen.append(row["id"]) or row))
        assert sorted(seen) == list(range(4000))


def test_a_limit_stops_the_function(files):
    seen = []
    rows = files.map(lambda row: seen.append(row) or row).map(lambda row: row)
    assert column(rows.limit(3)) == [0, 1, 2]
    assert len(seen) <= 4


def test_a_limit_stops_an_endless_generator():
    batches = numbers(1).map_batches(lambda _: ({"id": [n]} for n in itertools.count()))
    assert column(batches.limit(3)) == [0, 1, 2]
    rows = numbers(1).flat_map(lambda _: ({"id": n} for n in itertools.count()))
    assert column(rows.limit(3)) == [0, 1, 2]


def test_no_rows_in_and_no_rows_out():
    assert numbers(0).map_batches(lambda _: 1 / 0).count() == 0
    assert numbers(9).flat_map(lambda _: []).count() == 0
    assert numbers(9).filter(lambda _: False).to_arrow().schema == pa.schema({"id": pa.int64()})
    assert numbers(9).map(lambda _: {}).count() == 9
    some = numbers(4).map_batches(
        lambda b: {"id": np.array([n for n in b["id"] if n > 1])}, batch_size=2
    )
    assert some.to_arrow() == pa.table({"id": [2, 3]})


@pytest.mark.parametrize("error", [KeyError("mine"), hr.UsageError("mine"), SystemExit(3)])
def test_an_exception_comes_back_itself_with_its_traceback(files, error, tmp_path_factory):
    def fails_late(row):
        if row["id"] == 3000:
            raise error
        return row

    target = tmp_path_factory.mktemp("out") / "rows"
    with pytest.raises(type(error)) as caught:
        files.map(fails_late).write_parquet(target)
    assert caught.value is error
    assert "fails_late" in "".join(traceback.format_tb(error.__traceback__))
    assert not target.exists()


def test_stop_iteration_does_not_pass_for_the_end():
    with pytest.raises(RuntimeError, match="StopIteration"):
        numbers(3).map(lambda _: next(iter(()))).count()


def test_no_thread_outlives_the_job(files):
    before = set(threading.enumerate())
    files.map_batches(lambda batch: time.sleep(0.001) or batch).count()
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda d: d.map(3), "takes a function or a class"),
        (lambda d: d.map(dict, concurency=2), "no option concurency"),
        (lambda d: d.map(len, fn_constructor_args=[1]), "needs a class"),
        (lambda d: d.map(len, concurrency=0), "no number of workers"),
        (lambda d: d.map(len, concurrency=(3, 2)), "no number of workers"),
        (lambda d: d.map(len, concurrency=2, compute=hr.TaskPoolStrategy()), "not both"),
        (lambda d: d.map(len, num_gpus=-1), "not negative"),
        (lambda d: d.map_batches(len, batch_size=0), "batch_size is 0"),
        (lambda d: d.map_batches(len, batch_format="torch"), "no batch_format 'torch'"),
        (lambda d: d.map(lambda row: None), "gave a NoneType for a row"),
        (lambda d: d.flat_map(lambda row: 1), "give a list of rows"),
        (lambda d: d.map(object), "needs a __call__"),
        (lambda d: d.map_batches(lambda b: [1]), "a list is no batch"),
        (lambda d: d.map_batches(lambda b: {"n": 1}), 'column "n" is a single int'),
        (lambda d: d.map_batches(lambda b: b | {"n": [1]}), "need one length"),
        (lambda d: d.add_column("n", lambda b: [1]), "1 values for 3 rows"),
        (lambda d: d.map(lambda row: {"n": object()}), 'column "n" holds a object'),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(hr.HeadraceError, match=message):
        mistake(numbers(3)).to_arrow()


def test_a_job_with_a_function_is_not_resumed(tmp_path):
    with pytest.raises(hr.UsageError, match="calls <lambda> cannot be resumed"):
        numbers(1).map(lambda row: row).write_parquet(tmp_path / "out", resume=True)
