"""Checks a contender's result against the generated table, and so against every other's."""

import sys
from pathlib import Path

import pyarrow as pa


def check_rows(expected: pa.Table, who: str, result: Path, ignore: tuple[str, ...] = ()) -> None:
    """Exits unless `result`, an Arrow file or a Parquet folder, holds `expected` in order.

    Types may differ as long as a safe cast gives the same values.
    """
    from pyarrow.dataset import dataset  # a measured process has no use for it

    actual = dataset(result, format="parquet" if result.is_dir() else "ipc")
    names = [name for name in actual.schema.names if name not in ignore]
    if sorted(names) != sorted(expected.column_names):
        sys.exit(f"WRONG RESULT: {who} gave the columns {names}, not {expected.column_names}")
    for name in names:
        column = actual.to_table(columns=[name])[name]
        if column.type == pa.binary(12):  # PyMongoArrow's ObjectId
            column = pa.chunked_array([[value.hex() for value in column.to_pylist()]])
        elif column.type == pa.string_view():  # Polars' text, which Arrow cannot cast to a time
            column = column.cast(pa.large_string())
        if not column.cast(expected[name].type).equals(expected[name]):
            sys.exit(f"WRONG RESULT: {who} gave other values in the column {name}")
