"""What all readers and all sinks of files share."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from . import _core
from ._job import Job, OnError, Options, Path, Schema, given, listed

Paths: TypeAlias = Path | Sequence[Path]
SaveMode: TypeAlias = Literal["append", "overwrite", "error", "ignore"]


class ReadOptions(TypedDict, total=False):
    """The keywords of every reader of files."""

    schema: Schema | None
    """The fields to read, and their types."""
    on_error: OnError | None
    """For a value that does not fit `schema`: fail, reject its row, or make it null."""
    rejects: Path | None
    """The file that takes rejected rows, each with its reason."""
    include_paths: bool | str | None
    """Adds a column with each file's path, named "path" or as given."""
    file_extensions: Sequence[str] | None
    """Of a folder's or a pattern's files, only those with one of these endings are read."""
    ignore_missing_paths: bool | None
    partitioning: Any
    """Hive folders give columns: "hive" (the default), None, or Ray Data's `Partitioning`."""
    partition_types: Schema | None
    """The types of partition columns that are not strings, as "year: int32"."""
    compression: str | None
    """Of whole files, if their names do not tell."""
    endpoint: str | None
    """The URL of an S3 server."""
    override_num_blocks: int | None
    parallelism: int
    concurrency: int | None


class SinkOptions(TypedDict, total=False):
    """The keywords of every sink of files."""

    mode: SaveMode
    """What to do when the target exists; by default "append"."""
    compression: str | None
    partition_cols: Sequence[str] | None
    """The columns whose values become Hive folders."""
    min_rows_per_file: int | None
    max_rows_per_file: int | None
    max_bytes_per_file: int | str | None
    skip_empty: bool | None
    """No rows give no file."""
    endpoint: str | None
    """The URL of an S3 server."""


class WriteOptions(SinkOptions, total=False):
    """The keywords of every method that writes files."""

    concurrency: int | None
    resume: bool | None


def scale(blocks: int | None, parallelism: int, concurrency: int | None) -> dict[str, int | None]:
    """Ray Data's three arguments as the job's options."""
    if blocks is None and parallelism != -1:
        blocks = parallelism
    return {"splits": blocks, "threads": concurrency}


def read_job(
    format: str, paths: Paths, shared: ReadOptions, own: Options, raw: bool | None = None
) -> tuple[Job, str]:
    """The job that reads `paths`, and how to show them. `own` are the format's options."""
    _refuse_unknown(shared, ReadOptions)
    rest: dict[str, Any] = dict(shared)
    options = {name: rest.pop(name, None) for name in ("schema", "on_error", "rejects")}
    blocks, threads = rest.pop("override_num_blocks", None), rest.pop("concurrency", None)
    options |= {"raw": raw, **scale(blocks, rest.pop("parallelism", -1), threads)}
    rest["file_extensions"] = listed(rest.get("file_extensions"))
    path_column = rest.pop("include_paths", None) or None
    rest["path_column"] = "path" if path_column is True else path_column
    if "partitioning" in rest:
        rest |= _partitioning(rest["partitioning"])
    names = [os.fspath(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    source = given({"type": "files", "paths": names, "format": format, **rest, **own})
    shown = repr(_core.redact(names[0])) if len(names) == 1 else f"{len(names)} paths"
    return Job(source=source, options=options), shown


def sink_options(format: str, path: Path, shared: SinkOptions, own: Options) -> Options:
    """The engine's description of a sink. `own` are the format's options."""
    _refuse_unknown(shared, SinkOptions)
    rest: dict[str, Any] = {"mode": "append", **shared}
    rest["partition_by"] = listed(rest.pop("partition_cols", None))
    return {"type": "files", "location": path, "format": format, **rest, **own}


def _partitioning(scheme: Any) -> dict[str, object]:
    if scheme is None or isinstance(scheme, str):
        return {"partitioning": scheme or "none"}
    names = {int: "int64", float: "double", bool: "bool", str: "string"}
    types = {name: names.get(kind, kind) for name, kind in (scheme.field_types or {}).items()}
    if not types:
        return {"partitioning": scheme.style}
    import pyarrow as pa

    return {"partitioning": scheme.style, "partition_types": pa.schema(types)}


def _refuse_unknown(keywords: Mapping[str, object], known: type) -> None:
    for name in keywords.keys() - known.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}")
