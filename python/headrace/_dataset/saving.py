"""Writing a data set."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Unpack

from .. import _core, _plugins, _ray_objects
from .._connectors import Datasink
from .._files import WriteOptions
from .._job import Path, Summary, given
from .._search_dsl import Index
from .._sinks import Sink, elasticsearch_sink, json_sink, mongo_sink, parquet_sink, shared_key
from .rows import Rows


class Saving(Rows):
    def write_parquet(self, path: Path, **options: Unpack[WriteOptions]) -> Summary:
        """Writes a folder of parts, or one file if `path` ends in .parquet.

        Nothing shows at `path` until all is written.
        """
        return self._write_to(parquet_sink, path, **options)

    def write_json(
        self, path: Path, *, plain: bool | None = None, **options: Unpack[WriteOptions]
    ) -> Summary:
        """Writes JSON Lines, as `write_parquet` writes Parquet.

        Times, ObjectIds and bytes are Extended JSON, or with `plain` just strings.
        """
        return self._write_to(json_sink, path, plain=plain, **options)

    def write_csv(self, path: Path, **options: Any) -> Summary:
        """Writes CSV, as `write_parquet` writes Parquet. `options` add those of `csv_sink`."""
        from .._csv import csv_sink

        return self._write_to(csv_sink, path, **options)

    def write_tfrecords(self, path: Path, **options: Any) -> Summary:
        """Writes each row as a tf.Example. `options` add those of `tfrecords_sink`."""
        from .._formats import tfrecords_sink

        return self._write_to(tfrecords_sink, path, **options)

    def write_datasink(
        self, datasink: Datasink, *, concurrency: int | None = None, resume: bool | None = None
    ) -> Summary:
        """Writes to a sink of your own: a `Datasink` of Headrace or of Ray Data."""
        return self.write(datasink, concurrency=concurrency, resume=resume)

    def write(
        self, *sinks: Sink | Datasink, concurrency: int | None = None, resume: bool | None = None
    ) -> Summary:
        """Reads once, writes every row to each sink, and commits them in this order.

        If a commit fails, the sinks before it keep their rows and the rest are aborted,
        or with `resume` left for the same call to complete.
        """
        options = given({"threads": concurrency, "resume": resume, "key": shared_key(sinks)})
        job = replace(self._job, options={**self._job.options, **options})
        described = []
        for sink in sinks:
            if isinstance(sink, Sink):
                described.append(given(sink.options))
                job = replace(job, options={**job.options, **sink.job_options})
            else:
                own = _ray_objects.as_sink(sink)
                described.append(_plugins.reference(own, len(job.plugins)))
                job = replace(job, plugins=(*job.plugins, own))
        if job.options.get("resume"):
            _plugins.check_resumable(job.plugins)
        _, summary = job.execute(_core.run, described)
        self._summary = summary
        return summary

    def write_mongo(
        self, uri: str, database: str | None = None, collection: str | None = None, **options: Any
    ) -> Summary:
        """Writes each row as a document. `options` are those of `mongo_sink` and of `write`."""
        return self._write_to(mongo_sink, uri, database, collection, **options)

    def write_elasticsearch(self, index: Index | None = None, **options: Any) -> Summary:
        """Writes each row as a document, with the options of `elasticsearch_sink` and `write`."""
        return self._write_to(elasticsearch_sink, index, **options)

    def _write_to(self, make_sink: Callable[..., Sink], *place: object, **options: Any) -> Summary:
        concurrency, resume = options.pop("concurrency", None), options.pop("resume", None)
        return self.write(make_sink(*place, **options), concurrency=concurrency, resume=resume)
