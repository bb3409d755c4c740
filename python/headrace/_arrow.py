"""All contact with pyarrow and pandas, which are slow to import and so wait until needed."""

from __future__ import annotations

import functools
import importlib.util
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from . import _core

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


class ArrowStream(Protocol):
    """A pyarrow table or reader, a pandas or Polars frame, a DuckDB relation..."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


class ArrowSchema(Protocol):
    def __arrow_c_schema__(self) -> object: ...


class PyMongoArrowSchema(Protocol):
    def to_arrow(self) -> ArrowSchema: ...


@dataclass
class _Capsule:
    """Offers pyarrow a capsule of any kind."""

    capsule: object

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.capsule

    def __arrow_c_schema__(self) -> object:
        return self.capsule

    def __arrow_c_array__(self, requested_schema: object = None) -> object:
        return self.capsule


def locate() -> None:
    """Points the engine at pyarrow's copy of Arrow C++, without importing it."""
    if (spec := importlib.util.find_spec("pyarrow")) and spec.origin:
        _core.use_arrow(os.fsencode(os.path.dirname(spec.origin)))


@functools.cache
def load() -> None:
    """Lets pyarrow load and set up Arrow C++ before the engine uses it."""
    importlib.import_module("pyarrow")
    locate()


def table_of(data: ArrowStream | bytes) -> pa.Table:
    import pyarrow as pa

    if isinstance(data, pa.Table):
        return data
    if isinstance(data, bytes):
        return pa.ipc.open_stream(data).read_all()
    return pa.RecordBatchReader.from_stream(data).read_all()


def import_reader(capsule: object) -> pa.RecordBatchReader:
    import pyarrow as pa

    return pa.RecordBatchReader.from_stream(_Capsule(capsule))


def import_table(capsule: object) -> pa.Table:
    return table_of(_Capsule(capsule))


def import_batch(capsules: object) -> pa.RecordBatch:
    import pyarrow as pa

    return pa.record_batch(_Capsule(capsules))


def import_schema(capsule: object) -> pa.Schema:
    import pyarrow as pa

    return pa.schema(_Capsule(capsule))


def to_pandas(table: pa.Table) -> pd.DataFrame:
    """By default pyarrow turns integers with nulls among them into floats, which rounds them."""
    import pandas as pd
    import pyarrow as pa

    def convert(column: pa.ChunkedArray) -> pd.Series:
        if pa.types.is_integer(column.type) and column.null_count:
            nullable = str(column.type).replace("int", "Int").replace("u", "U")
            return column.to_pandas(types_mapper=lambda _: pd.api.types.pandas_dtype(nullable))
        return column.to_pandas(integer_object_nulls=True)

    columns = dict(enumerate(map(convert, table.columns)))
    frame = pd.DataFrame(columns, index=pd.RangeIndex(table.num_rows), copy=False)
    frame.columns = table.column_names
    return frame
