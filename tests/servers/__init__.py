"""Real servers for the tests and benchmarks, on free loopback ports and temporary folders.

Each is a context manager. `make servers` installs the programs.
"""

from .certificates import self_signed
from .minio import Minio
from .mongo_proxy import Fault, MongoProxy
from .mongo_sharded import ShardedCluster
from .mongodb import Mongod, ReplicaSet
from .process import Server, ServerError, free_port
from .ray_cluster import RayCluster

__all__ = [
    "Fault",
    "Minio",
    "MongoProxy",
    "Mongod",
    "RayCluster",
    "ReplicaSet",
    "Server",
    "ServerError",
    "ShardedCluster",
    "free_port",
    "self_signed",
]
