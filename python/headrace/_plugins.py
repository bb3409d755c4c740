"""A user's own sources and sinks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def bound(plugins: tuple[object, ...]) -> Iterator[tuple[object, ...]]:
    """Gives the plug-ins as the engine takes them, and raises what they raised under it."""
    yield plugins
