"""MinIO, an S3 server."""

import os
from http.client import HTTPConnection

from pyarrow import fs

from .process import Server, ServerError

ACCESS_KEY = "headrace"
SECRET_KEY = "not-a-real-secret"
REGION = "us-east-1"


class Minio(Server):
    package = "minio"
    program = "minio"

    def __init__(self) -> None:
        if "LOOPBACK_INSIDE" not in os.environ:
            raise ServerError("the AWS SDK probes cloud addresses: run this under scripts/loopback")
        super().__init__()
        self.client_environment = {
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ENDPOINT_URL": f"http://{self.address}",
        }

    def arguments(self) -> list[str]:
        return ["server", "--quiet", f"--address={self.address}", str(self.folder / "data")]

    def environment(self) -> dict[str, str]:
        return {
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }

    def is_ready(self) -> bool:
        connection = HTTPConnection(self.address, timeout=5)
        try:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()

    def filesystem(self) -> fs.S3FileSystem:
        return fs.S3FileSystem(
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            region=REGION,
            endpoint_override=self.address,
            scheme="http",
            allow_bucket_creation=True,
        )
