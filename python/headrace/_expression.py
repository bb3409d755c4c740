"""Conditions and values on rows. These only build the tree that the engine evaluates."""

from __future__ import annotations

import base64
import datetime
import decimal
import json
import numbers
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _extended_json
from .errors import UsageError

if TYPE_CHECKING:
    import pyarrow.compute as pc

Condition: TypeAlias = "str | Expr | pc.Expression"


class Expr:
    """A value or a condition, with Ray Data's operators. Start from `col` or `lit`."""

    def __init__(self, tree: Mapping[str, Any]) -> None:
        self.tree = tree

    def __repr__(self) -> str:
        return _show(self.tree)

    def __bool__(self) -> bool:
        raise UsageError("join conditions with &, | and ~, each in parentheses: (a < x) & (x < b)")

    def __iter__(self) -> Any:
        raise TypeError("an expression is not iterable")

    def __getitem__(self, name: object) -> Expr:
        """A field of this struct, map or document."""
        if "column" not in self.tree or not isinstance(name, str):
            raise UsageError("only a column has fields, and each is found by its name")
        return Expr({"column": [*self.tree["column"], name]})

    def __eq__(self, other: object) -> Expr:  # type: ignore[override]
        return _apply("=", self, other)

    def __ne__(self, other: object) -> Expr:  # type: ignore[override]
        return _apply("!=", self, other)

    def __lt__(self, other: object) -> Expr:
        return _apply("<", self, other)

    def __le__(self, other: object) -> Expr:
        return _apply("<=", self, other)

    def __gt__(self, other: object) -> Expr:
        return _apply(">", self, other)

    def __ge__(self, other: object) -> Expr:
        return _apply(">=", self, other)

    def __add__(self, other: object) -> Expr:
        return _apply("+", self, other)

    def __radd__(self, other: object) -> Expr:
        return _apply("+", other, self)

    def __sub__(self, other: object) -> Expr:
        return _apply("-", self, other)

    def __rsub__(self, other: object) -> Expr:
        return _apply("-", other, self)

    def __mul__(self, other: object) -> Expr:
        return _apply("*", self, other)

    def __rmul__(self, other: object) -> Expr:
        return _apply("*", other, self)

    def __truediv__(self, other: object) -> Expr:
        return _apply("/", self, other)

    def __rtruediv__(self, other: object) -> Expr:
        return _apply("/", other, self)

    def __floordiv__(self, other: object) -> Expr:
        return _apply("//", self, other)

    def __rfloordiv__(self, other: object) -> Expr:
        return _apply("//", other, self)

    def __mod__(self, other: object) -> Expr:
        return _apply("%", self, other)

    def __rmod__(self, other: object) -> Expr:
        return _apply("%", other, self)

    def __and__(self, other: object) -> Expr:
        return _apply("and", self, other)

    def __rand__(self, other: object) -> Expr:
        return _apply("and", other, self)

    def __or__(self, other: object) -> Expr:
        return _apply("or", self, other)

    def __ror__(self, other: object) -> Expr:
        return _apply("or", other, self)

    def __neg__(self) -> Expr:
        return _apply("-", 0, self)

    def __invert__(self) -> Expr:
        return _apply("not", self)

    def is_null(self) -> Expr:
        """True for a null and for a missing field."""
        return _apply("is_null", self)

    def is_not_null(self) -> Expr:
        return _apply("is_not_null", self)

    def is_in(self, values: Iterable[object]) -> Expr:
        """A null is in `values` if None is, so `not_in` keeps nulls, unlike SQL's NOT IN."""
        if isinstance(values, str | bytes | Expr):
            raise UsageError("is_in and not_in take a list of values")
        return _apply("is_in", self, *values)

    def not_in(self, values: Iterable[object]) -> Expr:
        return ~self.is_in(values)

    @property
    def struct(self) -> _Fields:
        return _Fields(self)

    @property
    def str(self) -> _Strings:
        return _Strings(self)


class _Fields:
    def __init__(self, value: Expr) -> None:
        self._value = value

    def field(self, field_name: str) -> Expr:
        return self._value[field_name]

    __getitem__ = field


class _Strings:
    def __init__(self, value: Expr) -> None:
        self._value = value

    def starts_with(self, pattern: str) -> Expr:
        return _apply("starts_with", self._value, pattern)

    def ends_with(self, pattern: str) -> Expr:
        return _apply("ends_with", self._value, pattern)

    def contains(self, pattern: str) -> Expr:
        return _apply("contains", self._value, pattern)

    def match(self, pattern: str) -> Expr:
        """SQL's LIKE."""
        return _apply("like", self._value, pattern)


def col(name: str) -> Expr:
    """The column with exactly this name. For a nested field, write `col("a")["b"]`."""
    return Expr({"column": [name]})


def lit(value: object) -> Expr:
    """A constant. A datetime with no zone is in UTC."""
    if isinstance(value, Expr):
        return value
    kind = _type_of(value)
    return Expr({"value": _as_json(value), **({"type": kind} if kind else {})})


def where(condition: Condition) -> object:
    """The condition as a filter step takes it."""
    if isinstance(condition, str):
        return condition
    if isinstance(condition, Expr):
        return condition.tree
    import pyarrow.compute as pc

    if not isinstance(condition, pc.Expression):
        raise UsageError(
            "a filter is SQL text, an hr.col expression or a pyarrow expression, "
            f"not a {type(condition).__qualname__}"
        )
    _, (serialized,) = condition.__reduce__()
    return {"arrow": base64.b64encode(serialized).decode()}


def formula(expr: Expr | str) -> object:
    """The expression as a with_columns step takes it."""
    if isinstance(expr, str | Expr):
        return where(expr)
    raise UsageError(
        f"a new column takes an hr.col expression or SQL text, not a {type(expr).__qualname__}; "
        "for a constant, use hr.lit"
    )


def _type_of(value: object) -> str | None:
    """The type of a column of this constant, where its JSON does not tell."""
    match value:
        case datetime.datetime():
            unit = "ns" if getattr(value, "nanosecond", 0) else "us"
            return f"timestamp[{unit}, UTC]" if value.tzinfo else f"timestamp[{unit}]"
        case datetime.date():
            return "date32"
        case datetime.time():
            return "time[us]"
        case datetime.timedelta():
            return "duration[us]"
        case decimal.Decimal() if isinstance(exponent := value.as_tuple().exponent, int):
            return f"decimal(38, {min(max(-exponent, 0), 38)})"
        case numbers.Integral() if 2**63 <= int(value) < 2**64:
            return "uint64"
    return None


def _as_json(value: object) -> object:
    match value:
        case datetime.date():
            return {"$date": value.isoformat()}
        case datetime.time():
            return value.isoformat()
        case datetime.timedelta():
            seconds, fraction = divmod(abs(value) // datetime.timedelta(microseconds=1), 10**6)
            return f"{'-' * (value.days < 0)}PT{seconds}.{fraction:06}S"
        case numbers.Integral() if not -(2**63) <= int(value) < 2**63:
            return {"$numberDecimal": str(value)}
    try:
        return json.loads(_extended_json.dumps([value]))[0]
    except UsageError:
        raise UsageError(
            f"an expression cannot compare with a {type(value).__qualname__}"
        ) from None


def _apply(op: str, *operands: object) -> Expr:
    args: list[object] = []
    for tree in (lit(operand).tree for operand in operands):
        # A long chain of & or | stays one level deep.
        args += tree["args"] if op in ("and", "or") and tree.get("op") == op else [tree]
    return Expr({"op": op, "args": args})


def _show(tree: Mapping[str, Any]) -> str:
    if "column" in tree:
        first, *rest = tree["column"]
        return f"col({first!r})" + "".join(f"[{name!r}]" for name in rest)
    if "op" not in tree:
        return repr(tree.get("value", tree))
    op, args = tree["op"], [_show(arg) for arg in tree["args"]]
    infix = op in ("and", "or") or not op[0].isalpha()
    return f"({f' {op} '.join(args)})" if infix else f"{op}({', '.join(args)})"
