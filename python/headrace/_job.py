"""A job as plain data, and what the engine says of a run."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, TypeVar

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

READERS: tuple[object, ...] = (_core.run, _core.count, _core.collect, _core.stream)
EXCHANGES = frozenset({"sort", "shuffle", "repartition", "group"})
SOURCE_OPTIONS = frozenset(
    {"schema", "sample_rows", "raw", "incremental", "state", "splits", "max_rows_per_second"}
)
"""Those that concern only the reading of a job's first source."""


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
    metrics_port: int | None
    metrics_host: str | None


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
    counters: dict[str, Any] = field(default_factory=dict)
    """Whatever else the engine, the steps and the sinks counted."""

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
    branches: tuple[Job, ...] = ()
    """Of a union: what its source was made from."""

    def execute(self, action: Action[T], sinks: Sequence[Options] = ()) -> tuple[T, Summary]:
        job = self
        if _runner.ray_options.get() is not None and action in READERS and self._suits_ray_data():
            from .ray._exchange import spread

            job, sinks = spread(self, sinks)
        on_ray = _runner.ray_options.get() is not None
        plugins, runtimes = _plugins.start_runtimes(job.plugins, on_ray=on_ray)
        job = replace(job, plugins=plugins)
        with job.call(sinks, _runner.current(job)) as call:
            result, summary = action(*call)
        parsed = Summary.parse(summary)
        for runtime in runtimes if action in (_core.run, _core.count, _core.collect) else ():
            parsed = replace(parsed, counters=runtime.finish(parsed.counters))
        for warning in parsed.warnings:
            warnings.warn(warning, stacklevel=4)
        return result, parsed

    def _suits_ray_data(self) -> bool:
        """A rejects file and a watermark are committed with the job, so only the engine can."""
        exchanges = any(step["type"] in EXCHANGES for step in self.steps)
        return exchanges and not self._keeps_account()

    def _keeps_account(self) -> bool:
        own = self.options.get("rejects") or self.options.get("incremental")
        return bool(own) or any(branch._keeps_account() for branch in self.branches)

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


def united(branches: Sequence[Job]) -> Job:
    """A job whose source is the rows of these, end to end."""
    jobs = []
    options: dict[str, object] = {}
    tables: tuple[pa.Table, ...] = ()
    plugins: tuple[object, ...] = ()
    for branch in branches:
        source = branch.source or {"type": "arrow", "first": 0, "count": len(branch.tables)}
        plain = given({**branch.options, "source": source, "steps": branch.steps})
        jobs.append(_shifted_job(plain, len(plugins), len(tables)))
        tables, plugins = tables + branch.tables, plugins + branch.plugins
        options = {**given(branch.options), **options}
    own = {*SOURCE_OPTIONS, "key", "on_error"}
    shared = {name: value for name, value in options.items() if name not in own}
    return Job({"type": "union", "jobs": jobs}, tables, (), shared, plugins, tuple(branches))


def shifted(part: Any, plugins: int, tables: int = 0) -> Options:
    """A source, step or sink, once this many more plug-ins and tables come before its own."""
    if part["type"] == "union":
        return {**part, "jobs": [_shifted_job(job, plugins, tables) for job in part["jobs"]]}
    moved = {"first": part["first"] + tables} if part["type"] == "arrow" else {}
    return {**part, **moved, **({"plugin": part["plugin"] + plugins} if "plugin" in part else {})}


def _shifted_job(job: Any, plugins: int, tables: int) -> Options:
    steps = [shifted(step, plugins) for step in job["steps"]]
    return {**job, "source": shifted(job["source"], plugins, tables), "steps": steps}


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
