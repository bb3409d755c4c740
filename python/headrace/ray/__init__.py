"""Headrace's sources and sinks inside plain Ray Data.

orders = ray.data.read_datasource(MongoDatasource(uri, "shop", "orders"))
orders.write_datasink(MongoDatasink(uri, "shop", "copy"))
"""

from ._datasink import Datasink
from ._datasource import Datasource
from ._mongodb import MongoDatasink, MongoDatasource

__all__ = ["Datasink", "Datasource", "MongoDatasink", "MongoDatasource"]
