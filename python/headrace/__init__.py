"""Moves data between MongoDB, Elasticsearch and files as Apache Arrow, with every value intact.

import headrace as hr

orders = hr.read_mongo("mongodb://localhost", "shop", "orders")
orders.write_parquet("orders")
"""

from . import _before_core, _core, aggregate  # noqa: F401
from ._command import TransformLauncher
from ._compute import ActorPoolStrategy, TaskPoolStrategy
from ._connectors import Datasink, Datasource, WriteTask
from ._csv import csv_sink, read_csv
from ._dataset import Dataset
from ._dataset.grouping import GroupedData
from ._expression import Expr, col, lit
from ._features_graph import Feature, FeatureDep, Field, FieldDep
from ._features_read import read_feature, read_orphans
from ._features_store import FeatureStore, feature_sink
from ._formats import read_binary_files, read_bson, read_text, read_tfrecords, tfrecords_sink
from ._in_memory import from_items, from_numpy, from_pandas, range, range_tensor
from ._iterator import Batches
from ._job import JobOptions, Summary
from ._read import (
    from_arrow,
    from_ray,
    read_datasource,
    read_elasticsearch,
    read_json,
    read_mongo,
    read_parquet,
)
from ._runner import runner
from ._schema import Schema
from ._shard import Shard
from ._sinks import Sink, elasticsearch_sink, json_sink, mongo_sink, parquet_sink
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
    "ActorPoolStrategy",
    "Batches",
    "DataError",
    "Dataset",
    "Datasink",
    "Datasource",
    "DeniedError",
    "ExistsError",
    "Expr",
    "Feature",
    "FeatureDep",
    "FeatureStore",
    "Field",
    "FieldDep",
    "GroupedData",
    "HeadraceError",
    "JobOptions",
    "NotFoundError",
    "OutOfMemoryError",
    "Schema",
    "Shard",
    "Sink",
    "StorageError",
    "Summary",
    "TaskPoolStrategy",
    "TransformLauncher",
    "UnavailableError",
    "UsageError",
    "WriteTask",
    "aggregate",
    "col",
    "csv_sink",
    "elasticsearch_sink",
    "feature_sink",
    "from_arrow",
    "from_items",
    "from_numpy",
    "from_pandas",
    "from_ray",
    "json_sink",
    "lit",
    "mongo_sink",
    "parquet_sink",
    "range",
    "range_tensor",
    "read_binary_files",
    "read_bson",
    "read_csv",
    "read_datasource",
    "read_elasticsearch",
    "read_feature",
    "read_json",
    "read_mongo",
    "read_orphans",
    "read_parquet",
    "read_text",
    "read_tfrecords",
    "runner",
    "tfrecords_sink",
]
