"""A job as plain data, and what the engine says of a run."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict, TypeVar

from . import _arrow, _core, _plugins, _runner
from .errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

Path: TypeAlias = str | os.PathLike[str]
Schema: TypeAlias = str | _arrow.ArrowSchema | _arrow.PyMongoArrowSchema
OnError: TypeAlias = Literal["fail", "reject", "null"]
Options: TypeAlias = Mapping[str, object]
T = TypeVar("T")
Call: TypeAlias = tuple[str, tuple[object, ...], tuple[object, ...], _runner.Runner | None]
Action: TypeAlias = Callable[[*Call], tuple[T, str]]


class JobOptions(TypedDict, total=False):
    """The options that every job takes. `headrace copy --help` explains each."""

    memory: int | str | None
    threads: int | None
    spill_dir: Path | None
    schema: Schema | None
    sample_rows: int | None
    splits: int | None
    raw: bool | None
    key: Sequence[str] | None
    on_error: OnError | None
    rejects: Path | None
    max_rejects: int | None
    max_retries: int | None
    initial_backoff: float | None
    max_backoff: float | None
    resume: bool | None
    restart: bool | None
    journal_dir: Path | None
    max_rows_per_second: int | None
    progress: bool | None
    summary_json: Path | None


@dataclass(frozen=True)
class Summary:
    """What one run did."""

    rows_read: int = 0
    rows_written: int = 0
    rows_rejected: int = 0
    bytes_read: int = 0
    splits: int = 0
    seconds: float = 0.0
    json_columns: list[str] = field(default_factory=list)
    """The columns whose values share no Arrow type, and so are kept as JSON."""
    warnings: list[str] = field(default_factory=list)
    """What may be a mistake, such as a filter on a field that no document has."""
    counters: dict[str, int] = field(default_factory=dict)
    """Whatever else the engine and the sinks counted."""

    @classmethod
    def parse(cls, text: str) -> Summary:
        counters = json.loads(text)
        known = {f.name: counters.pop(f.name) for f in fields(cls) if f.name in counters}
        return cls(**known, counters=counters)


@dataclass(frozen=True)
class Job:
    source: Options | None = field(default=None, repr=False)  # it may hold a password
    tables: tuple[pa.Table, ...] = ()
    steps: tuple[Options, ...] = ()
    options: Options = field(default_factory=dict, repr=False)
    plugins: tuple[object, ...] = ()
    """The user's own source and sinks, which {"type": "python", "plugin": INDEX} names."""

    def execute(self, action: Action[T], sinks: Sequence[Options] = ()) -> tuple[T, Summary]:
        with self.call(sinks, _runner.current(self)) as call:
            result, summary = action(*call)
        parsed = Summary.parse(summary)
        for warning in parsed.warnings:
            warnings.warn(warning, stacklevel=4)
        return result, parsed

    @contextmanager
    def call(
        self, sinks: Sequence[Options] = (), runner: _runner.Runner | None = None
    ) -> Iterator[Call]:
        """The arguments of one call into the engine."""
        _arrow.load()
        job = given({"source": self.source, "steps": self.steps, "sinks": sinks, **self.options})
        inputs = tuple(table.__arrow_c_stream__() for table in self.tables)
        with _plugins.bound(self.plugins) as plugins:
            yield json.dumps(job, default=_as_plain_data), inputs, plugins, runner


def given(options: Options) -> dict[str, object]:
    """The options that have a value."""
    return {name: value for name, value in options.items() if value is not None}


def listed(names: Iterable[str] | None) -> list[str] | None:
    """One name or several, as a list."""
    return None if names is None else [names] if isinstance(names, str) else list(names)


def _as_plain_data(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "__index__"):
        return value.__index__()
    if hasattr(value, "__arrow_c_schema__"):
        return json.loads(_core.schema_json(value.__arrow_c_schema__()))
    if hasattr(value, "to_arrow"):
        return value.to_arrow()
    raise UsageError(f"no option takes a {type(value).__qualname__}")
