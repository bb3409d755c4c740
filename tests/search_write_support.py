"""What the tests of the Elasticsearch sink share."""

import json

import pyarrow as pa

import headrace as hr
from servers.search_proxy import Answer


def write(server, index, rows, job=None, **options):
    """`rows` is a Dataset, a table or a list of dictionaries; `job` has the job's options."""
    if isinstance(rows, list):
        rows = pa.Table.from_struct_array(pa.array(rows))
    dataset = rows if isinstance(rows, hr.Dataset) else hr.from_arrow(rows)
    return dataset.with_options(**job or {}).write_elasticsearch(
        index, hosts=[server.url], **options
    )


def counts(summary):
    return {name: amount for name, amount in summary.counters.items() if amount}


def numbered(count, first=0):
    return [{"n": n} for n in range(first, first + count)]


def stored(server, index):
    return sorted(server.documents(index).values(), key=lambda row: row["n"])


def indices(server, index):
    """Each index that starts with the name, and its aliases."""
    found = server.request("GET", f"/{index}*/_alias")
    return {name: each["aliases"] for name, each in found.items()}


def properties(server, index):
    (found,) = server.request("GET", f"/{index}/_mapping").values()
    return found["mappings"].get("properties", {})


def rejected(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def refuse_items(proxy, refuses, status=429):
    """A hook that applies a bulk request but for the items whose position `refuses` is true of."""

    def hook(request):
        lines = iter(request.body.splitlines(keepends=True))
        items = [line if line.startswith(b'{"delete"') else line + next(lines) for line in lines]
        chosen = [refuses(position) for position in range(len(items))]
        whole = request.body
        request.body = b"".join(item for item, out in zip(items, chosen, strict=True) if not out)
        answer = proxy.forward(request) if request.body else Answer(200, b'{"items":[]}')
        request.body = whole
        if answer.status != 200:
            return answer
        results = iter(json.loads(answer.body)["items"])
        error = {"type": "rejected_execution_exception", "reason": "the queue is full"}
        busy = {"index": {"status": status, "error": error}}
        return Answer(200, {"items": [busy if out else next(results) for out in chosen]})

    return hook
