"""Steps that need all rows: sorting, shuffling, cutting and joining end to end."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .rows import Rows

if TYPE_CHECKING:
    pass


class Reordering(Rows):
    pass
