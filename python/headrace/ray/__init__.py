"""Headrace's sources and sinks inside plain Ray Data.

orders = ray.data.read_datasource(MongoDatasource(uri, "shop", "orders"))
orders.write_datasink(MongoDatasink(uri, "shop", "copy"))
"""

from ._datasink import Datasink
from ._datasource import Datasource
from ._elasticsearch import ElasticsearchDatasink, ElasticsearchDatasource
from ._mongodb import MongoDatasink, MongoDatasource
from ._unwrap import unwrap_document, unwrap_documents

__all__ = [
    "Datasink",
    "Datasource",
    "ElasticsearchDatasink",
    "ElasticsearchDatasource",
    "MongoDatasink",
    "MongoDatasource",
    "unwrap_document",
    "unwrap_documents",
]
