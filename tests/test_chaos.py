"""Seeded runs under faults, each of which must end with exactly the source's rows in the target.

CI has a few; `make chaos` has 200. The seed decides the job, and the commands that faults strike.
"""

import os
import random
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest

import headrace as hr
from mongo_support import MIXED_IDS
from servers import Fault
from values import write_lines

pytestmark = pytest.mark.unsanitized

RUNS = int(os.environ.get("HEADRACE_CHAOS_RUNS", "10"))
ROWS = [{"n": n, "text": f"row {n}" * (n % 5)} for n in range(1500)]
SPLITS = 6
MEMORY = "256KiB"  # many small replies
PASSING_ERRORS = [91, 189, 10107, 11602]  # shutting down, stepped down, not primary, state changed
DRIVERS = [*["command"] * 7, "ray_runner", "ray_runner", "ray_data"]


@dataclass
class Run:
    rng: random.Random
    source: str
    target: str
    options: dict
    mode: str
    commands: dict
    """The commands that this job is sure to send, and how often at least."""
    struck: list = field(default_factory=list)

    def strike(self, proxy, name, action):
        """Does `action` when one of the next few commands, of a kind drawn at random, arrives."""
        command = self.rng.choice(list(self.commands))

        def hook(_):
            self.struck.append(name)
            return action()

        proxy.before(
            command, len(proxy.sent(command)) + self.rng.randint(1, self.commands[command]), hook
        )


def draw_run(rng, proxy, collection, tmp_path):
    place = f"mongodb://{proxy.address}/{collection.database.name}.{{}}?directConnection=true"
    mode = rng.choice(["append", "append", "overwrite", "upsert", "parquet"])
    options, commands = {}, {}
    if mode != "parquet" and rng.random() < 0.3:
        source = str(write_lines(tmp_path / "in.jsonl", ROWS))
    else:
        origin = collection.database[f"{collection.name}_source"]
        ids = [*MIXED_IDS, *range(100, 100 + len(ROWS) - len(MIXED_IDS))]
        rng.shuffle(ids)
        origin.insert_many({"_id": key} | row for key, row in zip(ids, ROWS, strict=True))
        source, commands = place.format(origin.name), {"getMore": 2 * SPLITS}
        options = rng.choice([{}, {"split_by": "_id"}, {"snapshot": True}])
        # Without _id, the sink must make ids for rows that a second try may order differently.
        options |= rng.choice([{}, {"columns": ["n", "text"]}])
    if mode == "parquet":
        return Run(rng, source, str(tmp_path / "out"), options, "append", commands)
    if mode != "append":
        collection.create_index("n", unique=True)
        collection.insert_one({"n": -1 if mode == "overwrite" else 7, "text": "old"})
        options |= {"columns": ["n", "text"], "key": ["n"]} if mode == "upsert" else {}
    commands |= {"update": 1} if mode == "upsert" else {"insert": SPLITS}
    return Run(rng, source, place.format(collection.name), options, mode, commands)


@contextmanager
def server_faults(run, mongo, proxy):
    def fail_next():
        how = run.rng.choice(
            [{"closeConnection": True}, {"errorCode": run.rng.choice(PASSING_ERRORS)}]
        )
        data = {"failCommands": list(run.commands), "appName": "headrace"} | how
        times = {"times": run.rng.randint(1, 3)}
        return lambda: mongo.client.admin.command(
            "configureFailPoint", "failCommand", mode=times, data=data
        )

    for _ in range(run.rng.randint(0, 2)):
        run.strike(proxy, "failCommand", fail_next())
    for _ in range(run.rng.randint(1, 3)):
        run.strike(proxy, "lost reply", lambda: Fault.LOSE_REPLY)
    try:
        yield
    finally:
        mongo.client.admin.command("configureFailPoint", "failCommand", mode="off")


def run_command(run, proxy, request):
    arguments = [request.getfixturevalue("command"), "copy", run.source, run.target]
    arguments += [f"--mode={run.mode}", f"--splits={SPLITS}", f"--memory={MEMORY}"]
    for name, value in run.options.items():
        flag = "--" + name.replace("_", "-")
        arguments.append(
            flag
            if value is True
            else f"{flag}={','.join(value) if isinstance(value, list) else value}"
        )
    for attempt in range(run.rng.randint(0, 2), -1, -1):
        running = []
        if attempt:
            run.strike(proxy, "kill -9", lambda running=running: running[0].kill())
        environment = os.environ | {"MONGOC_DISABLE_SHM": "1"}
        running.append(
            subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, env=environment)
        )
        _, errors = running[0].communicate(timeout=120)
        if running[0].returncode == 0:
            return
        assert running[0].returncode == -9, errors
        arguments = [*{**dict.fromkeys(arguments), "--resume": None}]
    pytest.fail("the last attempt was killed")


@contextmanager
def cluster_faults(run, proxy, request):
    cluster = request.getfixturevalue("ray_cluster")

    def remove_busy_node():
        cluster.remove_node(next(iter(cluster.busy_workers().values()), 0))

    if run.rng.random() < 0.25:
        run.strike(proxy, "removed node", remove_busy_node)
    else:
        for _ in range(run.rng.randint(1, 2)):
            run.strike(proxy, "killed worker", lambda: cluster.kill_worker(seconds=0.2))
    try:
        yield
    finally:
        while len(cluster.nodes) < cluster.size:
            cluster.add_node()


def reading(run):
    return {name: run.options[name] for name in ("split_by", "snapshot") if name in run.options}


def run_on_runner(run, proxy, request):
    remote = run.source.startswith("mongodb:")
    rows = hr.read_mongo(run.source, **reading(run)) if remote else hr.read_json(run.source)
    rows = rows.with_options(splits=SPLITS, memory=MEMORY)
    rows = rows.select_columns(run.options["columns"]) if "columns" in run.options else rows
    with cluster_faults(run, proxy, request), hr.runner("ray"):
        if run.target.startswith("mongodb:"):
            rows.write_mongo(run.target, mode=run.mode, key=run.options.get("key"))
        else:
            rows.write_parquet(run.target)


def run_in_ray_data(run, proxy, request):
    if not (run.source.startswith("mongodb:") and run.target.startswith("mongodb:")):
        return run_on_runner(run, proxy, request)
    import ray

    from headrace.ray import MongoDatasink, MongoDatasource

    with cluster_faults(run, proxy, request):
        source = MongoDatasource(run.source, batchSize=50, **reading(run))
        rows = ray.data.read_datasource(source, override_num_blocks=SPLITS)
        rows = rows.select_columns(run.options["columns"]) if "columns" in run.options else rows
        rows.write_datasink(MongoDatasink(run.target, mode=run.mode, key=run.options.get("key")))


@pytest.mark.parametrize("seed", range(RUNS))
def test_each_row_lands_once(seed, request, mongo, proxy, collection, tmp_path):
    run = draw_run(random.Random(seed), proxy, collection, tmp_path)
    drivers = {"command": run_command, "ray_runner": run_on_runner, "ray_data": run_in_ray_data}
    with server_faults(run, mongo, proxy):
        drivers[DRIVERS[seed % len(DRIVERS)]](run, proxy, request)

    print(run.mode, run.options, run.struck)
    assert run.struck
    if run.target.startswith("mongodb:"):
        rows = list(collection.find({}, {"_id": False}))
    else:
        rows = hr.read_parquet(run.target, columns=["n", "text"]).take(2 * len(ROWS))
    assert sorted(rows, key=lambda row: row["n"]) == ROWS
    names = collection.database.list_collection_names()
    assert {name for name in names if collection.name in name} <= {
        collection.name,
        f"{collection.name}_source",
    }
    collection.database.drop_collection(f"{collection.name}_source")
