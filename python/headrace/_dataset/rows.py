"""What the parts of a data set share: its job, and the ways to run it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self, Unpack

from .. import _arrow, _core
from .._job import Action, Job, JobOptions, Options, Path, Summary, T, given

if TYPE_CHECKING:
    import pyarrow as pa


class Rows:
    def __init__(self, job: Job, description: str) -> None:
        self._job = job
        self._description = description
        self._summary: Summary | None = None

    def with_options(self, **options: Unpack[JobOptions]) -> Self:
        """Sets options of the job, such as `memory="512MB"`. None restores a default."""
        job = replace(self._job, options={**self._job.options, **options})
        return type(self)(job, self._description)

    def incremental(
        self, field: str | Sequence[str], state: Path, *, key: str | Sequence[str] | None = None
    ) -> Self:
        """Reads only the rows that are new since the last run, by a field that never falls.

        The file `state` holds the watermark, which a write, `to_arrow` and `to_pandas` move once
        they succeed. Rows that tie with it are told apart by `key`, else by `_id`, else whole.
        """
        options = given({"incremental": field, "state": state, "key": key})
        job = replace(self._job, options={**self._job.options, **options})
        return type(self)(job, f"{self._description}.incremental({field!r})")

    def limit(self, limit: int) -> Self:
        """Keeps the first `limit` rows, and stops reading there."""
        return self._then({"type": "limit", "rows": limit}, f"limit({limit})")

    def summary(self) -> Summary | None:
        """What the last finished run of this data set did. For a stream, set `summary_json`."""
        return self._summary

    def _then(self, step: Options, description: str) -> Self:
        job = replace(self._job, steps=(*self._job.steps, step))
        return type(self)(job, f"{self._description}.{description}")

    def _run(self, action: Action[T]) -> T:
        result, self._summary = self._job.execute(action)
        return result

    def _collect(self, limit: int | None = None) -> pa.Table:
        rows = self if limit is None else self.limit(limit)
        stream, self._summary = rows._job.execute(_core.collect)
        return _arrow.import_table(stream)
