"""The built-in sinks as values, for `Dataset.write`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from ._job import Options, Path
from .errors import UsageError

SaveMode: TypeAlias = Literal["append", "overwrite", "error", "ignore"]
MongoMode: TypeAlias = SaveMode | Literal["upsert", "update", "delete"]


@dataclass(frozen=True)
class Sink:
    """A target that has not been written yet."""

    options: Options = field(repr=False)  # it may hold a password
    key: tuple[str, ...] | None = None


def parquet_sink(
    path: Path,
    *,
    mode: SaveMode = "append",
    compression: str | None = None,
    endpoint: str | None = None,
) -> Sink:
    """What `Dataset.write_parquet` writes to."""
    return _files(path, format="parquet", mode=mode, compression=compression, endpoint=endpoint)


def json_sink(
    path: Path,
    *,
    mode: SaveMode = "append",
    compression: str | None = None,
    plain: bool | None = None,
    endpoint: str | None = None,
) -> Sink:
    """What `Dataset.write_json` writes to."""
    return _files(
        path, format="json", mode=mode, compression=compression, plain=plain, endpoint=endpoint
    )


def mongo_sink(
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
) -> Sink:
    """What `Dataset.write_mongo` writes to. `key` becomes the key of the whole job."""
    options = {
        "type": "mongodb",
        "location": uri,
        "database": database,
        "collection": collection,
        "mode": mode,
        "omit_nulls": omit_nulls,
        "truncate_times": truncate_times,
        "create_index": create_index,
        "username": username,
        "password": password,
    }
    return Sink(options, None if key is None else (key,) if isinstance(key, str) else tuple(key))


def elasticsearch_sink(
    index: str | None = None, *, key: str | Sequence[str] | None = None, **options: object
) -> Sink:
    """What `Dataset.write_elasticsearch` writes to."""
    options = {"type": "elasticsearch", "index": index, **options}
    return Sink(options, None if key is None else (key,) if isinstance(key, str) else tuple(key))


def shared_key(sinks: Iterable[object]) -> tuple[str, ...] | None:
    """A job has one key, and no sink may be given another's unawares."""
    keys = {s.key for s in sinks if isinstance(s, Sink) and s.options["type"] != "files"}
    if len(keys) > 1:
        raise UsageError("the sinks of one write share one key; give each the same, or write twice")
    return keys.pop() if keys else None


def _files(path: Path, **options: object) -> Sink:
    return Sink({"type": "files", "location": path, **options})
