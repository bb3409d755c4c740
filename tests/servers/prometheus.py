"""A real Prometheus that scrapes one port."""

import json
import urllib.parse
import urllib.request

from .process import Server


class Prometheus(Server):
    package = program = "prometheus"

    def __init__(self, target_port: int) -> None:
        super().__init__()
        targets = [{"targets": [f"127.0.0.1:{target_port}"]}]
        config = {
            "global": {"scrape_interval": "100ms"},
            "scrape_configs": [{"job_name": "headrace", "static_configs": targets}],
        }
        (self.folder / "config.yml").write_text(json.dumps(config))

    def arguments(self) -> list[str]:
        return [
            f"--config.file={self.folder / 'config.yml'}",
            f"--storage.tsdb.path={self.folder / 'data'}",
            f"--web.listen-address={self.address}",
        ]

    def is_ready(self) -> bool:
        try:
            self.query("up")
        except OSError:
            return False
        return True

    def query(self, expression: str) -> list[dict]:
        url = f"http://{self.address}/api/v1/query?query={urllib.parse.quote(expression)}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(url, timeout=10) as response:
            return json.load(response)["data"]["result"]
