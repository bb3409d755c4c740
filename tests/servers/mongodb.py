"""MongoDB: one mongod, and a replica set of them."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlencode

from pymongo import MongoClient
from pymongo.errors import OperationFailure

from .process import Server


class Mongod(Server):
    """A mongod with the given command-line `options`.

    `users` maps names to (password, roles) and turns on SCRAM. The first user must be able to
    create the others, and is the one in `uri` and `client`. `uri_options` go into every URI.
    Given `data`, the databases live there and outlast the server.
    """

    package = "mongodb"
    program = "mongod"

    def __init__(
        self,
        *options: str,
        users: Mapping[str, tuple[str, Sequence[Any]]] | None = None,
        uri_options: Mapping[str, str] | None = None,
        data: Path | None = None,
    ) -> None:
        super().__init__()
        self.options = options
        self.users = users or {}
        self.uri_options = uri_options or {}
        self.data = data or self.folder
        self.uri = self.uri_for(next(iter(self.users), None))
        self.client = MongoClient(self.uri, directConnection=True, connect=False)

    def uri_for(self, user: str | None, password: str | None = None) -> str:
        """The URI for `user`, with the right password unless another is given."""
        login = f"{user}:{quote(password or self.users[user][0], safe='')}@" if user else ""
        return _uri(login + self.address, self.uri_options)

    def arguments(self) -> list[str]:
        return [
            f"--dbpath={self.data}",
            f"--port={self.port}",
            "--bind_ip=127.0.0.1",
            "--nounixsocket",
            "--setParameter=enableTestCommands=1",
            "--setParameter=diagnosticDataCollectionEnabled=false",
            *(["--auth"] if self.users else []),
            *self.options,
        ]

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            super().__enter__()
            cleanup.callback(self.close)
            self._create_users()
            cleanup.pop_all()
        return self

    def _create_users(self) -> None:
        creator = None  # the server lets a local client create the first user without a login
        for name, (password, roles) in self.users.items():
            with MongoClient(self.uri_for(creator)) as client:
                client.admin.command("createUser", name, pwd=password, roles=roles)
            creator = creator or name

    def step_up(self) -> None:
        """Makes this member its set's primary, sooner than the set's own election would."""

        def is_elected() -> bool:
            hello = self.client.admin.command("hello")
            if hello["secondary"] and hello.get("primary") != self.address:
                with suppress(OperationFailure):
                    self.client.admin.command("replSetStepUp")
            return hello["isWritablePrimary"]

        self.wait_until(is_elected)

    def close(self) -> None:
        self.client.close()
        if self.process and self.data != self.folder:  # spares the next start a recovery
            self.process.terminate()
            self.process.wait()
        super().close()


class ReplicaSet:
    """`size` members that each take `options`; the first is the primary to begin with."""

    def __init__(
        self,
        *options: str,
        size: int = 1,
        name: str = "test",
        uri_options: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self.members = [
            Mongod(f"--replSet={name}", *options, uri_options=uri_options) for _ in range(size)
        ]
        self.address = ",".join(member.address for member in self.members)
        self.uri = _uri(self.address, uri_options or {})
        self.client = MongoClient(self.uri, connect=False)

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            for member in self.members:
                cleanup.enter_context(member)
            cleanup.callback(self.client.close)
            first = self.members[0]
            hosts = [{"_id": i, "host": member.address} for i, member in enumerate(self.members)]
            first.client.admin.command("replSetInitiate", {"_id": self.name, "members": hosts})
            first.step_up()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()


def _uri(hosts: str, options: Mapping[str, str]) -> str:
    return f"mongodb://{hosts}" + (f"/?{urlencode(options)}" if options else "")
