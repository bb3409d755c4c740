"""What `aggregate` can compute. The names and arguments are those of `ray.data.aggregate`."""

from __future__ import annotations

from typing import Any

from ._job import Options, given
from .errors import UsageError

__all__ = ["AggregateFn", "Count", "Max", "Mean", "Min", "Std", "Sum"]


class AggregateFn:
    """One column of a result, named as in "sum(x)" unless `alias_name` is given.

    With `ignore_nulls=False`, a group with a null gives null.
    """

    _function: str
    _ddof: int | None = None

    def __init__(
        self, on: str | None = None, ignore_nulls: bool = True, alias_name: str | None = None
    ) -> None:
        self.name = alias_name or f"{self._function}({on or ''})"
        self._column = on
        self._ignore_nulls = ignore_nulls

    def __repr__(self) -> str:
        return self.name


class Count(AggregateFn):
    """Counts rows; with `ignore_nulls`, those in which `on` is not null."""

    _function = "count"

    def __init__(
        self, on: str | None = None, ignore_nulls: bool = False, alias_name: str | None = None
    ) -> None:
        super().__init__(on, ignore_nulls, alias_name)


class Sum(AggregateFn):
    _function = "sum"


class Mean(AggregateFn):
    _function = "mean"


class Min(AggregateFn):
    _function = "min"


class Max(AggregateFn):
    _function = "max"


class Std(AggregateFn):
    """The standard deviation, with the count less `ddof` as the divisor."""

    _function = "std"

    def __init__(
        self,
        on: str | None = None,
        ddof: int = 1,
        ignore_nulls: bool = True,
        alias_name: str | None = None,
    ) -> None:
        super().__init__(on, ignore_nulls, alias_name)
        self._ddof = ddof


def _as_options(aggregate: Any) -> Options:
    """Ray Data's own objects of these six classes are taken too."""
    kind = type(aggregate)
    if isinstance(aggregate, AggregateFn):
        function, column = aggregate._function, aggregate._column
    elif kind.__module__ == "ray.data.aggregate" and kind.__name__ in __all__[1:]:
        function, column = kind.__name__.lower(), aggregate.get_target_column()
    else:
        raise UsageError(
            f"cannot aggregate by a {kind.__qualname__}; "
            "use Count, Sum, Min, Max, Mean or Std of headrace.aggregate"
        )
    return given(
        {
            "function": function,
            "column": column,
            "name": aggregate.name,
            "ignore_nulls": aggregate._ignore_nulls,
            "ddof": getattr(aggregate, "_ddof", None),
        }
    )
