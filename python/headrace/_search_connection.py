"""The arguments of the official Elasticsearch and OpenSearch clients, as the engine's options."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping
from typing import Any

from ._job import given
from .errors import UsageError

_NO_SNIFFING = "list the nodes in hosts"
_NO_TLS_OBJECTS = "use ca_certs, client_cert, client_key and verify_certs"
_NO_TRANSPORT = "leave it out, as requests do not pass through Python"
_NO_POOL = "set concurrency, which bounds the connections"
_NO_CHOICE = "leave it out, as timeouts, 429 and 502 to 504 are retried up to max_retries times"

# What cannot be honoured unless it is off, and the way out.
_REFUSED = {
    name: advice
    for advice, names in {
        _NO_SNIFFING: "sniff_on_start sniff_before_requests sniff_on_node_failure sniff_timeout "
        "sniff_on_connection_fail sniffer_timeout min_delay_between_sniffing "
        "sniffed_node_callback host_info_callback",
        _NO_TLS_OBJECTS: "ssl_context ssl_version ssl_assert_hostname ssl_assert_fingerprint",
        _NO_TRANSPORT: "transport_class connection_class node_class node_pool_class "
        "node_selector_class selector_class serializer serializers default_mimetype "
        "http_compress meta_header randomize_hosts randomize_nodes_in_pool ssl_show_warn",
        _NO_POOL: "connections_per_node maxsize pool_maxsize",
        _NO_CHOICE: "retry_on_status dead_node_backoff_factor max_dead_node_backoff",
    }.items()
    for name in names.split()
}
_PARTS_OF_HOST = ("scheme", "use_ssl", "port", "url_prefix", "path_prefix")


def connection_options(arguments: Mapping[str, Any]) -> dict[str, object]:
    """What needs no translation passes as it is, and the engine refuses what it does not know."""
    options: dict[str, Any] = given(arguments)
    for name in _REFUSED.keys() & options.keys():
        if options.pop(name) is not False:
            raise UsageError(f"{name} is not supported: {_REFUSED[name]}")
    if not options.pop("retry_on_timeout", True):
        raise UsageError(f"retry_on_timeout=False is not supported: {_NO_CHOICE}")

    defaults = {name: options.pop(name) for name in _PARTS_OF_HOST if name in options}
    if "hosts" in options or defaults:
        hosts = options.get("hosts", "localhost")
        listed = hosts if isinstance(hosts, list | tuple) else [hosts]
        options["hosts"] = [_url(host, defaults) for host in listed]
    for name in "basic_auth", "http_auth":
        if name in options:
            _add(options, name, _login(name, options.pop(name)))
    if not isinstance(options.get("api_key", ""), str):
        options["api_key"] = ":".join(_pair("api_key", options["api_key"]))
    if "timeout" in options:
        _add(options, "timeout", {"request_timeout": options.pop("timeout")})
    if "headers" in options:
        options["headers"] = dict(options["headers"])
    if "opaque_id" in options:
        options.setdefault("headers", {})["X-Opaque-Id"] = options.pop("opaque_id")
    return options


def _add(options: dict[str, Any], name: str, more: Mapping[str, object]) -> None:
    if clash := options.keys() & more.keys():
        raise UsageError(f"{name} sets {min(clash)}, which is set already: give it once")
    options.update(more)


def _pair(name: str, value: object) -> tuple[str, str]:
    match value:
        case [str(first), str(second)]:
            return first, second
    raise UsageError(f"{name} takes text or a pair of texts, and not this {type(value).__name__}")


def _login(name: str, value: Any) -> dict[str, object]:
    if signer := getattr(value, "signer", None):  # opensearch-py's AWSV4SignerAuth and its kin
        keys = signer.credentials.get_frozen_credentials()
        return {
            "aws_region": signer.region,
            "aws_service": signer.service,
            "aws_access_key_id": keys.access_key,
            "aws_secret_access_key": keys.secret_key,
            "aws_session_token": keys.token or "",  # so that the environment's is not taken
        }
    if isinstance(value, str):
        try:
            text = value if ":" in value else base64.b64decode(value, validate=True).decode()
            user, password = text.split(":", 1)
        except ValueError:
            raise UsageError(f"{name} as text is user:password, plain or in base64") from None
    else:
        user, password = _pair(name, value)
    return {"username": user, "password": password}


def _url(host: object, defaults: Mapping[str, Any]) -> str:
    if isinstance(host, str) and "://" in host:
        if defaults.get("use_ssl") and not host.lower().startswith("https:"):
            raise UsageError("use_ssl is set, but a URL in hosts is not https: change one of them")
        if unused := defaults.keys() - {"use_ssl"}:
            raise UsageError(f"{min(unused)} does not apply to a URL in hosts: put it in the URL")
        return host
    if isinstance(host, str):
        with_port = re.fullmatch(r"([^:]*|.*\]|.*@[^:]*):(\d+)", host)
        host = {"host": with_port[1], "port": with_port[2]} if with_port else {"host": host}
    if not isinstance(host, Mapping):
        raise UsageError(f"hosts takes URLs and dictionaries, and not a {type(host).__name__}")
    if unknown := host.keys() - {"host", *_PARTS_OF_HOST}:
        raise UsageError(f"{min(unknown)} cannot be set for one of the hosts: set it for all")
    parts = {**defaults, **host}
    scheme = "https" if parts.get("use_ssl") else parts.get("scheme", "http")
    name = parts.get("host", "localhost")
    if re.fullmatch(r"[\da-fA-F.]*:[\da-fA-F.:]*", name):
        name = f"[{name}]"
    prefix = (parts.get("path_prefix") or parts.get("url_prefix") or "").strip("/")
    return f"{scheme}://{name}:{parts.get('port', 9200)}/{prefix}".rstrip("/")
