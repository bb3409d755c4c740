"""Aggregates, of groups and of all rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .rows import Rows

if TYPE_CHECKING:
    pass


class Grouping(Rows):
    pass
