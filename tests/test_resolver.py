"""The resolver, through its sources and steps, on histories held in memory."""

import ctypes
import ctypes.util
import datetime as dt
import hashlib
import itertools
import json
import random
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace import _core
from headrace._dataset import Dataset
from headrace._job import Job

PROVENANCE, BY_FIELD = "metaxy_provenance", "metaxy_provenance_by_field"
VERSION, VERSIONS = "metaxy_data_version", "metaxy_data_version_by_field"
DELETED, UPDATED, STATUS = "metaxy_deleted_at", "metaxy_updated_at", "metaxy_status"
ALL = ["new", "stale", "orphaned"]
NOON = dt.datetime(2026, 5, 1, 12, tzinfo=dt.UTC)


def md5(*parts):
    return hashlib.md5("|".join(parts).encode()).hexdigest()


def parent(key="p", ids=("id",), lineage="identity", on=None, **more):
    return {"key": key, "id_columns": list(ids), "lineage": {"type": lineage, "on": on}, **more}


def plan(*parents, ids=("id",), fields=("f",)):
    """Each field reads the field `f` of every parent."""
    inputs = [{"name": f"{p['key']}.f", "parent": i, "field": "f"} for i, p in enumerate(parents)]
    return {
        "key": "child",
        "id_columns": list(ids),
        "feature_version": "v",
        "hash": {"algorithm": "md5"},
        "fields": [{"key": key, "code_version": "1", "inputs": inputs} for key in fields],
        "parents": list(parents),
    }


def provenance(**versions):
    return md5(md5("f", "1", *(p for key, v in sorted(versions.items()) for p in (f"{key}.f", v))))


def stored(versions, **columns):
    return pa.table({**columns, VERSIONS: [{"f": version} for version in versions]})


def done(provenances, **columns):
    by_field = [{"f": "stored"}] * len(provenances)
    return pa.table({**columns, PROVENANCE: pa.array(provenances, pa.string()), BY_FIELD: by_field})


def source(kind, **options):
    """Tables among the options become jobs."""
    tables = []

    def job(value):
        if isinstance(value, list):
            return [job(item) for item in value]
        if not isinstance(value, pa.Table):
            return value
        tables.append(value)
        return {"source": {"type": "arrow", "first": len(tables) - 1, "count": 1}}

    given = {"type": kind, **{name: job(value) for name, value in options.items()}}
    return Dataset(Job(given, tuple(tables)), kind)


def increment(of, *parents, **options):
    return source("increment", plan=of, parents=list(parents), **options)


def rows(data, *columns):
    return [tuple(row[name] for name in columns) for row in data.to_arrow().to_pylist()]


def step(table, **options):
    return Dataset(Job(None, (table,), (options,)), "rows")


@pytest.mark.parametrize(
    ("algorithm", "expected"),
    [("xxhash64", "96465930"), ("md5", "d50d88fd"), ("sha256", "b350736a")],
)
def test_provenance_of_a_field_is_metaxys(algorithm, expected):
    of = plan(parent("video")) | {"hash": {"algorithm": algorithm, "length": 8}}
    inputs = [{"name": f"video.{f}", "parent": 0, "field": f} for f in ("frames", "audio")]
    of["fields"] = [{"key": "default", "code_version": "1", "inputs": inputs}]
    versions = {"audio": "video_audio_hash_1", "frames": "video_frame_hash_1"}
    video = pa.table({"id": [1], VERSIONS: [versions]})
    assert rows(increment(of, video), BY_FIELD) == [({"default": expected},)]


def test_xxhash32_is_an_unsigned_decimal():
    of = plan(parent()) | {"hash": {"algorithm": "xxhash32", "length": 8}}
    inputs = [{"name": "examples/parent.embeddings", "parent": 0, "field": "f"}]
    of["fields"] = [{"key": "predictions", "code_version": "__metaxy_initial__", "inputs": inputs}]
    assert rows(increment(of, stored(["v1"], id=[1])), BY_FIELD) == [({"predictions": "24503967"},)]


@pytest.mark.parametrize(
    ("algorithm", "function", "result"),
    [
        ("xxhash64", "XXH64", ctypes.c_uint64),
        ("xxhash32", "XXH32", ctypes.c_uint32),
        ("xxh3_64", "XXH3_64bits_withSeed", ctypes.c_uint64),
    ],
)
def test_full_hashes_have_every_digit(algorithm, function, result):
    library = getattr(ctypes.CDLL(ctypes.util.find_library("xxhash")), function)
    library.argtypes, library.restype = [ctypes.c_char_p, ctypes.c_size_t, result], result
    texts = [str(number) for number in range(10_000)]
    samples = pa.table({"id": range(len(texts)), BY_FIELD: [{"f": text} for text in texts]})
    found = increment(plan() | {"hash": {"algorithm": algorithm}}, samples=samples).to_arrow()
    assert found[PROVENANCE].to_pylist() == [str(library(t.encode(), len(t), 0)) for t in texts]


def test_a_rows_provenance_takes_fields_by_name():
    of = plan(fields=("b", "a/x")) | {"hash": {"algorithm": "xxhash64", "length": 8}}
    samples = pa.table({"id": [1], BY_FIELD: [{"b": "57677343", "a_x": "10273147"}]})
    assert rows(increment(of, samples=samples), PROVENANCE, VERSION) == [("35194752", "35194752")]


def test_feature_version_is_metaxys(tmp_path):
    audio = hr.Feature("audio", id_columns=["id"])
    store = hr.FeatureStore(tmp_path, hash_algorithm="xxhash32", hash_length=8)
    hr.from_arrow(pa.table({"id": [1], BY_FIELD: [{"default": "a"}]})).write_feature(audio, store)
    assert rows(hr.read_feature(audio, store), "metaxy_feature_version") == [("3dac67c8",)]


def test_new_stale_and_orphaned():
    before = stored("abcde", id=[1, 2, 3, 4, 1], text=list("vwxyz"))
    target = done([provenance(p="b"), "old", None, "left"], id=[2, 1, 3, 9])
    found = increment(plan(parent()), before, target=target, statuses=ALL)
    assert rows(found, "id", "text", PROVENANCE, STATUS) == [
        (1, "z", provenance(p="e"), "stale"),
        (3, "x", provenance(p="c"), "stale"),
        (4, "y", provenance(p="d"), "new"),
        (9, None, "left", "orphaned"),
    ]
    assert found.schema().names == ["id", "text", BY_FIELD, PROVENANCE, VERSIONS, VERSION, STATUS]


def test_orphans_alone_are_the_stored_rows():
    target = done(["a", "b"], id=[1, 2], score=[0.5, 1.5])
    found = increment(plan(parent()), stored("a", id=[1]), target=target, statuses=["orphaned"])
    assert found.to_arrow().to_pylist() == [target.to_pylist()[1] | {STATUS: "orphaned"}]


def test_a_parent_with_no_rows_orphans_everything():
    assert rows(increment(plan(parent()), None, statuses=ALL), "id") == []
    found = increment(plan(parent()), None, target=done("a", id=[1]), statuses=ALL)
    assert rows(found, "id", STATUS) == [(1, "orphaned")]


def test_soft_deletes_make_orphans_and_new_rows():
    before = stored("aab", id=[1, 1, 2], **{DELETED: [None, NOON, None]})
    target = done([provenance(p=v) for v in "abb"], id=[1, 2, 2], **{DELETED: [None, None, NOON]})
    found = increment(plan(parent()), before, target=target, statuses=ALL)
    assert rows(found, "id", STATUS) == [(1, "orphaned"), (2, "new")]


def test_latest_rows_are_chosen_before_filters():
    history = stored("a" * 8, id=[1, 2, 3, 4, 5, 1, 2, 3], height=[None] * 5 + [7, 8, 9])
    latest = source("latest", history=history, id_columns=["id"])
    assert rows(latest.filter("height IS NULL"), "id") == [(4,), (5,)]
    of = plan(parent(rename={"height": "h"}, filters=["h IS NULL"], select=[]))
    assert rows(increment(of, history), "id") == [(4,), (5,)]
    assert "h" not in increment(of, history).schema().names


def test_latest_by_commit_or_by_time():
    hour = dt.timedelta(hours=1)
    times = {UPDATED: [NOON + hour, NOON, NOON, NOON], DELETED: [None, None, NOON + hour, None]}
    history = pa.table({"x": list("abcd"), "id": [1, 1, 2, 2], **times})

    def latest(**options):
        return source("latest", history=history, id_columns=["id"], **options)

    assert rows(latest(), "x") == [("b",), ("d",)]
    assert rows(latest(order="time"), "x") == [("a",)]
    assert rows(latest(order="time", include_soft_deleted=True), "x") == [("a",), ("c",)]
    assert latest().schema() == history.schema
    assert latest(columns=[]).schema().names == ["id", UPDATED, DELETED]


def test_a_child_follows_data_versions_not_provenance():
    target = done([provenance(p="d1")], id=[1])
    for version, expected in ("d1", []), ("d2", [(1, "stale")]):
        before = stored(["d1", version], id=[1, 1], **{BY_FIELD: [{"f": "p1"}, {"f": "p2"}]})
        assert rows(increment(plan(parent()), before, target=target), "id", STATUS) == expected


@pytest.mark.parametrize(
    "versions",
    [
        pa.array([[("g", "x"), ("f", "a" * 300)]], pa.map_(pa.string(), pa.string())),
        pa.array([{"f": "a" * 300}], pa.struct({"f": pa.string_view()})),
        pa.array([{"g": None, "f": "a" * 300}], pa.struct(dict.fromkeys("gf", pa.large_string()))),
    ],
)
def test_versions_come_in_any_layout(versions):
    found = increment(plan(parent()), pa.table({"id": [1], VERSIONS: versions}))
    assert rows(found, PROVENANCE) == [(provenance(p="a" * 300),)]


@pytest.mark.parametrize(
    ("optional", "expected"), [("", [2]), ("b", [1, 2]), ("a", [2, 3]), ("ab", [1, 2, 3])]
)
def test_joins(optional, expected):
    of = plan(*(parent(key, optional=key in optional) for key in "ab"))
    a, b = stored("pq", id=[1, 2], x=[10, 20]), stored("rs", id=pa.array([2, 3], "int32"), y=[5, 6])
    joined = {
        1: (1, 10, None, provenance(a="p", b="")),
        2: (2, 20, 5, provenance(a="q", b="r")),
        3: (3, None, 6, provenance(a="", b="s")),
    }
    assert rows(increment(of, a, b), "id", "x", "y", PROVENANCE) == [joined[i] for i in expected]


@pytest.mark.parametrize("ids", [("video", "n"), ("n",)], ids=["nested", "apart"])
def test_aggregation_gives_every_member_of_a_changed_group(ids):
    frames = stored("abcde", video=[1, 1, 2, 1, 1], n=[10, 9, 3, 2, 9])
    of = plan(parent(ids=ids, lineage="aggregation"), ids=["video"])
    target = done(["old", provenance(p=md5("c"))], video=[1, 2])
    changed = provenance(p=md5("d", "e", "a"))
    found = increment(of, frames, target=target, statuses=ALL)
    assert rows(found, "n", PROVENANCE, STATUS) == [(n, changed, "stale") for n in (2, 9, 10)]


def test_a_member_that_moves_leaves_its_group():
    of = plan(parent(ids=["n"], lineage="aggregation", on=["video"]), ids=["video"])
    frames = stored("aa", video=[1, 2], n=[7, 7])
    found = increment(of, frames, target=done([provenance(p=md5("a"))], video=[1]), statuses=ALL)
    assert rows(found, "video", STATUS) == [(1, "orphaned"), (2, "new")]


@pytest.mark.parametrize("ids", [("id", "chunk"), ("chunk",)], ids=["nested", "apart"])
def test_expansion_goes_by_the_newest_child_and_orphans_them_all(ids):
    of = plan(parent(lineage="expansion", on=["id"]), ids=ids)
    stamps = ["old", provenance(p="a"), provenance(p="b"), "old", "x", "x"]
    target = done(stamps, id=[1, 1, 2, 2, 3, 3], chunk=[2, 1, 3, 4, 5, 6])
    found = increment(of, stored("ab", id=[1, 2]), target=target, statuses=ALL)
    expected = [(2, None, "stale"), (3, 5, "orphaned"), (3, 6, "orphaned")]
    assert rows(found, "id", "chunk", STATUS) == expected


def test_filters_and_predicates_on_stored_rows():
    before = stored("aaa", id=[1, 2, 3])
    target = done([provenance(p="a")] * 3, id=[1, 2, 3], score=[None, 1, 2])

    def found(**options):
        return rows(increment(plan(parent()), before, target=target, **options), "id", STATUS)

    assert found(staleness_predicates=["score IS NULL", "score > 1"]) == [
        (1, "stale"),
        (3, "stale"),
    ]
    assert found(target_filters=["id > 1"]) == [(1, "new")]
    assert found(global_filters=["id > 1"], statuses=ALL) == []


def hashed(*columns):
    table = pa.table({str(i): column for i, column in enumerate(columns)})
    added = step(table, type="provenance_from", plan=plan(), columns=table.column_names)
    return [row["f"] for (row,) in rows(added, BY_FIELD)]


def as_json(*texts):
    return pa.array(texts, pa.json_())


@pytest.mark.parametrize(
    "alike",
    [
        [pa.array([5], "int8"), pa.array([5.0]), pa.array([Decimal("5.00")]), as_json("5")],
        [pa.array([0.5], "float32"), pa.array([Decimal("0.50")]), as_json("0.5")],
        [pa.array(["x"]), pa.array(["x"]).dictionary_encode(), as_json('"x"')],
        [pa.array([NOON], pa.timestamp(unit, "UTC")) for unit in ("s", "ns")],
        [pa.array([None]), pa.array([None], "int64"), as_json("null")],
        [
            pa.array([{"a": 1, "b": [2]}]),
            pa.array([{"c": None, "b": [2.0], "a": 1}]),
            as_json('{"b": [2], "a": 1}'),
        ],
    ],
)
def test_hashed_columns_go_by_value_not_type(alike):
    assert len({hashed(column)[0] for column in alike}) == 1


def test_hashed_columns_tell_values_apart_and_keep_their_bytes():
    assert len(set(hashed(["ab", "a", None, "", "abc"], ["c", "bc", "abc", "abc", None]))) == 5
    assert len(set(hashed(as_json("1", '"1"', "[1]", "true", '{"1": 1}', "[]", "{}")))) == 7

    def item(kind, text):
        return kind + len(text).to_bytes(8, "little") + text

    spelled = item(b"s", b"x") + b"{" + item(b"s", b"k") + b"[" + item(b"d", b"1.5") + b"n]}"
    assert hashed(["x"], [{"k": [1.5, None]}]) == [hashlib.md5(spelled).hexdigest()]


def test_a_roots_increment_follows_its_documents():
    of = plan(fields=("f", "g"))
    options = {"provenance_from": {"f": ["text"], "g": ["n"]}, "statuses": ALL}
    first = pa.table({"id": [1, 2, 3], "text": list("abc"), "n": [1, 2, 3]})
    written = increment(of, samples=first, **options).to_arrow().drop_columns(STATUS)
    later = pa.table({"id": [1, 2, 4], "text": list("axd"), "n": [1, 2, 4]})
    found = increment(of, samples=later, target=written, **options)
    assert rows(found, "id", STATUS) == [(2, "stale"), (3, "orphaned"), (4, "new")]
    before, after = written[BY_FIELD][1].as_py(), rows(found, BY_FIELD)[0][0]
    assert (before["f"] != after["f"], before["g"] != after["g"]) == (True, False)


def test_stamp_fills_the_system_columns():
    own = [None, {"f": "mine"}]
    table = pa.table({"id": [1, 2], BY_FIELD: [{"f": "a"}] * 2, VERSIONS: own, STATUS: ["new"] * 2})
    options = {"type": "stamp", "plan": plan(), "materialization_id": "run"}
    written = step(table, now=int(NOON.timestamp()) * 10**6, **options).to_arrow()
    assert written.to_pylist()[1] == {
        "id": 2,
        BY_FIELD: {"f": "a"},
        PROVENANCE: md5("a"),
        VERSIONS: {"f": "mine"},
        VERSION: md5("mine"),
        "metaxy_feature_version": "v",
        "metaxy_project_version": None,
        "metaxy_created_at": NOON,
        UPDATED: NOON,
        DELETED: None,
        "metaxy_materialization_id": "run",
    }
    assert written[VERSIONS][0].as_py() == {"f": "a"}
    [(updated, deleted), _] = rows(step(written, delete=True, **options), UPDATED, DELETED)
    assert updated == NOON != deleted
    assert rows(step(pa.table({"id": [1]}), delete=True, **options), PROVENANCE) == [(None,)]


def test_stamp_refuses_or_skips_bad_rows():
    table = pa.table({"id": [1, None, 3], BY_FIELD: [None, {"f": "a"}, {"f": "a"}]})
    for first, message in enumerate(["no provenance for the field f", 'id column "id"']):
        with pytest.raises(hr.DataError, match=message):
            step(table[first:], type="stamp", plan=plan()).to_arrow()
    with pytest.raises(hr.DataError, match="keep the id columns"):
        step(table.drop_columns("id"), type="stamp", plan=plan()).to_arrow()
    assert rows(step(table, type="stamp", plan=plan(), skip_invalid=True), "id") == [(3,)]


ONE = stored("a", id=[1], x=[1])


@pytest.mark.parametrize(
    ("of", "parents", "message"),
    [
        (plan(parent("a"), parent("b")), [ONE, ONE], 'both have a column "x"'),
        (plan(parent(select=["y"])), [ONE], 'parent p of child: there is no column "y"'),
        (plan(parent(rename={"x": "id"})), [ONE], 'two columns "id"'),
        (plan(parent(filters=["y > 1"])), [ONE], '"y"'),
        (plan(parent(lineage="expansion")), [ONE], 'needs "on"'),
        (plan(parent()), [stored([None], id=[1])], "no version for the field f"),
        (plan(parent()), [pa.table({"id": [1], VERSIONS: ["a"]})], "a struct or a map of text"),
        (plan(parent()), [], "a job for each of its parents"),
        (plan(), [], "give it samples"),
        (plan(fields=("a/b", "a_b")), [], 'stored as "a_b"'),
        (plan() | {"hash": {"algorithm": "wyhash"}}, [], '"wyhash" is not supported'),
        (plan() | {"hash": {"length": 4}}, [], "fewer than 8"),
    ],
)
def test_bad_input_is_named(of, parents, message):
    with pytest.raises(hr.HeadraceError, match=message):
        increment(of, *parents).to_arrow()


def feature(key, *deps, **more):
    return {"key": key, "id_columns": ["id"], "deps": [{"feature": dep} for dep in deps], **more}


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ([feature("a", "b"), feature("b", "a")], "a -> b -> a"),
        ([feature("a", "b")], '"b", which is not in the graph'),
        ([feature("a"), feature("../b")], "no key for a feature"),
        ([feature("a", fields=[{"key": "X"}])], "no key for a field"),
        (
            [feature("a") | {"deps": [{"feature": "b", "filters": ["x ==="]}]}, feature("b")],
            "filter",
        ),
        ([feature("a", "b", "b"), feature("b")], "depends on b twice"),
        (
            [
                feature("a", "b", fields=[{"deps": [{"feature": "b", "fields": ["x"]}]}]),
                feature("b"),
            ],
            'b has no field "x"',
        ),
    ],
)
def test_bad_graphs_are_named(graph, message):
    with pytest.raises(hr.UsageError, match=message):
        _core.feature_version(json.dumps(graph), "a")


@pytest.fixture(scope="module")
def tangle():
    """A parent, an aggregated one and a target, with many versions; and their increment."""
    chance = random.Random(7)

    def history(count, **ranges):
        ids = {name: [chance.randrange(end) for _ in range(count)] for name, end in ranges.items()}
        gone = [NOON if chance.random() < 0.1 else None for _ in range(count)]
        return stored(chance.choices("ab", k=count), **ids, **{DELETED: gone})

    def latest(table, *ids):
        last = {tuple(row[name] for name in ids): row for row in table.to_pylist()}
        return {key: row[VERSIONS]["f"] for key, row in sorted(last.items()) if not row[DELETED]}

    a, b = history(3000, id=800), history(6000, id=800, n=4)
    of_a, expected, stamps = latest(a, "id"), [], {}
    groups = itertools.groupby(latest(b, "id", "n").items(), lambda item: item[0][0])
    members = {key: list(group) for key, group in groups}
    for key in range(800):
        fate = chance.choice(["new", "stale", "done"])
        group = members.get(key, []) if (key,) in of_a else []
        stamp = group and provenance(a=of_a[key,], b=md5(*(version for _, version in group)))
        if fate != "new":
            stamps[key] = stamp if group and fate == "done" else "old"
            expected += [] if group else [(key, None, "old", "orphaned")]
        expected += [(key, n, stamp, fate) for (_, n), _ in group if fate != "done"]
    of = plan(parent("a"), parent("b", ["id", "n"], "aggregation"))
    return of, [a, b, done(list(stamps.values()), id=list(stamps))], expected


def from_files(tangle, folder):
    of, tables, _ = tangle
    jobs = []
    for number, table in enumerate(tables):
        pq.write_table(table, folder / f"{number}.parquet", row_group_size=700)
        jobs.append({"source": {"location": folder / f"{number}.parquet"}, "splits": 3})
    return increment(of, *jobs[:2], target=jobs[2], statuses=ALL)


@pytest.mark.parametrize(
    "options", [{"threads": 1}, {"threads": 4, "memory": "1MB"}, {"threads": 2, "memory": "64KB"}]
)
def test_same_rows_on_any_threads_and_budget(tangle, tmp_path, options):
    found = from_files(tangle, tmp_path).with_options(**options)
    assert rows(found, "id", "n", PROVENANCE, STATUS) == tangle[2]
    assert found.count() == len(tangle[2])


def test_one_id_may_span_many_batches():
    history = pa.table({"id": [0, *[1] * 5000, 2], "x": range(5002)})
    latest = source("latest", history=history, id_columns=["id"]).with_options(memory="32KB")
    assert rows(latest, "x") == [(0,), (5000,), (5001,)]


def test_unions_and_schemas_see_the_expanded_rows():
    latest = source("latest", history=pa.table({"id": [1, 1], "x": [2, 3]}), id_columns=["id"])
    both = hr.from_arrow(pa.table({"id": [7], "x": [8]})).union(latest)
    assert rows(both, "id", "x") == [(7, 8), (1, 3)]
    assert latest.with_options(schema="x: double").to_arrow().to_pylist() == [{"x": 3.0}]


@pytest.mark.unsanitized
@pytest.mark.usefixtures("ray_cluster")
def test_same_rows_on_ray(tangle):
    of, tables, expected = tangle
    found = increment(of, *tables[:2], target=tables[2], statuses=ALL)
    with hr.runner("ray"):
        assert (
            rows(
                found.map_batches(lambda b: b, batch_format="pyarrow"),
                "id",
                "n",
                PROVENANCE,
                STATUS,
            )
            == expected
        )
