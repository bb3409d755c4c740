"""PyTorch's tensors, and its DataLoader."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.utils.data import DataLoader

import headrace as hr

SHUFFLED = {"batch_size": 8, "local_shuffle_buffer_size": 20}


def numbers(count=100):
    return hr.from_arrow(pa.table({"id": np.arange(count)}))


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def test_tensors_may_be_written_to(recwarn):
    vectors = pa.FixedSizeListArray.from_arrays(np.arange(12, dtype=np.float32), 2)
    table = pa.table({"id": np.arange(6), "v": vectors, "flag": [True, False] * 3})
    before = table.to_pylist()
    first, second = hr.from_arrow(table).iter_torch_batches(batch_size=4)
    assert [tensor.dtype for tensor in first.values()] == [torch.int64, torch.float32, torch.bool]
    assert first["v"].shape == (4, 2)
    for tensor in first.values():
        tensor.zero_()
    assert table.to_pylist() == before
    assert second["v"].tolist() == [[8, 9], [10, 11]]
    assert not recwarn


def test_dtypes_and_devices():
    rows = hr.from_arrow(pa.table({"a": [1, 2], "b": [0.5, None]}))
    [batch] = rows.iter_torch_batches(dtypes={"b": torch.float16}, device="meta")
    assert (batch["a"].dtype, batch["b"].dtype) == (torch.int64, torch.float16)
    assert batch["a"].is_meta
    [batch] = rows.iter_torch_batches(dtypes=torch.float32)
    assert batch["a"].dtype == torch.float32
    with pytest.raises(hr.DataError, match='"b" has nulls or NaN'):
        list(rows.iter_torch_batches(dtypes=torch.int64))
    with pytest.raises(hr.UsageError, match='"c", which is not a column'):
        list(rows.iter_torch_batches(dtypes={"c": torch.int64}))


@pytest.mark.parametrize("values", [["a", "b"], [1, None], [[1], [2, 3]]])
def test_what_makes_no_tensor_needs_a_collate_fn(values):
    rows = hr.from_arrow(pa.table({"x": values}))
    with pytest.raises(hr.DataError, match=r'column "x" has .*give a collate_fn'):
        list(rows.iter_torch_batches())
    batches = rows.iter_torch_batches(
        collate_fn=lambda batch: ("size", torch.ones(len(batch["x"]))), device="meta"
    )
    [(name, tensor)] = batches
    assert (name, tensor.shape, tensor.is_meta) == ("size", (2,), True)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_give_a_rank_s_batches_in_order_in_every_epoch(context):
    shard = numbers().filter("id <> 3").shard(1, 2)
    batches = shard.iter_torch_batches(**SHUFFLED)
    loader = DataLoader(
        batches, None, num_workers=2, multiprocessing_context=context, persistent_workers=True
    )
    epochs = []
    for epoch in range(2):
        shard.set_epoch(epoch)
        epochs.append(ids(loader))
        assert epochs[-1] == ids(batches)
    assert epochs[0] != epochs[1]


def test_a_loader_batches_a_shard_s_rows():
    parts = [ids(DataLoader(numbers().shard(r, 3), 5, num_workers=2)) for r in range(3)]
    assert len({len(part) for part in parts}) == 1
    assert sorted(i for part in parts for batch in part for i in batch) == list(range(99))


def test_workers_agree_on_a_drawn_seed_and_resume_in_another_number():
    def batches():
        return numbers().random_shuffle().iter_torch_batches(**SHUFFLED)

    first = batches()
    loader = DataLoader(first, None, num_workers=2)
    earlier, epoch = ids(loader), ids(loader)
    assert earlier != epoch
    assert sorted(i for batch in epoch for i in batch) == list(range(100))
    second = batches()
    second.load_state_dict(first.state_dict(consumed=5))
    assert ids(DataLoader(second, None, num_workers=1)) == epoch[5:]


def test_a_fork_leaves_an_open_loop_alone():
    rows = numbers(50_000).with_options(memory=20_000)
    loop = iter(rows.iter_torch_batches(batch_size=10))
    next(loop)
    assert len(ids(DataLoader(numbers().iter_torch_batches(), None, num_workers=1))) == 1
    assert ids(loop)[-1][-1] == 49_999
