"""An Elasticsearch that demands TLS and a login."""

import base64
import hashlib
import json
import os
import ssl

from .certificates import self_signed
from .search import Elasticsearch

ROUNDS = 1000
READER = {"indices": [{"names": ["*"], "privileges": ["read", "view_index_metadata"]}]}


class SecuredElasticsearch(Elasticsearch):
    """`request` logs in as admin; reader has no right on the cluster. Trust `certificate`.

    It has no API keys or tokens, as their index needs a module that this build lacks.
    """

    admin = ("admin", "admin-s3cret")
    reader = ("reader", "r3ad:p@ss/w%rd, é")

    def __init__(self) -> None:
        super().__init__()
        self.url = f"https://{self.address}"
        self.headers = {"Authorization": f"Basic {_base64(':'.join(self.admin).encode())}"}

    def configure(self) -> None:
        certificate = self_signed(self.config, "node")
        self.certificate = certificate.public
        self.tls = ssl.create_default_context(cafile=self.certificate)
        self.settings |= {
            "xpack.security.enabled": True,
            "xpack.security.http.ssl.enabled": True,
            "xpack.security.http.ssl.certificate": "node.crt",
            "xpack.security.http.ssl.key": "node.key",
        }
        users = (f"{name}:{_hashed(password)}\n" for name, password in (self.admin, self.reader))
        (self.config / "users").write_text("".join(users))
        (self.config / "users_roles").write_text("superuser:admin\nreader:reader\n")
        (self.config / "roles.yml").write_text(f"reader: {json.dumps(READER)}\n")
        super().configure()


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _hashed(password: str) -> str:
    salt = os.urandom(32)
    key = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, ROUNDS, 32)
    return f"{{PBKDF2}}{ROUNDS}${_base64(salt)}${_base64(key)}"
