"""A tour of loading, inspecting and saving taxi trips as Ray Data's users do it, with `hr`.

The tensor iterators are in tests/frameworks, with `to_dask` and `to_spark`.
"""

import ast
import itertools
import os

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import headrace as hr

ROWS = 2000
FEW = ["passenger_count", "tip_amount", "payment_type"]


@pytest.fixture(scope="module")
def trips():
    rng = np.random.default_rng(0)
    return pa.table(
        {
            "VendorID": rng.integers(1, 3, ROWS),
            "tpep_pickup_datetime": np.datetime64("2023-01-01", "us") + np.arange(ROWS) * 10**6,
            "passenger_count": rng.integers(1, 6, ROWS).astype(float),
            "store_and_fwd_flag": rng.choice(["N", "Y"], ROWS),
            "payment_type": rng.integers(1, 5, ROWS),
            "tip_amount": rng.integers(0, 1200, ROWS) / 100,
        }
    )


@pytest.fixture(scope="module")
def path(trips, tmp_path_factory):
    folder = tmp_path_factory.mktemp("taxi")
    pq.write_table(trips, folder / "trips.parquet", row_group_size=250)
    return str(folder)


@pytest.fixture
def generous(path):
    return hr.read_parquet(path, columns=FEW, filter=pa.dataset.field("tip_amount") > 6.0)


@pytest.fixture
def expected(trips):
    return [row for row in trips.select(FEW).to_pylist() if row["tip_amount"] > 6]


def rows_in(batches):
    return [row for batch in batches for row in pa.table(batch).to_pylist()]


def test_loading(path, trips):
    dataset = hr.read_parquet(path)
    assert dataset.take(1) == trips[:1].to_pylist()
    assert repr(dataset.schema()).splitlines()[:4] == [
        "Column                Type",
        "------                ----",
        "VendorID              int64",
        "tpep_pickup_datetime  timestamp[us]",
    ]


def test_the_other_readers(tmp_path):
    (tmp_path / "fares.csv").write_text("fare\n7\n")
    assert hr.read_csv(tmp_path).take_all() == [{"fare": 7}]
    assert hr.read_text(tmp_path).take_all() == [{"text": "fare"}, {"text": "7"}]
    assert hr.read_binary_files(tmp_path).take_all() == [{"bytes": b"fare\n7\n"}]


def test_pruning_columns_and_rows(path, generous, expected, capsys):
    schema = hr.read_parquet(path, columns=FEW).schema()
    assert (schema.names, schema.types) == (FEW, [pa.float64(), pa.float64(), pa.int64()])
    generous.show(limit=2)
    assert list(map(ast.literal_eval, capsys.readouterr().out.splitlines())) == expected[:2]


def test_parallelism(path, trips):
    dataset = hr.read_parquet(path, parallelism=512)
    assert dataset.to_arrow() == trips
    assert dataset.summary().splits >= ROWS // 250


def test_inspecting(generous, expected):
    assert generous.count() == len(expected)
    assert generous.take(limit=1) == expected[:1]
    assert generous.take_all() == expected
    batch = generous.take_batch(batch_size=2)
    assert [type(column) for column in batch.values()] == [np.ndarray] * 3
    assert rows_in([batch]) == expected[:2]


def test_iterating(generous, expected):
    assert list(itertools.islice(generous.iter_rows(), 5)) == expected[:5]
    assert rows_in(itertools.islice(generous.iter_batches(batch_size=2), 5)) == expected[:10]


def test_shuffling(generous, expected):
    locally = generous.iter_batches(
        batch_size=2, local_shuffle_buffer_size=250, local_shuffle_seed=1
    )
    for shuffled in (generous.random_shuffle().take_all(), rows_in(locally)):
        assert shuffled != expected
        assert sorted(shuffled, key=str) == sorted(expected, key=str)


@pytest.mark.parametrize("format", ["parquet", "csv", "json"])
def test_saving(generous, expected, tmp_path, format):
    getattr(generous, f"write_{format}")(f"file://{tmp_path}/trip")
    assert getattr(hr, f"read_{format}")(tmp_path / "trip").take_all() == expected


def test_saving_tfrecords(generous, expected, tmp_path):
    """The format has no doubles, so rounding them must be asked for."""
    with pytest.raises(hr.DataError, match="round_floats"):
        generous.with_column("tip_amount", "tip_amount / 7").write_tfrecords(tmp_path / "trip")
    generous.write_tfrecords(f"file://{tmp_path}/trip", round_floats=True)
    back = hr.read_tfrecords(tmp_path / "trip").take_all()
    assert back == [pytest.approx(row, rel=1e-7) for row in expected]


def test_repartition_sets_the_number_of_files(generous, expected, tmp_path):
    generous.repartition(3).write_csv(f"{tmp_path}/files/")
    names = sorted(set(os.listdir(tmp_path / "files")) - {"_SUCCESS"})
    assert len(names) == 3
    assert rows_in(pa.csv.read_csv(tmp_path / "files" / name) for name in names) == expected


def test_converting(generous, expected):
    assert generous.to_pandas().to_dict("records") == expected
