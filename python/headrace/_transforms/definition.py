"""A transform as its user names it, and the config that its options give."""

from __future__ import annotations

import argparse
import ast
import contextlib
import importlib
import inspect
import os
import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn

from .._compute import Compute
from ..errors import UsageError
from ..transform import TransformConfiguration
from . import classes
from .runtime import Setting
from .step import Transform


def load(spec: str) -> object:
    """What "module:Name" or "path/to/module.py:Name" names."""
    place, _, name = spec.rpartition(":")
    folder, module = os.path.split(place[:-3]) if place.endswith(".py") else ("", place)
    if (folder := os.path.abspath(folder)) not in sys.path:
        sys.path.insert(0, folder)
    try:
        found: object = importlib.import_module(module)
    except Exception as error:
        raise UsageError(f"{spec}: importing {module} raised {error!r}") from error
    for part in name.split("."):
        if (found := getattr(found, part, None)) is None:
            raise UsageError(f"{spec}: {module} has no {name}")
    return found


def _is_configuration(candidate: object) -> bool:
    return hasattr(candidate, "add_input_params") and hasattr(candidate, "get_transform_class")


def _configuration_beside(kind: type) -> Any:
    """One of the class's own module that is for it; of several, one that has a runtime."""
    found = []
    for candidate in list(vars(sys.modules[kind.__module__]).values()):
        if isinstance(candidate, type) and _is_configuration(candidate):
            with contextlib.suppress(TypeError):  # a base class, which needs arguments
                found.append(candidate())
    found = [each for each in found if each.get_transform_class() is kind]
    return min(found, key=_preference, default=None)


def _preference(configuration: object) -> tuple[bool, bool]:
    return is_for_ray(configuration), not hasattr(configuration, "create_transform_runtime")


def is_for_ray(configuration: object) -> bool:
    return classes.derives(type(configuration), "RayTransformRuntimeConfiguration")


class _Undeclared(TransformConfiguration):
    """For a class with no configuration: all of its config is one flag."""

    def __init__(self, kind: type) -> None:
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", kind.__name__).lower()
        super().__init__(words.removesuffix("_transform"), kind)

    def add_input_params(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            f"--{self.name}_config",
            dest="config",
            type=dictionary,
            default={},
            help="what its constructor gets, as a Python dictionary",
        )

    def apply_input_params(self, args: argparse.Namespace) -> bool:
        self.params = args.config
        return True


def dictionary(text: str) -> dict[str, Any]:
    with contextlib.suppress(SyntaxError, ValueError):
        if isinstance(value := ast.literal_eval(text), dict):
            return value
    raise argparse.ArgumentTypeError("give a dictionary such as \"{'column': 'text'}\"")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{self.prog}: {message}")


class Definition:
    def __init__(self, given: Any, *, by_flags: bool = False) -> None:
        """For flags, a class's configuration is looked for in its module."""
        given = load(given) if isinstance(given, str) else given
        if _is_configuration(given):
            self.configuration = given() if isinstance(given, type) else classes.unused_copy(given)
        elif isinstance(given, type):
            self.configuration = (by_flags and _configuration_beside(given)) or _Undeclared(given)
        else:
            raise UsageError(f"{given!r} is neither a transform's class nor its configuration")
        self.kind: type = self.configuration.get_transform_class()
        self.name: str = self.configuration.get_name()
        _check_methods(self.kind)
        inner = getattr(self.configuration, "transform_config", self.configuration)
        self.secrets = tuple(getattr(inner, "remove_from_metadata", ()))
        self._parser = _Parser(self.name, add_help=False)
        self.configuration.add_input_params(self._parser)
        self._flags = {
            spelling[2:].replace("-", "_"): (spelling, action)
            for action in self._parser._actions
            for spelling in action.option_strings
            if spelling.startswith("--")
        }

    @property
    def help(self) -> str:
        return inspect.cleandoc(self.kind.__doc__ or "a Python transform").partition("\n")[0]

    def flags(self) -> list[tuple[str, str, bool]]:
        """Each one's name and help, and whether it stands alone."""
        return [
            (name, self._help(name), action.nargs == 0) for name, (_, action) in self._flags.items()
        ]

    def _is_secret(self, flag: str) -> bool:
        return flag in self.secrets or flag.removeprefix(f"{self.name}_") in self.secrets

    def _help(self, flag: str) -> str:
        action = self._flags[flag][1]
        text = " ".join((action.help or "").split())
        if "%(default)s" in text:
            text = text.replace("%(default)s", str(action.default))
        elif action.required:
            text += " (required)"
        elif action.nargs != 0 and action.default not in (None, {}) and not self._is_secret(flag):
            text += f" (default: {action.default})"
        return text.strip()

    def take_flags(self, typed: Mapping[str, Any], compute: Compute) -> None:
        arguments = []
        for name, (spelling, action) in self._flags.items():
            if (text := typed.get(name)) is None:
                continue
            if action.nargs == 0:
                arguments += [spelling] if text not in (False, "false") else []
            elif action.nargs in (None, "?"):
                arguments.append(f"{spelling}={text}")
            else:
                arguments += [spelling, *shlex.split(text)]
        self._apply(self._parser.parse_args(arguments), compute)

    def take_values(self, values: Mapping[str, Any], compute: Compute) -> None:
        """Text is read as a flag's would be, and any other value is taken as it is."""
        if isinstance(self.configuration, _Undeclared):
            self.configuration.params = dict(values)
            return
        arguments, ready = [], {}
        for name, value in values.items():
            if not (flag := self._flags.get(name) or self._flags.get(f"{self.name}_{name}")):
                known = ", ".join(each.removeprefix(f"{self.name}_") for each in self._flags)
                raise UsageError(f"{self.name} has no option {name}; it has {known or 'none'}")
            spelling, action = flag
            if isinstance(value, str) and action.nargs in (None, "?"):
                arguments.append(f"{spelling}={value}")
                continue
            if action.choices and action.nargs is None and value not in action.choices:
                self._parser.error(f"{name} must be one of {list(action.choices)}")
            action.required, ready[action.dest] = False, value
        parsed = self._parser.parse_args(arguments)
        vars(parsed).update(ready)
        self._apply(parsed, compute)

    def _apply(self, parsed: argparse.Namespace, compute: Compute) -> None:
        """A configuration may look at the run's own flags, to refuse several workers."""
        workers = compute.most or 1
        parsed.runtime_num_workers = workers
        parsed.runtime_num_processors = workers if workers > 1 else 0
        parsed.runtime_worker_options = dict(compute.ray_options)
        try:
            accepted = self.configuration.apply_input_params(parsed)
        except Exception as error:
            raise UsageError(f"{self.name}: checking its options raised {error!r}") from error
        if not accepted:
            raise UsageError(f"{self.name}: its apply_input_params refused the options")

    def metadata(self) -> dict[str, Any]:
        """Data Prep Kit deletes the secrets from the very parameters, so a copy is asked."""
        return dict(classes.unused_copy(self.configuration).get_transform_metadata())

    def plugin(
        self, compute: Compute, source: Mapping[str, Any], output: str | None = None
    ) -> Transform:
        config = dict(self.configuration.get_transform_params())
        runtime = getattr(self.configuration, "runtime_class", None)
        setting = Setting(self.configuration, source, output)
        return Transform(
            self.kind,
            replace(compute, elastic=compute.most is None),
            config=config,
            secrets=self.secrets,
            root=setting.root(),
            setting=setting,
            identity=classes.identity(self.kind, runtime, sorted(config.items())),
        )


def _check_methods(kind: type) -> None:
    if classes.derives(kind, "AbstractFolderTransform"):
        raise UsageError(
            f"{kind.__name__} is a folder transform, which reads its input by itself; "
            "only those of tables and of bytes can be a step"
        )
    if not classes.is_binary(kind) and not classes.overrides(kind, "transform"):
        raise UsageError(
            f"{kind.__name__} needs a method transform(table, file_name) or "
            "transform_binary(file_name, byte_array)"
        )
