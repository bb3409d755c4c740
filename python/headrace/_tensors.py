"""Batches as the tensors of PyTorch and TensorFlow."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from . import _cuts
from ._buffers import Array
from ._frames import framework
from .errors import DataError, UsageError

RAY_COLLATE_FORMATS = {"ArrowBatchCollateFn": "pyarrow", "PandasBatchCollateFn": "pandas"}


def _dtype_of(dtypes: Any, name: str) -> Any:
    return dtypes.get(name) if isinstance(dtypes, Mapping) else dtypes


def _check_names(dtypes: Any, run: pa.RecordBatch) -> None:
    if isinstance(dtypes, Mapping) and (unknown := dtypes.keys() - set(run.schema.names)):
        raise UsageError(f'dtypes names "{min(unknown)}", which is not a column')


def _no_tensor(name: str, run: pa.RecordBatch, way_out: str) -> DataError:
    column = run.column(name)
    nested = " of uneven lengths or with nulls" if pa.types.is_nested(column.type) else ""
    content = "nulls" if column.null_count else f"{column.type} values{nested}"
    return DataError(f'column "{name}" has {content}, which make no tensor; {way_out}')


def _check_cast(name: str, array: Array, to_whole_numbers: bool) -> None:
    if to_whole_numbers and array.dtype.kind == "f" and np.isnan(array).any():
        raise DataError(
            f'column "{name}" has nulls or NaN, which no integer holds; ask for a float dtype, '
            "or filter those rows out"
        )


@dataclass(frozen=True)
class TorchCut:
    dtypes: Any
    device: Any
    collate_fn: Callable[[Any], Any] | None
    pin_memory: bool

    def __call__(self, run: pa.RecordBatch, rows: int) -> Iterator[Any]:
        batches = self._collated(run, rows) if self.collate_fn else self._tensors(run, rows)
        return map(self._placed, batches) if self.device or self.pin_memory else batches

    def _collated(self, run: pa.RecordBatch, rows: int) -> Iterator[Any]:
        assert self.collate_fn
        bases = (base.__name__ for base in type(self.collate_fn).__mro__)
        if name := next(filter(None, map(RAY_COLLATE_FORMATS.get, bases)), None):
            return map(self.collate_fn, _cuts.for_format(name)(run, rows))
        return map(self.collate_fn, _cuts.as_numpy(run, rows, owned=True))

    def _tensors(self, run: pa.RecordBatch, rows: int) -> Iterator[dict[str, Any]]:
        torch = framework("torch")
        _check_names(self.dtypes, run)
        for batch in _cuts.as_numpy(run, rows, owned=True):
            for name, array in batch.items():
                if array.dtype.kind not in "biuf":
                    raise _no_tensor(name, run, "leave it out, or give a collate_fn")
                # Not a slice of one tensor, whose whole storage a worker would have to send.
                batch[name] = tensor = torch.from_numpy(array)
                if (dtype := _dtype_of(self.dtypes, name)) is not None:
                    _check_cast(name, array, not (dtype.is_floating_point or dtype.is_complex))
                    batch[name] = tensor.to(dtype)
            yield batch

    def _placed(self, value: Any) -> Any:
        if isinstance(value, framework("torch").Tensor):
            value = value.pin_memory() if self.pin_memory else value
            return value.to(self.device, non_blocking=self.pin_memory) if self.device else value
        if type(value) is dict:
            return {key: self._placed(item) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(self._placed, value))
        return value


@dataclass(frozen=True)
class TensorFlowCut:
    dtypes: Any

    def __call__(self, run: pa.RecordBatch, rows: int) -> Iterator[dict[str, Any]]:
        tf = framework("tensorflow")
        _check_names(self.dtypes, run)
        for batch in _cuts.as_numpy(run, rows):
            yield {name: self._tensor(tf, name, array, run) for name, array in batch.items()}

    def _tensor(self, tf: Any, name: str, array: Array, run: pa.RecordBatch) -> Any:
        kind = run.schema.field(name).type
        try:
            if array.dtype == object and pa.types.is_nested(kind):
                lengths = np.fromiter(map(len, array), np.int64)
                tensor = tf.RaggedTensor.from_row_lengths(np.concatenate(array), lengths)
            else:
                tensor = tf.convert_to_tensor(array)
        except (TypeError, ValueError):
            raise _no_tensor(name, run, "leave it out, or convert it first") from None
        if (dtype := _dtype_of(self.dtypes, name)) is None:
            return tensor
        _check_cast(name, array, tf.as_dtype(dtype).is_integer)
        return tf.cast(tensor, dtype)


def tf_dataset(
    batches: Iterable[dict[str, Any]],
    sample: Callable[[], dict[str, Any]],
    groups: Sequence[tuple[str | list[str], Any]],
) -> Any:
    """Each group is a column or a list of them, with its type spec or None."""
    tf = framework("tensorflow")
    tensors = sample() if any(spec is None for _, spec in groups) else {}

    def grouped(columns: str | list[str], values: Callable[[str], Any]) -> Any:
        return values(columns) if isinstance(columns, str) else {c: values(c) for c in columns}

    def spec_of(name: str) -> Any:
        tensor = tensors[name]
        spec = tf.RaggedTensorSpec if isinstance(tensor, tf.RaggedTensor) else tf.TensorSpec
        return spec([None, *tensor.shape[1:]], tensor.dtype)

    def fitted(spec: Any, tensor: Any) -> Any:
        if isinstance(spec, tf.RaggedTensorSpec) and not isinstance(tensor, tf.RaggedTensor):
            tensor = tf.RaggedTensor.from_row_lengths(
                tf.reshape(tensor, [-1, *tensor.shape[2:]]), [tensor.shape[1]] * tensor.shape[0]
            )
        return tf.cast(tensor, spec.dtype)

    signature = tuple(grouped(columns, spec_of) if s is None else s for columns, s in groups)

    def generate() -> Iterator[Any]:
        for batch in batches:
            item = tuple(grouped(columns, batch.__getitem__) for columns, _ in groups)
            yield tf.nest.map_structure(fitted, signature, item)

    options = tf.data.Options()  # `shard` has done that, if it is wanted
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    rows = tf.data.Dataset.from_generator(generate, output_signature=signature)
    return rows.with_options(options)
