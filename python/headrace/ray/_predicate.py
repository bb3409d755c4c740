"""Ray's filter expressions as ours, where the two are certain to keep the same rows.

That leaves out arithmetic, which differs in division and overflow, and any comparison that would
need a cast.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from ray.data.expressions import BinaryExpr, ColumnExpr, Expr, LiteralExpr, UnaryExpr

Tree = dict[str, Any]
COMPARISONS = {"eq": "=", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def translate(expr: Expr, fields: Mapping[str, pa.Field]) -> Tree | None:
    """`fields` are the columns that `expr` may use."""
    if not isinstance(expr, BinaryExpr | UnaryExpr):
        return None
    op = expr.op.value
    operands = [expr.operand] if isinstance(expr, UnaryExpr) else [expr.left, expr.right]
    if op in ("and", "or", "not"):
        parts = [translate(operand, fields) for operand in operands]
        return None if None in parts else {"op": op, "args": parts}
    if op in COMPARISONS and isinstance(operands[0], LiteralExpr):
        op, operands = MIRRORED.get(op, op), operands[::-1]
    field = fields.get(operands[0].name) if isinstance(operands[0], ColumnExpr) else None
    if field is None or field.metadata:  # a marker gives the values a meaning that Ray ignores
        return None
    column = {"column": [field.name]}
    if op in ("is_null", "is_not_null"):
        return (
            None if isinstance(field.type, pa.BaseExtensionType) else {"op": op, "args": [column]}
        )
    if isinstance(operands[-1], LiteralExpr):
        return _against_literal(op, column, field.type, operands[-1].value)
    return None


def _against_literal(op: str, column: Tree, kind: pa.DataType, value: object) -> Tree | None:
    if op in COMPARISONS and fits(value, kind):
        return {"op": COMPARISONS[op], "args": [column, {"value": value}]}
    # Ray looks floats up by their bits, so that 0.0 is not -0.0.
    if op not in ("in", "not_in") or pa.types.is_floating(kind) or not isinstance(value, list):
        return None
    if not value or not all(fits(item, kind) for item in value):
        return None
    member = {"op": "is_in", "args": [column, *({"value": item} for item in value)]}
    return member if op == "in" else {"op": "not", "args": [member]}


def fits(value: object, kind: pa.DataType) -> bool:
    if type(value) is bool:
        return bool(kind == pa.bool_())
    if type(value) is int:
        exact_double = kind == pa.float64() and abs(value) <= 2**53
        return bool(exact_double or (pa.types.is_signed_integer(kind) and abs(value) < 2**63))
    if type(value) is float:
        return kind == pa.float64() and math.isfinite(value)
    return type(value) is str and kind in (pa.string(), pa.large_string()) and value.isprintable()
