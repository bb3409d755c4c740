"""OpenSearch and Elasticsearch, each as a cluster of one node."""

import json
import os
import shutil
import signal
import ssl
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any

from .packages import JAVA_HOME, PREFIXES
from .process import Server

QUICK_START = [
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-AlwaysPreTouch",
    "-Xverify:none",
]


class SearchError(RuntimeError):
    def __init__(self, status: int, body: Any) -> None:
        super().__init__(f"{status}: {body}")
        self.status = status
        self.body = body


class SearchServer(Server):
    """`settings` go into the node's configuration. With `tuned` the JVM compiles and collects as
    in production, which takes longer to start."""

    opensearch: bool
    version: tuple[int, int]
    java_options: tuple[str, ...] = ()
    tls: ssl.SSLContext | None = None

    def __init__(
        self,
        settings: Mapping[str, object] | None = None,
        *,
        port: int | None = None,
        heap: str = "512m",
        tuned: bool = False,
    ) -> None:
        super().__init__(port)
        self.url = f"http://{self.address}"
        self.headers: dict[str, str] = {}
        self.jvm = [f"-Xms{heap}", f"-Xmx{heap}", f"-Djava.io.tmpdir={self.folder / 'tmp'}"]
        self.jvm += ["-XX:+UseG1GC"] if tuned else QUICK_START
        self.config = self.folder / "config"
        self.settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": 0,
            "path.data": str(self.folder / "data"),
            "path.logs": str(self.folder / "logs"),
            "cluster.routing.allocation.disk.threshold_enabled": False,
            "action.destructive_requires_name": False,
            **(settings or {}),
        }

    @property
    def home(self) -> Path:
        return PREFIXES / self.package

    @property
    def java_home(self) -> Path:
        return JAVA_HOME

    def configure(self) -> None:
        shutil.copy(self.home / "config" / "log4j2.properties", self.config)
        (self.config / f"{self.program}.yml").write_text(json.dumps(self.settings))
        (self.config / "jvm.options").write_text("\n".join([*self.jvm, *self.java_options]))
        (self.home / "plugins").mkdir(exist_ok=True)

    def arguments(self) -> list[str]:
        return []

    def environment(self) -> dict[str, str]:
        prefix = "OPENSEARCH" if self.opensearch else "ES"
        return {
            f"{prefix}_JAVA_HOME": str(self.java_home),
            f"{prefix}_PATH_CONF": str(self.config),
            f"{prefix}_TMPDIR": str(self.folder / "tmp"),
        }

    def start(self) -> None:
        if not self.config.exists():
            self.config.mkdir()
            (self.folder / "tmp").mkdir()
            self.configure()
            if _outer_user() == 0:
                for path in [self.folder, *self.folder.rglob("*")]:
                    shutil.chown(path, "nobody")
        super().start()

    def launcher(self) -> list[str]:
        """Neither server runs as root, which in a user namespace stands for an ordinary user."""
        if os.geteuid() != 0:
            return super().launcher()
        if user := _outer_user():
            return ["unshare", f"--map-user={user}", *super().launcher()]
        return [*super().launcher(), "--reuid=nobody", "--regid=65534", "--clear-groups"]

    def kill(self) -> None:
        if self.process and self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)  # the launcher may have a child
        super().kill()

    def is_ready(self) -> bool:
        try:
            return bool(self.request("GET", "/_cluster/health?wait_for_status=yellow&timeout=1s"))
        except (OSError, HTTPException, SearchError):
            return False

    def request(self, method: str, path: str, body: Any = None) -> Any:
        """The parsed reply, or SearchError. Text and bytes go as they are, and the rest as JSON."""
        if body is not None and not isinstance(body, str | bytes):
            body = json.dumps(body)
        connection = (
            HTTPSConnection(self.address, timeout=120, context=self.tls)
            if self.tls
            else HTTPConnection(self.address, timeout=120)
        )
        with closing(connection):
            headers = {"Content-Type": "application/json", **self.headers}
            data = body.encode() if isinstance(body, str) else body
            connection.request(method, path, data, headers)
            response = connection.getresponse()
            text = response.read()
        is_json = text and "json" in response.getheader("Content-Type", "")
        reply = json.loads(text) if is_json else text.decode()
        if response.status >= 300:
            raise SearchError(response.status, reply)
        return reply

    def create(
        self, index: str, properties: Mapping | None = None, *, shards: int = 1, **mappings: Any
    ) -> None:
        settings = {"number_of_shards": shards, "number_of_replicas": 0}
        mappings["properties"] = properties or {}
        self.request("PUT", f"/{index}", {"settings": settings, "mappings": mappings})

    def load(self, index: str, documents: Iterable[Any], first_id: int = 0) -> None:
        """Adds documents, each a dict or one line of JSON, with ids that count up; refreshes."""
        lines = "".join(
            f'{{"index":{{"_id":"{id}"}}}}\n{each if isinstance(each, str) else json.dumps(each)}\n'
            for id, each in enumerate(documents, first_id)
        )
        reply = self.request("POST", f"/{index}/_bulk?refresh=true", lines)
        if reply["errors"]:
            failed = next(item["index"] for item in reply["items"] if "error" in item["index"])
            raise SearchError(failed["status"], failed)

    def documents(self, index: str) -> dict[str, Any]:
        """Each `_source` by its id, of at most 10,000. It does not refresh."""
        hits = self.request("GET", f"/{index}/_search?size=10000")["hits"]["hits"]
        return {hit["_id"]: hit["_source"] for hit in hits}


class OpenSearch(SearchServer):
    package = "opensearch3"
    program = "opensearch"
    opensearch = True
    version = (3, 5)
    java_options = (
        "-javaagent:agent/opensearch-agent.jar",
        "--add-modules=jdk.incubator.vector",
        "-Dorg.apache.lucene.store.MMapDirectory.sharedArenaMaxPermits=1",
    )

    @property
    def home(self) -> Path:
        return PREFIXES / self.package / "libexec" / "opensearch"

    @property
    def java_home(self) -> Path:
        return PREFIXES / self.package / "lib" / "jvm"


class OpenSearch2(OpenSearch):
    package = "opensearch2"
    version = (2, 19)
    java_options = ("-Djava.security.manager=allow",)


class Elasticsearch(SearchServer):
    """It lacks most modules, and with them `GET /`, scripts, data streams and several types."""

    package = "elasticsearch8"
    program = "elasticsearch"
    opensearch = False
    version = (8, 19)

    def configure(self) -> None:
        self.settings.setdefault("xpack.security.enabled", False)
        super().configure()


class Elasticsearch7(SearchServer):
    package = "elasticsearch7"
    program = "elasticsearch"
    opensearch = False
    version = (7, 17)


def _outer_user() -> int:
    """Who we are outside any user namespace."""
    return os.geteuid() or int(Path("/proc/self/uid_map").read_text().split()[1])
