"""What the tests of the MongoDB sink share."""

import ctypes
import json
from ctypes import byref, c_int64, c_size_t

import pyarrow as pa
from bson.raw_bson import RawBSONDocument

import headrace as hr
from conformance.test_tasks import Buffer, Bytes, Job


def rows_of(*rows):
    return hr.from_arrow(pa.Table.from_pylist(list(rows)))


def numbered(count, name="n"):
    return hr.from_arrow(pa.table({name: range(count)}))


def write(rows, server, collection, **options):
    """Returns the counters that are not 0."""
    summary = rows.write_mongo(server.uri, collection.database.name, collection.name, **options)
    return {name: count for name, count in summary.counters.items() if count}


def stored(collection, ids=True):
    return list(collection.find({}, None if ids else {"_id": False}).sort("_id"))


def stored_bytes(collection):
    raw = collection.codec_options.with_options(document_class=RawBSONDocument)
    return [found.raw for found in collection.with_options(codec_options=raw).find().sort("_id")]


def staging(collection):
    return [n for n in collection.database.list_collection_names() if n.startswith("headrace_")]


def rejected(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


class SpreadWrite(Job):
    """A write whose tasks the test runs, in any order and any number of times, as Ray Data may."""

    def __init__(self, command, folder, sink, **options):
        self.path, self.folder = str(command.with_name("libheadrace.so")), folder
        self.description = {"sinks": [sink], **options}
        super().__init__(self.path, self.description)
        self.begun = self._bytes_of(self, "hr_job_begin")

    def _bytes_of(self, job, name, *arguments):
        out = Buffer()
        job.call(name, job.handle, *arguments, byref(out))
        data = ctypes.string_at(out.data, out.size)
        self.library.hr_buf_free(byref(out))
        return Bytes(data, len(data))

    def task(self, index, rows):
        path = self.folder / "task.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        with Job(self.path, self.description | {"source": {"location": str(path)}}) as job:
            return self._bytes_of(job, "hr_job_write", self.begun, c_int64(index))

    def commit(self, *receipts):
        listed = (Bytes * len(receipts))(*receipts)
        self.call("hr_job_commit", self.handle, listed, c_size_t(len(receipts)))
