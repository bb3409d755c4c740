"""Writing a data set."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .. import _core, _plugins, _ray_objects
from .._connectors import Datasink
from .._job import Path, Summary, given
from .._search_dsl import Index
from .._sinks import (
    MongoMode,
    SaveMode,
    Sink,
    elasticsearch_sink,
    json_sink,
    mongo_sink,
    parquet_sink,
    shared_key,
)
from .rows import Rows

if TYPE_CHECKING:
    pass


class Saving(Rows):
    def write_parquet(
        self,
        path: Path,
        *,
        mode: SaveMode = "append",
        compression: str | None = None,
        endpoint: str | None = None,
        concurrency: int | None = None,
        resume: bool | None = None,
    ) -> Summary:
        """Writes a folder of parts, or one file if `path` ends in .parquet.

        Nothing shows at `path` until all is written. `endpoint` names an S3 server.
        """
        sink = parquet_sink(path, mode=mode, compression=compression, endpoint=endpoint)
        return self.write(sink, concurrency=concurrency, resume=resume)

    def write_json(
        self,
        path: Path,
        *,
        mode: SaveMode = "append",
        compression: str | None = None,
        plain: bool | None = None,
        endpoint: str | None = None,
        concurrency: int | None = None,
        resume: bool | None = None,
    ) -> Summary:
        """Writes JSON Lines, as `write_parquet` writes Parquet.

        Times, ObjectIds and bytes are Extended JSON, or with `plain` just strings.
        """
        sink = json_sink(path, mode=mode, compression=compression, plain=plain, endpoint=endpoint)
        return self.write(sink, concurrency=concurrency, resume=resume)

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
        self,
        uri: str,
        database: str | None = None,
        collection: str | None = None,
        *,
        mode: MongoMode = "append",
        key: str | Sequence[str] | None = None,
        omit_nulls: bool | None = None,
        truncate_times: bool | None = None,
        create_index: bool | None = None,
        username: str | None = None,
        password: str | None = None,
        concurrency: int | None = None,
        resume: bool | None = None,
    ) -> Summary:
        """Writes each row as a document.

        By `key`, which is `_id` unless given, "upsert" replaces or adds a document, "update" sets
        the row's fields, and "delete" removes. `create_index` indexes a key that has no index.
        """
        sink = mongo_sink(
            uri,
            database,
            collection,
            mode=mode,
            key=key,
            omit_nulls=omit_nulls,
            truncate_times=truncate_times,
            create_index=create_index,
            username=username,
            password=password,
        )
        return self.write(sink, concurrency=concurrency, resume=resume)

    def write_elasticsearch(
        self,
        index: Index | None = None,
        *,
        concurrency: int | None = None,
        resume: bool | None = None,
        **options: Any,
    ) -> Summary:
        """Writes each row as a document. `options` are those of `elasticsearch_sink`."""
        sink = elasticsearch_sink(index, **options)
        return self.write(sink, concurrency=concurrency, resume=resume)
