"""Narwhals expressions as our filters, where the two are certain to keep the same rows.

That leaves out arithmetic, functions, and any comparison that would need a cast.
"""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from .._expression import Expr, col, lit
from ._predicate import COMPARISONS, MIRRORED, fits

if TYPE_CHECKING:
    import narwhals as nw


def translate(filters: Sequence[nw.Expr], schema: pa.Schema) -> list[Any] | None:
    """A tree for each filter, or None unless all of them have one."""
    conditions = [_condition(each, schema) for each in filters]
    trees = [condition.tree for condition in conditions if condition is not None]
    return trees if len(trees) == len(filters) else None


def is_row_by_row(filters: Sequence[nw.Expr]) -> bool:
    """No verdict depends on another row, as it would through a mean or a rank."""
    return all(_nodes(each) and all(n.is_elementwise() for n in _nodes(each)) for each in filters)


def frame_of(table: pa.Table) -> nw.DataFrame[Any]:
    """Polars is what Metaxy evaluates with, and it differs from pyarrow on NaN and nulls."""
    import narwhals as nw
    import polars as pl

    return nw.from_native(pl.DataFrame(table))


def kept(table: pa.Table, filters: Sequence[nw.Expr]) -> pa.Table:
    """Each filter sees what the one before it kept. The columns never leave Arrow."""
    import narwhals as nw

    row = nw.generate_temporary_column_name(8, table.column_names)
    frame = frame_of(table).with_row_index(row)
    for each in filters:
        frame = frame.filter(each)
    return table.take(frame[row].to_arrow())


def _nodes(expr: object) -> Sequence[Any]:
    """Narwhals has no public way to walk an expression. Without this one, it evaluates them all."""
    return getattr(expr, "_nodes", ())


def _condition(expr: object, schema: pa.Schema) -> Expr | None:
    return _of_nodes(_nodes(expr), schema)


def _of_nodes(nodes: Sequence[Any], schema: pa.Schema) -> Expr | None:
    """An expression is a chain of nodes, each applied to those before it."""
    if not nodes:
        return None
    *operand, last = nodes
    name = last.name.strip("_")
    if name in ("and", "or"):
        left, right = _of_nodes(operand, schema), _condition(last.exprs[0], schema)
        if left is None or right is None:
            return None
        return left & right if name == "and" else left | right
    if name == "invert":
        inner = _of_nodes(operand, schema)
        return None if inner is None else ~inner
    if name in COMPARISONS:
        other = last.exprs[0]
        if (field := _field(operand, schema)) is not None:
            return _compared(name, field, _constant(_nodes(other)) if _nodes(other) else other)
        field = _field(_nodes(other), schema)
        return field and _compared(MIRRORED.get(name, name), field, _constant(operand))
    field = _field(operand or nodes, schema)
    if field is None:
        return None
    if name == "col":
        return col(field.name) if field.type == pa.bool_() else None
    if name == "is_null":
        return col(field.name).is_null()
    return _among(field, last.kwargs["other"]) if name == "is_in" else None


def _field(nodes: Sequence[Any], schema: pa.Schema) -> pa.Field | None:
    names = nodes[0].kwargs["names"] if len(nodes) == 1 and nodes[0].name == "col" else []
    return schema.field(names[0]) if len(names) == 1 and names[0] in schema.names else None


def _constant(nodes: Sequence[Any]) -> object:
    plain = len(nodes) == 1 and nodes[0].name == "lit" and nodes[0].kwargs["dtype"] is None
    return nodes[0].kwargs["value"] if plain else None


def _compared(name: str, field: pa.Field, value: object) -> Expr | None:
    if not _comparable(value, field.type):
        return None
    column = col(field.name)
    verdict = Expr({"op": COMPARISONS[name], "args": [column.tree, lit(value).tree]})
    if name in ("gt", "ge") and pa.types.is_floating(field.type):
        return verdict | (column != column)  # to Polars, NaN is above every number
    return verdict


def _among(field: pa.Field, values: object) -> Expr | None:
    if not isinstance(values, list | tuple | set) or not values or pa.types.is_floating(field.type):
        return None
    if not all(_comparable(value, field.type) for value in values):
        return None
    return Expr({"op": "in", "args": [col(field.name).tree, *(lit(v).tree for v in values)]})


def _comparable(value: object, kind: pa.DataType) -> bool:
    if type(value) is datetime.datetime:
        zone = "UTC" if value.tzinfo is datetime.UTC else None
        return bool((zone or value.tzinfo is None) and kind == pa.timestamp("us", zone))
    if type(value) is datetime.date:
        return bool(kind == pa.date32())
    return fits(value, kind)
