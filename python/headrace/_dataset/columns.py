"""Steps that choose, rename and compute columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self

from .._expression import Expr, formula
from .._job import listed
from .rows import Rows


class Columns(Rows):
    def select_columns(self, cols: str | Sequence[str]) -> Self:
        """Keeps these columns, in this order. The source reads no others."""
        names = listed(cols)
        return self._then({"type": "select", "columns": names}, f"select_columns({names})")

    def drop_columns(self, cols: str | Sequence[str]) -> Self:
        """Leaves these columns out. One that the rows lack is an error."""
        names = listed(cols)
        return self._then({"type": "drop", "columns": names}, f"drop_columns({names})")

    def rename_columns(self, names: Mapping[str, str] | Sequence[str]) -> Self:
        """Takes the new name for some old ones, or a list with a name for every column."""
        new = dict(names) if isinstance(names, Mapping) else listed(names)
        return self._then({"type": "rename", "names": new}, f"rename_columns({new})")

    def with_column(self, column_name: str, expr: Expr | str) -> Self:
        """Adds a column, or replaces it in place. `expr` is an `hr.col` expression or SQL text."""
        return self.with_columns({column_name: expr})

    def with_columns(self, exprs: Mapping[str, Expr | str]) -> Self:
        """As `with_column`, for several. Each expression sees the columns as they were before."""
        columns = {name: formula(expr) for name, expr in exprs.items()}
        step = {"type": "with_columns", "columns": columns}
        return self._then(step, f"with_columns({dict(exprs)})")
