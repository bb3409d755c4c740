"""A data set as a data frame of pandas, Polars, DuckDB, Dask and Spark."""

import datetime as dt
import json

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import SparkSession

import headrace as hr

TABLE = pa.table(
    {
        "id": pa.array(range(4), pa.uint32()),
        "big": [2**60 + 1, 2, 3, None],
        "flag": [True, False, None, True],
        "text": ["a", "é", None, ""],
        "time": pa.array([dt.datetime(2024, 3, 31, 2, 30)] * 4, pa.timestamp("ms")),
        "tags": [["x"], [], None, ["y", "z"]],
    }
)


@pytest.fixture
def folder(tmp_path):
    for i in range(2):
        pq.write_table(TABLE.slice(2 * i, 2), tmp_path / f"{i}.parquet")
    return tmp_path


@pytest.fixture
def documents(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text("".join(json.dumps({"x": x, "s": {"x": x}}) + "\n" for x in (1, "a")))
    return hr.read_json(path)


AS_TEXT = [{"x": x, "s": {"x": x}} for x in ("1", '"a"')]


def values(frame):
    return pa.Table.from_pandas(frame, preserve_index=False).to_pylist()


def test_pandas(folder):
    assert values(hr.read_parquet(folder).to_pandas()) == TABLE.to_pylist()


def test_polars(folder, documents):
    assert hr.read_parquet(folder / "*.parquet").to_polars().equals(pl.from_arrow(TABLE))
    assert documents.to_polars().to_dicts() == AS_TEXT


def test_duckdb_finds_a_data_set_by_its_name(folder):
    trips = hr.read_parquet(folder).filter("id > 0")
    part = trips.shard(0, 3)  # noqa: F841
    assert duckdb.sql("SELECT sum(big), count(*) FROM trips").fetchall() == [(5, 3)]
    assert duckdb.sql("SELECT a.id FROM trips a JOIN part USING (id)").fetchall() == [(1,)]


@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_dask_partitions_share_their_dtypes(folder, scheduler):
    frame = hr.read_parquet(folder).with_options(splits=8).to_dask()
    assert frame.npartitions == 2
    assert frame.dtypes["big"] == pd.Int64Dtype()
    assert values(frame.compute(scheduler=scheduler, num_workers=1)) == TABLE.to_pylist()


def test_dask_reads_a_partition_only_when_it_is_needed(folder):
    frame = hr.read_parquet(folder).with_options(splits=8).to_dask()
    (folder / "0.parquet").unlink()
    assert frame.partitions[1]["id"].compute().tolist() == [2, 3]
    with pytest.raises(OSError, match="the file was removed"):
        frame.compute()


def test_dask_takes_jobs_that_have_no_tasks(folder):
    rows = hr.read_parquet(folder)
    assert rows.sort("id", descending=True).to_dask()["id"].compute().tolist() == [3, 2, 1, 0]
    assert rows.map(lambda row: {"n": row["id"] + 1}).to_dask()["n"].sum().compute() == 10
    assert list(hr.from_arrow(TABLE).limit(0).to_dask().compute()) == TABLE.column_names


def test_spark(folder, documents, tmp_path_factory):
    options = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": "Europe/Berlin",  # which has no 02:30 on that day
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    with SparkSession.builder.master("local[1]").config(map=options).getOrCreate() as spark:
        frame = hr.read_parquet(folder / "*.parquet").to_spark(spark)
        assert [row.asDict() for row in frame.collect()] == TABLE.to_pylist()
        assert [row.asDict(True) for row in documents.to_spark(spark).collect()] == AS_TEXT
