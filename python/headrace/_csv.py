"""CSV files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack

from ._files import Paths, ReadOptions, SinkOptions
from ._formats import iconv_name
from ._job import Path, given, listed
from ._read import read_files
from ._sinks import Sink, file_sink

if TYPE_CHECKING:
    from ._dataset import Dataset

# The fields of pyarrow's options that mean the same here. Those that map to None change no row.
_ARROW_FIELDS: dict[str, dict[str, str | None]] = {
    "ParseOptions": {"delimiter": "delimiter", "quote_char": "quote", "newlines_in_values": None},
    "ReadOptions": {
        "skip_rows": "skip_rows",
        "column_names": "column_names",
        "autogenerate_column_names": "no_header",
        "encoding": "encoding",
        "block_size": None,
        "use_threads": None,
    },
    "ConvertOptions": {
        "column_types": "column_types",
        "include_columns": "columns",
        "null_values": "null_values",
        "decimal_point": "decimal",
        "timestamp_parsers": "date_formats",
        "strings_can_be_null": None,
    },
    "WriteOptions": {"delimiter": "delimiter", "include_header": "header", "batch_size": None},
}


def read_csv(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    header: bool | None = None,
    column_names: Sequence[str] | None = None,
    skip_rows: int | None = None,
    empty_rows: Literal["skip", "keep"] | None = None,
    decimal: Literal[".", ","] | None = None,
    date_format: str | None = None,
    null_values: Sequence[str] | None = None,
    encoding: str | None = None,
    parse_options: Any = None,
    read_options: Any = None,
    convert_options: Any = None,
    **options: Unpack[ReadOptions],
) -> Dataset:
    """Reads CSV files. Each shows its own layout, and every row counts toward a column's type.

    The options say what a file cannot show; docs/csv.md has them all. The last three are
    pyarrow's, as Ray Data takes them.
    """
    own = {
        **_from_arrow(parse_options, "ParseOptions"),
        **_from_arrow(read_options, "ReadOptions"),
        **_from_arrow(convert_options, "ConvertOptions"),
    }
    if own.pop("no_header", False):
        own["header"] = False
    if own.get("quote") is False:
        own["quote"] = ""
    formats = [form for form in own.pop("date_formats", []) if isinstance(form, str)]
    if len(formats) > 1:
        raise ValueError("timestamp_parsers may have only one format besides ISO 8601")
    own["date_format"] = formats[0] if formats else None
    own |= given(
        {
            "columns": listed(columns),
            "delimiter": delimiter,
            "quote": quote,
            "header": header,
            "column_names": listed(column_names),
            "skip_rows": skip_rows,
            "empty_rows": empty_rows,
            "decimal": decimal,
            "date_format": date_format,
            "null_values": listed(null_values),
            "encoding": encoding,
        }
    )
    if "encoding" in own:
        own["encoding"] = iconv_name(own["encoding"])
    selected, types = own.pop("columns", None), own.pop("column_types", None)
    if types:
        options["schema"] = _with_types(read_files("csv", paths, options, **own), types)
    rows = read_files("csv", paths, options, **own)
    return rows if selected is None else rows.select_columns(selected)


def csv_sink(
    path: Path,
    *,
    delimiter: str | None = None,
    header: bool | None = None,
    write_options: Any = None,
    **options: Unpack[SinkOptions],
) -> Sink:
    """What `Dataset.write_csv` writes to. `write_options` are pyarrow's."""
    own = _from_arrow(write_options, "WriteOptions")
    own |= given({"delimiter": delimiter, "header": header})
    return file_sink("csv", path, options, **own)


def _from_arrow(options: Any, kind: str) -> dict[str, Any]:
    """The fields that differ from pyarrow's defaults, under our names."""
    if options is None:
        return {}
    if type(options).__name__ != kind:
        raise TypeError(f"expected a pyarrow.csv.{kind}, not {type(options).__name__}")
    defaults, known = type(options)(), _ARROW_FIELDS[kind]
    changed = {
        field: value
        for field in dir(options)
        if not field.startswith("_")
        and field not in ("equals", "validate")
        and (value := getattr(options, field)) != getattr(defaults, field)
    }
    for field in changed.keys() - known.keys():
        raise ValueError(f"{kind}.{field} is not supported; these are: {', '.join(known)}")
    return {name: value for field, value in changed.items() if (name := known[field])}


def _with_types(rows: Dataset, types: dict[str, Any]) -> Any:
    """The schema of `rows` with `types` for some columns. It takes a pass over the rows."""
    import pyarrow as pa

    fields = [pa.field(f.name, types.get(f.name, f.type)) for f in rows.schema().base_schema]
    return pa.schema(fields)
