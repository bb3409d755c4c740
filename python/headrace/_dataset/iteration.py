"""Rows and batches, one after another."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .rows import Rows

if TYPE_CHECKING:
    pass


class Iteration(Rows):
    pass
