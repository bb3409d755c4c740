"""Modes, actions and ids."""

import pyarrow as pa
import pytest

import headrace as hr
from interrupt import kill_after
from search_write_support import counts, indices, numbered, properties, rejected, stored, write
from servers import Fault
from values import write_lines


def test_requests_are_cut_by_bytes_across_batches_with_one_refresh(search, search_proxy, index):
    batches = pa.Table.from_pylist(numbered(2000)).to_batches(10)
    rows = hr.from_arrow(batches)
    summary = write(search_proxy, index, rows, {"splits": 2}, max_chunk_bytes=20_000)
    assert summary.counters["inserted"] == summary.rows_written == 2000
    assert stored(search, index) == numbered(2000)
    sizes = sorted(len(request.body) for request in search_proxy.sent("_bulk"))
    assert all(19_900 < size <= 20_000 for size in sizes[2:])
    assert search_proxy.sent("refresh") == search_proxy.requests[-1:]


def test_chunk_size_and_no_refresh(search_proxy, index):
    write(search_proxy, index, numbered(5), chunk_size=2, refresh=False)
    assert [len(request.lines) for request in search_proxy.sent("_bulk")] == [4, 4, 2]
    assert not search_proxy.sent("refresh")


def test_each_action(any_search, index):
    write(any_search, index, [{"_id": id, "a": 1, "b": 1} for id in "uvdi"])
    rows = [
        {"_id": "u", "_op_type": "update", "a": 2},
        {"_id": "v", "_op_type": "update", "a": 1},
        {"_id": "d", "_op_type": "delete"},
        {"_id": "never", "_op_type": "delete"},
        {"_id": "c", "_op_type": "create", "a": 3},
        {"_id": "i", "a": 4},
    ]
    counters = counts(write(any_search, index, rows))
    assert counters == {"inserted": 1, "updated": 2, "unchanged": 1, "deleted": 1, "unmatched": 1}
    expected = {"u": {"a": 2, "b": 1}, "v": {"a": 1, "b": 1}, "c": {"a": 3}, "i": {"a": 4}}
    assert any_search.documents(index) == expected
    write(any_search, index, rows, op_type="delete")
    assert any_search.documents(index) == {}


def test_create_forgives_only_the_same_document(any_search, index, tmp_path):
    any_search.load(index, ['{ "n": 0 }', {"n": 1}])
    rows = [{"_id": str(id), "n": n} for id, n in enumerate([0, 7, 2])]
    job = {"rejects": tmp_path / "rejects.jsonl"}
    summary = write(any_search, index, rows, job, op_type="create")
    assert counts(summary) == {"inserted": 1, "already_there": 1}
    assert [line["row"] for line in rejected(job["rejects"])] == [rows[1]]
    assert stored(any_search, index) == numbered(3)


def test_upsert_keeps_the_last_row_of_a_key(search, index):
    rows = [{"k": n % 7, "part": "p", "n": n} for n in range(500)]
    write(search, index, rows, {"splits": 4}, mode="upsert", key=["k", "part"], chunk_size=100)
    assert search.documents(index) == {f'[{row["k"]},"p"]': row for row in rows}
    write(search, index, [{"k": 9, "part": "p"}], mode="upsert", op_type="update", key="k")
    assert search.documents(index)["9"] == {"k": 9, "part": "p"}


def test_rows_go_by_their_index_and_routing(search, index):
    rows = [
        {"_index": f"{index}-{n % 2}", "_id": str(n), "_routing": "p1", "_version": 3, "n": n}
        for n in range(4)
    ]
    write(search, None, rows)
    assert search.documents(f"{index}-1") == {"1": {"n": 1}, "3": {"n": 3}}
    assert properties(search, f"{index}-0") == {"n": {"type": "long"}}
    assert search.request("GET", f"/{index}-0/_doc/2?routing=p1")["_routing"] == "p1"
    write(search, index, rows, meta_fields=["id"], source_fields=["n"])
    assert "_routing" not in search.request("GET", f"/{index}/_doc/2")
    assert stored(search, index) == numbered(4)


def test_texts_stay_text(search, index):
    text = '"}}\n{"delete":{"_id":"é/?&%'
    name = f"{index}%2a&é"
    write(search, name, [{"_id": text, "_routing": text, "t": text}])
    assert list(indices(search, index)) == [name]
    assert search.documents(f"{index}*") == {text: {"t": text}}


@pytest.mark.parametrize(
    ("row", "options", "reason"),
    [
        ({"_id": ""}, {}, "0 bytes"),
        ({"_id": "x" * 513}, {}, "513 bytes"),
        ({"_op_type": "drop"}, {}, "_op_type"),
        ({"n": 1}, {"mode": "upsert"}, "needs an _id"),
        ({"n": None}, {"key": "n"}, "null or missing"),
        ({"_id": "missing", "_op_type": "update", "n": 1}, {}, "document_missing"),
    ],
)
def test_bad_rows(search, index, row, options, reason):
    with pytest.raises(hr.DataError, match=f"row 1: .*{reason}"):
        write(search, index, [row], **options)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("{}*", {"mode": "overwrite"}, "not the name of one index"),
        ("_all", {}, "not the name of one index"),
        ("{}", {"mode": "overwrite", "op_type": "delete"}, "nothing to delete"),
        ("{}", {"key": "m"}, "no column"),
        ("{}", {"meta_fields": ["m"]}, "meta_fields"),
        ("{}", {"mappings": {"properties": {"n": {"type": "nonsense"}}}}, "nonsense"),
    ],
)
def test_wrong_usage_leaves_nothing(search, index, name, options, message):
    with pytest.raises(hr.UsageError, match=message):
        write(search, name.format(index), numbered(1), **options)
    assert not indices(search, index)


def test_error_and_ignore(search, index):
    with pytest.raises(hr.DataError):
        write(search, index, [{"n": 1.0}, {"n": float("nan")}], mode="error", chunk_size=1)
    assert not indices(search, index)
    write(search, index, numbered(2), mode="ignore")
    assert write(search, index, numbered(5), mode="ignore").rows_written == 0
    assert stored(search, index) == numbered(2)


def test_overwrite_swaps_an_alias(any_search, index):
    any_search.load(index, numbered(3))
    view = {"filter": {"term": {"n": 11}}}
    any_search.request("PUT", f"/{index}/_alias/{index}-view", view)
    for count in (4, 2):
        write(any_search, index, numbered(count, 10), mode="overwrite")
        assert stored(any_search, index) == numbered(count, 10)
        assert list(indices(any_search, index).values()) == [{index: {}, f"{index}-view": view}]
    before = indices(any_search, index)
    with pytest.raises(hr.DataError):
        write(any_search, index, [{"n": 1.0}, {"n": float("inf")}], mode="overwrite", chunk_size=1)
    assert indices(any_search, index) == before
    assert stored(any_search, index) == numbered(2, 10)


def test_overwrite_keeps_the_indices_of_a_users_alias(search, index):
    search.load(f"{index}-old", numbered(3))
    search.request("PUT", f"/{index}-old/_alias/{index}")
    write(search, index, numbered(1, 10), mode="overwrite")
    assert stored(search, index) == numbered(1, 10)
    assert stored(search, f"{index}-old") == numbered(3)


@pytest.fixture
def template(search, index):
    yield lambda **body: search.request(
        "PUT", f"/_index_template/{index}", {"index_patterns": [f"{index}*"], **body}
    )
    search.request("DELETE", f"/_data_stream/{index}*")
    search.request("DELETE", f"/_index_template/{index}")


def test_data_stream(search, search_proxy, index, template):
    template(data_stream={})
    rows = [{"@timestamp": "2024-01-01", "n": n} for n in range(6)]
    write(search, index, rows[:3])
    search.request("POST", f"/{index}/_rollover")
    search_proxy.before("_bulk", 1, Fault.LOSE_REPLY)
    assert counts(write(search_proxy, index, rows[3:])) == {"already_there": 3}
    assert stored(search, index) == rows
    with pytest.raises(hr.UsageError, match="data stream"):
        write(search, index, rows, mode="overwrite")


def test_a_template_keeps_its_fields(search, index, template):
    given = {"a": {"type": "ip"}, "o": {"type": "nested", "properties": {"x": {"type": "byte"}}}}
    template(template={"mappings": {"properties": given}})
    write(search, index, [{"a": "10.0.0.1", "o": [{"x": 1, "y": 0.5}], "n": 0.5}])
    given["o"]["properties"]["y"] = {"type": "double"}
    assert properties(search, index) == given | {"n": {"type": "double"}}


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("ids", [(1, "1"), ({"$oid": "ab" * 12}, "ab" * 12)])
def test_ids_that_collide_as_text(search, index, tmp_path, ids, raw):
    lines = [{"_id": id} for id in (ids[0], *range(2, 500), ids[1])]
    rows = hr.read_json(write_lines(tmp_path / "in.jsonl", lines))
    with pytest.raises(hr.DataError, match=f"the same as text: {ids[1]},"):
        write(search, index, rows, {"splits": 3, "raw": raw}, mode="error")
    assert not indices(search, index)


@pytest.mark.parametrize(("column", "key"), [("_id", None), ("k", "k")])
def test_the_last_of_an_id_wins_across_splits(search, index, column, key):
    """The second split would reach its row long before the first."""
    ids = [*map(str, range(3000)), "twice", "twice", *map(str, range(3000, 6000))]
    table = pa.table({column: ids, "n": range(len(ids))})
    write(search, index, table, {"splits": 2, "threads": 2}, key=key, chunk_size=500)
    assert search.documents(index)["twice"]["n"] == 3001


def test_a_killed_append_is_resumed_with_each_row_once(
    search, index, command, cli, journals, tmp_path
):
    source = write_lines(tmp_path / "in.jsonl", numbered(1000))
    job = ["copy", source, f"es+{search.url}/{index}", "--mode=append", "--splits=8"]
    job += ["--chunk-size=20"]
    kill_after(command, job, journals, 3)
    assert "use resume to finish it" in cli(*job).stderr
    assert cli(*job, "--resume").returncode == 0
    assert stored(search, index) == numbered(1000)
