"""Increments as a pipeline meets them: functions, parents, roots, orphans and Ray."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from bson import ObjectId

import headrace as hr
from feature_support import PROVENANCE, catch_up, clip, column, ids, put, to_do, video, words

EXAMPLE = Path(__file__).parents[1] / "examples" / "features.py"
notes = hr.Feature("notes", ["id"])


@pytest.fixture
def store(tmp_path):
    """It has the videos 1, 2 and 3."""
    store = hr.FeatureStore(tmp_path / "store")
    put(store, video, *(clip(id, path=f"{id}.mp4") for id in (1, 2, 3)))
    return store


def note(id, version="n", **columns):
    return {"id": id, **columns, PROVENANCE: {"default": version}}


def transcribe(batch):
    return {**batch, "text": np.array([f"said in {path}" for path in batch["path"]])}


def test_the_example_redoes_only_the_edited_document():
    printed = subprocess.check_output([sys.executable, EXAMPLE], text=True).splitlines()
    assert printed[:3] == ["first run: 3", "second run: 0", "after one edit: 1"]
    assert printed[3:] == ["race 7", "sluice 9", "weir 6"]


@pytest.mark.parametrize(
    ("batch_format", "fn"),
    [
        ("numpy", transcribe),
        ("pandas", lambda frame: frame.assign(text="said in " + frame["path"])),
        ("pyarrow", lambda table: pa.table(transcribe(table.to_pydict()))),
        ("numpy", lambda batch: {k: transcribe(batch)[k] for k in ("id", "text", PROVENANCE)}),
    ],
)
def test_a_function_is_called_only_for_what_changed(store, batch_format, fn):
    seen = []

    def watched(batch):
        seen.extend(np.asarray(batch["id"]).tolist())
        return fn(batch)

    rows = hr.read_feature(words, store, incremental=True)
    rows = rows.map_batches(watched, batch_format=batch_format)
    assert rows.write_feature(words, store).rows_written == 3
    assert rows.write_feature(words, store).rows_written == 0
    assert len(store.history(words)) == 1

    put(store, video, clip(1, frames="g", path="unheard"), clip(2, audio="b", path="new.mp4"))
    assert rows.write_feature(words, store).rows_written == 1
    assert sorted(seen) == [1, 2, 2, 3]
    stored = hr.read_feature(words, store)
    assert column(stored, "text") == ["said in 1.mp4", "said in 3.mp4", "said in new.mp4"]
    assert "metaxy_status" not in stored.columns()


@pytest.mark.parametrize("kept", [["id", "path"], ["path"]])
def test_a_function_that_drops_the_provenance_is_told_what_to_keep(store, kept):
    rows = hr.read_feature(words, store, incremental=True)
    with pytest.raises(hr.DataError, match=f"keep.*{PROVENANCE}"):
        rows.map_batches(lambda b: {name: b[name] for name in kept}).write_feature(words, store)
    assert store.history(words) == []


def test_a_parent_that_changes_during_the_work_leaves_its_child_stale(store):
    def meanwhile(batch):
        put(store, video, clip(2, audio="b"))
        return batch

    rows = hr.read_feature(words, store, incremental=True)
    assert rows.map_batches(meanwhile).write_feature(words, store).rows_written == 3
    assert to_do(words, store) == {2: "stale"}


def test_an_increment_takes_filters_columns_and_a_key(store):
    assert catch_up(words, store, filters="path <> '3.mp4'", columns=[]) == 2
    assert "path" not in hr.read_feature(words, store).columns()
    put(store, video, clip(1, audio="b"))
    assert to_do("words", store) == {1: "stale", 3: "new"}
    assert to_do(words, store, filters="metaxy_status = 'new'") == {3: "new"}
    assert to_do(words, store, override_num_blocks=5, concurrency=2) == {1: "stale", 3: "new"}


def test_a_new_code_version_makes_every_row_new_downstream(store):
    def chain(code_version):
        first = hr.Feature("a", "id", deps=[video], fields=[hr.Field(code_version=code_version)])
        return first, hr.Feature("b", "id", deps=[first])

    assert [catch_up(feature, store) for feature in chain("1")] == [3, 3]
    first, second = chain("2")
    assert to_do(first, store) == dict.fromkeys([1, 2, 3], "new")
    assert to_do(second, store) == {}  # its parent has no rows of that version yet
    assert [catch_up(feature, store) for feature in chain("2")] == [3, 3]
    assert [catch_up(feature, store) for feature in chain("1")] == [0, 0]


def test_a_child_follows_its_parents_own_data_version(store):
    topic = hr.Feature("topic", ["id"], deps=[words])

    def redo(data_version):
        own = {"metaxy_data_version_by_field": {"text": data_version}}
        rows = hr.read_feature(words, store, incremental=True).map(lambda row: row | own)
        return rows.write_feature(words, store).rows_written

    assert (redo("d1"), catch_up(topic, store)) == (3, 3)
    put(store, video, clip(1, audio="b"))
    assert (redo("d1"), to_do(topic, store)) == (1, {})
    put(store, video, clip(1, audio="c"))
    assert (redo("d2"), to_do(topic, store)) == (1, {1: "stale"})


def test_several_parents_are_joined(store):
    def child(**options):
        return hr.Feature("child", ["id"], deps=[video, hr.FeatureDep(notes, **options)])

    optional = child(rename={"path": "note"}, optional=True)
    assert catch_up(optional, store) == 3
    put(store, notes, note(1, path="1.txt"), note(2, path="2.txt"), note(7, path="7.txt"))
    rows = hr.read_feature(optional, store, incremental=True).sort("id")
    assert rows.select_columns(["path", "note", "metaxy_status"]).take_all() == [
        {"path": f"{id}.mp4", "note": f"{id}.txt", "metaxy_status": "stale"} for id in (1, 2)
    ]

    picky = child(rename={"path": "note"}, filters=hr.col("note") != "1.txt", select=[])
    assert to_do(picky, store) == {2: "stale"}
    assert column(hr.read_orphans(picky, store)) == [1, 3]
    with pytest.raises(hr.HeadraceError, match=r"path.*rename"):
        to_do(child(), store)


def test_expansion_and_aggregation(store):
    many = hr.FeatureDep(video, lineage="expansion", on="id")
    scenes = hr.Feature("scenes", ["id", "scene"], deps=[many])
    recap = hr.Feature("recap", ["id"], deps=[hr.FeatureDep(scenes, lineage="aggregation")])

    def cut():
        rows = hr.read_feature(scenes, store, incremental=True)
        rows = rows.flat_map(lambda row: [row | {"scene": n} for n in range(row["id"])])
        return rows.write_feature(scenes, store).rows_written

    def sum_up():
        rows = hr.read_feature(recap, store, incremental=True)
        members = column(rows)
        rows.filter("scene = 0").drop_columns("scene").write_feature(recap, store)
        return members

    assert (cut(), sum_up()) == (6, [1, 2, 2, 3, 3, 3])
    assert (cut(), sum_up()) == (0, [])
    put(store, video, clip(2, frames="g"))
    assert (cut(), sum_up()) == (2, [2, 2])

    put(store, video, {"id": 3}, mode="delete")
    hr.read_orphans(scenes, store).write_feature(scenes, store, mode="delete")
    assert ids(scenes, store) == [1, 2, 2]
    assert column(hr.read_orphans(recap, store)) == [3]


def test_a_root_hashes_the_chosen_columns_of_each_field(tmp_path):
    def sync(*rows):
        samples = hr.from_items(list(rows)).map(lambda row: row | {"seen": True})
        hashed = {"audio": "sound", "frames": ["left", "right"]}
        return catch_up(video, tmp_path, samples=samples, hash_columns=hashed)

    first = {"id": 1, "sound": 5, "left": "ab", "right": "c", "views": 0}
    assert (sync(first), catch_up(words, tmp_path)) == (1, 1)
    assert column(hr.read_feature(video, tmp_path), "seen") == [True]
    assert sync(first | {"views": 1}) == 0
    assert sync(first, first | {"id": 2, "sound": 2.5}) == 1  # 5 is now 5.0
    assert sync(first | {"left": "a", "right": "bc"}) == 1
    assert to_do(words, tmp_path) == {2: "new"}


def test_a_hashed_field_may_be_missing_from_most_documents(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 1}\n')
    (tmp_path / "b.jsonl").write_text('{"id": 2, "title": "late"}\n')
    samples = hr.read_json(tmp_path / "*.jsonl", override_num_blocks=2)
    for expected in 2, 0:
        assert catch_up(notes, tmp_path / "s", samples=samples, hash_columns="title") == expected


def test_a_roots_samples_may_bring_their_provenance_and_join_a_union(store):
    samples = hr.from_items([clip(1), clip(2, audio="b"), clip(4)])
    assert to_do(video, store, samples=samples) == {2: "stale", 4: "new"}
    gone = hr.read_orphans(video, store, samples=samples.select_columns("id"))
    assert column(hr.from_items([{"id": 0}]).union(gone)) == [0, 3]


@pytest.mark.parametrize(
    ("feature", "options", "named"),
    [
        (video, {"incremental": True}, "samples"),
        (video, {"incremental": True, "samples": [clip(1)]}, "data set"),
        (video, {"incremental": True, "samples": hr.range(1)}, "hash_columns"),
        (video, {"incremental": True, "samples": hr.range(1), "hash_columns": "txet"}, "txet"),
        (video, {"samples": hr.range(1)}, "incremental"),
        (words, {"incremental": True, "samples": hr.range(1)}, "samples"),
        (words, {"incremental": True, "latest_only": False}, "latest_only"),
        ("unknown", {}, "unknown"),
    ],
)
def test_a_read_that_makes_no_sense_says_why(store, feature, options, named):
    with pytest.raises(hr.HeadraceError, match=named):
        hr.read_feature(feature, store, **options).take_all()


def test_a_collection_is_mirrored_with_its_edits_and_deletes(mongo, collection, tmp_path):
    articles = hr.Feature("articles", ["_id"])
    lengths = hr.Feature("lengths", ["_id"], deps=[articles])
    source = hr.read_mongo(mongo.uri, "test", collection.name)
    target = collection["lengths"]

    def both(mode, feature_mode):
        copy = hr.mongo_sink(mongo.uri, "test", target.name, mode=mode)
        return copy, hr.feature_sink(lengths, tmp_path, mode=feature_mode)

    def sync():
        catch_up(articles, tmp_path, samples=source, hash_columns="body")
        gone = hr.read_orphans(articles, tmp_path, samples=source)
        gone.write_feature(articles, tmp_path, mode="delete")
        rows = hr.read_feature(lengths, tmp_path, incremental=True)
        rows = rows.map(lambda row: row | {"length": len(row["body"])})
        written = rows.write(*both("upsert", "append")).rows_written
        orphans = hr.read_orphans(lengths, tmp_path)
        deleted = orphans.write(*both("delete", "delete")).rows_written
        return written, deleted, {doc["_id"]: doc["length"] for doc in target.find()}

    a, b, c = (ObjectId() for _ in range(3))
    collection.insert_many({"_id": id, "body": "text"} for id in (a, b, c))
    assert sync() == (3, 0, {a: 4, b: 4, c: 4})
    collection.update_one({"_id": a}, {"$set": {"views": 1}})
    collection.update_one({"_id": b}, {"$set": {"body": "longer"}})
    collection.delete_one({"_id": c})
    assert sync() == (1, 1, {a: 4, b: 6})
    assert sync() == (0, 0, {a: 4, b: 6})
    collection.delete_many({})
    assert sync() == (0, 2, {})
    target.drop()


@pytest.mark.unsanitized
def test_the_ray_runner_writes_one_commit(store, ray_cluster):
    samples = hr.from_items([{"id": id, "path": f"{id}.mov"} for id in range(40)])
    rows = hr.read_feature(video, store, incremental=True, samples=samples, hash_columns="path")
    with hr.runner("ray"):
        rows.map_batches(lambda batch: batch | {"size": batch["id"]}).write_feature(video, store)
        assert [commit["rows"] for commit in store.history()] == [3, 40]
    assert column(hr.read_feature(video, store), "size") == list(range(40))
    assert rows.count() == 0


@pytest.mark.unsanitized
def test_plain_ray_data_reads_an_increment_and_writes_it(store, ray_cluster):
    import ray.data

    from headrace.ray import Datasink, Datasource

    source = Datasource(hr.read_feature(words, store, incremental=True))
    sink = Datasink(hr.feature_sink(words, store))
    rows = ray.data.read_datasource(source, override_num_blocks=2)
    rows.map_batches(lambda batch: batch | {"text": batch["path"]}).write_datasink(sink)
    assert sink.result.rows_written == 3
    assert [commit["rows"] for commit in store.history(words)] == [3]
    assert to_do(words, store) == {}


@pytest.mark.parametrize("recorded", [True, False])
def test_a_job_resumes_though_its_own_commit_has_emptied_its_increment(store, tmp_path, recorded):
    """The second sink fails. A crash may also lose the journal's record of the first commit."""
    other, journals = tmp_path / "other", tmp_path / "journals"
    put(other, video, clip(1))
    obstacle = other / "_log" / "000000000002.json"
    obstacle.symlink_to("nowhere")
    rows = hr.read_feature(words, store, incremental=True).with_options(journal_dir=journals)
    sinks = hr.feature_sink(words, store), hr.feature_sink(words, other)
    with pytest.raises(hr.StorageError, match="resume finishes"):
        rows.write(*sinks, resume=True)
    assert to_do(words, store) == {}
    if not recorded:
        (journal,) = journals.iterdir()
        kept, _, _ = journal.read_bytes().rpartition(b"committed")
        journal.write_bytes(kept)
    obstacle.unlink()
    assert rows.write(*sinks, resume=True).rows_written == 3
    for place in store, other:
        assert ids(words, place, latest_only=False) == [1, 2, 3]
