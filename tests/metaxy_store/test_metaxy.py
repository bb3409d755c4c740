"""Reads and writes of a real Metaxy store."""

import datetime
import json
import subprocess
import sys
from types import SimpleNamespace

import metaxy as mx
import narwhals as nw
import polars as pl
import pyarrow as pa
import pytest
import ray
from deltalake import DeltaTable
from metaxy.ext.polars.handlers.delta import DeltaMetadataStore
from metaxy.metadata_store.exceptions import FeatureNotFoundError
from metaxy_graphs import MARKS, define

import headrace as hr
from headrace.ray import MetaxyDatasink, MetaxyDatasource, MetaxyWriteResult, read_metaxy
from headrace.ray._metaxy_filters import translate

pytestmark = MARKS

BY_FIELD = "metaxy_provenance_by_field"
CONFIG = mx.MetaxyConfig(project="test")


@pytest.fixture(autouse=True)
def graph():
    with CONFIG.use(), mx.FeatureGraph().use() as graph:
        define("docs", id_columns=["doc"])
        define("words", id_columns=["doc"], deps=["docs"])
        yield graph


@pytest.fixture
def store(tmp_path):
    with DeltaMetadataStore(tmp_path / "a store é").open("w") as store:
        yield store


def docs(ids, version="1", **columns):
    ids = list(ids)
    return pa.table({"doc": ids, **columns, BY_FIELD: [{"default": version}] * len(ids)})


def ids(store, feature="docs", **options):
    return sorted(read_metaxy(feature, store, CONFIG, **options).to_arrow()["doc"].to_pylist())


def commits(store, feature):
    return DeltaTable(store.get_store_info(feature)["uri"]).version() + 1


def test_a_pipeline_on_ray_leaves_nothing_to_do(store, ray_cluster):
    ray.data.DataContext.get_current().enable_progress_bars = False
    for first in range(3):
        store.write("docs", docs(range(first, 6000, 3), text=["a b"] * 2000))
    sink = MetaxyDatasink("words", store, CONFIG)
    with pytest.raises(RuntimeError, match="not completed"):
        _ = sink.result

    def count(rows):
        return {**rows, "words": [len(text.split()) for text in rows["text"]]}

    def outcome():
        increment = store.resolve_update("words")
        assert len(increment.new) == len(increment.stale) == len(increment.orphaned) == 0
        return sink.result.rows_written, commits(store, "words")

    source = MetaxyDatasource("words", store, CONFIG, incremental=True, override_num_blocks=3)
    assert len(source.get_read_tasks(3)) > 1
    work = ray.data.read_datasource(source, override_num_blocks=3)
    work.map_batches(count).write_datasink(sink)
    assert outcome() == (6000, 1)
    store.write("docs", docs([7], "2", text=["a b c"]))
    work = read_metaxy("words", store, CONFIG, incremental=True)  # on threads, beside the cluster
    work.map_batches(count).write_datasink(sink)
    assert outcome() == (1, 2)
    assert ids(store, "words", filters=[nw.col("words") == 3]) == [7]
    assert "metaxy_status" not in store.read("words").columns


def test_a_block_without_provenance_fails_the_write_or_is_rejected(store, tmp_path):
    blocks = [docs(range(10)), pa.table({"doc": range(10, 20)}), docs(range(20, 30))]

    def write(**options):
        sink = MetaxyDatasink("docs", store, CONFIG, spill_dir=tmp_path, **options)
        sink.on_write_start()
        tasks = [SimpleNamespace(task_idx=index) for index in range(3)]
        returns = [sink.write([block], task) for block, task in zip(blocks, tasks, strict=True)]
        sink.on_write_complete(SimpleNamespace(write_returns=returns))
        return sink.result

    with pytest.raises(hr.DataError, match=f"10 rows .* lack doc or {BY_FIELD}"):
        write()
    with pytest.raises(hr.DataError, match="10 rows"):  # as nulls, once the blocks have one schema
        hr.from_arrow(blocks).write_datasink(MetaxyDatasink("docs", store, CONFIG))
    assert not store.has_feature("docs")

    assert write(rejects=tmp_path / "bad.jsonl") == MetaxyWriteResult(20, 10)
    rejects = map(json.loads, (tmp_path / "bad.jsonl").read_text().splitlines())
    assert [reject["row"]["doc"] for reject in rejects] == list(range(10, 20))
    assert (ids(store), commits(store, "docs")) == ([*range(10), *range(20, 30)], 1)
    assert not list(tmp_path.glob("headrace-*"))


def test_a_write_that_the_store_refuses_fails_the_job(store, tmp_path):
    store.write("docs", docs([1], size=[1]))
    sink = MetaxyDatasink("docs", store, CONFIG, rejects=tmp_path / "bad.jsonl")
    with pytest.raises(Exception, match=r"Cannot (cast|merge)"):
        hr.from_arrow(docs([2], size=["large"])).write_datasink(sink)
    with pytest.raises(RuntimeError):
        _ = sink.result
    assert ids(store) == [1]


def test_blocks_of_several_types_become_one_write(store):
    vectors = pa.array([[1, 2]], pa.list_(pa.float32(), 2))
    tensors = pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.float32(), [2]), vectors)
    first = docs([1], size=pa.nulls(1), note=pa.nulls(1), vector=tensors)
    blocks = [first, docs([2], size=[1.5], vector=tensors)]
    hr.from_arrow(blocks).write_datasink(MetaxyDatasink("docs", store, CONFIG))
    stored = read_metaxy("docs", store, CONFIG).to_arrow().sort_by("doc")
    assert stored.select(["size", "vector"]).to_pydict() == {
        "size": [None, 1.5],
        "vector": [[1, 2]] * 2,
    }


def test_filters_see_the_latest_row(store):
    store.write("docs", docs(range(1, 6), height=pa.nulls(5, pa.int64())))
    store.write("docs", docs(range(1, 4), height=[10, 20, 60]))
    height = nw.col("height")
    assert ids(store, filters=[height.is_null()]) == [4, 5]
    assert ids(store, filters=[height.fill_null(0) == 0]) == [4, 5]
    assert ids(store, filters=[height > 10, height < height.mean()]) == [2]
    assert ids(store, filters=[height.is_null()], latest_only=False) == [1, 2, 3, 4, 5]
    narrow = read_metaxy("docs", store, CONFIG, filters=[height > 10], columns=["doc"]).to_arrow()
    assert set(narrow.column_names) == set(store.read("docs").columns) - {"height"}


def test_a_translated_filter_keeps_what_polars_keeps():
    noon = datetime.datetime(2024, 1, 1, 12, tzinfo=datetime.UTC)
    table = pa.table(
        {
            "row": range(4),
            "n": [None, -1, 0, 7],
            "x": [float("nan"), None, -0.0, 2.5],
            "s": ["é", "", None, "z"],
            "flag": [True, False, True, None],
            "at": [noon, None, noon.replace(hour=1), noon.replace(hour=13)],
        }
    )
    n, x, s, flag, at = map(nw.col, ["n", "x", "s", "flag", "at"])
    exact = [n > 0, nw.lit(0) >= n, n != nw.lit(7), x > 1, x >= 0.0, x < 1, x == 0, x != 2.5]
    exact += [s < "z", s.is_in(["", "é"]), n.is_in([0]), x.is_null(), flag, at >= noon]
    exact += [flag | (n < 0), flag & (x > 1)]
    for condition in [*exact, *(~each for each in exact)]:
        (tree,) = translate([condition], table.schema)
        ours = hr.from_arrow(table).filter(hr.Expr(tree)).to_arrow()["row"].to_pylist()
        assert ours == nw.from_native(pl.DataFrame(table)).filter(condition)["row"].to_list()
    for other in [n + 1 > 0, n > 0.5, n == x, s == 1, n.is_in([None]), nw.col("absent") > 1]:
        assert translate([other], table.schema) is None


def test_deletes_and_versions(store, graph):
    store.write("docs", docs([1, 2]))
    store.delete("docs", nw.col("doc") == 1)
    assert (ids(store), ids(store, include_soft_deleted=True)) == ([2], [1, 2])
    store.delete("docs", nw.col("doc") == 1, soft=False)
    assert ids(store) == ids(store, include_soft_deleted=True) == [2]

    old = graph.get_feature_version("docs")
    with mx.FeatureGraph().use():
        define("docs", id_columns=["doc"], fields=[mx.FieldSpec(code_version="2")])
        assert ids(store) == []
        store.write("docs", docs([3]))
        assert ids(store, feature_version=old) == [2]
        assert ids(store, current_only=False) == ids(store, with_feature_history=True) == [2, 3]


def test_fallback_stores(store, tmp_path):
    store.write("docs", docs([1]))
    branch = DeltaMetadataStore(tmp_path / "branch", fallback_stores=[store])
    assert ids(branch) == ids(branch, "words", incremental=True) == [1]
    with pytest.raises(FeatureNotFoundError, match="has no feature docs"):
        ids(branch, allow_fallback=False)


@pytest.mark.parametrize("options", [{"partition_by": ["size"]}, {"deletion_vectors": True}])
def test_a_table_that_is_more_than_its_files_is_read_by_metaxy(tmp_path, options):
    if "deletion_vectors" in options:
        options = {"configuration": {"delta.enableDeletionVectors": "true"}}
    with DeltaMetadataStore(tmp_path, delta_write_options=options).open("w") as store:
        store.write("docs", docs([1, 2], size=[5, 6]))
        store.write("docs", docs([1], size=[7]))
        work = read_metaxy("words", store, CONFIG, incremental=True)
    assert work._job.tables
    assert sorted(work.to_arrow()["size"].to_pylist()) == [6, 7]


def test_a_parents_filter_that_only_narwhals_can_evaluate(store):
    parent = mx.FeatureDep(feature="docs", rename={"a": "b"}, filters=["b > doc"])
    define("larger", id_columns=["doc"], deps=[parent])
    store.write("docs", docs([1, 2], a=[5, 5]))
    store.write("docs", docs([2], a=[0]))
    assert ids(store, "larger", incremental=True) == [1]


def test_three_whole_parents_which_metaxy_cannot_join(store):
    for parent in "abc":
        define(parent, id_columns=["doc"])
        store.write(parent, docs([1, ord(parent)]))
    define("joined", id_columns=["doc"], deps=["a", "b", "c"])
    assert ids(store, "joined", incremental=True) == [1]


def test_the_config_is_discovered(tmp_path, monkeypatch, store):
    (tmp_path / "metaxy.toml").write_text('project = "test"\nhash_truncation_length = 9\n')
    monkeypatch.chdir(tmp_path)
    hr.from_arrow(docs([1])).write_datasink(MetaxyDatasink("docs", store))
    assert len(read_metaxy("docs", store).take(1)[0]["metaxy_feature_version"]) == 9


@pytest.mark.parametrize(
    ("feature", "options", "message"),
    [
        ("docs", {"incremental": True}, "give its samples"),
        ("words", {"incremental": True, "samples": hr.range(1)}, "leave out samples"),
        ("words", {"incremental": True, "latest_only": False}, "latest live rows"),
        ("docs", {"current_only": True, "with_feature_history": True}, "contradicts"),
        ("docs", {"current_only": True, "feature_version": "1"}, "give either"),
        ("docs", {"staleness_predicates": [nw.col("a") > 1]}, "need incremental"),
        ("absent", {}, 'knows no feature "absent"'),
    ],
)
def test_mistakes(store, feature, options, message):
    with pytest.raises(hr.UsageError, match=message):
        read_metaxy(feature, store, CONFIG, **options)


def test_the_other_adapters_do_without_metaxy():
    script = (
        "import sys, headrace.ray; sys.exit('metaxy' in sys.modules or 'narwhals' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
