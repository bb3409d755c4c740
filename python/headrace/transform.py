"""Base classes for a Python transform, under Data Prep Kit's names. None of them is required.

A class that derives from that package's own, or from nothing, runs just as well.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

    import pyarrow as pa

Statistics = dict[str, Any]


class UnrecoverableException(Exception):
    """Ends the job, where any other exception fails only its file."""


class AbstractTransform:
    stateful = False
    """Set it if one instance must see all files, in order. Having a `flush` says so too."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config
        self.logger = logging.getLogger(type(self).__module__)

    def enforce_folder_boundary(self) -> bool:
        """Whether to flush after the last file of each folder."""
        return False


class AbstractTableTransform(AbstractTransform):
    def transform(
        self, table: pa.Table, file_name: str | None = None
    ) -> tuple[list[pa.Table], Statistics]:
        """Turns the rows of one file into any number of tables."""
        raise NotImplementedError

    def flush(self) -> tuple[list[pa.Table], Statistics]:
        """Gives the rows that are still held."""
        return [], {}


class AbstractBinaryTransform(AbstractTransform):
    def transform_binary(
        self, file_name: str, byte_array: bytes
    ) -> tuple[list[tuple[bytes, str]], Statistics]:
        """Turns one file into any number of others, each as its bytes and its extension."""
        raise NotImplementedError

    def flush_binary(self) -> tuple[list[tuple[bytes, str]], Statistics]:
        return [], {}


class TransformStatistics:
    def __init__(self) -> None:
        self.stats: Statistics = {}

    def add_stats(self, stats: Mapping[str, Any]) -> None:
        """Sums numbers and joins lists. Any other value replaces the one before it."""
        for name, value in stats.items():
            adds = name in self.stats and isinstance(value, int | float | list)
            self.stats[name] = self.stats[name] + value if adds else value

    def get_execution_stats(self) -> Statistics:
        return self.stats


class TransformConfiguration:
    """Declares a transform's flags, and makes its constructor's `config` of them."""

    def __init__(
        self, name: str, transform_class: type, remove_from_metadata: Iterable[str] = ()
    ) -> None:
        self.name = name
        self.transform_class = transform_class
        self.remove_from_metadata = list(remove_from_metadata)
        self.params: dict[str, Any] = {}

    @staticmethod
    def capture_parameters(args: Namespace, prefix: str, keep_prefix: bool = True) -> Statistics:
        return {
            name if keep_prefix else name.removeprefix(prefix): value
            for name, value in vars(args).items()
            if name.startswith(prefix)
        }

    def add_input_params(self, parser: ArgumentParser) -> None:
        """Adds the flags, whose names start with the transform's and "_"."""

    def apply_input_params(self, args: Namespace) -> bool:
        """Fills `params`, by default with each flag less its prefix. False refuses them."""
        self.params |= self.capture_parameters(args, f"{self.name}_", keep_prefix=False)
        return True

    def get_name(self) -> str:
        return self.name

    def get_transform_class(self) -> type:
        return self.transform_class

    def get_input_params(self) -> dict[str, Any]:
        return self.params

    def get_transform_params(self) -> dict[str, Any]:
        return self.params

    def get_transform_metadata(self) -> dict[str, Any]:
        """What metadata.json shows of the parameters."""
        given = self.get_input_params()
        return {name: given[name] for name in given if name not in self.remove_from_metadata}


class DefaultPythonTransformRuntime:
    """Lives in the process that leads the job, from before the first file to after the last."""

    def __init__(self, params: dict[str, Any]) -> None:
        self.params = params

    def get_transform_config(
        self, data_access_factory: Any, statistics: TransformStatistics, files: Sequence[str]
    ) -> dict[str, Any]:
        """The constructor's `config`, with whatever the instances share."""
        return self.params

    def compute_execution_stats(self, stats: TransformStatistics) -> None:
        """May add to the job's statistics."""


class DefaultRayTransformRuntime:
    """As the Python form, for state that lives in Ray actors. `statistics` is one too."""

    def __init__(self, params: dict[str, Any]) -> None:
        self.params = params

    def get_transform_config(
        self, data_access_factory: Any, statistics: Any, files: Sequence[str]
    ) -> dict[str, Any]:
        return self.params

    def compute_execution_stats(self, stats: Statistics) -> Statistics:
        """Gives the job's statistics, with any changes."""
        return stats


class PythonTransformRuntimeConfiguration:
    """Pairs a configuration with a runtime."""

    def __init__(
        self,
        transform_config: TransformConfiguration,
        runtime_class: type = DefaultPythonTransformRuntime,
    ) -> None:
        self.transform_config = transform_config
        self.runtime_class = runtime_class

    def add_input_params(self, parser: ArgumentParser) -> None:
        self.transform_config.add_input_params(parser)

    def apply_input_params(self, args: Namespace) -> bool:
        return self.transform_config.apply_input_params(args)

    def get_name(self) -> str:
        return self.transform_config.get_name()

    def get_transform_class(self) -> type:
        return self.transform_config.get_transform_class()

    def get_transform_params(self) -> dict[str, Any]:
        return self.transform_config.get_transform_params()

    def get_transform_metadata(self) -> dict[str, Any]:
        return self.transform_config.get_transform_metadata()

    def create_transform_runtime(self) -> Any:
        return self.runtime_class(self.get_transform_params())


class RayTransformRuntimeConfiguration(PythonTransformRuntimeConfiguration):
    def __init__(
        self,
        transform_config: TransformConfiguration,
        runtime_class: type = DefaultRayTransformRuntime,
    ) -> None:
        super().__init__(transform_config, runtime_class)
