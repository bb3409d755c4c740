"""Steps that choose, rename and compute columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from .rows import Rows

if TYPE_CHECKING:
    pass


class Columns(Rows):
    def select_columns(self, cols: str | Sequence[str]) -> Self:
        """Keeps these columns, in this order. The source reads no others."""
        names = [cols] if isinstance(cols, str) else list(cols)
        return self._then({"type": "select", "columns": names}, f"select_columns({names})")
