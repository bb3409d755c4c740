"""Data sets from memory, and looking at them."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import headrace as hr


@pytest.mark.parametrize(("rows", "blocks"), [(0, None), (1, 4), (1000, 7), (100_000, None)])
def test_range(rows, blocks):
    numbers = hr.range(rows, override_num_blocks=blocks).with_options(memory="1MB")
    assert numbers.to_arrow() == pa.table({"id": np.arange(rows)})
    assert not blocks or numbers.summary().splits == min(rows, blocks)
    assert (numbers.count(), numbers.filter("id % 2 = 1").count()) == (rows, rows // 2)


def test_a_vast_range_makes_only_the_rows_that_are_needed():
    vast = hr.range(10**15)
    assert (vast.take(2), vast.count(), vast.columns()) == ([{"id": 0}, {"id": 1}], 10**15, ["id"])
    with pytest.raises(hr.UsageError, match="rows"):
        hr.range(-1).count()


def test_tensors():
    expected = np.arange(5).repeat(6).reshape(5, 2, 3)
    counted = hr.range_tensor(5, shape=(2, 3), override_num_blocks=2)
    for rows in (counted, hr.from_numpy([expected[:2], expected[2:]])):
        assert np.array_equal(rows.take_batch(9)["data"], expected)
        assert np.array_equal(rows.take(2)[1]["data"], expected[1])


def test_items_widen():
    assert hr.from_items([1, 2.5]).take_all() == [{"item": 1.0}, {"item": 2.5}]
    rows = hr.from_items([{"a": 1}, {"a": "x", "b": 2}], override_num_blocks=2)
    assert rows.schema().types == [pa.json_(), pa.int64()]
    assert rows.take_all() == [{"a": "1", "b": None}, {"a": '"x"', "b": 2}]
    assert rows.summary().splits == 2
    assert hr.from_items([]).take_all() == hr.from_pandas([]).take_all() == []


def test_frames_are_joined():
    frames = [pd.DataFrame({"a": [1]}), pd.DataFrame({"a": [0.5], "b": ["x"]})]
    assert hr.from_pandas(frames).take_all() == [{"a": 1, "b": None}, {"a": 0.5, "b": "x"}]
    assert hr.from_pandas(frames[1]).take_batch(batch_format="pandas").equals(frames[1])


def test_a_schema_prints_as_a_table_and_serves_as_pyarrows():
    table = pa.table({"id": [1], "long_name": ["x"]})
    schema = hr.from_arrow(table).schema()
    assert str(schema).splitlines() == [
        "Column     Type",
        "------     ----",
        "id         int64",
        "long_name  string",
    ]
    assert (
        schema == table.schema == schema == pa.schema(schema) == pickle.loads(pickle.dumps(schema))
    )
    assert hr.from_arrow(table).with_options(schema=schema).to_arrow() == table


def test_take_all_refuses_more_than_its_limit():
    assert len(hr.range(3).take_all(3)) == 3
    with pytest.raises(hr.UsageError, match="more than 2 rows"):
        hr.range(3).take_all(2)


def test_stats_tell_of_the_last_run():
    rows = hr.range(10, override_num_blocks=2)
    assert rows.stats() == ""
    rows.take_all()
    assert {"Dataset(range(10))", "rows read: 10", "splits: 2"} <= set(rows.stats().splitlines())


def test_the_notebook_table_escapes_text_and_stays_quick():
    shown = hr.from_items([{"<b>": "<script>" * 99}] * 50).rename_columns(["<i>"])._repr_html_()
    assert shown.count("<td>&lt;script&gt;") == 10
    assert not any(tag in shown for tag in ("<b>", "<i>", "<script>"))
    vast = hr.range(10**15)
    assert "<td>18</td>" in vast.with_column("twice", "id * 2")._repr_html_()
    for slow in (vast.filter("id < 0"), vast.groupby("id").count()):
        assert slow._repr_html_() is None


def test_explain_shows_the_stages_and_no_secret(capsys):
    rows = hr.read_mongo("mongodb://me:hunter2@127.0.0.1:1", "shop", "orders", password="hunter2")
    rows.filter("total > 100").groupby("city").sum("total").explain()
    shown = capsys.readouterr().out
    assert all(word in shown for word in ("mongodb", "total", "city", "group"))
    assert "hunter2" not in shown
