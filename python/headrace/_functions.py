"""A user's function as something that turns one Arrow batch into any number of others."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

from ._compute import Compute
from .errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

ROWS_AT_ONCE = 8192
"""The most rows that are Python objects at one time, for each worker."""


class Request(NamedTuple):
    """What a transform's worker gets, where a function's gets a batch."""

    method: str
    argument: Any = None
    table: pa.Table | None = None
    first: bool = False
    """Of its run of rows."""


class Note(NamedTuple):
    """What it says between its tables."""

    kind: str
    value: Any = None


Apply: TypeAlias = Callable[["pa.RecordBatch | Request"], Iterator["pa.Table | Note"]]
Wanted: TypeAlias = Callable[[], bool]


@dataclass(frozen=True, eq=False)
class Function:
    """The plug-in of a step {"type": "python"}. It travels to workers by cloudpickle."""

    fn: Callable[..., Any]
    compute: Compute = field(default_factory=Compute)
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    constructor_args: tuple[Any, ...] = ()
    constructor_kwargs: Mapping[str, Any] = field(default_factory=dict)

    by_rows: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return getattr(self.fn, "__name__", type(self.fn).__name__)

    @property
    def is_class(self) -> bool:
        return isinstance(self.fn, type)

    def processes(self) -> int:
        """The most worker processes on this machine; 0 to be called in this one."""
        return self.compute.processes()

    def start(self, wanted: Wanted) -> Apply:
        """Constructs a class. A loop over rows ends early once they are not `wanted`."""
        fn = (
            self.fn(*self.constructor_args, **self.constructor_kwargs) if self.is_class else self.fn
        )
        if not callable(fn):
            raise UsageError(f"{self.name} needs a __call__ method")
        if self.args or self.kwargs:
            return functools.partial(self.apply, lambda x: fn(x, *self.args, **self.kwargs), wanted)
        return functools.partial(self.apply, fn, wanted)

    def apply(
        self, fn: Callable[[Any], Any], wanted: Wanted, batch: pa.RecordBatch
    ) -> Iterator[pa.Table]:
        raise NotImplementedError

    def _row(self, row: object) -> dict[str, Any]:
        """A copy, since a function may fill one dictionary again and again."""
        if type(row) is dict:
            return row.copy()
        if isinstance(row, Mapping):
            return dict(row)
        raise UsageError(
            f"{self.name} gave a {type(row).__qualname__} for a row; "
            'give a dictionary such as {"name": value}'
        )


class Map(Function):
    def apply(
        self, fn: Callable[[Any], Any], wanted: Wanted, batch: pa.RecordBatch
    ) -> Iterator[pa.Table]:
        from . import _batches

        lists, copy = _batches.to_lists(batch), self._row
        rows = [copy(fn(row)) for row in _batches.rows_of(lists, len(batch)) if wanted()]
        yield _batches.from_rows(rows, batch, lists)


class FlatMap(Function):
    def apply(
        self, fn: Callable[[Any], Any], wanted: Wanted, batch: pa.RecordBatch
    ) -> Iterator[pa.Table]:
        from . import _batches

        lists, copy = _batches.to_lists(batch), self._row
        given = _batches.rows_of(lists, len(batch))
        made = (copy(out) for row in given if wanted() for out in self._rows(fn(row)))
        while rows := list(itertools.islice(made, ROWS_AT_ONCE)):
            yield _batches.from_rows(rows, batch, lists)

    def _rows(self, result: object) -> Iterable[object]:
        if type(result) is list:
            return result
        if isinstance(result, Mapping):
            return [result]
        if isinstance(result, Iterable):
            return result
        raise UsageError(f"{self.name} gave a {type(result).__qualname__}; give a list of rows")


class Filter(Function):
    def apply(
        self, fn: Callable[[Any], Any], wanted: Wanted, batch: pa.RecordBatch
    ) -> Iterator[pa.Table]:
        from . import _batches, _buffers

        rows = _batches.rows_of(_batches.to_lists(batch), len(batch))
        keep = [wanted() and bool(fn(row)) for row in rows]
        table = _batches.to_format(batch, "pyarrow")
        try:
            table = table.filter(_buffers.from_list(keep, {bool}))
        except NotImplementedError:  # Arrow has no kernel for views
            kept = [batch.slice(row, 1) for row in itertools.compress(range(len(batch)), keep)]
            table = table.from_batches(kept, batch.schema).combine_chunks()
        yield table


@dataclass(frozen=True, eq=False)
class MapBatches(Function):
    batch_format: str | None = "default"
    zero_copy: bool = True

    by_rows = False

    def apply(
        self, fn: Callable[[Any], Any], wanted: Wanted, batch: pa.RecordBatch
    ) -> Iterator[pa.Table]:
        from . import _batches

        writable = not self.zero_copy or self.batch_format == "pandas"
        try:
            result = fn(_batches.to_format(batch, self.batch_format, writable))
            many = isinstance(result, Iterator) and not hasattr(result, "__arrow_c_stream__")
            for each in result if many else [result]:
                if isinstance(each, Mapping):
                    each = {name: _snapshot(values) for name, values in each.items()}
                table = _batches.from_batch(each, batch)
                yield table if len(table) else _without_guesses(table, batch.schema)
        except ValueError as error:
            if "read-only" in str(error) and not writable:
                error.add_note("To change a batch in place, pass zero_copy_batch=False.")
            raise


@dataclass(frozen=True, eq=False)
class AddColumn(Function):
    column: str = ""
    batch_format: str | None = "pandas"

    by_rows = False

    def apply(
        self, fn: Callable[[Any], Any], wanted: Wanted, batch: pa.RecordBatch
    ) -> Iterator[pa.Table]:
        import numpy as np

        from . import _batches

        given = _batches.to_format(batch, self.batch_format, self.batch_format == "pandas")
        values = fn(given)
        if self.batch_format == "pandas" and (np.isscalar(values) or hasattr(values, "iloc")):
            given = given[[]]
            given[self.column] = values  # pandas repeats a scalar and aligns a series
            values = given[self.column]
        new, array = _batches.to_column(self.column, _snapshot(values), batch)
        if len(array) != len(batch):
            raise UsageError(f"{self.name} gave {len(array)} values for {len(batch)} rows")
        table = _batches.to_format(batch, "pyarrow")
        index = batch.schema.get_field_index(self.column)
        yield table.append_column(new, array) if index < 0 else table.set_column(index, new, array)


def _snapshot(values: object) -> object:
    """Arrow shares an array's memory, which the function may fill again for its next batch."""
    import numpy as np

    shared = isinstance(values, np.ndarray) and values.flags.writeable and values.dtype != object
    return values.copy() if shared else values  # type: ignore[attr-defined]


def _without_guesses(empty: pa.Table, like: pa.Schema) -> pa.Table:
    """`np.array([])` is of doubles, and must not widen a column that has only integers."""
    import pyarrow as pa

    fields = (each if each in like else pa.field(each.name, pa.null()) for each in empty.schema)
    return pa.schema(fields).empty_table()
