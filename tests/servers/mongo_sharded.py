"""A sharded MongoDB cluster."""

from contextlib import ExitStack
from typing import Self

from pymongo import MongoClient

from .mongodb import ReplicaSet
from .process import Server


class Mongos(Server):
    package = "mongodb"
    program = "mongos"

    def __init__(self, config: ReplicaSet) -> None:
        super().__init__()
        self.config = config

    def arguments(self) -> list[str]:
        return [
            f"--configdb={self.config.name}/{self.config.address}",
            f"--port={self.port}",
            "--bind_ip=127.0.0.1",
            "--nounixsocket",
            "--setParameter=diagnosticDataCollectionEnabled=false",
        ]


class ShardedCluster:
    """One router and the two shards named in `shards`; "config" also holds the catalog."""

    shards = ("config", "second")

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            config = cleanup.enter_context(ReplicaSet("--configsvr", name="config"))
            second = cleanup.enter_context(ReplicaSet("--shardsvr", name="second"))
            self.address = cleanup.enter_context(Mongos(config)).address
            self.uri = f"mongodb://{self.address}"
            self.client = cleanup.enter_context(MongoClient(self.uri))
            self.client.admin.command("transitionFromDedicatedConfigServer")
            self.client.admin.command("addShard", f"{second.name}/{second.address}")
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
