"""Locations, pipelines, options and pushdown of the MongoDB source."""

import os
from urllib.parse import quote

import pytest

import headrace as hr
from conftest import unique_name
from mongo_support import fill, numbers, open_cursors, read

WIDE = {"a": 1, "b": 2, "text": "x" * 200}


def test_location_names_the_collection(mongo):
    collection = mongo.client.test[f"{unique_name()}.with dots/é@?"]
    expected = fill(collection, range(3))
    location = f"mongodb://{mongo.address}/{quote(collection.full_name, safe='')}?appName=a@b"
    assert numbers(hr.read_mongo(location)) == expected
    assert numbers(hr.read_mongo(f"{mongo.uri}/test", collection=collection.name)) == expected
    assert numbers(hr.read_mongo(f"{mongo.uri}/other", "test", collection.name)) == expected


def test_host_name(mongo, collection):
    expected = fill(collection, range(3))
    uri = mongo.uri.replace("127.0.0.1", "localhost")
    assert numbers(hr.read_mongo(uri, "test", collection.name)) == expected


@pytest.mark.parametrize("splits", [None, 4])
def test_empty_collection(mongo, collection, splits):
    collection.database.create_collection(collection.name)
    dataset = read(mongo, collection, override_num_blocks=splits)
    assert dataset.to_arrow().num_rows == dataset.count() == 0


def test_pipelines_are_one_split_each_in_order(mongo, collection):
    fill(collection, range(10))
    pipelines = [[{"$match": {"n": {"$gte": 7}}}], [{"$limit": 2}], [{"$match": {"n": -1}}], []]
    dataset = read(mongo, collection, pipelines=pipelines, override_num_blocks=9)
    assert numbers(dataset) == [7, 8, 9, 0, 1, *range(10)]
    assert dataset.summary().splits == 4
    assert dataset.count() == 15
    assert numbers(read(mongo, collection, pipelines=[])) == []


def test_pipeline_as_extended_json(mongo, collection):
    fill(collection, [1, 2**40, "ab", "AB", "a\0"])

    def matching(condition):
        return numbers(read(mongo, collection, pipeline=f'[{{"$match": {{"_id": {condition}}}}}]'))

    assert matching('{"$numberLong": "1099511627776"}') == matching(2**40) == [1]
    assert matching('{"$type": "int"}') == matching('{"$type": 16}') == [0]
    assert matching('{"$regex": "b", "$options": "i", "$ne": "AB"}') == [2]
    assert matching('{"$in": [{"$regularExpression": {"pattern": "^A", "options": ""}}]}') == [3]
    assert matching(r'"a\u0000"') == [4]


def test_aggregate_options_reach_the_server(proxy, collection):
    fill(collection, ["a", "B", "b"])
    options = {
        "let": {"wanted": "B"},
        "collation": {"locale": "en", "strength": 2},
        "comment": "nightly",
        "allowDiskUse": False,
        "maxTimeMS": 60_000,
        "hint": "_id_",
    }
    pipeline = [{"$match": {"$expr": {"$eq": ["$_id", "$$wanted"]}}}]
    assert numbers(read(proxy, collection, pipeline=pipeline, batchSize=1, **options)) == [1, 2]
    sent = proxy.sent("aggregate")[-1]
    assert sent.items() >= (options | {"cursor": {"batchSize": 1}}).items()
    del options["hint"]
    assert numbers(read(proxy, collection, **options)) == [0, 1, 2]
    assert proxy.sent("find")[-1].items() >= options.items()


def test_read_concern_of_the_uri(proxy, collection):
    expected = fill(collection, range(3))
    uri = f"{proxy.uri}&readConcernLevel=majority"
    assert numbers(hr.read_mongo(uri, "test", collection.name)) == expected
    assert proxy.sent("find")[-1]["readConcern"] == {"level": "majority"}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"pipeline": [{"$out": "copy"}]}, r"cannot have \$out"),
        ({"pipelines": [[], [{"$match": {}}, {"$merge": "copy"}]]}, r"cannot have \$merge"),
        ({"pipeline": [{"$changeStream": {}}]}, "never ends"),
        ({"pipeline": [{"$match": {}, "$out": "copy"}]}, "item 0 .* is not a stage"),
        ({"pipeline": [{"$mach": {}}]}, r"Unrecognized pipeline stage name: '\$mach'"),
        ({"pipeline": '{"$match": {}}'}, "must be a list"),
        ({"pipeline": '[{"$match": }]'}, "line 1, column 13"),
        ({"pipeline": '[{"$match": {"a": {"$oid": "1"}}}]'}, '"pipeline"'),
        ({"pipelines": [{"$match": {}}]}, "must be a list of stages"),
        ({"pipeline": [], "pipelines": [[]]}, "not both"),
        ({"allow_disk_use": True}, "no aggregate option .* allowDiskUse"),
        ({"batchSize": -1}, "batchSize must be"),
        ({"snapshot": True, "readConcern": {"level": "local"}}, "not both"),
        ({"read_preference": "any"}, "primaryPreferred"),
    ],
    ids=str,
)
def test_wrong_options(mongo, collection, options, complaint):
    fill(collection, range(3))
    with pytest.raises(hr.errors.UsageError, match=complaint):
        read(mongo, collection, **options).to_arrow()
    assert "copy" not in collection.database.list_collection_names()


def test_projection_is_sent_only_when_it_pays(proxy, collection):
    collection.insert_one(dict(WIDE))
    assert read(proxy, collection).select_columns(["b", "a"]).take() == [{"b": 2, "a": 1}]
    assert proxy.sent("find")[-1]["projection"] == {"_id": 1, "a": 1, "b": 1}
    assert read(proxy, collection).select_columns(["text"]).take() == [{"text": WIDE["text"]}]
    assert "projection" not in proxy.sent("find")[-1]


def test_projection_and_limit_follow_the_pipeline(proxy, collection):
    collection.insert_many(WIDE | {"a": a} for a in range(10))
    dataset = read(proxy, collection, pipeline=[{"$set": {"c": "$a"}}, {"$sort": {"a": -1}}])
    assert dataset.select_columns(["c"]).take(2) == [{"c": 9}, {"c": 8}]
    last_stages = proxy.sent("aggregate")[-1]["pipeline"][-2:]
    assert last_stages == [{"$limit": 2}, {"$project": {"_id": 1, "c": 1}}]


@pytest.mark.parametrize("split_by", ["auto", "_id"])
@pytest.mark.parametrize("name", ["a.b", "$price", ""])
def test_column_names_are_literal(mongo, collection, name, split_by):
    collection.insert_one(WIDE | {"a": {"b": 1}, name: 7})
    assert read(mongo, collection, split_by=split_by).select_columns([name]).take() == [{name: 7}]


@pytest.mark.parametrize("split_by", ["auto", "_id"])
def test_limit_fetches_no_more_and_leaves_no_cursor(mongo, proxy, collection, split_by):
    fill(collection, range(1000))
    dataset = read(proxy, collection, split_by=split_by, batchSize=20).limit(30)
    assert numbers(dataset) == list(range(30))
    assert [command["batchSize"] for command in proxy.sent("getMore")] == [10]
    assert open_cursors(mongo, collection) == []


def test_count_sends_no_documents(proxy, collection):
    fill(collection, range(1000))
    assert read(proxy, collection).count() == 1000
    assert proxy.sent("aggregate")[-1]["pipeline"] == [{"$count": "n"}]
    assert read(proxy, collection).limit(7).count() == 7
    assert read(proxy, collection, pipeline=[{"$match": {"n": {"$lt": 3}}}]).count() == 3
    assert proxy.sent("getMore") == []


def test_batches_follow_the_size_of_the_documents(proxy, collection):
    collection.insert_many({"text": "x" * 100_000} for _ in range(200))
    assert read(proxy, collection, override_num_blocks=1).to_arrow().num_rows == 200
    sizes = {command["batchSize"] for command in proxy.sent("getMore")}
    assert len(sizes) == 1
    assert 2 <= sizes.pop() <= 50


def test_failed_job_closes_its_cursors(mongo, collection):
    collection.insert_many({"_id": n, "n": "x" if n == 7 else n} for n in range(20_000))
    with pytest.raises(hr.errors.DataError, match=rf'{collection.name} document {{ "_id" : 7 }}'):
        read(mongo, collection, schema="n: int64", batchSize=5, parallelism=2).to_arrow()
    assert open_cursors(mongo, collection) == []


def test_a_job_leaves_no_socket_and_no_thread(mongo, collection):
    expected = fill(collection, range(100))

    def resources():
        return [len(os.listdir(f"/proc/self/{kind}")) for kind in ("fd", "task")]

    dataset = read(mongo, collection, override_num_blocks=4)
    numbers(dataset)
    before = resources()
    assert numbers(dataset) == expected
    assert all(now <= then for now, then in zip(resources(), before, strict=True))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork_between_jobs(mongo, collection):
    expected = fill(collection, range(100))
    dataset = read(mongo, collection, override_num_blocks=4)
    assert numbers(dataset) == expected
    if (child := os.fork()) == 0:
        try:
            os._exit(numbers(dataset) != expected)
        finally:
            os._exit(2)
    assert numbers(dataset) == expected
    assert os.waitpid(child, 0)[1] == 0
