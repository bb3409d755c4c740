"""Seeded reads and writes of an index under faults; the target must get exactly the source's rows.

CI has a few; `make chaos` has 200. A read may also fail, if its point in time died with the server.
"""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import headrace as hr
from search_write_support import indices, refuse_items, stored, write
from servers import Fault
from servers.search import OpenSearch
from servers.search_proxy import Answer, Rewrite, SearchProxy

pytestmark = pytest.mark.unsanitized

RUNS = int(os.environ.get("HEADRACE_CHAOS_RUNS", "8"))
ROWS = [{"n": n, "text": f"row {n}" * (n % 5)} for n in range(1200)]
CHUNK = 60
STRUCK_WITHIN = 12  # of the twenty requests that a job needs at least
RESTART_EVERY = 19  # seeds; odd, so that it strikes reads and writes in turn
SEARCH = r"^POST \S*/_search(\?|$)"
STARTER = ThreadPoolExecutor(1)  # a server ends with the thread that started it


@pytest.fixture(scope="module")
def server():
    """Its own, as it is killed now and then."""
    with OpenSearch() as own:
        own.create("source", {"n": {"type": "long"}, "text": {"type": "text"}}, shards=3)
        own.load("source", ROWS)
        yield own


class Storm(ExitStack):
    """Strikes a few of the requests that match `pattern`, each with another fault."""

    def __init__(self, seed, server, pattern):
        super().__init__()
        self.rng, self.server, self.pattern = random.Random(seed), server, pattern
        self.proxy = self.enter_context(SearchProxy(server.address))
        self.turns = self.rng.sample(range(1, STRUCK_WITHIN), 6)
        self.struck = []
        self.restarts = seed % RESTART_EVERY == 0
        if self.restarts:
            self.strike("restart", self.restart)

    def strike(self, name, fault):
        def hook(request):
            self.struck.append(name)
            return fault(request) if callable(fault) else fault

        self.proxy.before(self.pattern, self.turns.pop(), hook)

    def strike_some(self, faults):
        faults |= {"cut": Fault.LOSE_REPLY, "429": Answer(429), "503": Answer(503)}
        for name in self.rng.choices(list(faults), k=self.rng.randint(2, 4)):
            self.strike(name, faults[name])

    def restart(self, _):
        self.server.kill()
        starting = STARTER.submit(self.server.start)
        self.callback(self.server.request, "GET", "/_cluster/health?wait_for_status=yellow")
        self.callback(starting.result)


def lose_a_shard(reply):
    reply["_shards"]["successful"] -= 1
    reply["hits"]["hits"] = reply["hits"]["hits"][::2]


def read_under_faults(storm, tmp_path):
    storm.strike_some({"unavailable shard": Rewrite(lose_a_shard)})
    rows = hr.read_elasticsearch(
        "source", hosts=[storm.proxy.url], chunk_size=CHUNK, meta_fields=["id"]
    )
    rows = rows.with_options(splits=storm.rng.choice([1, 3, 6]), max_retries=20)
    try:
        rows.write_parquet(tmp_path / "out")
    except hr.HeadraceError:
        assert {"restart", "unavailable shard"} & set(storm.struck)
        assert not list(tmp_path.glob("out/*.parquet"))
        return
    found = hr.read_parquet(tmp_path / "out", columns=["n", "text"]).take(2 * len(ROWS))
    assert sorted(found, key=lambda row: row["n"]) == ROWS


def write_under_faults(storm, index):
    rng = storm.rng
    share = rng.randint(2, 9)
    storm.strike_some(
        {
            "item 429s": refuse_items(storm.proxy, lambda at: at % share == 0),
            "unavailable shard": refuse_items(storm.proxy, lambda at: at % 2, 503),
            "413": Answer(413),
        }
    )
    options = rng.choice(
        [{}, {"op_type": "create"}, {"mode": "overwrite"}, {"mode": "upsert", "key": "n"}]
    )
    if "mode" in options:
        write(storm.server, index, [{"n": 7, "text": "old"}], key="n")
    job = {"splits": rng.choice([1, 4]), "max_retries": 20}
    write(storm.proxy, index, ROWS, job, chunk_size=CHUNK, **options)
    assert stored(storm.server, index) == ROWS
    (name,) = indices(storm.server, index)
    storm.server.request("DELETE", f"/{name}")


@pytest.mark.parametrize("seed", range(RUNS))
def test_each_row_lands_once(seed, server, tmp_path):
    with Storm(seed, server, SEARCH if seed % 2 else "_bulk") as storm:
        if seed % 2:
            read_under_faults(storm, tmp_path)
        else:
            write_under_faults(storm, f"target-{seed}-x")
    print(storm.struck)
    assert storm.struck
