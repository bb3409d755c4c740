"""A worker process that calls a user's function, and both ends of the socket that leads to it.

The parent sends the function and then batches. The worker answers each batch with any number of
tables, and then with its end or an exception. Batches and tables are Arrow IPC streams.
A transform's worker gets requests in place of batches, and puts notes between its tables.
"""

from __future__ import annotations

import contextlib
import enum
import multiprocessing
import os
import pickle
import signal
import socket
import struct
import subprocess
import sys
import traceback
from collections.abc import Iterator, Mapping

import cloudpickle
import pyarrow as pa

from . import _core
from ._functions import Function, Note, Request
from ._worker import WorkerDiedError
from .errors import HeadraceError, UsageError

_HEADER = struct.Struct("<BQ")
_SOCKET_BYTES = 4 * 2**20
# The user's script is not run again, so it needs no main guard.
_MAIN = "import sys; sys.path[:] = sys.argv[3:]; from headrace._process import serve; serve()"


class Message(enum.IntEnum):
    KEY = enum.auto()  # of multiprocessing, without which a manager's proxies are refused
    FUNCTION = enum.auto()
    ROWS = enum.auto()
    REQUEST = enum.auto()
    NOTE = enum.auto()
    END = enum.auto()
    ERROR = enum.auto()


class WorkerTraceback(Exception):
    """The cause of an exception from a worker process, as a traceback cannot leave it."""


class Process:
    def __init__(self, function: Function, environment: Mapping[str, str]) -> None:
        self._name = function.name
        pickled = _pickled(function)
        self._idle = self.died = False
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(None)
        with theirs:
            for end in self._socket, theirs:
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
            arguments = [str(theirs.fileno()), str(os.getpid()), *map(str, sys.path)]
            self._child = subprocess.Popen(
                [sys.executable, "-c", _MAIN, *arguments],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=environment,
                process_group=0,  # Ctrl-C is for the parent, which then ends its workers
            )
        with contextlib.suppress(OSError):  # `apply` finds out why
            _send(self._socket, Message.KEY, multiprocessing.current_process().authkey)
            _send(self._socket, Message.FUNCTION, pickled)

    def apply(self, given: pa.RecordBatch | Request) -> Iterator[pa.Table | Note]:
        self._idle = False
        try:
            _send_input(self._socket, given)
            while (answer := _receive(self._socket))[0] in (Message.ROWS, Message.NOTE):
                kind, body = answer
                yield pickle.loads(body) if kind == Message.NOTE else _unpacked(body)
        except (EOFError, OSError):
            self.died = True
            raise self._death() from None
        self._idle = True
        if answer[0] == Message.ERROR:
            raise _unpickled_error(answer[1])

    def interrupt(self) -> None:
        """An idle worker is left to end by itself, so that it closes its files."""
        if not self._idle:
            self.kill()

    def close(self) -> None:
        with self._socket, contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # a fork of this process may hold it open
        self._child.wait()

    def kill(self) -> None:
        if self._child.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()

    def _death(self) -> HeadraceError:
        status = self._child.wait()
        if status >= 0:
            how = f"exited with status {status}"
        elif status == -signal.SIGKILL:
            how = "was killed, perhaps for lack of memory; lower concurrency or batch_size"
        else:
            how = f"crashed: {signal.strsignal(-status)}"
        return WorkerDiedError(f"a worker process of {self._name} {how}")


def serve() -> None:
    _core.end_with_parent(int(sys.argv[2]))
    with socket.socket(fileno=int(sys.argv[1])) as parent, contextlib.suppress(EOFError, OSError):
        parent.set_inheritable(False)
        os.register_at_fork(after_in_child=parent.close)  # or the parent would miss our death
        del sys.argv[1:]
        failure = None
        multiprocessing.current_process().authkey = _receive(parent)[1].to_pybytes()
        pickled = _receive(parent)[1]
        try:
            apply = pickle.loads(pickled).start(lambda: True)
        except BaseException as error:
            failure = _pickled_error(error)
        del pickled
        while True:
            given = _receive_input(parent)
            outcome = failure
            try:
                for result in () if failure else apply(given):
                    if isinstance(result, Note):
                        _send(parent, Message.NOTE, pickle.dumps(result))
                    else:
                        _send(parent, Message.ROWS, _packed(result))
            except BaseException as error:
                outcome = _pickled_error(error)
            sys.stdout.flush()
            _send(parent, Message.ERROR if outcome else Message.END, outcome or b"")


def _send_input(to: socket.socket, given: pa.RecordBatch | Request) -> None:
    if isinstance(given, Request):
        _send(to, Message.REQUEST, pickle.dumps(given._replace(table=None)))
        _send(to, Message.ROWS, b"" if given.table is None else _packed(given.table))
    else:
        _send(to, Message.ROWS, _packed(given))


def _receive_input(source: socket.socket) -> pa.RecordBatch | Request:
    kind, body = _receive(source)
    if kind == Message.ROWS:
        return pa.ipc.open_stream(body).read_next_batch()
    rows = _receive(source)[1]
    return pickle.loads(body)._replace(table=_unpacked(rows) if len(rows) else None)


def _send(to: socket.socket, kind: Message, body: bytes | pa.Buffer) -> None:
    to.sendall(_HEADER.pack(kind, len(body)))
    if len(body):
        to.sendall(body)


def _receive(source: socket.socket) -> tuple[int, pa.Buffer]:
    kind, size = _HEADER.unpack(_read(source, _HEADER.size))
    return kind, _read(source, size)


def _read(source: socket.socket, size: int) -> pa.Buffer:
    buffer = pa.allocate_buffer(size)
    left = memoryview(buffer)
    while len(left):
        if not (count := source.recv_into(left, 0, socket.MSG_WAITALL)):
            raise EOFError
        left = left[count:]
    return buffer


def _packed(rows: pa.RecordBatch | pa.Table) -> pa.Buffer:
    def write(sink: pa.NativeFile) -> int:
        with pa.ipc.new_stream(sink, rows.schema) as writer:
            writer.write(rows)
        return int(sink.tell())

    buffer = pa.allocate_buffer(write(pa.MockOutputStream()))
    write(pa.FixedSizeBufferWriter(buffer))
    return buffer


def _unpacked(buffer: pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(buffer).read_all()


def _pickled(function: Function) -> bytes:
    try:
        return bytes(cloudpickle.dumps(function))
    except Exception as error:
        raise UsageError(
            f"{function.name} cannot be sent to a worker process: {error}; "
            "make such objects in the constructor of a class"
        ) from error


def _pickled_error(error: BaseException) -> bytes:
    """Pickle calls an exception's constructor with its `args`, which many do not take."""
    text = "\n" + "".join(traceback.format_exception(error)).rstrip()
    for form in error, (type(error), error.args, vars(error)):
        with contextlib.suppress(Exception):
            pickled = bytes(cloudpickle.dumps((form, text)))
            if str(_unpickled_error(pickled)) == str(error):
                return pickled
    return pickle.dumps((HeadraceError(f"a worker process raised {error!r}"), text))


def _unpickled_error(pickled: bytes | pa.Buffer) -> BaseException:
    form, text = pickle.loads(pickled)
    error: BaseException = form
    if isinstance(form, tuple):
        kind, arguments, attributes = form
        error = kind.__new__(kind)
        error.args = arguments
        vars(error).update(attributes)
    error.__cause__ = WorkerTraceback(text)
    return error
