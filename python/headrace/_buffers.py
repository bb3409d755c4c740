"""Flat columns between NumPy and Arrow, by their buffers.

`pa.array` and `Array.to_numpy` import pandas where it is installed, which takes three times as long
as all else that a new process does before its first batch.
"""

from __future__ import annotations

import operator
import sys
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

Array: TypeAlias = np.ndarray[Any, Any]

_DTYPES = {float: np.float64, int: np.int64, bool: np.bool_}
_NUMBERS = {pa.from_numpy_dtype(dtype): dtype for dtype in map(np.dtype, "bhiqBHIQefd?")}


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_())


def nulls_in(array: pa.Array) -> Array:
    return as_numpy(array.is_null())


def nones_in(values: list[Any]) -> Array:
    return np.fromiter(map(operator.is_, values, repeat(None)), bool, len(values))


def as_numpy(array: pa.Array) -> Array:
    """Numbers and timestamps with no null share the array's memory, and are then read-only."""
    kind = array.type
    timestamp = pa.types.is_timestamp(kind)
    if not len(array) or not (timestamp or is_number(kind)):
        texts = pa.types.is_string(kind) and "pandas" not in sys.modules
        return np.fromiter(array.to_pylist(), object) if texts else _by_pyarrow(array)
    data, end = array.buffers()[1], array.offset + len(array)
    if kind == pa.bool_():
        bits = np.frombuffer(data, np.uint8, (end + 7) // 8)[array.offset // 8 :]
        values = np.unpackbits(bits, bitorder="little")[array.offset % 8 :][: len(array)].view(bool)
    else:
        dtype = np.dtype(f"M8[{kind.unit}]") if timestamp else _NUMBERS[kind]
        values = np.frombuffer(data, dtype, end)[array.offset :]
        values.flags.writeable = False
    if array.null_count:
        values = values.astype(values.dtype if values.dtype.kind in "fM" else object)
        values[nulls_in(array)] = None  # NaN and NaT, where that is all there is
    return values


def as_arrow(values: Array, nulls: Array | None = None) -> pa.Array:
    """Shares the memory of contiguous numbers and timestamps."""
    kind = values.dtype.kind
    if hasattr(values, "mask") or not (kind in "biuf" or _is_timestamp(values.dtype)):
        return pa.array(values, mask=nulls)
    if kind == "M":
        nulls = np.isnat(values) if nulls is None else nulls | np.isnat(values)
    data = _bits(values) if kind == "b" else pa.py_buffer(np.ascontiguousarray(values).view("u1"))
    return _of_buffers(pa.from_numpy_dtype(values.dtype), len(values), nulls, data)


def from_list(values: list[Any], types: set[type]) -> pa.Array:
    """`types` are those of the values that are not None."""
    if "pandas" in sys.modules or len(types) > 1 or not types <= {str, *_DTYPES}:
        return pa.array(values)
    [only], nulls, filled = types, nones_in(values), values
    if nulls.any():
        blank = only()
        filled = [blank if value is None else value for value in values]
    if only is not str:
        return as_arrow(np.array(filled, _DTYPES[only]), nulls)
    texts = list(map(str.encode, filled))
    offsets = np.cumsum([0, *map(len, texts)])
    if offsets[-1] >= 2**31:
        return pa.array(values)
    buffers = map(pa.py_buffer, (offsets.astype(np.int32), b"".join(texts)))
    return _of_buffers(pa.string(), len(values), nulls, *buffers)


def _by_pyarrow(array: pa.Array) -> Array:
    values: Array = array.to_numpy(zero_copy_only=False)
    return values


def _is_timestamp(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "M" and np.datetime_data(dtype) in [
        (u, 1) for u in ("s", "ms", "us", "ns")
    ]


def _bits(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _of_buffers(kind: pa.DataType, length: int, nulls: Array | None, *data: pa.Buffer) -> pa.Array:
    valid = _bits(~nulls) if nulls is not None and nulls.any() else None
    return pa.Array.from_buffers(kind, length, [valid, *data])
