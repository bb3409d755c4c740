"""What values become, and the mapping that is made for them."""

import uuid
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from bson import ObjectId

import headrace as hr
from search_write_support import counts, properties, write
from servers.search_proxy import Answer
from values import location, write_lines

AT = datetime(2018, 10, 26, 11, 30, 3)
VECTORS = pa.table({"v": pa.array([[0.5, 1]], pa.list_(pa.float32(), 2))})
COLUMNS = {  # the column, its type in the mapping, and its value in _source
    "flag": (pa.array([True]), "boolean", True),
    "small": (pa.array([255], pa.uint8()), "short", 255),
    "big": (pa.array([2**63 - 1]), "long", 2**63 - 1),
    "real": (pa.array([0.1]), "double", 0.1),
    "single": (pa.array([0.1], pa.float32()), "float", 0.1),
    "price": (pa.array([Decimal("1.50")]), "double", 1.5),
    "text": (pa.array(["2024-01-01"]).dictionary_encode(), "text", "2024-01-01"),
    "bytes": (pa.array([b"\0\xff"]), "binary", "AP8="),
    "day": (pa.array([date(1901, 2, 3)]), "date", "1901-02-03"),
    "at": (pa.array([AT]), "date", "2018-10-26T11:30:03Z"),
    "nanos": (pa.array([1], pa.timestamp("ns")), "date_nanos", "1970-01-01T00:00:00.000000001Z"),
    "never": (pa.array([None], pa.timestamp("ms")), "date", None),
    "tags": (pa.array([[1, None]], pa.list_(pa.int32())), "integer", [1, None]),
    "place": (pa.array([{"lat": 1.5, "lon": 2.5}]), "geo_point", {"lat": 1.5, "lon": 2.5}),
    "any": (pa.array(['[1, {"a": "x"}]'], pa.json_()), "object", [1, {"a": "x"}]),
    "map": (pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())), "object", {"k": 1}),
}


def test_a_mapping_is_made_from_the_schema(any_search, index):
    table = pa.table({name: column for name, (column, _, _) in COLUMNS.items()})
    table = table.append_column("huge", pa.array([2**64 - 1], pa.uint64()))
    write(any_search, index, table.append_column("v", VECTORS["v"]))
    made = properties(any_search, index)
    assert made.pop("huge")["type"] in ("unsigned_long", "keyword")
    has_vectors = not any_search.opensearch and any_search.version >= (8, 4)
    assert made.pop("v")["type"] == ("dense_vector" if has_vectors else "float")
    assert {name: field["type"] for name, field in made.items()} == {
        name: kind for name, (_, kind, _) in COLUMNS.items()
    }
    assert made["any"]["enabled"] is False
    expected = {name: value for name, (_, _, value) in COLUMNS.items()}
    expected |= {"huge": 2**64 - 1, "v": [0.5, 1]}
    assert list(any_search.documents(index).values()) == [expected]


def test_the_servers_vector_type_is_tried_first(any_search, search_proxy, index):
    search_proxy.before("PUT", 1, Answer(400))
    write(search_proxy, index, VECTORS)
    first = search_proxy.sent("PUT")[0].json
    if any_search.opensearch:
        assert first["mappings"]["properties"]["v"] == {"type": "knn_vector", "dimension": 2}
        assert first["settings"] == {"index.knn": True}
    else:
        assert first["mappings"]["properties"]["v"] == {"type": "dense_vector", "dims": 2}
    assert properties(any_search, index) == {"v": {"type": "float"}}


def test_mappings_and_settings_override(search, index):
    mappings = {"properties": {"o": {"properties": {"a": {"type": "keyword"}}}}}
    rows = [{"o": {"a": "x", "b": 0.5}, **{f"c{n}": n for n in range(1100)}}]
    write(search, index, rows, mappings=mappings, settings={"number_of_shards": 2})
    inner = {"a": {"type": "keyword"}, "b": {"type": "double"}}
    assert properties(search, index)["o"] == {"properties": inner}
    settings = search.request("GET", f"/{index}/_settings")[index]["settings"]
    assert settings["index"]["number_of_shards"] == "2"


@pytest.mark.parametrize("value", [float("nan"), float("-inf")])
def test_nan_is_refused_or_null(search, index, value):
    rows = [{"_id": "1", "o": {"x": [value]}}]
    with pytest.raises(hr.DataError, match=r'row 1: field "o".*NaN'):
        write(search, index, rows)
    assert write(search, index, rows, nan_as_null=True).counters["nans_nulled"] == 1
    assert search.documents(index) == {"1": {"o": {"x": [None]}}}


def test_a_point_keeps_its_height(search, index):
    points = [{"lat": 1.5, "lon": 2.5, "z": 0.1}, {"lat": 3.5, "lon": 4.5}]
    write(search, index, [{"_id": "1", "p": points}])
    assert properties(search, index) == {"p": {"type": "geo_point"}}
    assert search.documents(index) == {"1": {"p": [[2.5, 1.5, 0.1], points[1]]}}


def test_omit_nulls_spares_fields_in_an_update(search, index):
    write(search, index, [{"_id": "1", "a": 1, "b": 1}])
    write(search, index, [{"_id": "1", "a": 2, "b": None}], op_type="update", omit_nulls=True)
    assert search.documents(index) == {"1": {"a": 2, "b": 1}}


@pytest.mark.parametrize("raw", [False, True])
def test_dates_take_the_format_of_their_field(search, index, tmp_path, raw):
    field = {"type": "date", "format": "yyyy-MM-dd HH:mm:ss"}
    search.create(index, {"o": {"properties": {"at": field}}})

    def copy(time):
        path = write_lines(tmp_path / "in.jsonl", [{"_id": 1, "o": [{"at": {"$date": time}}]}])
        write(search, index, hr.read_json(path), {"raw": raw})

    copy("2018-10-26T11:30:03Z")
    assert search.documents(index) == {"1": {"o": [{"at": "2018-10-26 11:30:03"}]}}
    with pytest.raises(hr.DataError, match="cannot say this time"):
        copy("2018-10-26T11:30:03.5Z")


@pytest.mark.parametrize("raw", [False, True])
def test_what_was_read_is_written_back(any_search, index, raw):
    fields = {"at": {"type": "date", "format": "dd/MM/yyyy"}, "geo": {"type": "geo_point"}}
    source = {"at": "26/10/2018", "geo": {"lat": 1.5, "lon": 2.5}, "n": 2**63 - 1}
    any_search.create(index, fields, shards=2)
    any_search.request("PUT", f"/{index}/_doc/child?routing=p1&refresh=true", source)
    meta = ["index", "id", "routing", "version", "seq_no", "primary_term", "score"]
    rows = hr.read_elasticsearch(index, hosts=[any_search.url], meta_fields=meta, raw=raw)
    assert counts(write(any_search, None, rows)) == {"updated": 1}
    assert any_search.documents(index) == {"child": source}
    assert any_search.request("GET", f"/{index}/_doc/child?routing=p1")["_routing"] == "p1"


@pytest.mark.parametrize("flags", [[], ["--raw"]])
def test_from_mongodb_and_back(cli, mongo, collection, search, index, flags):
    id, other = ObjectId(), uuid.uuid4().hex
    body = {"at": AT, "user": {"name": "é", "tags": [1, 2]}}
    collection.insert_many([{"_id": key, **body} for key in (id, 7, other)])
    place = f"es+{search.url}/{index}"
    done = cli("copy", location(mongo, collection), place, *flags)
    assert done.returncode == 0, done.stderr
    ids = [str(id), "7", other]
    assert search.documents(index) == {key: body | {"at": "2018-10-26T11:30:03Z"} for key in ids}

    collection.drop()
    done = cli("copy", place, location(mongo, collection))
    assert done.returncode == 0, done.stderr
    back = collection.find({}, dict.fromkeys(body, True))
    assert {row.pop("_id"): row for row in back} == dict.fromkeys(ids, body)
