"""Looking at a data set."""

from __future__ import annotations

import html
from collections.abc import Iterable
from typing import Any

from .. import _arrow, _core
from .._schema import Schema
from ..errors import UsageError
from .rows import Rows

PREVIEW_ROWS = 10
PREVIEW_CHARACTERS = 80


class Inspection(Rows):
    def __repr__(self) -> str:
        return f"Dataset({self._description})"

    def _repr_html_(self) -> str | None:
        """The first rows, for a notebook; None unless reading them is sure to be quick."""
        if not self._has_quick_start():
            return None
        table = self.limit(PREVIEW_ROWS)._collect()
        head = _html_row("th", table.column_names) + _html_row("td", table.schema.types)
        columns = (column.to_pylist() for column in table.columns)
        body = "".join(_html_row("td", row) for row in zip(*columns, strict=True))
        caption = f"<caption>{html.escape(repr(self))}</caption>"
        return f"<table>{caption}<thead>{head}</thead><tbody>{body}</tbody></table>"

    def schema(self, fetch_if_missing: bool = True) -> Schema:
        """The exact schema. For documents that takes a pass over all, unless one was given."""
        return Schema(_arrow.import_schema(self._run(_core.schema)))

    def columns(self, fetch_if_missing: bool = True) -> list[str]:
        """The names in `schema`."""
        return self.schema().names

    def count(self) -> int:
        """The exact number of rows."""
        return self._run(_core.count)

    def take(self, limit: int = 20) -> list[dict[str, Any]]:
        """The first rows, as dictionaries."""
        from .._batches import to_rows

        return to_rows(self._collect(limit))

    def take_all(self, limit: int | None = None) -> list[dict[str, Any]]:
        """All rows, as dictionaries; more than `limit` is an error."""
        from .._batches import to_rows

        table = self._collect(None if limit is None else limit + 1)
        if limit is not None and table.num_rows > limit:
            raise UsageError(f"there are more than {limit} rows; use take({limit}) to cut them")
        return to_rows(table)

    def take_batch(self, batch_size: int = 20, *, batch_format: str | None = "default") -> Any:
        """The first rows as one batch: a dictionary of NumPy arrays, "pandas" or "pyarrow"."""
        from .._batches import to_format

        return to_format(self._collect(batch_size), batch_format, writable=True)

    def show(self, limit: int = 20) -> None:
        """Prints the first rows, one on a line."""
        for row in self.take(limit):
            print(row)

    def explain(self) -> None:
        """Prints the job's stages, and what is pushed into the scan. Reads no rows."""
        print(self._job.execute(_core.explain)[0].rstrip())

    def stats(self) -> str:
        """`summary` as text; empty before the first run."""
        if self._summary is None:
            return ""
        facts = vars(self._summary).copy()
        facts |= facts.pop("counters")
        facts["seconds"] = round(facts["seconds"], 3)
        lines = (f"{name.replace('_', ' ')}: {fact}" for name, fact in facts.items() if fact != [])
        return "\n".join([repr(self), *lines])

    def _has_quick_start(self) -> bool:
        """Whether the first rows need no function of the user's, no query and no full pass."""
        job = self._job
        source = job.source or {}
        local = source.get("type") in (None, "range", "files") and source.get("paths") != ["-"]
        typed = source.get("type") != "files" or source.get("format") == "parquet"
        quick = {"select", "limit", *(("drop", "rename", "with_columns") if typed else ())}
        writes = any(job.options.get(name) for name in ("incremental", "rejects", "summary_json"))
        return (
            local
            and not writes
            and not job.plugins
            and all(step["type"] in quick for step in job.steps)
        )


def _html_row(tag: str, values: Iterable[object]) -> str:
    texts = (str(value) for value in values)
    cut = (t if len(t) <= PREVIEW_CHARACTERS else f"{t[:PREVIEW_CHARACTERS]}…" for t in texts)
    return f"<tr>{''.join(f'<{tag}>{html.escape(text)}</{tag}>' for text in cut)}</tr>"
