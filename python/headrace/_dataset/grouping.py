"""Aggregates, of groups and of all rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Generic, Self, TypeAlias, TypeVar

from .._job import listed
from ..aggregate import AggregateFn, Count, Max, Mean, Min, Std, Sum, _as_options
from .inspection import Inspection

Names: TypeAlias = str | Sequence[str] | None
D = TypeVar("D", bound="Grouping")


class GroupedData(Generic[D]):
    """Each method gives a data set with a row for each group, in the order of the keys.

    `on` is a column or several; by default, all but the keys.
    """

    def __init__(self, rows: D, keys: list[str]) -> None:
        self._rows = rows
        self._keys = keys

    def __repr__(self) -> str:
        return f"GroupedData({self._rows._description}, keys={self._keys})"

    def aggregate(self, *aggs: AggregateFn) -> D:
        """Computes several aggregates in one pass."""
        aggregates = [_as_options(aggregate) for aggregate in aggs]
        read = [*self._keys, *(each["column"] for each in aggregates if "column" in each)]
        names = ", ".join(str(each["name"]) for each in aggregates)
        narrow = self._rows._then({"type": "select", "columns": list(dict.fromkeys(read))}, "")
        narrow._description = self._rows._description
        return narrow._then(
            {"type": "group", "keys": self._keys, "aggregates": aggregates},
            f"groupby({self._keys}).aggregate({names})",
        )

    def count(self) -> D:
        return self.aggregate(Count())

    def sum(self, on: Names = None, ignore_nulls: bool = True) -> D:
        return self._each(on, lambda column: Sum(column, ignore_nulls))

    def min(self, on: Names = None, ignore_nulls: bool = True) -> D:
        return self._each(on, lambda column: Min(column, ignore_nulls))

    def max(self, on: Names = None, ignore_nulls: bool = True) -> D:
        return self._each(on, lambda column: Max(column, ignore_nulls))

    def mean(self, on: Names = None, ignore_nulls: bool = True) -> D:
        return self._each(on, lambda column: Mean(column, ignore_nulls))

    def std(self, on: Names = None, ddof: int = 1, ignore_nulls: bool = True) -> D:
        return self._each(on, lambda column: Std(column, ddof, ignore_nulls))

    def _each(self, on: Names, make: Callable[[str], AggregateFn]) -> D:
        columns = listed(on)
        if columns is None:
            columns = [name for name in self._rows.columns() if name not in self._keys]
        return self.aggregate(*map(make, columns))


class Grouping(Inspection):
    def groupby(self, key: Names, num_partitions: int | None = None) -> GroupedData[Self]:
        """Groups the rows by a column or several; None makes one group. Null is a key as any other.

        The engine chooses its own partitions, so `num_partitions` makes no difference.
        """
        return GroupedData(self, listed(key) or [])

    def unique(self, column: str, ignore_nulls: bool = False) -> list[Any]:
        """The column's distinct values, in order."""
        from .._batches import to_lists

        table = self._collect_from(self.groupby(column).aggregate())
        values = to_lists(table.drop_null() if ignore_nulls else table)
        return values.get(column, [])

    def aggregate(self, *aggs: AggregateFn) -> dict[str, Any] | None:
        """Aggregates of all rows, by name; None if there is no row."""
        return self._only_row(self.groupby(None).aggregate(*aggs))

    def sum(self, on: Names = None, ignore_nulls: bool = True) -> Any:
        """One value for one column, a dictionary for several, and None if there is no row."""
        return self._result(self.groupby(None).sum(on, ignore_nulls))

    def min(self, on: Names = None, ignore_nulls: bool = True) -> Any:
        """As `sum`. A NaN is the result only if there is no other number."""
        return self._result(self.groupby(None).min(on, ignore_nulls))

    def max(self, on: Names = None, ignore_nulls: bool = True) -> Any:
        """As `min`."""
        return self._result(self.groupby(None).max(on, ignore_nulls))

    def mean(self, on: Names = None, ignore_nulls: bool = True) -> Any:
        """As `sum`."""
        return self._result(self.groupby(None).mean(on, ignore_nulls))

    def std(self, on: Names = None, ddof: int = 1, ignore_nulls: bool = True) -> Any:
        """As `sum`."""
        return self._result(self.groupby(None).std(on, ddof, ignore_nulls))

    def _collect_from(self, derived: Self) -> Any:
        table = derived._collect()
        self._summary = derived._summary
        return table

    def _only_row(self, totals: Self) -> dict[str, Any] | None:
        return next(iter(self._collect_from(totals).to_pylist()), None)

    def _result(self, totals: Self) -> Any:
        row = self._only_row(totals)
        return next(iter(row.values())) if row and len(row) == 1 else row
