"""Transforms by name: the steps that `headrace run` chains."""

from __future__ import annotations

import os
import re
from typing import Self

from .. import _transforms
from .._job import given
from ..errors import UsageError
from .rows import Rows

LIBRARY = re.compile(r"\.so($|:|\.\d)")


class Transforms(Rows):
    def transform(self, name: str | type, /, **options: object) -> Self:
        """Applies a built-in transform or your own: a class, "module:Class" or "lib.so[:name]".

        The options of a built-in one are the flags in `headrace run NAME --help`, without their
        prefix: `transform("ededup", doc_column="text")`. Its statistics go to `summary().counters`.
        """
        if isinstance(name, str) and LIBRARY.search(name):
            name = os.path.abspath(name)
        elif not isinstance(name, str) or ":" in name:
            job = _transforms.appended(self._job, name, options)
            return type(self)(job, f"{self._description}.transform({name!r})")
        if "type" in options:
            raise UsageError(f'the transform "{name}" has no option "type"')
        return self._then({"type": name, **given(options)}, f"transform({name!r})")
