"""The search source and sink inside plain Ray Data. These run on the oldest Ray too."""

import gc
import importlib
import os
import re
import time
from collections.abc import Sequence
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pytest
import ray
from pandas import DataFrame

from headrace.ray import (
    ElasticsearchDatasink,
    ElasticsearchDatasource,
    unwrap_document,
    unwrap_documents,
)
from servers import Answer, OpenSearch

pytestmark = pytest.mark.unsanitized

PEER = Path(__file__).parents[1] / ".cache" / "ray-elasticsearch"
ROWS = [{"value": n, "text": "foo bar" if n < 3 else "other"} for n in range(20)]


@pytest.fixture(autouse=True)
def context(ray_cluster):
    ray.data.DataContext.get_current().enable_progress_bars = False


def rows_of(source):
    return sorted(ray.data.read_datasource(source).take_all(), key=lambda row: int(row["_id"]))


def test_the_examples_of_ray_elasticsearch(monkeypatch, capsys):
    """Runs the code in that package's own README, in order, against the default host."""
    assert "LOOPBACK_INSIDE" in os.environ, "port 9200 must be our own"
    [peer] = distributions(name="ray-elasticsearch", path=[str(PEER)])
    examples = iter(re.findall(r"^```python\n(.*?)^```", peer.read_text("METADATA"), re.M | re.S))
    dsl = "elasticsearch_dsl" if find_spec("elasticsearch_dsl") else "elasticsearch.dsl"
    # What the examples use without importing it.
    names = {"Text": importlib.import_module(dsl).Text, "__name__": "__main__"}
    names |= {"Any": Any, "Sequence": Sequence, "DataFrame": DataFrame}
    names |= {"unwrap_document": unwrap_document, "unwrap_documents": unwrap_documents}
    monkeypatch.setattr(ray, "init", lambda: None)  # this process is connected already

    def run():
        code = next(examples).replace("from ray_elasticsearch ", "from headrace.ray ")
        code = code.replace("from elasticsearch_dsl", f"from {dsl}")
        exec(code.replace("<HOST>", "http://127.0.0.1:9200"), names)
        return names["source"]

    with OpenSearch(port=9200) as server:
        server.load("test", ROWS)
        server.load("foo", [{"doi": "10.1/a"}, {"other": 1}])
        server.load("test_foo", [{"text": "a"}, {"text": "b"}])

        default = rows_of(run())
        assert "Sum: 190" in capsys.readouterr().out
        matches = rows_of(run())
        assert [(row["value"], row["_score"] > 0) for row in matches] == [(0, 1), (1, 1), (2, 1)]
        for _ in "override_num_blocks", "and concurrency":
            run()
            assert sorted(row["value"] for row in names["ds"].take(20)) == list(range(20))
        run()
        assert server.request("GET", "/test/_count")["count"] == 10_020
        assert ray.data.read_datasource(run()).count() == 10_020
        assert [row["doi"] for row in rows_of(run())] == ["10.1/a"]

        documents = ray.data.read_datasource(run())
        assert not documents.schema().base_schema.field("text").nullable
        for _ in "map", "map_batches":
            names["ds"] = documents
            run()
            assert sorted(row["custom"] for row in names["ds"].take_all()) == ["a", "b"]

        shown = eval(next(examples))
        assert {name: default[1][name] for name in shown} == shown | {"_type": None}
        server.request("DELETE", "/test")
        server.load("test", ROWS)
        assert rows_of(run())[1] == eval(next(examples))
        assert not list(examples)


def test_what_was_read_is_written_back(search, index):
    search.create(index, shards=2)
    search.load(index, ROWS)
    source = ElasticsearchDatasource(index, None, "1m", 7, hosts=search.url)
    sink = ElasticsearchDatasink(f"{index}-copy", hosts=search.url, memory="256MB")
    ray.data.read_datasource(source).write_datasink(sink)
    assert search.documents(f"{index}-copy") == search.documents(index)
    assert sink.result.rows_written == len(ROWS)


def test_the_point_in_time_lasts_as_long_as_the_source(search, search_proxy, index):
    search.load(index, ROWS)
    source = ElasticsearchDatasource(index, keep_alive="2s", hosts=search_proxy.url)
    [task] = ray.cloudpickle.loads(ray.cloudpickle.dumps(source.get_read_tasks(1)))
    search.load(index, ROWS, first_id=100)
    seen, deadline = len(search_proxy.requests), time.monotonic() + 30
    while len(search_proxy.requests) == seen:
        assert time.monotonic() < deadline, "nothing keeps it alive"
        time.sleep(0.05)
    assert sum(map(len, task())) == len(ROWS)
    assert len(ray.cloudpickle.loads(ray.cloudpickle.dumps(source)).get_read_tasks(1)) == 1
    assert not search_proxy.sent("DELETE")
    del source
    gc.collect()
    assert search_proxy.sent("DELETE /_search/point_in_time")


def test_the_arguments_of_the_sink(search, search_proxy, index):
    search.load(index, ROWS[:4])
    search_proxy.before("_bulk", 1, Answer(429))
    sink = ElasticsearchDatasink(
        index, "update", 2, ["value"], ["id"], 2**20, 3, 0.01, 0.1, hosts=search_proxy.url
    )
    rows = [{"_id": str(n), "value": -n, "text": "unwanted"} for n in range(4)]
    ray.data.from_items(rows, override_num_blocks=1).write_datasink(sink)
    assert search.documents(index) == {str(n): ROWS[n] | {"value": -n} for n in range(4)}
    assert {len(request.lines) for request in search_proxy.sent("_bulk")} == {4}
