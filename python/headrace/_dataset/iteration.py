"""Rows and batches, one after another."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._frames import framework
from .._iterator import Batches, Part, Settings, whole_number
from .._job import Summary, listed
from .._position import World
from ..errors import DataError, UsageError
from .rows import Rows

if TYPE_CHECKING:
    from .._shard import Shard

SAMPLE_ROWS = 256
"""`to_tf` learns the shapes of list columns from this many."""


class Iteration(Rows):
    def iter_rows(self) -> Batches[dict[str, Any]]:
        """The rows, as dictionaries."""
        from .._cuts import as_rows

        return Batches(self._part(), Settings(batch_size=1), as_rows, report=self._report)

    def iter_batches(
        self,
        *,
        prefetch_batches: int = 1,
        batch_size: int | None = 256,
        batch_format: str | None = "default",
        drop_last: bool = False,
        local_shuffle_buffer_size: int | None = None,
        local_shuffle_seed: int | None = None,
    ) -> Batches[Any]:
        """Dictionaries of read-only NumPy arrays, or "pandas" frames, or "pyarrow" tables.

        `batch_size=None` gives blocks as they are read. With `local_shuffle_buffer_size`, each row
        is drawn from at least that many.
        """
        from .._cuts import for_format

        settings = Settings(batch_size, drop_last, local_shuffle_buffer_size, local_shuffle_seed)
        cut = for_format(batch_format)
        return Batches(self._part(), settings, cut, prefetch=prefetch_batches, report=self._report)

    def iter_torch_batches(
        self,
        *,
        prefetch_batches: int = 1,
        batch_size: int | None = 256,
        dtypes: Any = None,
        device: Any = "auto",
        collate_fn: Callable[[Any], Any] | None = None,
        drop_last: bool = False,
        local_shuffle_buffer_size: int | None = None,
        local_shuffle_seed: int | None = None,
        pin_memory: bool = False,
    ) -> Batches[Any]:
        """Dictionaries of tensors that are safe to write to, or what `collate_fn` makes of arrays.

        `dtypes` is one dtype, or a dictionary of them by column. The device "auto" is the CPU.
        """
        from .._tensors import TorchCut

        torch = framework("torch")
        if collate_fn is not None and dtypes is not None:
            raise UsageError("dtypes and collate_fn exclude each other; convert in collate_fn")
        settings = Settings(batch_size, drop_last, local_shuffle_buffer_size, local_shuffle_seed)
        device = None if device in ("auto", None) else torch.device(device)
        cut = TorchCut(dtypes, device, collate_fn, pin_memory)
        return Batches(
            self._part(),
            settings,
            cut,
            prefetch=prefetch_batches,
            tensors=True,
            report=self._report,
        )

    def iter_tf_batches(
        self,
        *,
        prefetch_batches: int = 1,
        batch_size: int | None = 256,
        dtypes: Any = None,
        drop_last: bool = False,
        local_shuffle_buffer_size: int | None = None,
        local_shuffle_seed: int | None = None,
    ) -> Batches[dict[str, Any]]:
        """Dictionaries of TensorFlow tensors; lists of uneven lengths are ragged tensors."""
        from .._tensors import TensorFlowCut

        framework("tensorflow")
        settings = Settings(batch_size, drop_last, local_shuffle_buffer_size, local_shuffle_seed)
        cut = TensorFlowCut(dtypes)
        return Batches(
            self._part(),
            settings,
            cut,
            prefetch=prefetch_batches,
            tensors=True,
            report=self._report,
        )

    def to_tf(
        self,
        feature_columns: str | list[str],
        label_columns: str | list[str],
        *,
        additional_columns: str | list[str] | None = None,
        prefetch_batches: int = 1,
        batch_size: int = 1,
        drop_last: bool = False,
        local_shuffle_buffer_size: int | None = None,
        local_shuffle_seed: int | None = None,
        feature_type_spec: Any = None,
        label_type_spec: Any = None,
        additional_type_spec: Any = None,
    ) -> Any:
        """A `tf.data.Dataset` of (features, labels), and then any additional columns.

        One column gives a tensor, and a list a dictionary. Specs default to the first rows' shapes.
        """
        from .._tensors import TensorFlowCut, tf_dataset

        groups = [(feature_columns, feature_type_spec), (label_columns, label_type_spec)]
        if additional_columns:
            groups.append((additional_columns, additional_type_spec))
        names = list(dict.fromkeys(name for group, _ in groups for name in listed(group) or ()))
        rows = self._then({"type": "select", "columns": names}, "to_tf()")

        def sample() -> dict[str, Any]:
            for run in rows._collect(SAMPLE_ROWS).combine_chunks().to_batches():
                for batch in TensorFlowCut(None)(run, SAMPLE_ROWS):
                    return batch
            raise DataError("there are no rows to learn shapes from; give to_tf its type specs")

        batches = rows.iter_tf_batches(
            prefetch_batches=prefetch_batches,
            batch_size=batch_size,
            drop_last=drop_last,
            local_shuffle_buffer_size=local_shuffle_buffer_size,
            local_shuffle_seed=local_shuffle_seed,
        )
        return tf_dataset(batches, sample, groups)

    def shard(self, rank: int, world_size: int, equal: bool = True) -> Shard:
        """One of `world_size` disjoint parts. Each rank builds this data set, and takes its own.

        With `equal`, all parts have as many rows, so up to `world_size - 1` rows are in none.
        A shuffle with no seed takes one from the epoch alone, so that all ranks agree on it.
        """
        from .._shard import Shard

        world = World(whole_number("world_size", world_size, 1), bool(equal))
        if (rank := whole_number("rank", rank, 0)) >= world.size:
            raise UsageError(f"rank counts from 0, so it must be below world_size, {world.size}")
        description = f"{self._description}.shard({rank}, {world.size})"
        return Shard.of(Part(self._job, rank, world, seed=0), description)

    def streaming_split(
        self, n: int, *, equal: bool = False, locality_hints: list[str] | None = None
    ) -> list[Shard]:
        """All `n` shards. Each reads by itself, wherever it is used, and waits for no other."""
        return [self.shard(rank, n, equal) for rank in range(whole_number("n", n, 1))]

    def _part(self) -> Part:
        return Part(self._job)

    def _report(self, summary: Summary) -> None:
        self._summary = summary
