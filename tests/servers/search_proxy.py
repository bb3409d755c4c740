"""A proxy in front of one search server, or S3, to watch requests and to inject faults."""

import json
import re
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from .mongo_proxy import Fault


@dataclass
class Request:
    method: str
    path: str  # with its query
    headers: Message
    body: bytes  # a hook may change it

    def matches(self, pattern: str) -> bool:
        return bool(re.search(pattern, f"{self.method} {self.path}"))

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def lines(self) -> list[Any]:
        return [json.loads(line) for line in self.body.splitlines()]


@dataclass
class Answer:
    """A reply in the server's place. Bytes go as they are, and the rest as JSON."""

    status: int
    body: Any = b""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Rewrite:
    """Lets the server answer. `change` edits the parsed reply, or returns a body or an Answer."""

    change: Callable[[Any], Any]


class SearchProxy:
    """Forwards to `address`, and keeps each request that passes in `requests`."""

    def __init__(self, address: str, tls: ssl.SSLContext | None = None) -> None:
        self._upstream = address
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self._hooks: list[tuple[str, int | None, object]] = []
        self._lock = threading.Lock()
        self._sockets: set[socket.socket] = set()
        self._closed = threading.Event()
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        self.requests: list[Request] = []
        self.stalled = threading.Event()

    def sent(self, pattern: str) -> list[Request]:
        """The requests in whose "METHOD /path?query" the regular expression is found."""
        return [request for request in self.requests if request.matches(pattern)]

    def before(self, pattern: str, nth: int | None, hook: object) -> None:
        """Acts on the nth request that matches, from 1, or with None on each.

        `hook` is a Fault, an Answer, a Rewrite, or a function of the request that may return one.
        """
        self._hooks.append((pattern, nth, hook))

    def _inspect(self, request: Request) -> object:
        with self._lock:
            self.requests.append(request)
            due = [
                hook
                for pattern, nth, hook in self._hooks
                if request.matches(pattern) and nth in (None, len(self.sent(pattern)))
            ]
        return next(filter(None, (hook(request) if callable(hook) else hook for hook in due)), None)

    def forward(self, request: Request) -> Answer:
        """The server's own answer."""
        headers = {k: v for k, v in request.headers.items() if k.lower() != "content-length"}
        with closing(HTTPConnection(self._upstream)) as server:
            server.request(request.method, request.path, request.body, headers)
            response = server.getresponse()
            kept = ["Last-Modified", "ETag"] + ["Content-Length"] * (request.method == "HEAD")
            facts = {name: value for name in kept if (value := response.getheader(name))}
            return Answer(response.status, response.read(), facts)

    def _answer(self, request: Request) -> Answer | None:
        fault = self._inspect(request)
        if fault is Fault.STALL:
            self.stalled.set()
        if self.stalled.is_set():
            self._closed.wait()
            return None
        if isinstance(fault, Answer):
            return fault
        answer = self.forward(request)
        if isinstance(fault, Rewrite):
            reply = json.loads(answer.body)
            changed = fault.change(reply)
            if isinstance(changed, Answer):
                return changed
            answer.body = reply if changed is None else changed
        return None if fault is Fault.LOSE_REPLY else answer

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
        for open_socket in list(self._sockets):
            with suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    proxy: SearchProxy


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.proxy._sockets.add(self.connection)
        with suppress(OSError, HTTPException):
            super().handle()

    def read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""  # keeps its framing, as the request keeps the header
        while True:
            line = self.rfile.readline()
            body += line + self.rfile.read(int(line, 16) + 2)
            if not int(line, 16):
                return body

    def relay(self) -> None:
        body = self.read_body()
        answer = self.server.proxy._answer(Request(self.command, self.path, self.headers, body))
        if answer is None:
            self.close_connection = True
            return
        data = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response(answer.status)
        usual = {"Content-Type": "application/json", "Content-Length": str(len(data))}
        for name, value in (usual | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = relay

    def log_message(self, *_: object) -> None:
        pass
