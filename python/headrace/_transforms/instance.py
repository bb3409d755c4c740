"""One instance of a transform, in the worker that holds it."""

from __future__ import annotations

import dataclasses
import inspect
import io
import json
import os
import pickle
import traceback
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import cloudpickle
import pyarrow as pa

from .. import _arrow
from .._functions import Note, Request
from .._job import Summary
from ..errors import UsageError
from ..transform import TransformStatistics
from . import classes
from .step import Transform

FILES = pa.schema({"bytes": pa.large_binary(), "extension": pa.string()})
TAKEN = {each.name for each in dataclasses.fields(Summary)} | {"files", "failed_files"}
"""The job's summary has these of its own, so a transform's get its name before them."""


class Instance:
    """Each method that a request names gives tables, with notes between them."""

    def __init__(self, plugin: Transform) -> None:
        self._plugin = plugin
        self._binary = classes.is_binary(plugin.kind)
        self._flushes = classes.flushes(plugin.kind)
        self._sequential = plugin.sequential
        self._statistics = TransformStatistics()
        self._config: dict[str, Any] = {}
        self._object: Any = None
        self._folder: str | None = None  # of the last file, until a flush
        self._used = False

    def answer(self, request: Request) -> Iterator[pa.Table | Note]:
        in_call = False
        try:
            if self._object is None or (request.first and self._sequential and self._used):
                self._construct()
            in_call = request.method != "restore"
            results = list(getattr(self, request.method)(request))
        except BaseException as error:
            goes_on = in_call and isinstance(error, Exception)
            ends_job = not goes_on or classes.derives(type(error), "UnrecoverableException")
            yield Note("failure", (self._line(error), ends_job))
            raise
        yield from results

    def _construct(self) -> None:
        self._object, self._folder, self._used = None, None, False
        self._config = dict(self._plugin.config)
        if isinstance(self._config.get("statistics"), TransformStatistics | None):
            self._config["statistics"] = self._statistics
        if factory := self._plugin.data_access_factory:
            self._config["data_access"] = factory.create_data_access()
        self._object = classes.construct(self._plugin.kind, self._config)

    def _line(self, error: BaseException) -> str:
        """Names the last place in the class's own files, rather than one deep in a library."""
        if isinstance(error, UsageError):
            return str(error)
        frames = list(traceback.walk_tb(error.__traceback__))
        own = {base.__module__ for base in classes.own_bases(self._plugin.kind)}
        frame, line = next(
            (each for each in reversed(frames) if each[0].f_globals.get("__name__") in own),
            frames[-1],
        )
        # The code of a script's class loses its file's name on the way to a worker.
        file = frame.f_globals.get("__file__") or frame.f_code.co_filename
        place = f"{os.path.basename(file)} line {line}"
        return f"{self._plugin.name} raised {error!r} at {place}"

    def transform(self, request: Request) -> Iterator[pa.Table | Note]:
        name = request.argument and self._plugin.path_of(request.argument)
        folder = os.path.dirname(name or "")
        if self._sequential and self._folder not in (None, folder) and self._keeps_to_folders():
            yield from self.flush(request)
        self._folder, self._used = folder, True
        try:
            for result in self._calls(request.table, name):
                yield from self._unpacked(result, "transform")
        finally:  # the next file may go to another worker, and must get no row of a failed one
            rest = [] if self._sequential else list(self.flush(request))
        yield from rest

    def _keeps_to_folders(self) -> bool:
        return bool(getattr(self._object, "enforce_folder_boundary", bool)())

    def _calls(self, table: pa.Table, name: str | None) -> Iterator[object]:
        if not self._binary:
            method = self._object.transform
            parameters = inspect.signature(method).parameters
            if "file_name" in parameters:
                yield method(table, file_name=name)
            else:
                yield method(table, name) if len(parameters) > 1 else method(table)
            return
        if "bytes" not in table.column_names:
            raise UsageError(
                f'{self._plugin.name} takes whole files, and its rows have no column "bytes"; '
                "put it first, and read them in the binary format"
            )
        for row in table.to_pylist():
            path = name or row.get("path") or ""
            if "extension" in row:
                path = os.path.splitext(path)[0] + row["extension"]
            yield self._object.transform_binary(path, row["bytes"])

    def flush(self, request: Request) -> Iterator[pa.Table | Note]:
        if self._flushes and self._folder is not None:
            self._folder = None
            result = self._object.flush_binary() if self._binary else self._object.flush()
            yield from self._unpacked(result, "flush")

    def _unpacked(self, result: Any, method: str) -> Iterator[pa.Table | Note]:
        match result:
            case (list() | tuple() as outputs, Mapping() | None as stats):
                pass
            case _:
                raise UsageError(
                    f"{self._plugin.name}.{method} gave a {type(result).__qualname__}; "
                    "give a list of outputs and a dictionary of statistics"
                )
        for output in outputs:
            yield self._table(output, method)
            # The pieces of a file too large for one call still make one table.
            if len(outputs) > 1 or self._flushes or self._binary:
                yield Note("end_table")
        self._statistics.add_stats(classes.plain(dict(stats or {})))
        stats, self._statistics.stats = classes.plain(self._statistics.stats), {}
        named = {f"{self._plugin.name}_{k}" if k in TAKEN else k: v for k, v in stats.items()}
        yield Note("stats", json.dumps(named))

    def _table(self, output: Any, method: str) -> pa.Table:
        match output:
            case (bytes() | bytearray() | memoryview() as data, str(extension)) if self._binary:
                return pa.table([[bytes(data)], [extension]], schema=FILES)
            case _ if not self._binary and hasattr(output, "__arrow_c_stream__"):
                table = _arrow.table_of(output)
                if twice := [n for n, count in Counter(table.column_names).items() if count > 1]:
                    raise UsageError(
                        f'{self._plugin.name}.{method} gave the column "{twice[0]}" twice; '
                        "drop the old one, or name the new one otherwise"
                    )
                return table
        raise UsageError(
            f"{self._plugin.name}.{method} gave a {type(output).__qualname__} as an output; give "
            + ("its bytes and its extension" if self._binary else "a pyarrow.Table")
        )

    def _kept_out(self) -> dict[str, object]:
        """What a saved state refers to by name, since a resume has it anew."""
        names = ("statistics", "data_access", *self._plugin.secrets)
        values = {name: self._config[name] for name in names if self._config.get(name)}
        texts_and_objects = {k: v for k, v in values.items() if not isinstance(v, int | float)}
        return {"": self._plugin.kind, **texts_and_objects}

    def save(self, request: Request) -> Iterator[Note]:
        """Gives nothing for an instance that cannot be pickled, or that is not all of the state."""
        if self._plugin.shares_objects or self._plugin.uses_ray:
            return
        names = {id(value): name for name, value in self._kept_out().items()}

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, value: object) -> str | None:
                return names.get(id(value))

        state = io.BytesIO()
        try:
            Pickler(state).dump((self._object, self._folder))
        except Exception:
            return
        yield Note("saved", state.getvalue())

    def restore(self, request: Request) -> Iterator[Note]:
        values = self._kept_out()

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, name: str) -> object:
                return values[name]

        self._object, self._folder = Unpickler(io.BytesIO(request.argument)).load()
        self._used = True
        yield from ()
