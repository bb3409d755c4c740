"""What a user's class says of itself. Base classes count by name, so none is ever imported."""

from __future__ import annotations

import contextlib
import copy
import functools
import hashlib
import inspect
import json
import marshal
import math
import os
import pickle
from collections.abc import Iterator, Mapping
from typing import Any

LIBRARIES = ("headrace.", "data_processing.transform.", "data_processing.runtime.")
RAY_LIBRARY = "data_processing_ray.runtime."


def derives(kind: type, name: str) -> bool:
    return any(base.__name__ == name for base in kind.__mro__)


def own_bases(kind: type) -> Iterator[type]:
    for base in kind.__mro__:
        if not f"{base.__module__}.".startswith(("builtins.", "abc.", RAY_LIBRARY, *LIBRARIES)):
            yield base


def _nothing(self: object) -> tuple[list[Any], dict[str, Any]]:
    return [], {}


def overrides(kind: type, method: str) -> bool:
    """Many classes carry a `flush` that only returns nothing, which does not count."""
    own = next((vars(base)[method] for base in own_bases(kind) if method in vars(base)), None)
    code = getattr(own, "__code__", None)
    return own is not None and (code is None or code.co_code != _nothing.__code__.co_code)


def is_binary(kind: type) -> bool:
    return overrides(kind, "transform_binary")


def flushes(kind: type) -> bool:
    return overrides(kind, "flush") or overrides(kind, "flush_binary")


def is_of_data_prep_kit(kind: type) -> bool:
    return any(base.__module__.startswith("data_processing.") for base in kind.__mro__)


def construct(kind: Any, config: dict[str, Any]) -> Any:
    return kind() if kind.__init__ is object.__init__ else kind(config)


def keeps_to_folders(kind: Any, config: Mapping[str, Any]) -> bool:
    """The plan needs the answer, so an instance is made here only if the answer depends on it."""
    if not overrides(kind, "enforce_folder_boundary"):
        return False
    with contextlib.suppress(AttributeError, TypeError):
        return bool(object.__new__(kind).enforce_folder_boundary())
    return bool(construct(kind, dict(config)).enforce_folder_boundary())


def unused_copy(configuration: Any) -> Any:
    """A copy whose parameters can be set without a trace in the user's own."""
    own = copy.copy(configuration)
    if hasattr(own, "transform_config"):
        own.transform_config = unused_copy(own.transform_config)
    if hasattr(own, "params"):
        own.params = dict(own.params)
    return own


def identity(*parts: object) -> str:
    """A hash that changes with the source of any class or function, and with any value."""
    try:
        text = json.dumps(parts, default=_described)
    except (TypeError, ValueError, RecursionError):
        return os.urandom(16).hex()  # what cannot be described must never pass for the same
    return hashlib.sha256(text.encode()).hexdigest()


def _described(value: Any) -> object:
    if isinstance(value, type):
        return [_source(base) for base in own_bases(value)] or value.__qualname__
    if inspect.isfunction(value):
        return [_source(value), [cell.cell_contents for cell in value.__closure__ or ()]]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, set | frozenset):
        return sorted(map(identity, value))
    if repr(value) == object.__repr__(value):
        return [type(value).__qualname__, vars(value)]
    with contextlib.suppress(Exception):  # a repr may leave values out
        return hashlib.sha256(pickle.dumps(value)).hexdigest()
    return repr(value)


def _source(code: Any) -> object:
    try:
        return inspect.getsource(code)
    except (OSError, TypeError):  # typed at a prompt
        members = vars(code).values() if isinstance(code, type) else [code]
        return [
            marshal.dumps(each.__code__, 2).hex() for each in members if inspect.isfunction(each)
        ]


def plain(value: Any) -> Any:
    """As JSON can hold it. NumPy's and Arrow's numbers stay numbers."""
    for conversion in "as_py", "tolist":
        if hasattr(value, conversion):
            return plain(getattr(value, conversion)())
    match value:
        case Mapping():
            return {str(name): plain(each) for name, each in value.items()}
        case list() | tuple() | set():
            return [plain(each) for each in value]
        case float() if not math.isfinite(value):
            return str(value)
        case int() if value.bit_length() > 63:
            return float(value)
        case int() | float() | str() | None:
            return value
    return str(value)
