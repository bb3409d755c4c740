"""Moves data between MongoDB and files as Apache Arrow, with every value intact.

import headrace as hr

orders = hr.read_mongo("mongodb://localhost", "shop", "orders")
orders.write_parquet("orders")
"""

from . import _core
from ._dataset import Dataset
from ._job import JobOptions, Summary
from ._read import from_arrow, from_ray, read_json, read_mongo, read_parquet
from ._runner import runner
from .errors import (
    DataError,
    DeniedError,
    ExistsError,
    HeadraceError,
    NotFoundError,
    OutOfMemoryError,
    StorageError,
    UnavailableError,
    UsageError,
)

__version__ = _core.version

__all__ = [
    "DataError",
    "Dataset",
    "DeniedError",
    "ExistsError",
    "HeadraceError",
    "JobOptions",
    "NotFoundError",
    "OutOfMemoryError",
    "StorageError",
    "Summary",
    "UnavailableError",
    "UsageError",
    "from_arrow",
    "from_ray",
    "read_json",
    "read_mongo",
    "read_parquet",
    "runner",
]
