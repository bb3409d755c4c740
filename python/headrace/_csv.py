"""csv files."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

from ._files import Paths, ReadOptions, SinkOptions
from ._job import Path
from ._read import read_files
from ._sinks import Sink, file_sink

if TYPE_CHECKING:
    from ._dataset import Dataset


def read_csv(paths: Paths, **options: Unpack[ReadOptions]) -> Dataset:
    """Reads csv files."""
    return read_files("csv", paths, options, caller="read_csv")


def csv_sink(path: Path, **options: Unpack[SinkOptions]) -> Sink:
    """What `Dataset.write_csv` writes to."""
    return file_sink("csv", path, options)
