"""`_source` against its mapping, on real servers."""

import json
from datetime import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import headrace as hr

POINT = pa.struct([("lat", pa.float64()), ("lon", pa.float64())])


def read(server, index, **options):
    options = {"meta_fields": ["id"], **options}
    table = hr.read_elasticsearch(index, hosts=[server.url], **options).to_arrow()
    return table.take(sorted(range(len(table)), key=lambda row: int(table["_id"][row].as_py())))


def read_documents(server, index):
    table = hr.read_elasticsearch(
        index, hosts=[server.url], meta_fields=["id"], raw=True
    ).to_arrow()
    documents = [json.loads(text) for text in table["document"].to_pylist()]
    return {int(document.pop("_id")): document for document in documents}


def indexed(server, index, fields):
    """What the server made of each document, by its id."""
    body = {"size": 1000, "_source": False, "docvalue_fields": fields}
    hits = server.request("POST", f"/{index}/_search", body)["hits"]["hits"]
    return {int(hit["_id"]): hit.get("fields", {}) for hit in hits}


def values(column):
    is_json = getattr(column.type, "extension_name", None) == "arrow.json"
    return [json.loads(each) if is_json and each else each for each in column.to_pylist()]


def of(type, **more):
    return {"type": type, **more}


JSON = pa.json_()
LONG = {"properties": {"a": of("long")}}
OF_A = pa.struct([("a", pa.int64())])
DIGITS = "10021042309491564510020011410144"

# The mapping of `f`, its values as JSON text, its column's type, and what that holds.
COLUMNS = {
    "byte": (of("byte"), ["-128", "null"], pa.int8(), [-128, None]),
    "short": (of("short"), ["1"], pa.int16(), [1]),
    "integer": (of("integer"), ['"5"', '" 5"', '"1e2"', '""'], pa.int32(), [5, 5, 100, None]),
    "fraction": (of("integer"), ["1", "5.9", '"-5.9"'], pa.float64(), [1, 5.9, -5.9]),
    "long": (of("long"), [str(2**63 - 1), f'"{-(2**63)}"'], pa.int64(), [2**63 - 1, -(2**63)]),
    "unsigned": (of("unsigned_long"), [str(2**64 - 1), '"1"'], pa.uint64(), [2**64 - 1, 1]),
    "half": (of("half_float"), ["0.5"], pa.float32(), [0.5]),
    "float": (of("float"), ["0.5", '"1.5"', "2"], pa.float32(), [0.5, 1.5, 2]),
    "fine float": (of("float"), ["0.123456789"], pa.float64(), [0.123456789]),
    "scaled": (of("scaled_float", scaling_factor=10), ["1.26"], pa.float64(), [1.26]),
    "boolean": (of("boolean"), ['"true"', '""', "true"], pa.bool_(), [True, False, True]),
    "keyword": (of("keyword"), ["1.50", "true", '""'], pa.string(), ["1.50", "true", ""]),
    "digits": (of("text"), [f'"{DIGITS}"', DIGITS], pa.string(), [DIGITS, DIGITS]),
    "ip": (of("ip"), ['"::1"'], pa.string(), ["::1"]),
    "binary": (of("binary"), ['"AQI="'], pa.string(), ["AQI="]),
    "never set": (of("date", null_value="2020"), ["null"], pa.timestamp("ms"), [None]),
    "sometimes a list": (
        of("keyword"),
        ['"a"', '["b", 1]', "[]", "null"],
        pa.list_(pa.string()),
        [["a"], ["b", "1"], [], None],
    ),
    "lists in lists": (
        of("long"),
        ["[[3], [1, null]]", "2"],
        pa.list_(pa.list_(pa.int64())),
        [[[3], [1, None]], [[2]]],
    ),
    "epoch": (
        of("date", format="epoch_millis"),
        ["1484053499256"],
        pa.timestamp("ms"),
        [datetime(2017, 1, 10, 13, 4, 59, 256000)],
    ),
    "finer date": (
        of("date"),
        ['"2016-02-03T08:19"', '"2016-02-03T08:19:00.000001Z"'],
        pa.timestamp("us"),
        [datetime(2016, 2, 3, 8, 19), datetime(2016, 2, 3, 8, 19, 0, 1)],
    ),
    "points": (
        {"properties": {"gis": of("geo_point")}},
        ['[{"gis": "20.1, -121.0"}]', '[{"gis": {"lat": 1, "lon": 2}}]'],
        pa.list_(pa.struct([("gis", POINT)])),
        [[{"gis": {"lat": 20.1, "lon": -121}}], [{"gis": {"lat": 1, "lon": 2}}]],
    ),
    "objects": (LONG, ['{"a": 1}', '[{"a": "2"}]'], pa.list_(OF_A), [[{"a": 1}], [{"a": 2}]]),
    "lone nested": (of("nested", **LONG), ['{"a": 1}'], pa.list_(OF_A), [[{"a": 1}]]),
    "malformed": (
        of("long", ignore_malformed=True),
        ['"1"', '"x"', '{"a": 1}'],
        JSON,
        [1, "x", {"a": 1}],
    ),
    "disabled": (of("object", enabled=False), ['{"a.b": 1}', "2"], JSON, [{"a.b": 1}, 2]),
    "unmapped": (
        {"dynamic": False, **LONG},
        ['{"b": "5"}'],
        pa.struct([*OF_A, ("b", pa.string())]),
        [{"a": None, "b": "5"}],
    ),
    "own wrapper": (
        of("object", dynamic=False),
        ['{"$date": 1}'],
        pa.struct([("$date", pa.int64())]),
        [{"$date": 1}],
    ),
    "flat": (of("flat_object"), ['{"a": {"b": 1}}'], JSON, [{"a": {"b": 1}}]),
    "features": (of("rank_features"), ['{"a": 1.5}'], JSON, [{"a": 1.5}]),
    "range": (of("long_range"), ['{"gte": 1}'], pa.struct([("gte", pa.int64())]), [{"gte": 1}]),
    "half a pair": (of("keyword"), [r'"\ud800"'], JSON, ["\ud800"]),
}


@pytest.mark.parametrize("case", COLUMNS)
def test_a_column_holds_what_source_does(search, index, case):
    mapping, given, type, expected = COLUMNS[case]
    search.create(index, {"f": mapping})
    search.load(index, [f'{{"f": {each}}}' for each in given])
    column = read(search, index)["f"]
    assert (column.type, values(column)) == (type, expected)


DATES = {
    "strict_date_optional_time||epoch_millis": [
        *("2024", 2024, "2024-01", "2024-01-02", "2024-01-02T03", "2016-02-03T08:19"),
        *("2024-01-02T03:04:05,5", "2024-01-02T03:04:05.678+0130", "2024-01-02T03:04-08"),
        *("2024-07-02T03:04:05Europe/Paris", "2024-03-31T02:30:00Europe/Paris"),
        *("2024-10-27T02:30:00Europe/Paris", "2090-01-02T03:04:05Australia/Sydney"),
        *("2024-01-02T03:04:05UTC", "2024-01-02T03:04:05GMT+01:00", "2024-01-02T", "0001-01-01"),
        *(1484053499256, "1484053499256", -1484053499256, 20240102, 12345, 0, 1, -1, 123),
        *(-2024, "2024-01-02T03:04:05+01", "2024-01-02T03:04:05+01:30:15"),
        *("2024-01-02T03Z", "2024-01T03:04", "2024-01-02Z", "2024-01-02T24:00"),
        *("2024-02-30", "2024-01-02 03:04:05", "2024-1-2", "soon"),
    ],
    "date_optional_time": ["2024-1-2", "2024-1-2T3:4:5.6Z", "999", "12345"],
    "date_optional_time||epoch_millis": [1484053499256],
    "epoch_second": [1484053499, "1484053499.25", 2024, -15],
    "yyyy-MM-dd HH:mm:ss||yyyy/MM/dd||epoch_millis": ["2018-10-26 11:30:03", "2018/10/26", 2018],
    "dd/MM/yyyy||MM/dd/yyyy": ["01/02/2024", "01/13/2024"],
    "dd/MMM/yyyy:HH:mm:ss Z": ["10/Oct/2000:13:55:36 -0700"],
    "EEE MMM d yy h:mm a": ["Tue Jan 2 24 12:05 AM", "Tue Jan 2 24 3:05 PM"],
    "yyyyMMddHHmmssSSS": ["20240102030405678", 20240102030405678],
    "uuuu-MM-dd['T'HH:mm[:ss][.SSS]XXX]": ["2024-01-02", "2024-01-02T03:04:05.678-01:30"],
    "yyyy-DDD kk 'o''clock' VV": ["2024-060 13 o'clock Asia/Tokyo"],
    "yyyy-MM": ["2024-03"],
    "basic_date": ["20240102", 20240102],
    "basic_date_time": ["20240102T030405.678+0100"],
    "basic_ordinal_date": ["2024366"],
    "basic_week_date": ["2025W011"],
    "basic_time_no_millis": ["030405Z"],
    "date_hour_minute_second_millis": ["2024-01-02T03:04:05.6"],
    "strict_date_time": ["2024-01-02T03:04:05.678Z", "2024-01-02T03:04:05+01:00"],
    "strict_date_time_no_millis": ["2024-01-02T03:04:05Z"],
    "ordinal_date_time": ["2024-060T03:04:05.678Z"],
    "week_date": ["2020-W53-7"],
    "weekyear_week": ["2021-W01"],
    "year_month": ["2024-2"],
    "hour_minute": ["03:04"],
    "t_time": ["T03:04:05.678+01:00"],
}


def test_dates_are_those_that_the_server_indexed(any_search, index):
    fields = {f"f{n}": format for n, format in enumerate(DATES)}
    given = [(name, value) for name, format in fields.items() for value in DATES[format]]
    any_search.create(
        index,
        {name: of("date", format=each, ignore_malformed=True) for name, each in fields.items()},
    )
    any_search.load(index, [{name: value} for name, value in given])
    theirs = indexed(
        any_search, index, [{"field": name, "format": "epoch_millis"} for name in fields]
    )
    ours = read_documents(any_search, index)
    wrong = []
    for id, (name, value) in enumerate(given):
        got = ours[id][name]
        if isinstance(got, dict):
            got = int(np.datetime64(got["$date"].removesuffix("Z"), "ms").astype(int))
        if got != (expected := Decimal(theirs[id][name][0]) if theirs[id] else value):
            wrong.append((fields[name], value, got, expected))
    assert not wrong, "\n".join(map(str, wrong))
    assert sum(not each for each in theirs.values()) <= 10


def test_nanoseconds_are_kept(any_search, index):
    any_search.create(index, {"f": of("date_nanos")})
    given = ["2015-01-01T12:10:30.123456789Z", 1420070400000, "1420070400000.000001"]
    any_search.load(index, [{"f": each} for each in given])
    column = read(any_search, index)["f"]
    assert column.type == pa.timestamp("ns")
    assert column.cast(pa.int64()).to_pylist() == [
        1420114230123456789,
        1420070400000000000,
        1420070400000000001,
    ]


def test_a_pattern_that_the_server_reads_in_part_stays_text(search, index):
    search.create(index, {"f": of("date", format="yyyy-MM-dd hh:mm")})
    search.load(index, [{"f": "2024-01-02 03:04"}])
    assert values(read(search, index)["f"]) == ["2024-01-02 03:04"]


def test_points_are_those_that_the_server_indexed(search, index):
    given = [
        *([-71.34, 41.12], "41.12, -71.34", "POINT (-71.34 41.12)", "drm3btev3e86", "u0"),
        {"lon": "-71.34", "lat": 41.12},
        {"type": "Point", "coordinates": [-71.34, 41.12]},
        {"geohash": "drm3b"},
    ]
    search.create(index, {"one": of("geo_point"), "many": of("geo_point"), "high": of("geo_point")})
    search.load(index, [{"one": each, "many": [each], "high": [2, 1, 3]} for each in given])
    table = read(search, index)
    assert (table["one"].type, table["many"].type) == (POINT, pa.list_(POINT))
    theirs = indexed(search, index, ["one"])
    for id, row in enumerate(table.to_pylist()):
        lat, lon = map(float, theirs[id]["one"][0].split(","))
        assert row["one"] == pytest.approx({"lat": lat, "lon": lon}, abs=1e-6), given[id]
        assert (row["many"], row["high"]) == ([row["one"]], {"lat": 1, "lon": 2, "z": 3})


def test_vectors_are_lists_of_a_fixed_size(any_search, index):
    if any_search.opensearch or any_search.version < (8, 14):
        pytest.skip("the server has no vectors, or none in hex")
    floats = of("dense_vector", dims=2, index=False)
    any_search.create(index, {"f": floats, "b": {**floats, "element_type": "byte"}})
    any_search.load(index, [{"f": [0.5, 1], "b": "7f80"}, {"b": [1, 2]}])
    table = read(any_search, index)
    assert (table["f"].type, table["b"].type) == (pa.list_(pa.float32(), 2), pa.list_(pa.int8(), 2))
    assert (values(table["f"]), values(table["b"])) == ([[0.5, 1], None], [[127, -128], [1, 2]])


def test_dotted_keys_are_objects(any_search, index):
    any_search.create(index)
    any_search.load(index, [{"e": {"f.g": "x"}, "a.b": 0, "o.a": 1, "o": {"a": 2}}])
    assert read(any_search, index).to_pylist() == [
        {"_id": "0", "a": {"b": 0}, "e": {"f": {"g": "x"}}, "o": {"a": [1, 2]}}
    ]
    selected = hr.read_elasticsearch(index, hosts=[any_search.url]).select_columns("a")
    assert selected.take() == [{"a": {"b": 0}}]


def test_comments_and_line_breaks_are_passed_over(search, index):
    search.create(index)
    text = '{\r\n  "a": /* } */ [1, // ]\n 2],\n  "b": "/* c */"\n}\n'
    search.request("PUT", f"/{index}/_doc/0?refresh=true", text)
    assert read(search, index).to_pylist() == [{"_id": "0", "a": [1, 2], "b": "/* c */"}]


def test_each_index_is_read_by_its_own_mapping(any_search, index):
    first = {"c": of("long"), "d": of("date", format="dd/MM/yyyy"), "w": of("byte"), "x": LONG}
    second = {"c": of("ip"), "d": of("date", format="MM/dd/yyyy"), "w": of("long"), "x": of("long")}
    any_search.create(f"{index}-1", first)
    any_search.create(f"{index}-2", second)
    any_search.load(f"{index}-1", [{"a": 1, "c": 5, "d": "01/02/2024", "w": 1, "x": {"a": 1}}])
    any_search.load(f"{index}-2", [{"b": 2, "c": "::1", "d": "01/02/2024", "x": 2}], first_id=1)
    any_search.request("PUT", f"/{index}-*/_alias/{index}")
    table = read(any_search, index)
    assert table["w"].type == pa.int64()
    assert {name: values(table[name]) for name in "abcdx"} == {
        "a": [1, None],
        "b": [None, 2],
        "c": ["5", "::1"],
        "d": [datetime(2024, 2, 1), datetime(2024, 1, 2)],
        "x": [{"a": 1}, 2],
    }


def test_source_fields_and_meta_fields_choose_the_columns(search, index):
    text = of("text", fields={"raw": of("keyword")})
    search.create(index, {"t": text, "name": of("alias", path="t")})
    document = {"t": "x", "o": {"a": 1, "b": 2}, "n1": 1, "n2": 2}
    search.request("PUT", f"/{index}/_doc/{DIGITS}?routing=r&refresh=true", document)
    assert read(search, index).column_names == ["_id", "n1", "n2", "o", "t"]
    table = read(
        search, index, source_fields=["o.b", "n*"], meta_fields=["routing", "_version", "id"]
    )
    assert [list(row.items()) for row in table.to_pylist()] == [
        [("_id", DIGITS), ("_version", 1), ("_routing", "r"), ("n1", 1), ("n2", 2), ("o", {"b": 2})]
    ]
    for options, message in [
        ({"source_fields": ["name"]}, "is an alias"),
        ({"source_fields": ["t.raw"]}, "name 't'"),
        ({"meta_fields": ["size"]}, "there is no 'size'"),
    ]:
        with pytest.raises(hr.HeadraceError, match=message):
            read(search, index, **options)


def test_an_index_with_no_source_gives_only_meta_fields(search, index):
    search.create(index, _source={"enabled": False})
    search.load(index, [{"a": 1}])
    assert read(search, index, source_fields=[]).to_pylist() == [{"_id": "0"}]
    with pytest.raises(hr.HeadraceError, match="no _source"):
        read(search, index)


@pytest.mark.parametrize("raw", [False, True])
def test_what_was_read_is_indexed_the_same_again(search, index, raw):
    dates = {"s": of("date", format="epoch_second"), "d": of("date", format="dd/MM/yyyy HH:mm")}
    mapping = {"o": {"properties": dates}, "g": of("geo_point"), "k": of("keyword")}
    search.create(index, mapping)
    search.create(f"{index}-copy", mapping)
    first = {"o.s": 2024, "o.d": ["01/02/2024 03:04"], "g": [2, 1, 3], "k": 1.5}
    search.load(index, [first, {"o": {"s": "1.5"}, "g": "u0"}])
    dataset = hr.read_elasticsearch(index, hosts=[search.url], meta_fields=["id"], raw=raw)
    rows = dataset if raw else hr.from_arrow(dataset.to_arrow())
    rows.write_elasticsearch(f"{index}-copy", hosts=[search.url])
    fields = ["o.s", "o.d", "g", "k"]
    assert indexed(search, f"{index}-copy", fields) == indexed(search, index, fields)
    assert read(search, f"{index}-copy") == read(search, index)


def test_an_object_with_very_many_fields_is_json(search, index):
    search.create(index)
    search.request("PUT", f"/{index}/_settings", {"mapping.total_fields.limit": 2000})
    wide = {f"k{n}": n for n in range(1100)}
    search.load(index, [{"o": wide}, {"o.k1": "1"}])
    assert values(read(search, index)["o"]) == [wide, {"k1": 1}]
