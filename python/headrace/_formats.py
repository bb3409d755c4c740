"""Text, binary, TFRecord and BSON files."""

from __future__ import annotations

import codecs
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Unpack

from ._dataset import Dataset
from ._files import Paths, ReadOptions, SinkOptions, read_job
from ._job import Path
from ._read import read_files
from ._sinks import Sink, file_sink
from .errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa


def read_text(
    paths: Paths,
    *,
    encoding: str = "utf-8",
    drop_empty_lines: bool = True,
    **options: Unpack[ReadOptions],
) -> Dataset:
    """Reads each line, without its end, into the column "text".

    A line of nothing but white space counts as empty.
    """
    return read_files(
        "text", paths, options, encoding=iconv_name(encoding), keep_empty_lines=not drop_empty_lines
    )


def read_binary_files(paths: Paths, **options: Unpack[ReadOptions]) -> Dataset:
    """Reads each file as one row, into the column "bytes"."""
    return read_files("binary", paths, options, caller="read_binary_files")


def read_bson(paths: Paths, *, raw: bool | None = None, **options: Unpack[ReadOptions]) -> Dataset:
    """Reads the .bson and .bson.gz files of mongodump.

    `raw` gives each whole document in one column.
    """
    job, shown = read_job("bson", paths, options, {}, raw)
    return Dataset(job, f"read_bson({shown})")


def read_tfrecords(
    paths: Paths,
    *,
    tf_schema: Any = None,
    arrow_open_stream_args: Mapping[str, str] | None = None,
    **options: Unpack[ReadOptions],
) -> Dataset:
    """Reads tf.Example records, with a column of int64, float32 or binary for each feature.

    A column is a list if any record has two values in it. With `tf_schema`, a Schema of TensorFlow
    Metadata, its features are read, all as lists. `schema` may also ask for strings, times and
    other types. `arrow_open_stream_args` is Ray Data's way to name a compression.
    """
    if tf_schema is not None:
        options["schema"] = _schema_of_lists(tf_schema)
    _take_compression(arrow_open_stream_args, options)
    return read_files("tfrecord", paths, options, caller="read_tfrecords")


def tfrecords_sink(
    path: Path,
    *,
    round_floats: bool | None = None,
    arrow_open_stream_args: Mapping[str, str] | None = None,
    **options: Unpack[SinkOptions],
) -> Sink:
    """What `Dataset.write_tfrecords` writes to.

    A tf.Example's floats have 32 bits. A double that is not exact in them is an error, unless
    `round_floats` is set.
    """
    _take_compression(arrow_open_stream_args, options)
    return file_sink("tfrecord", path, options, round_floats=round_floats)


def iconv_name(encoding: str) -> str:
    """Python's name for an encoding, such as "latin-1", as iconv spells it."""
    with suppress(LookupError):
        name = codecs.lookup(encoding).name.removesuffix("-sig")
        return name.replace("-le", "le").replace("-be", "be").replace("euc_", "euc-")
    return encoding


def _take_compression(
    arguments: Mapping[str, str] | None, options: ReadOptions | SinkOptions
) -> None:
    for name, value in (arguments or {}).items():
        if name != "compression":
            raise TypeError(f"arrow_open_stream_args takes only 'compression', not {name!r}")
        options["compression"] = value


def _schema_of_lists(tf_schema: Any) -> pa.Schema:
    import pyarrow as pa

    items = {1: pa.binary(), 2: pa.int64(), 3: pa.float32()}  # by FeatureType
    for feature in tf_schema.feature:
        if feature.type not in items:
            raise UsageError(f'tf_schema: feature "{feature.name}" must be BYTES, INT or FLOAT')
    return pa.schema((feature.name, pa.list_(items[feature.type])) for feature in tf_schema.feature)
