"""Certificates for servers that speak TLS."""

import subprocess
from pathlib import Path
from typing import NamedTuple

from .packages import PREFIXES

OPENSSL = PREFIXES / "mongodb" / "bin" / "openssl"  # it comes with that server


class Certificate(NamedTuple):
    public: Path  # it signs itself, so this is also the authority to trust
    with_key: Path


def self_signed(folder: Path, name: str) -> Certificate:
    """A certificate for 127.0.0.1, and for no other name of that host."""
    public, key, with_key = (folder / f"{name}.{suffix}" for suffix in ("crt", "key", "pem"))
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", key, "-out", public]
    subprocess.run([OPENSSL, *request.split(), *subject, *files], check=True, capture_output=True)
    with_key.write_text(public.read_text() + key.read_text())
    return Certificate(public, with_key)
