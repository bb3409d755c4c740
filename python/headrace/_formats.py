"""tfrecord files."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

from ._files import Paths, ReadOptions, SinkOptions
from ._job import Path
from ._read import read_files
from ._sinks import Sink, file_sink

if TYPE_CHECKING:
    from ._dataset import Dataset


def read_tfrecords(paths: Paths, **options: Unpack[ReadOptions]) -> Dataset:
    """Reads tfrecord files."""
    return read_files("tfrecord", paths, options, caller="read_tfrecords")


def tfrecords_sink(path: Path, **options: Unpack[SinkOptions]) -> Sink:
    """What `Dataset.write_tfrecords` writes to."""
    return file_sink("tfrecord", path, options)
