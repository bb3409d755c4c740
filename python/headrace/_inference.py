"""Python values and NumPy arrays as Arrow columns, by the rules of docs/types.md.

pyarrow is given one kind of value at a time, since it would turn `[0.5, True]` into doubles and
`["a", b"b"]` into bytes. `like` is the field that the values were made from, if any.
"""

from __future__ import annotations

import datetime
import decimal
import functools
import json
import math
import operator
import uuid
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from . import _extended_json
from ._buffers import as_arrow, as_numpy, from_list, nones_in
from .errors import DataError

Column: TypeAlias = tuple[pa.Field, pa.Array]

MARKER = b"headrace.type"
MOST_FIELDS = 1000
_NONE = type(None)
_MISFIT = (pa.ArrowException, OverflowError, ValueError, TypeError)
_PATTERNS = {
    b"objectid": "^[0-9a-f]{24}$",
    b"decimal128": r"^(-?(\d+(\.\d+)?(E[+-]\d+)?|Infinity)|NaN)$",
}
_NAMED_KINDS = {
    "NoneType": "null",
    "NAType": "null",
    "NaTType": "null",
    "ObjectId": "objectid",
    "Decimal128": "decimal128",
    "Code": "other",
    "Binary": "other",
    "MonthDayNano": "interval",
}
_KINDS: dict[str, tuple[type, ...]] = {
    "bool": (bool, np.bool_),
    "duration": (datetime.timedelta, np.timedelta64),
    "integer": (int, np.integer),
    "float": (float, np.floating),
    "string": (str,),
    "binary": (bytes, bytearray, memoryview),
    "decimal": (decimal.Decimal,),
    "timestamp": (datetime.datetime,),
    "datetime64": (np.datetime64,),
    "date": (datetime.date,),
    "time": (datetime.time,),
    "uuid": (uuid.UUID,),
    "struct": (Mapping,),
    "list": (list, tuple, set, frozenset, range),
}


def is_list(kind: pa.DataType) -> bool:
    lists = pa.ListType, pa.LargeListType, pa.FixedSizeListType
    views = pa.ListViewType, pa.LargeListViewType
    return isinstance(kind, lists + views) and not pa.types.is_map(kind)


def fields_of(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """The values under each key that any row has."""
    names = dict.fromkeys(chain.from_iterable(rows))
    if all(map(len(names).__eq__, map(len, rows))):
        return {name: list(map(operator.itemgetter(name), rows)) for name in names}
    return {name: list(map(operator.methodcaller("get", name), rows)) for name in names}


def from_array(
    name: str, values: np.ndarray[Any, Any], like: pa.Field | None, nan_is_null: bool = False
) -> Column:
    """Each further dimension is a list of fixed size, over the same memory."""
    if values.ndim > 1:
        if like is not None and _is_tensor_of(like.type, values):
            return _field(name, pa.FixedShapeTensorArray.from_numpy_ndarray(values.copy()), like)
        rows, width, *rest = values.shape
        items = from_array("item", values.reshape(rows * width, *rest), _item(like))
        return _lists(name, items, np.full(rows, width), None, like, fixed=True)
    if values.dtype.kind not in "biufmM":
        listed = values.tolist()
        if nan_is_null and float in (types := set(map(type, listed))) and types - {float, _NONE}:
            listed = [
                None if type(value) is float and value != value else value for value in listed
            ]
        return from_values(name, listed, like)
    coarse = {"M": ("Y", "M", "W", "h", "m"), "m": ("W", "D", "h", "m")}.get(values.dtype.kind)
    if coarse and np.datetime_data(values.dtype)[0] in coarse:
        values = values.astype(f"{values.dtype.kind}8[s]")
    array = as_arrow(values.astype(values.dtype.newbyteorder("="), copy=False))
    if like is not None and pa.types.is_timestamp(array.type):  # NumPy's times are in UTC
        array = array.cast(pa.timestamp(array.type.unit, getattr(like.type, "tz", None)))
    return narrow(name, array, like, typed=True)


def from_values(name: str, values: list[Any], like: pa.Field | None) -> Column:
    types = set(map(type, values))
    kinds = set(map(_kind, types)) - {"null"}
    if any(_kind(each) == "null" for each in types - {_NONE}):
        values = [None if _kind(type(value)) == "null" else value for value in values]
    types = {each for each in types if _kind(each) != "null"}
    if not kinds:
        return _field(name, pa.nulls(len(values), pa.null() if like is None else like.type), like)
    try:
        if like is not None and pa.types.is_map(like.type) and kinds <= {"list", "struct"}:
            return _maps(name, values, like)
        if kinds <= {"list", "array"}:
            return _from_sequences(name, values, like, kinds == {"array"})
        if types in ({np.datetime64}, {np.timedelta64}):
            return from_array(name, np.array(values, types.pop()), like)
        if kinds == {"struct"}:
            return _structs(name, values, like)
        if kinds in ({"objectid"}, {"decimal128"}):
            array = pa.array([None if value is None else str(value) for value in values])
            return pa.field(name, array.type, metadata={MARKER: kinds.pop()}), array
        if (len(kinds) == 1 and kinds != {"other"}) or kinds == {"integer", "float"}:
            typed = all(issubclass(each, np.generic) for each in types)
            return narrow(name, _scalars(values, kinds, types), like, typed)
    except _MISFIT:
        pass
    texts = [None if value is None else _json_text(name, value) for value in values]
    return _field(name, pa.array(texts, pa.string()).cast(pa.json_()))


def narrow(name: str, array: pa.Array, like: pa.Field | None, typed: bool) -> Column:
    """Gives values the type and the marker of `like`, if they all fit it exactly.

    If they are `typed`, the width of a number and the unit of a time are the user's own choice.
    """
    if like is None:
        return _field(name, array)
    kind = like.type
    if pa.types.is_dictionary(kind):
        plain = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
        _, plain = narrow(name, plain, like.with_type(kind.value_type), typed)
        if plain.type == kind.value_type:
            encoded = plain.dictionary_encode()
            if (indices := _exactly(encoded.indices, kind.index_type)) is not None:
                array = pa.DictionaryArray.from_arrays(
                    indices, encoded.dictionary, ordered=kind.ordered
                )
    elif array.type != kind and (target := _target(array.type, kind, typed)) is not None:
        fitted = _exactly(array, target)
        if fitted is not None and _fits_marker(fitted, like):
            array = fitted
    return _field(name, array, like if _fits_marker(array, like) else None)


def _classify(of: type) -> str:
    if of.__module__.partition(".")[0] in ("builtins", "pandas", "bson", "pyarrow") and (
        named := _NAMED_KINDS.get(of.__name__)
    ):
        return named
    found = (kind for kind, bases in _KINDS.items() if issubclass(of, bases))
    return next(found, "array" if hasattr(of, "__array__") else "other")


_kind: Callable[[type], str] = functools.cache(_classify)


def _field(name: str, array: pa.Array, like: pa.Field | None = None) -> Column:
    if like is None or like.type != array.type:
        return pa.field(name, array.type), array
    return pa.field(name, array.type, like.nullable or array.null_count > 0, like.metadata), array


def _item(like: pa.Field | None) -> pa.Field | None:
    return like.type.value_field if like is not None and is_list(like.type) else None


def _is_tensor_of(kind: pa.DataType, values: np.ndarray[Any, Any]) -> bool:
    return (
        isinstance(kind, pa.FixedShapeTensorType) and values.dtype.kind in "iuf" and values.size > 0
    )


def _scalars(values: list[Any], kinds: set[str], types: set[type]) -> pa.Array:
    if len(types) > 1 and kinds <= {"integer", "float"}:
        values = [value.item() if isinstance(value, np.generic) else value for value in values]
    if kinds == {"integer"}:
        try:
            return from_list(values, types)
        except OverflowError:
            return pa.array(values, pa.uint64())
    if kinds <= {"timestamp", "time"}:
        naive = {value.tzinfo is None for value in values if value is not None}
        if len(naive) > 1 or (kinds == {"time"} and naive == {False}):
            raise ValueError("no column holds these zones")
    array = from_list(values, types)
    if isinstance(array, pa.ChunkedArray):  # over 2 GB
        return pa.array(values, pa.large_string() if kinds == {"string"} else pa.large_binary())
    if any(hasattr(each, "as_unit") for each in types):  # pandas counts nanoseconds
        zone = getattr(array.type, "tz", None)
        fine = pa.timestamp("ns", zone) if kinds == {"timestamp"} else pa.duration("ns")
        if any(getattr(value, "unit", None) == "ns" for value in values):
            return pa.array(values, fine)
    return array


def _nulls_of(values: list[Any]) -> pa.Array | None:
    nulls = nones_in(values)
    return as_arrow(nulls) if nulls.any() else None


def _from_sequences(name: str, values: list[Any], like: pa.Field | None, arrays: bool) -> Column:
    nulls = _nulls_of(values)
    present = values if nulls is None else [value for value in values if value is not None]
    if arrays:
        present = list(map(np.asanyarray, present))
        if not any(array.ndim for array in present):
            return from_values(name, [v if v is None else np.asarray(v)[()] for v in values], like)
    lengths = np.zeros(len(values), np.int64)
    lengths[... if nulls is None else ~as_numpy(nulls)] = list(map(len, present))
    if arrays and len({(array.dtype, array.shape[1:]) for array in present}) == 1:
        flat = np.concatenate(present)
        if nulls is None and flat.dtype.kind in "biuf" and (lengths == lengths[0]).all():
            return from_array(name, flat.reshape(len(values), *present[0].shape), like)
        items = from_array("item", flat, _item(like))
    else:
        items = from_values("item", list(chain.from_iterable(present)), _item(like))
    return _lists(name, items, lengths, nulls, like, fixed=False)


def _lists(
    name: str,
    items: Column,
    lengths: np.ndarray[Any, Any],
    nulls: pa.Array | None,
    like: pa.Field | None,
    fixed: bool,
) -> Column:
    item, flat = items
    old = _item(like)
    kind = None if old is None or like is None else like.type
    item = item if old is None else item.with_name(old.name)
    width = int(lengths.max(initial=0))
    if kind is not None:
        even = bool(np.count_nonzero(lengths == width) + _count(nulls) == len(lengths))
        fixed = pa.types.is_fixed_size_list(kind) and even and (fixed or width == kind.list_size)
    if fixed and width and nulls is None:
        return _field(
            name, pa.FixedSizeListArray.from_arrays(flat, type=pa.list_(item, width)), like
        )
    offsets = as_arrow(np.concatenate([[0], np.cumsum(lengths)]))
    if isinstance(kind, pa.LargeListType) or len(flat) >= 2**31:
        array = pa.LargeListArray.from_arrays(offsets, flat, pa.large_list(item), mask=nulls)
    else:
        offsets = offsets.cast(pa.int32())
        array = pa.ListArray.from_arrays(offsets, flat, pa.list_(item), mask=nulls)
    return _field(name, array.cast(pa.list_(item, width)) if fixed and width else array, like)


def _count(flags: pa.Array | None) -> int:
    return 0 if flags is None else int(flags.true_count)


def _structs(name: str, values: list[Any], like: pa.Field | None) -> Column:
    nulls = _nulls_of(values)
    rows = values if nulls is None else [{} if value is None else value for value in values]
    names = set(chain.from_iterable(rows))
    if not 0 < len(names) <= MOST_FIELDS or not all(isinstance(key, str) for key in names):
        raise ValueError("no struct has these keys")
    old = {f.name: f for f in like.type} if like and pa.types.is_struct(like.type) else {}
    columns = [from_values(key, items, old.get(key)) for key, items in fields_of(rows).items()]
    fields, arrays = zip(*columns, strict=True)
    return _field(name, pa.StructArray.from_arrays(arrays, fields=fields, mask=nulls), like)


def _maps(name: str, values: list[Any], like: pa.Field) -> Column:
    """A map is given to a function as a list of pairs."""
    pairs = [value.items() if isinstance(value, Mapping) else value or () for value in values]
    flat = list(chain.from_iterable(pairs))
    if not all(isinstance(pair, tuple) and len(pair) == 2 and pair[0] is not None for pair in flat):
        return from_values(name, values, None)
    key, keys = from_values("key", [pair[0] for pair in flat], like.type.key_field)
    item, items = from_values("value", [pair[1] for pair in flat], like.type.item_field)
    offsets = pa.array(np.cumsum([0, *map(len, pairs)]), pa.int32())
    kind = pa.map_(key.with_nullable(False), item)
    return _field(
        name, pa.MapArray.from_arrays(offsets, keys, items, kind, mask=_nulls_of(values)), like
    )


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.json_())


def _is_bytes(kind: pa.DataType) -> bool:
    fixed = pa.types.is_fixed_size_binary(kind)
    return fixed or kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _target(kind: pa.DataType, old: pa.DataType, typed: bool) -> pa.DataType | None:
    """The type that values of `kind` go back to, if they are still the same sort of thing."""
    types = pa.types
    if types.is_timestamp(kind) and types.is_timestamp(old) and not typed:
        return pa.timestamp(old.unit, kind.tz)
    if kind == pa.timestamp("ms") and old == pa.date64():
        return old
    sorts: list[Callable[[pa.DataType], bool]]
    sorts = [_is_text, _is_bytes, types.is_decimal, types.is_date, types.is_time]
    if not typed:
        sorts += [types.is_integer, types.is_floating, types.is_duration]
    return old if any(sort(kind) and sort(old) for sort in sorts) else None


def _exactly(array: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        cast = array.cast(kind)
    except _MISFIT:
        return None
    if pa.types.is_floating(kind):  # Arrow's safe cast rounds floats
        before, after = as_numpy(array), as_numpy(cast)
        return cast if np.array_equal(before, after, equal_nan=True) else None
    return cast


def _fits_marker(array: pa.Array, like: pa.Field) -> bool:
    if array.type != like.type:
        return True
    if isinstance(array.type, pa.JsonType):
        try:
            for text in array.storage.unique().drop_null().to_pylist():
                json.loads(text, parse_constant=int)
        except ValueError:
            return False
    elif (pattern := _PATTERNS.get((like.metadata or {}).get(MARKER, b""))) and _is_text(like.type):
        import pyarrow.compute as pc

        return not pc.match_substring_regex(array.cast(pa.large_string()), pattern).false_count
    return True


def _json_text(column: str, value: Any) -> str:
    """Relaxed Extended JSON, as the engine writes it."""
    match _kind(type(value)):
        case "null":
            return "null"
        case "struct":
            items = (f"{_json_key(k)}:{_json_text(column, v)}" for k, v in value.items())
            return "{" + ",".join(items) + "}"
        case "list" | "interval":
            return "[" + ",".join(_json_text(column, item) for item in value) + "]"
        case "array":
            return _json_text(column, np.asanyarray(value).tolist())
        case "string":
            return _json_string(value)
        case "bool":
            return json.dumps(bool(value))
        case "integer":
            return str(int(value))
        case "float" if math.isfinite(value):
            return repr(float(value))
        case "timestamp":
            utc = value.astimezone(datetime.UTC).replace(tzinfo=None) if value.tzinfo else value
            return f'{{"$date":"{utc.isoformat()}Z"}}'
        case "datetime64":
            return "null" if np.isnat(value) else f'{{"$date":"{value + np.timedelta64(0, "s")}Z"}}'
        case "date" | "time":
            return f'"{value.isoformat()}"'
        case "duration":
            micros = decimal.Decimal(str(np.timedelta64(value) / np.timedelta64(1, "us")))
            return f'"{"-" * (micros < 0)}PT{abs(micros).scaleb(-6).normalize():f}S"'
        case "binary":
            value = bytes(value)
        case "other" if not type(value).__module__.startswith("bson."):
            raise DataError(
                f'column "{column}" holds a {type(value).__qualname__}, which no column can; '
                "turn it into numbers, text, bytes, lists or dictionaries"
            )
    return json.dumps(json.loads(_extended_json.dumps(value)), separators=(",", ":"))


def _json_string(text: str) -> str:
    """Half of a surrogate pair has no UTF-8 form, so it stays an escape."""
    return json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _json_key(key: object) -> str:
    """A key of the user's must not be taken for a wrapper such as "$date"."""
    text = _json_string(str(key))
    return '"\\u0024' + text[2:] if text.startswith('"$') else text
