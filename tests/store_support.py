"""A feature store, driven through the command."""

import json
from dataclasses import dataclass
from pathlib import Path

DOCS = {"key": "docs", "id_columns": ["id"], "fields": [{"key": "text", "code_version": "1"}]}
WORDS = {
    "key": "text/words",
    "id_columns": ["id"],
    "fields": [{"key": "count", "code_version": "1"}],
    "deps": [{"feature": "docs"}],
}
GRAPH = [DOCS, WORDS]


def docs(ids, text="a"):
    return [{"id": n, "text": text, "metaxy_provenance_by_field": {"text": text}} for n in ids]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def flags(options):
    for name, value in options.items():
        if value is not None:
            text = value if isinstance(value, str) else json.dumps(value)
            yield f"--{name.replace('_', '-')}={text}"


def succeeded(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


@dataclass
class Store:
    cli: object
    place: Path | str

    def url(self, key="docs"):
        scheme = "feature+" if "://" in str(self.place) else "feature://"
        return f"{scheme}{self.place}#{key}"

    def try_write(self, rows, key="docs", graph=GRAPH, **options):
        arguments = flags({"graph": graph, **options})
        return self.cli("copy", "-", self.url(key), *arguments, input=lines(rows))

    def write(self, *arguments, **options):
        succeeded(self.try_write(*arguments, **options))

    def try_read(self, key="docs", **options):
        return self.cli("copy", self.url(key), "-", *flags(options))

    def read(self, key="docs", **options):
        return [json.loads(line) for line in succeeded(self.try_read(key, **options)).splitlines()]

    def texts(self, **options):
        return {row["id"]: row.get("text") for row in self.read(**options)}

    def log(self, **options):
        """Every stored row of the root, in order."""
        every = {"latest_only": False, "include_soft_deleted": True, "current_only": False}
        return [(row["id"], row.get("text")) for row in self.read(**every, **options)]

    def ask(self, action, **options):
        done = self.cli("features", action, self.place, "--json", *flags(options))
        return json.loads(succeeded(done))
