from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from . import _arrow, _core, _plugins, _ray_objects
from ._connectors import Datasink
from ._expression import Condition, where
from ._job import Action, Job, JobOptions, Options, Path, Summary, T, given
from ._search_dsl import Index
from ._sinks import (
    MongoMode,
    SaveMode,
    Sink,
    elasticsearch_sink,
    json_sink,
    mongo_sink,
    parquet_sink,
    shared_key,
)
from .errors import UsageError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    import ray.data


class Dataset:
    """Rows that have not been read yet.

    A method either returns a new data set and reads nothing, or runs the whole job anew.
    Make one with `read_mongo`, `read_elasticsearch`, `read_json`, `read_parquet` or `from_arrow`.
    """

    def __init__(self, job: Job, description: str) -> None:
        self._job = job
        self._description = description
        self._summary: Summary | None = None

    def __repr__(self) -> str:
        return f"Dataset({self._description})"

    def with_options(self, **options: Unpack[JobOptions]) -> Dataset:
        """Sets options of the job, such as `memory="512MB"`. None restores a default."""
        job = replace(self._job, options={**self._job.options, **options})
        return Dataset(job, self._description)

    def filter(self, fn: Condition | None = None, expr: Condition | None = None) -> Dataset:
        """Keeps the rows for which a condition is true; the source skips what it can.

        The condition is SQL text, an `hr.col` expression or a pyarrow expression, in either place.
        """
        condition = expr if fn is None else fn
        if condition is None or (fn is not None and expr is not None):
            raise UsageError("filter takes one condition")
        return self._then({"type": "filter", "where": where(condition)}, f"filter({condition!r})")

    def incremental(
        self, field: str | Sequence[str], state: Path, *, key: str | Sequence[str] | None = None
    ) -> Dataset:
        """Reads only the rows that are new since the last run, by a field that never falls.

        The file `state` holds the watermark, which a write, `to_arrow` and `to_pandas` move once
        they succeed. Rows that tie with it are told apart by `key`, else by `_id`, else whole.
        """
        options = given({"incremental": field, "state": state, "key": key})
        job = replace(self._job, options={**self._job.options, **options})
        return Dataset(job, f"{self._description}.incremental({field!r})")

    def limit(self, limit: int) -> Dataset:
        """Keeps the first `limit` rows, and stops reading there."""
        return self._then({"type": "limit", "rows": limit}, f"limit({limit})")

    def select_columns(self, cols: str | Sequence[str]) -> Dataset:
        """Keeps these columns, in this order. The source reads no others."""
        names = [cols] if isinstance(cols, str) else list(cols)
        return self._then({"type": "select", "columns": names}, f"select_columns({names})")

    def schema(self) -> pa.Schema:
        """The exact schema. For documents that takes a pass over all, unless one was given."""
        return _arrow.import_schema(self._run(_core.schema))

    def count(self) -> int:
        """The exact number of rows."""
        return self._run(_core.count)

    def take(self, limit: int = 20) -> list[dict[str, Any]]:
        """The first rows, as dictionaries."""
        rows: list[dict[str, Any]] = self._collect(limit).to_pylist()
        return rows

    def to_arrow(self) -> pa.Table:
        """All rows, read in one pass."""
        return self._collect()

    def to_pandas(self, limit: int | None = None) -> pd.DataFrame:
        """All rows; more than `limit` is an error. Integers with nulls get a nullable dtype."""
        table = self._collect(None if limit is None else limit + 1)
        if limit is not None and table.num_rows > limit:
            raise UsageError(f"there are more than {limit} rows; use .limit({limit}) to cut them")
        return _arrow.to_pandas(table)

    def to_ray(self, **options: Any) -> ray.data.Dataset:
        """These rows as a Ray data set. `options` are those of `ray.data.read_datasource`."""
        from .ray import Datasource

        return Datasource(self).to_dataset(**options)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Streams the rows to pyarrow, Polars or DuckDB within the memory budget.

        Documents are read twice, first for their schema, unless `schema` or `sample_rows` is set.
        Ctrl-C fails the stream as "cancelled", and KeyboardInterrupt follows the consumer's error.
        """
        stream, _ = self._job.execute(_core.stream)
        return _core.guard_stream(stream) if self._job.plugins else stream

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

    def summary(self) -> Summary | None:
        """What the last finished run of this data set did. For a stream, set `summary_json`."""
        return self._summary

    def _then(self, step: Options, description: str) -> Dataset:
        job = replace(self._job, steps=(*self._job.steps, step))
        return Dataset(job, f"{self._description}.{description}")

    def _run(self, action: Action[T]) -> T:
        result, self._summary = self._job.execute(action)
        return result

    def _collect(self, limit: int | None = None) -> pa.Table:
        rows = self if limit is None else self.limit(limit)
        stream, self._summary = rows._job.execute(_core.collect)
        return _arrow.import_table(stream)
