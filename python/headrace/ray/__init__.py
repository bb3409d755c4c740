"""Headrace's sources and sinks inside plain Ray Data.

orders = ray.data.read_datasource(MongoDatasource(uri, "shop", "orders"))
orders.write_datasink(MongoDatasink(uri, "shop", "copy"))
"""

from ._datasink import Datasink
from ._datasource import Datasource
from ._elasticsearch import ElasticsearchDatasink, ElasticsearchDatasource
from ._metaxy import MetaxyDatasink, MetaxyDatasource
from ._metaxy_read import read_metaxy
from ._metaxy_write import MetaxyWriteResult
from ._mongodb import MongoDatasink, MongoDatasource
from ._unwrap import unwrap_document, unwrap_documents

__all__ = [
    "Datasink",
    "Datasource",
    "ElasticsearchDatasink",
    "ElasticsearchDatasource",
    "MetaxyDatasink",
    "MetaxyDatasource",
    "MetaxyWriteResult",
    "MongoDatasink",
    "MongoDatasource",
    "read_metaxy",
    "unwrap_document",
    "unwrap_documents",
]
