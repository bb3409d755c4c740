"""Fixtures for every test. Servers start on first use, once per run."""

import os
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings
from pyarrow import fs

from servers import (
    Elasticsearch,
    Elasticsearch7,
    Minio,
    Mongod,
    MongoProxy,
    OpenSearch,
    OpenSearch2,
    RayCluster,
    ReplicaSet,
    SearchProxy,
)

ROOT = Path(__file__).parents[1]
BUILD = ROOT / os.environ.get("HEADRACE_BUILD", "build/release")

# The package under test is the build's, here and in any Python that a test starts.
sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join([str(BUILD / "python"), str(ROOT / "tests")])

# A shell starts a background job with Ctrl-C ignored, which Python and its children inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def unique_name():
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture(autouse=True)
def journals(tmp_path_factory, monkeypatch):
    """The folder of this test's journals, which is made by the first write."""
    folder = tmp_path_factory.getbasetemp() / "journals" / unique_name()
    monkeypatch.setenv("HEADRACE_JOURNAL_DIR", str(folder))
    return folder


@pytest.fixture(scope="session")
def mongo():
    """A one-member replica set that takes test commands, with `.uri` and `.client`."""
    with ReplicaSet() as server:
        yield server


@pytest.fixture
def collection(mongo):
    """A PyMongo collection that does not exist yet."""
    collection = mongo.client.test[unique_name()]
    yield collection
    collection.drop()


@pytest.fixture
def proxy(mongo):
    """A way to `mongo`, with a `.uri` of its own, that records commands and injects faults."""
    with MongoProxy(mongo.address) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def mongo_auth():
    """A server that demands SCRAM. `.uri` and `.client` are admin's; see also `.uri_for`."""
    users = {
        "admin": ("admin-s3cret", ["root"]),
        "reader": ("r3ad:p@ss/w%rd", [{"role": "read", "db": "test"}]),
    }
    with Mongod(users=users) as server:
        yield server


SEARCH_SERVERS = {
    "opensearch3": OpenSearch,
    "opensearch2": OpenSearch2,
    "elasticsearch8": Elasticsearch,
    "elasticsearch7": Elasticsearch7,
}
SANITIZED = "HEADRACE_BUILD" in os.environ


class SearchServers(dict):
    """Starts each kind when it is first asked for."""

    def __init__(self, cleanup):
        self.cleanup = cleanup

    def __missing__(self, kind):
        self[kind] = self.cleanup.enter_context(SEARCH_SERVERS[kind]())
        return self[kind]


@pytest.fixture(scope="session")
def search_servers():
    with ExitStack() as cleanup:
        yield SearchServers(cleanup)


@pytest.fixture(scope="session")
def search(search_servers):
    """OpenSearch 3, with `.url`, `.request` and `.load`."""
    return search_servers["opensearch3"]


@pytest.fixture(params=list(SEARCH_SERVERS)[: 1 if SANITIZED else None])
def any_search(request, search_servers):
    """Each kind of search server in turn; under a sanitizer only `search`."""
    return search_servers[request.param]


@pytest.fixture
def index(search_servers):
    """A new name. Every index that begins with it is deleted afterwards."""
    name = unique_name()
    yield name
    for server in search_servers.values():
        server.request("DELETE", f"/{name}*")


@pytest.fixture
def search_proxy(request):
    """A way to the test's `any_search`, else to `search`, that records requests and adds faults."""
    wanted = "any_search" if "any_search" in request.fixturenames else "search"
    with SearchProxy(request.getfixturevalue(wanted).address) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def ray_cluster():
    """Two nodes of one CPU each, which this process is connected to. Put back what you remove."""
    with RayCluster() as cluster:
        yield cluster


class Bucket(NamedTuple):
    name: str
    url: str
    filesystem: fs.S3FileSystem


@pytest.fixture(scope="session")
def s3_server():
    with Minio() as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """An empty bucket, with the AWS_* variables set to reach it."""
    for variable, value in s3_server.client_environment.items():
        monkeypatch.setenv(variable, value)
    name, filesystem = unique_name(), s3_server.filesystem()
    filesystem.create_dir(name)
    return Bucket(name, f"s3://{name}", filesystem)


@pytest.fixture(scope="session")
def command():
    """The path of the built command, for a test that starts it by itself."""
    return BUILD / "headrace"


@pytest.fixture(scope="session")
def cli(command):
    """Runs the command to its end. `env` adds variables; other keywords go to subprocess.run."""

    def run(*arguments, env=None, **options):
        environment = os.environ | (env or {})
        environment.pop("LSAN_OPTIONS", None)  # leak checks are off for Python alone
        defaults = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
            "timeout": 120,
        }
        return subprocess.run(
            [command, *map(str, arguments)], env=environment, **defaults | options
        )

    return run


@pytest.fixture(scope="session")
def shared_data():
    """Other projects' test files, which live outside the repository."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    return folder
