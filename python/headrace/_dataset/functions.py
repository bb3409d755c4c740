"""Steps that call a function of the user's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from .._expression import Condition, where
from ..errors import UsageError
from .rows import Rows

if TYPE_CHECKING:
    pass


class Functions(Rows):
    def filter(self, fn: Condition | None = None, expr: Condition | None = None) -> Self:
        """Keeps the rows for which a condition is true; the source skips what it can.

        The condition is SQL text, an `hr.col` expression or a pyarrow expression, in either place.
        """
        condition = expr if fn is None else fn
        if condition is None or (fn is not None and expr is not None):
            raise UsageError("filter takes one condition")
        return self._then({"type": "filter", "where": where(condition)}, f"filter({condition!r})")
