"""Looking at a data set."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _arrow, _core
from .rows import Rows

if TYPE_CHECKING:
    import pyarrow as pa


class Inspection(Rows):
    def __repr__(self) -> str:
        return f"Dataset({self._description})"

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
