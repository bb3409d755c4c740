"""A filter that is pushed down keeps the rows that it keeps when it is not."""

import random

import pytest

import headrace as hr
from servers import Rewrite

LENIENT = {"ignore_malformed": True}
WHOLE = [0, 1, 4, 5, 6, -5, 127, 300, 5.9, -5.9, -0.5, "5", " 5", "1e2", "", "x", 2**53 + 1]
WHOLE += [2**63 - 1, -(2**63), 1e30, "4.9999999999999999"]
REAL = [0, -0.0, 0.1, 0.5, 5, "5.9", 16777217, 0.10000000149011612, 1e-50, 1e300, -1e300, "x"]
TEXT = ["", "a", "A", "ab", "abcdef", "b", "é", "😀", "\uffff", "5", 5, 1.5, True, "a%"]
TIMES = ["2024-01-01", "2024-01-01T00:00:00.0005Z", "2024-01-01T01:00:00+01:00", "2024", "x"]
TIMES += [1704067200001, "1704067199999", "1969-12-31T23:59:59.9995Z", "2300-01-01"]

NUMBERS = ["0", "5", "-5", "5.9", "-5.9", "0.1", "0.5", "100", "300", "16777217", "1e300", "'x'"]
NUMBERS += ["9007199254740993", "9223372036854775807", "-9223372036854775808", "'5'", "-1e39"]
STRINGS = ["''", "'a'", "'A'", "'abcdef'", "'é'", "'😀'", "'5'", "5", "'true'", "'1.5'"]
INSTANTS = ["'2024-01-01'", "TIMESTAMP '2024-01-01 00:00:00.0005'", "DATE '2024-01-01'", "'x'"]
INSTANTS += ["'1970-01-01'", "'2024-01-01T00:00:00.001Z'", "'2290-01-01'"]

FIELDS = {
    "byte": ({"type": "byte", **LENIENT}, WHOLE, NUMBERS),
    "long": ({"type": "long", **LENIENT}, WHOLE, NUMBERS),
    "filled": ({"type": "integer", "null_value": 5, **LENIENT}, WHOLE, NUMBERS),
    "hidden": ({"type": "long", "index": False, **LENIENT}, WHOLE, NUMBERS),
    "float": ({"type": "float", **LENIENT}, REAL, NUMBERS),
    "half": ({"type": "half_float", **LENIENT}, REAL, NUMBERS),
    "double": ({"type": "double", **LENIENT}, REAL, NUMBERS),
    "word": ({"type": "keyword", "ignore_above": 3}, TEXT, STRINGS),
    "lower": ({"type": "keyword", "normalizer": "lowercase"}, TEXT, STRINGS),
    "text": ({"type": "text", "copy_to": "copied"}, TEXT, STRINGS),
    "copied": ({"type": "keyword", "ignore_above": 3}, TEXT, STRINGS),
    "flag": ({"type": "boolean"}, [True, False, "true", "false", ""], ["TRUE", "FALSE", "''"]),
    "day": ({"type": "date", **LENIENT}, TIMES, INSTANTS),
    "nanos": ({"type": "date_nanos", **LENIENT}, TIMES, INSTANTS),
    "mixed": ({"type": "long"}, [4, 5, 10], [*NUMBERS, *STRINGS]),
    "late": ({"type": "long"}, [4, 5, 10], NUMBERS),
    "object.n": ({"type": "long"}, [4, 5, 10], NUMBERS),
    "_id": (None, [], ["'1'", "'7'", "7", "''"]),
}
PUSHED = ["byte", "long", "float", "double", "word", "flag", "day", "nanos"]


def document(rng):
    made = {}
    for name, (mapping, values, _) in FIELDS.items():
        one, other = rng.choices(values or [None], k=2)
        if mapping and rng.random() < 0.9:
            made[name] = rng.choice([one] * 6 + [None, [], [one], [one, other]])
    return made


def condition(rng, depth=0):
    if depth < 2 and rng.random() < 0.3:
        a, b = condition(rng, depth + 1), condition(rng, depth + 1)
        return rng.choice([f"({a} AND {b})", f"({a} OR {b})", f"NOT ({a})", f"NOT ({a} OR {b})"])
    name = rng.choice([*FIELDS, *PUSHED * 3])
    a, b = rng.choices(FIELDS[name][2], k=2)
    tests = [f"{op} {a}" for op in ("=", "=", "!=", "<", "<=", ">", ">=")]
    tests += [f"IN ({a}, {b})", f"NOT IN ({a})", "IS NULL", "IS NOT NULL"]
    tests += ["LIKE 'a%'", "NOT LIKE 'a%'", "LIKE 'a\\%'"] * (FIELDS[name][2] is STRINGS)
    return f"{name} {rng.choice(tests)}"


def ids(rows):
    return sorted(row["_id"] for row in rows.select_columns(["_id"]).take(9999))


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_pushdown_changes_no_result(any_search, search_proxy, index):
    rng = random.Random(4)
    properties = {name: mapping for name, (mapping, *_) in FIELDS.items() if mapping}
    late = {"late": properties.pop("late")}
    for name, mixed, first in ("a", "long", 0), ("b", "keyword", 200):
        any_search.create(f"{index}-{name}", properties | {"mixed": {"type": mixed}}, dynamic=False)
        any_search.load(f"{index}-{name}", (document(rng) for _ in range(200)), first_id=first)
    any_search.request("PUT", f"/{index}-*/_mapping", {"properties": late})

    rows = hr.read_elasticsearch(f"{index}-*", hosts=[search_proxy.url])
    counted = []
    search_proxy.before(
        r"/_search\?", None, Rewrite(lambda reply: counted.append(reply.get("hits")))
    )
    narrowed = 0
    for _ in range(40):
        where = condition(rng)
        counted.clear()
        pushed = ids(rows.filter(where))
        narrowed += sum(hits["total"]["value"] for hits in counted if "total" in (hits or {})) < 400
        # Arithmetic is never sent, so neither is an OR that holds some.
        assert pushed == ids(rows.filter(f"({where}) OR late + 0 = -1")), where
    assert narrowed >= 8


def sent_rows(proxy):
    seen = []

    def look(request):
        if not request.json["track_total_hits"]:
            return Rewrite(lambda reply: seen.extend(reply["hits"]["hits"]))
        return None

    proxy.before(r"/_search\?", None, look)
    return seen


@pytest.fixture
def hundred(search, search_proxy, index):
    search.create(index, {"n": {"type": "long"}, "k": {"type": "keyword"}, "at": {"type": "date"}})
    search.load(index, ({"n": n, "k": f"k{n}", "at": 10**12 + n * 1000} for n in range(100)))
    return hr.read_elasticsearch(index, hosts=[search_proxy.url])


@pytest.mark.parametrize(
    ("where", "count"),
    [
        ("n >= 90", 10),
        ("n IN (3, 50) OR k = 'k7'", 3),
        ("NOT (n > 4 OR k IS NULL)", 5),
        ("k LIKE 'k9%' AND n % 2 = 0", 5),
        ("at < '2001-09-09T01:46:45Z'", 5),
        ("_id IN ('4', '5')", 2),
    ],
)
def test_the_server_leaves_out_most_rows(hundred, search_proxy, where, count):
    seen = sent_rows(search_proxy)
    assert hundred.filter(where).to_arrow().num_rows == count
    assert len(seen) <= 11


def test_a_server_that_refuses_the_query_is_read_in_full(search, hundred):
    setting = "search.allow_expensive_queries"
    search.request("PUT", "/_cluster/settings", {"persistent": {setting: False}})
    try:
        assert hundred.filter("k LIKE 'k9%'").count() == 11
    finally:
        search.request("PUT", "/_cluster/settings", {"persistent": {setting: None}})


def test_an_incremental_read_fetches_only_what_is_new(
    search, search_proxy, index, hundred, tmp_path
):
    rows = hundred.incremental("at", tmp_path / "state")
    assert rows.to_arrow().num_rows == 100
    search.load(index, [{"n": 100, "at": 2 * 10**12}], first_id=100)
    seen = sent_rows(search_proxy)
    assert rows.to_arrow()["n"].to_pylist() == [100]
    assert len(seen) == 2
