"""Real servers for the tests and benchmarks, on free loopback ports and temporary folders.

Each is a context manager. `make servers` installs the programs.
"""

from .minio import Minio
from .mongodb import Mongod, ReplicaSet
from .process import Server, ServerError, free_port

__all__ = ["Minio", "Mongod", "ReplicaSet", "Server", "ServerError", "free_port"]
