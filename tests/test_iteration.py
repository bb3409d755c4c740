"""Rows and batches in a loop: cutting, formats, the local shuffle, and how a loop ends."""

import datetime as dt
import gc
import json
import os
import signal
import subprocess
import sys
import threading
import time
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr

LAYOUTS = [
    {},
    {"threads": 1},
    {"threads": 4, "splits": 7},
    {"threads": 3, "splits": 2, "memory": 20_000},
]


def numbers(count, **options):
    return hr.from_arrow(pa.table({"id": np.arange(count)})).with_options(**options)


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def thread_count():
    return len(os.listdir("/proc/self/task"))


def vectors(rows, size):
    values = pa.array(np.arange(rows * size, dtype=np.float32))
    return pa.table({"id": np.arange(rows), "v": pa.FixedSizeListArray.from_arrays(values, size)})


def json_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return hr.read_json(path).with_options(memory=16_000)


class Endless(hr.Datasource):
    def __init__(self):
        self.given = 0
        self.closed = threading.Event()

    def read(self, split):
        try:
            while True:
                self.given += 1
                yield pa.table({"id": np.arange(100_000)})
        finally:
            self.closed.set()


def test_ten_rows_for_three_epochs():
    """Ray Data 42376: each epoch starts at once, and leaves nothing running."""
    rows = numbers(10)
    batches = rows.iter_batches(batch_size=4)
    before = thread_count()
    for _ in range(3):
        assert ids(batches) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    assert thread_count() <= before + 1  # one that was joined may still be listed
    assert rows.summary().rows_read == 10


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("size", [1, 7, 256, 1000, 5000])
def test_batches_are_cut_by_row_numbers(layout, size):
    expected = [list(range(1000))[at : at + size] for at in range(0, 1000, size)]
    rows = numbers(1000, **layout)
    assert ids(rows.iter_batches(batch_size=size, prefetch_batches=0)) == expected
    whole = [batch for batch in expected if len(batch) == size]
    assert ids(rows.iter_batches(batch_size=size, drop_last=True)) == whole


def test_no_batch_size_gives_blocks():
    assert list(map(len, ids(numbers(90, splits=3).iter_batches(batch_size=None)))) == [30] * 3


def test_no_rows_give_no_batch():
    assert not list(numbers(0).iter_batches(local_shuffle_buffer_size=10))
    assert not list(numbers(10).filter("id < 0").iter_rows())


def mixed(count=60):
    cycles = {
        "small": ([-128, None, 127], pa.int8()),
        "big": ([2**64 - 1, 0, 5], pa.uint64()),
        "real": ([0.1, None, float("inf")], pa.float32()),
        "flag": ([True, False, None], pa.bool_()),
        "text": (["é", "", None], pa.string()),
        "bytes": ([b"\0", None, b""], pa.binary()),
        "time": ([dt.datetime(1, 1, 1), dt.datetime(2024, 5, 6, 7), None], pa.timestamp("ms")),
        "when": ([dt.datetime(1969, 1, 1, microsecond=5)] * 3, pa.timestamp("us")),
        "money": ([Decimal("1.50"), None, Decimal("0.01")], pa.decimal128(5, 2)),
        "list": ([[1], [], None], pa.list_(pa.int64())),
        "struct": ([{"a": "x"}, None, {"a": None}], pa.struct({"a": pa.string()})),
        "kind": (["a", "b", None], pa.dictionary(pa.int32(), pa.string())),
    }
    columns = {name: pa.array(v * (count // 3), kind) for name, (v, kind) in cycles.items()}
    return pa.table({"id": np.arange(count), **columns})


def test_rows_hold_what_pyarrow_gives():
    table = mixed().slice(1)
    rows = list(hr.from_arrow(table).with_options(splits=4).iter_rows())
    assert repr(rows) == repr(table.to_pylist())


def test_every_type_survives_a_shuffle():
    table = mixed()
    batches = (
        hr.from_arrow(table)
        .with_options(splits=4)
        .iter_batches(batch_size=7, batch_format="pyarrow", local_shuffle_buffer_size=20)
    )
    shuffled = pa.concat_tables(batches)
    assert shuffled.schema == table.schema
    assert sorted(shuffled.to_pylist(), key=lambda row: row["id"]) == table.to_pylist()


@pytest.mark.parametrize("splits", [1, 3])
def test_a_batch_s_dtypes_follow_from_its_own_rows(splits):
    table = pa.table({"n": [1, 2, 2**60 + 1, None, 5, 6], "v": [[1], [2], [3], [4, 5], [6], [7]]})
    rows = hr.from_arrow(table).with_options(splits=splits)
    first, second, third = rows.iter_batches(batch_size=2)
    assert first["n"].dtype == third["n"].dtype == np.int64
    assert second["n"].tolist() == [2**60 + 1, None]
    assert (first["v"].shape, second["v"].shape, third["v"].shape) == ((2, 1), (2,), (2, 1))
    frames = list(rows.iter_batches(batch_size=2, batch_format="pandas"))
    assert [str(frame["n"].dtype) for frame in frames] == ["int64", "Int64", "int64"]


def test_frames_count_their_rows_from_zero():
    frames = list(numbers(5).iter_batches(batch_size=2, batch_format="pandas"))
    assert [frame.to_dict()["id"] for frame in frames] == [{0: 0, 1: 1}, {0: 2, 1: 3}, {0: 4}]


def test_large_tensors_are_not_copied():
    """Ray Data 50128."""
    table = vectors(64, 8192)
    whole = table["v"].chunk(0).values.to_numpy().reshape(64, -1)
    batches = [batch["v"] for batch in hr.from_arrow(table).iter_batches(batch_size=16)]
    assert np.array_equal(np.concatenate(batches), whole)
    assert all(np.shares_memory(batch, whole) for batch in batches[:3])
    assert not batches[0].flags.writeable


@pytest.mark.parametrize("buffer", [100, 1000])
def test_a_local_shuffle_is_a_permutation(buffer):
    """Ray Data 42317 and 36099."""
    batches = list(
        hr.from_arrow(vectors(10_000, 4)).iter_batches(
            batch_size=100, local_shuffle_buffer_size=buffer, local_shuffle_seed=1
        )
    )
    order = np.concatenate([batch["id"] for batch in batches])
    assert {batch["v"].shape for batch in batches} == {(100, 4)}
    assert np.array_equal(np.concatenate([batch["v"][:, 0] for batch in batches]), order * 4)
    assert np.array_equal(np.sort(order), np.arange(10_000))
    # The buffer is a minimum for every batch, and rows are held for a bounded time.
    assert min(np.ptp(batch["id"]) for batch in batches) > 0.9 * buffer
    assert np.abs(order - np.arange(10_000)).max() < 2 * buffer


def test_a_buffer_of_all_rows_shuffles_them_evenly():
    rows = numbers(3)
    orders = [
        tuple(*ids(rows.iter_batches(local_shuffle_buffer_size=3, local_shuffle_seed=seed)))
        for seed in range(240)
    ]
    assert len(set(orders)) == 6
    assert min(map(orders.count, set(orders))) > 20


def test_a_seed_gives_one_order_however_the_job_runs():
    def order(seed, **layout):
        batches = numbers(2000, **layout).iter_batches(
            batch_size=32, local_shuffle_buffer_size=150, local_shuffle_seed=seed
        )
        return ids(batches)

    assert all(order(7, **layout) == order(7) for layout in LAYOUTS)
    assert order(7) != order(8)
    assert order(None) != order(None)


def test_files_of_different_types_give_one_schema(tmp_path):
    pq.write_table(pa.table({"x": pa.array([1, 2], pa.int32())}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"x": [2.5], "y": ["late"]}), tmp_path / "b.parquet")
    rows = hr.read_parquet(tmp_path)
    schemas = {batch.schema for batch in rows.iter_batches(batch_size=1, batch_format="pyarrow")}
    assert schemas == {pa.schema({"x": pa.float64(), "y": pa.string()})}


def test_documents_widen_in_a_plain_loop_and_are_settled_for_a_shuffle(tmp_path):
    rows = json_lines(tmp_path / "a.jsonl", [{"x": i} for i in range(300)] + [{"x": 0.5}])
    plain = [batch["x"] for batch in rows.iter_batches(batch_size=50)]
    assert [len(batch) for batch in plain] == [50] * 6 + [1]
    assert (plain[0].dtype.kind, plain[-1].dtype.kind) == ("i", "f")
    assert np.concatenate(plain).tolist() == [*range(300), 0.5]
    shuffled = rows.iter_batches(batch_size=50, local_shuffle_buffer_size=50)
    assert {batch["x"].dtype.kind for batch in shuffled} == {"f"}


def test_a_batch_ends_early_before_a_widening_would_change_a_value(tmp_path):
    rows = json_lines(tmp_path / "a.jsonl", [{"x": 0.5}] + [{"x": 1}] * 300 + [{"x": "s"}])
    doubles, texts = (batch["x"].tolist() for batch in rows.iter_batches(batch_size=1000))
    assert doubles == [0.5] + [1] * (len(doubles) - 1)
    assert texts == ["1"] * (301 - len(doubles)) + ['"s"']


def test_rows_before_a_failure_arrive_and_then_its_exception():
    class Failing(hr.Datasource):
        def read(self, split):
            yield pa.table({"id": [1, 2]})
            raise KeyError("mine")

    loop = iter(hr.read_datasource(Failing()).with_options(threads=1).iter_rows())
    assert [next(loop), next(loop)] == [{"id": 1}, {"id": 2}]
    with pytest.raises(KeyError, match="mine"):
        next(loop)


@pytest.mark.parametrize("threads", [1, 2])
def test_reading_runs_ahead_within_bounds_and_a_break_stops_it(threads):
    source = Endless()
    rows = hr.read_datasource(source).with_options(threads=threads).limit(10**12)
    gc.disable()
    try:
        for _ in rows.iter_batches(batch_size=100_000, prefetch_batches=12):
            deadline = time.monotonic() + 20
            while source.given < 13 and time.monotonic() < deadline:
                time.sleep(0.005)
            break
    finally:
        gc.enable()
    assert source.closed.is_set()
    assert 13 <= source.given < 25


@pytest.mark.unsanitized
def test_ctrl_c_ends_a_loop_that_waits_and_an_open_loop_does_not_hold_up_the_exit():
    script = """if True:
        import headrace as hr, pyarrow as pa
        rows = hr.from_arrow(pa.table({"id": range(10**5)}))
        left_open = iter(rows.with_options(memory=20_000).iter_rows())
        next(left_open)
        try:
            for batch in rows.with_options(max_rows_per_second=100).iter_batches(batch_size=None):
                break
            print("waiting", flush=True)
            list(rows.with_options(max_rows_per_second=100).iter_batches(batch_size=10**5))
        except KeyboardInterrupt:
            print("interrupted")
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as p:
        assert p.stdout.readline() == "waiting\n"
        time.sleep(0.1)
        p.send_signal(signal.SIGINT)
        assert p.communicate(timeout=30)[0] == "interrupted\n"
    assert p.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"batch_size": 0}, "batch_size must be 1 or more"),
        ({"batch_size": 2.5}, "batch_size must be a whole number"),
        ({"prefetch_batches": -1}, "prefetch_batches must be 0 or more"),
        ({"batch_format": "torch"}, "no batch_format 'torch'"),
        ({"batch_size": None, "local_shuffle_buffer_size": 5}, "needs a batch_size"),
    ],
)
def test_wrong_arguments_are_refused_at_once(arguments, message):
    with pytest.raises(hr.UsageError, match=message):
        numbers(3).iter_batches(**arguments)
