"""A transform's runtime: what lives in the leading process for one run of a job."""

from __future__ import annotations

import functools
import itertools
import os
import re
from collections import UserList
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .. import _arrow, _core, _runner
from .._job import Job
from .._ray_runner import connect
from ..errors import UsageError
from ..transform import TransformStatistics
from . import classes
from .step import Transform

LISTING = (
    "location",
    "paths",
    "file_extensions",
    "data_sets",
    "endpoint",
    "access_key",
    "secret_key",
)
"""The options of a source that say which files it has."""
PLAIN = (str, bytes, int, float, type(None), frozenset, os.PathLike)


@dataclass(frozen=True)
class Setting:
    """Where a transform is to run."""

    configuration: Any
    source: Mapping[str, Any] = field(repr=False)
    output: str | None

    def root(self) -> str:
        """What goes before the name of a file within the source."""
        paths = self.source.get("paths") or [self.source.get("location")]
        if self.source.get("type", "files") != "files" or paths == [None]:
            return ""
        paths = paths.split(",") if isinstance(paths, str) else paths
        levels = zip(*(_folder(os.fspath(path)) for path in paths), strict=False)
        common = itertools.takewhile(lambda names: len(set(names)) == 1, levels)
        return "".join(f"{names[0]}/" for names in common)

    def data_access_factory(self, kind: type) -> Any:
        """Data Prep Kit's own, for a class of that package between two local folders."""
        if not classes.is_of_data_prep_kit(kind) or not self.output or "://" in self.output:
            return None
        if not os.path.isdir(root := self.root()):
            return None
        from data_processing.data_access import DataAccessFactory  # type: ignore[import-not-found]

        factory = DataAccessFactory()
        factory.config = {"input_folder": root, "output_folder": os.path.abspath(self.output)}
        factory.files_to_use = self.source.get("file_extensions") or [".parquet"]
        return factory


def _folder(location: str) -> list[str]:
    """The parts of its path. A remote one may yet prove to be a file, and loses its login."""
    path = location.removeprefix("file://")
    if "://" in path:
        path = re.sub(r"(?<=://)[^/]*:[^/]*@", "", path.partition("?")[0])
    else:
        path = os.path.abspath(os.path.expanduser(path))
        if os.path.exists(path):
            return (path if os.path.isdir(path) else os.path.dirname(path)).rstrip("/").split("/")
    parts = path.rstrip("/").split("/")
    return list(itertools.takewhile(lambda part: not re.search(r"[*?[{]", part), parts))


class _Files(UserList[str]):
    """The input's files, listed only if a runtime looks at them."""

    def __init__(self, source: Mapping[str, Any]) -> None:
        self._source = source

    @functools.cached_property
    def data(self) -> list[str]:  # type: ignore[override]
        if self._source.get("type", "files") != "files" or not self._source:
            return []
        source = {name: self._source[name] for name in LISTING if name in self._source}
        source |= {"type": "files", "format": "binary", "path_column": "path"}
        if self._source.get("format") == "parquet":
            source.setdefault("file_extensions", ["parquet"])
        with _runner.runner("threads"):
            paths, _ = Job(source, options={"columns": ["path"]}).execute(_core.collect)
        found: list[str] = _arrow.import_table(paths)["path"].to_pylist()
        return [path if "://" in path else os.path.abspath(path) for path in found]

    def __getitem__(self, index: Any) -> Any:
        return self.data[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.data,)


class Run:
    """Starts the runtime, if there is one. `transform` is then ready to travel."""

    def __init__(self, transform: Transform, *, on_ray: bool) -> None:
        assert transform.setting is not None
        setting, config = transform.setting, transform.config
        factory = setting.data_access_factory(transform.kind)
        self._runtime: Any = _new_runtime(setting.configuration)
        self._of_ray = classes.derives(type(self._runtime), "DefaultRayTransformRuntime")
        self._statistics = TransformStatistics()
        self._actor: Any = None
        if self._of_ray and on_ray:
            self._actor = connect().remote(num_cpus=0)(TransformStatistics).remote()
        if classes.overrides(type(self._runtime), "get_transform_config"):
            if self._of_ray and not on_ray:
                raise UsageError(
                    f"{type(self._runtime).__name__} keeps its state in Ray; "
                    'run it with --run_locally true, --runner ray or hr.runner("ray")'
                )
            config = self._runtime.get_transform_config(
                data_access_factory=factory,
                statistics=self._actor or self._statistics,
                files=_Files(setting.source),
            )
        config = {**config, "statistics": self._actor} if self._actor else config
        added = {
            name: value
            for name, value in config.items()
            if value is not transform.config.get(name) and value is not factory
            if name != "statistics" and not isinstance(value, (*PLAIN, _Files))
        }
        shared = [name for name, value in added.items() if not (self._of_ray or _travels(value))]
        if shared and (transform.compute.most or 1) > 1:
            raise UsageError(
                f'each worker of {transform.name} would change its own copy of "{shared[0]}"; '
                "use one worker, or share it through a multiprocessing.Manager or a Ray actor"
            )
        self.transform = replace(
            transform,
            config=config,
            setting=None,
            data_access_factory=factory,
            shares_objects=bool(shared),
            shares_state=bool(added),
            uses_ray=self._actor is not None,
            by_folder=classes.keeps_to_folders(transform.kind, config),
        )

    def finish(self, stats: Mapping[str, Any]) -> dict[str, Any]:
        """The job's statistics, as the runtime leaves them."""
        total = TransformStatistics()
        total.add_stats(stats)
        total.add_stats(self._statistics.get_execution_stats())
        if self._actor:
            total.add_stats(connect().get(self._actor.get_execution_stats.remote()))
        # A runtime that saw no file would save its empty state over that of the run which did.
        if self._runtime is None or (stats.get("files_skipped") and not stats.get("source_files")):
            return total.stats
        if self._of_ray:
            return dict(self._runtime.compute_execution_stats(total.stats))
        self._runtime.compute_execution_stats(stats=total)
        return total.stats


def _new_runtime(configuration: Any) -> Any:
    """A runtime may add to its parameters, which the next run must not find there."""
    if not hasattr(configuration, "create_transform_runtime"):
        return None
    return classes.unused_copy(configuration).create_transform_runtime()


def _travels(value: object) -> bool:
    """Whether a copy in another process is as good as the object itself."""
    if isinstance(value, tuple):
        return all(map(_travels, value))
    if isinstance(value, list):
        return bool(value) and all(classes.derives(type(each), "BaseProxy") for each in value)
    return isinstance(value, (*PLAIN, _Files)) or classes.derives(type(value), "BaseProxy")
