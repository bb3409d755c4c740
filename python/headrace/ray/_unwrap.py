"""Decorators that hand Ray's rows to a function as Documents of the Elasticsearch DSL."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from .. import _search_dsl as dsl
from ..errors import UsageError

Row: TypeAlias = dict[str, Any]
D = TypeVar("D")
B = TypeVar("B")
R = TypeVar("R")


def unwrap_document(doc_type: type[D]) -> Callable[[Callable[[Row, D], R]], Callable[[Row], R]]:
    """Makes `f(row, document)` a function for `map`, `flat_map` or `filter`."""
    _check(doc_type)

    def decorate(function: Callable[[Row, D], R]) -> Callable[[Row], R]:
        def call(row: Row) -> R:
            return function(row, _document(doc_type, row))

        call.__name__ = getattr(function, "__name__", call.__name__)
        return call

    return decorate


def unwrap_documents(
    doc_type: type[D],
) -> Callable[[Callable[[B, Sequence[D]], R]], Callable[[B], R]]:
    """Makes `f(batch, documents)` a function for `map_batches`, in any batch format."""
    _check(doc_type)

    def decorate(function: Callable[[B, Sequence[D]], R]) -> Callable[[B], R]:
        def call(batch: B) -> R:
            return function(batch, [_document(doc_type, row) for row in _rows(batch)])

        call.__name__ = getattr(function, "__name__", call.__name__)
        return call

    return decorate


def _check(doc_type: object) -> None:
    if not dsl.is_document(doc_type):
        raise UsageError("name the Document class, as in @unwrap_document(Article)")


def _rows(batch: Any) -> Iterator[Row]:
    if isinstance(batch, pa.Table):
        batch = batch.to_pydict()
    names = list(batch)
    columns = (batch[name] for name in names)
    return (dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True))


def _document(doc_type: Any, row: Mapping[str, Any]) -> Any:
    source = _members(row, dsl.fields_of(doc_type))
    meta = {name: source.pop(name) for name in dsl.META_TYPES if name in source}
    from_hit = getattr(doc_type, "from_es", None) or doc_type.from_opensearch
    return from_hit({**meta, "_source": source})


def _members(values: Mapping[str, Any], fields: Mapping[str, Any]) -> Row:
    """A null is a field that the document lacks."""
    plain = ((name, _plain(value, fields.get(name))) for name, value in values.items())
    return {name: value for name, value in plain if value is not None}


def _plain(value: Any, field: Any) -> Any:
    """A value as the DSL gets it from its own client, whatever NumPy or pandas made of it."""
    if isinstance(value, Mapping):
        return _members(value, {} if field is None else dsl.inner_fields(field))
    if isinstance(value, list | np.ndarray):
        if field is not None and dsl.is_features(field):
            return dict(value)
        return [_plain(item, field) for item in value]
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, np.datetime64 | pd.Timestamp):
        value = pd.Timestamp(value).to_pydatetime(warn=False)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, datetime) and getattr(field, "_default_timezone", None):
        return value.replace(tzinfo=value.tzinfo or UTC)  # or the DSL would take it for local time
    if isinstance(value, str) and field is not None and dsl.is_json(field):
        return json.loads(value)
    return value
