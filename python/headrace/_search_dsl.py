"""Queries and Document classes of the Elasticsearch DSL.

Many packages carry a copy of it, so objects are known by their attributes and none is imported.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias
from uuid import UUID

from .errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa


class DslQuery(Protocol):
    def to_dict(self) -> Mapping[str, Any]: ...


Query: TypeAlias = Mapping[str, Any] | DslQuery | str
Index: TypeAlias = str | Sequence[str] | type

META_TYPES = {
    "_index": "string",
    "_type": "string",
    "_id": "string",
    "_version": "int64",
    "_seq_no": "int64",
    "_primary_term": "int64",
    "_score": "double",
    "_routing": "string",
}
# `_source` keeps the digits that were sent, which a float's or a date's own width would lose.
_ARROW_TYPES = {
    name: arrow
    for arrow, names in {
        "bool": "boolean",
        "int8": "byte",
        "int16": "short",
        "int32": "integer",
        "int64": "long",
        "uint64": "unsigned_long",
        "double": "half_float float double scaled_float rank_feature",
        "timestamp[us]": "date",
        "timestamp[ns]": "date_nanos",
        "string": "text keyword constant_keyword wildcard match_only_text search_as_you_type "
        "ip version binary",
    }.items()
    for name in names.split()
}
_FEATURES = ("rank_features", "sparse_vector")
_VECTORS = ("dense_vector", "knn_vector")


def is_document(value: object) -> bool:
    return isinstance(value, type) and hasattr(value, "_doc_type")


def target_of(index: Any) -> dict[str, str]:
    """The option that names `index`: a name, several, a location or a Document class."""
    if index is None:
        return {}
    if is_document(index):
        if not (name := getattr(getattr(index, "_index", None), "_name", None)):
            raise UsageError(f"{index.__name__} names no index: give it a class Index with a name")
        index = name
    if isinstance(index, list | tuple) and index:
        index = ",".join(index)
    if not isinstance(index, str):
        raise UsageError(f"index takes a name or a Document class, not this {type(index).__name__}")
    return {"location" if "://" in index else "index": index}


def definition_of(index: Any) -> dict[str, object]:
    """The mappings and settings that a Document class would create its index with."""
    if not is_document(index):
        return {}
    definition = index._index.to_dict()
    return {name: definition[name] for name in ("mappings", "settings") if name in definition}


def query_text(query: Query | None) -> str | None:
    if query is None or isinstance(query, str):
        return query
    return json.dumps(query, default=_as_json)


def _as_json(value: Any) -> object:
    for method in "to_dict", "to_list", "tolist":
        if hasattr(type(value), method):
            return getattr(value, method)()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    raise UsageError(f"a query cannot hold a {type(value).__qualname__}: give text or a number")


def fields_of(document: Any) -> dict[str, Any]:
    """The DSL fields of a Document or InnerDoc class, by name, as the newest DSL shuffles them."""
    mapping = document._doc_type.mapping
    return {name: mapping[name] for name in sorted(mapping)}


def inner_fields(field: Any) -> dict[str, Any]:
    return fields_of(field._doc_class) if hasattr(field, "_doc_class") else {}


def type_name(field: Any) -> str:
    return str(field.to_dict().get("type", "object"))


def is_json(field: Any) -> bool:
    """Whether the class leaves the form of this field's values open."""
    known = (*_ARROW_TYPES, *_FEATURES, *_VECTORS, "geo_point")
    return type_name(field) not in known and not inner_fields(field)


def is_features(field: Any) -> bool:
    return type_name(field) in _FEATURES


def schema_of(
    document: type, source_fields: Sequence[str] | None, meta_fields: Sequence[str]
) -> pa.Schema:
    import pyarrow as pa

    wanted = {f"_{name.removeprefix('_')}" for name in meta_fields}
    meta = [pa.field(name, kind) for name, kind in META_TYPES.items() if name in wanted]
    paths = ["*"] if source_fields is None else source_fields
    return pa.schema(meta + _columns(fields_of(document), "", paths))


def _columns(fields: Mapping[str, Any], prefix: str, paths: Sequence[str]) -> list[pa.Field]:
    import pyarrow as pa

    columns = []
    for name, field in fields.items():
        path = prefix + name
        whole = any(re.fullmatch(re.escape(p).replace(r"\*", ".*"), path) for p in paths)
        if inner := inner_fields(field):
            members = _columns(inner, f"{path}.", ["*"] if whole else paths)
            kind = pa.struct(members) if members else None
        else:
            within = is_json(field) and any(p.startswith(f"{path}.") for p in paths)
            kind = _leaf(field) if whole or within else None
        if kind is None or type_name(field) == "alias":
            continue
        if field._multi and type_name(field) not in _VECTORS:
            kind = pa.list_(kind)
        columns.append(pa.field(name, kind, nullable=not field._required))
    return columns


def _leaf(field: Any) -> pa.DataType:
    import pyarrow as pa

    if is_json(field):
        return pa.json_()
    name, definition = type_name(field), field.to_dict()
    if name == "geo_point":
        return pa.struct({"lat": pa.float64(), "lon": pa.float64()})
    if name in _FEATURES:
        return pa.map_(pa.string(), pa.float64())
    if name in _VECTORS:
        element = definition.get("element_type") or definition.get("data_type") or "float"
        size = definition.get("dims") or definition.get("dimension")
        if size and element in ("bit", "binary"):
            size //= 8
        return pa.list_(pa.float64() if "float" in element else pa.int8(), size or -1)
    return pa.type_for_alias(_ARROW_TYPES[name])
