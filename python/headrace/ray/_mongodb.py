from __future__ import annotations

from typing import Any, Unpack

from .._job import JobOptions
from .._read import read_mongo
from ._datasink import Datasink
from ._datasource import Datasource


class MongoDatasource(Datasource):
    """A collection, or the result of pipelines on it. The arguments are `read_mongo`'s."""

    def __init__(
        self,
        uri: str,
        database: str | None = None,
        collection: str | None = None,
        pipelines: Any = None,
        schema: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(
            read_mongo(uri, database, collection, pipelines=pipelines, schema=schema, **options)
        )


class MongoDatasink(Datasink):
    """A collection to write to. The arguments are `write_mongo`'s, and the options of any job."""

    def __init__(
        self,
        uri: str,
        database: str | None = None,
        collection: str | None = None,
        *,
        mode: str = "append",
        username: str | None = None,
        password: str | None = None,
        **options: Unpack[JobOptions],
    ) -> None:
        place = {"location": uri, "database": database, "collection": collection}
        login = {"username": username, "password": password}
        super().__init__({"type": "mongodb", "mode": mode, **place, **login}, **options)
