"""Shards, epochs and saved positions."""

import json
import pickle
import random
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from test_iteration import LAYOUTS, ids, numbers

SHUFFLED = {"batch_size": 10, "local_shuffle_buffer_size": 30, "local_shuffle_seed": 7}


def flat(batches):
    return list(chain.from_iterable(batches))


def row_ids(rows):
    return [row["id"] for row in rows]


def stop_after(batches, count):
    """The first batches, and the state after them as it comes back from a file."""
    taken = ids(islice(batches, count))
    return taken, json.loads(json.dumps(batches.state_dict()))


def resumed(batches, state):
    batches.load_state_dict(state)
    return batches


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_resume_gives_the_same_remaining_batches(layout):
    """Ray Data 37633. By the time of the save, all batches have been prefetched."""
    everything = ids(numbers(100).iter_batches(**SHUFFLED))
    taken, state = stop_after(numbers(100).iter_batches(prefetch_batches=10, **SHUFFLED), 3)
    rest = resumed(numbers(100, **layout).iter_batches(**SHUFFLED), state)
    assert taken + ids(rest) == everything
    assert ids(rest) == everything  # the next epoch is whole


def test_a_new_number_of_ranks_gets_each_remaining_row_once():
    """Ray Data 48224."""
    taken, state = stop_after(numbers(100).iter_batches(**SHUFFLED), 3)
    parts = [ids(resumed(numbers(100).shard(r, 2).iter_batches(**SHUFFLED), state)) for r in (0, 1)]
    assert sorted(flat(taken + parts[0] + parts[1])) == list(range(100))
    assert len(parts[0]) == len(parts[1]) == 4


@pytest.mark.parametrize("seed", range(40))
def test_ranks_come_and_go_within_an_epoch(seed):
    rng = random.Random(seed)
    count, equal, epoch = rng.choice([3, 50, 211, 600]), rng.random() < 0.5, rng.randrange(3)
    where = rng.choice([None, "id <> 2"])
    settings = {
        "batch_size": rng.choice([1, 4, 9]),
        "local_shuffle_buffer_size": rng.choice([None, 5, 40, 1000]),
    }
    seen, state = [], None
    for steps in (rng.randrange(8), rng.randrange(8), rng.randrange(8), None):
        size, parts, states = rng.randint(1, 4), [], []
        for rank in range(size):
            rows = numbers(count, **rng.choice(LAYOUTS))
            shard = (rows.filter(where) if where else rows).shard(rank, size, equal)
            shard.set_epoch(epoch)
            batches = shard.iter_batches(**settings)
            taken, saved = stop_after(resumed(batches, state) if state else batches, steps)
            parts.append(flat(taken))
            states.append((len(taken), saved))
        lengths = set(map(len, parts))
        assert max(lengths) - min(lengths) <= (not equal)
        most = max(taken for taken, _ in states)
        state = rng.choice([saved for taken, saved in states if taken == most])
        seen += flat(parts)
    expected = set(range(count)) - ({2} if where else set())
    assert len(seen) == len(set(seen))
    assert set(seen) <= expected
    assert len(expected) - len(seen) < (size if equal else 1)


def test_a_loop_has_its_own_state_and_rows_resume_too():
    loop = iter(numbers(5000).iter_rows())
    assert row_ids(islice(loop, 3000)) == list(range(3000))
    again = iter(numbers(5000).iter_rows())
    again.load_state_dict(loop.state_dict())
    assert row_ids(again) == list(range(3000, 5000))
    assert not list(resumed(numbers(5000).iter_rows(), again.state_dict()))
    with pytest.raises(hr.UsageError, match="has begun"):
        loop.load_state_dict(again.state_dict())


@pytest.mark.parametrize("taken", [0, 3])
@pytest.mark.parametrize("whole", [False, True])
def test_drawn_seeds_are_saved(taken, whole):
    def batches():
        if whole:
            return numbers(100).random_shuffle().iter_batches(batch_size=10)
        return numbers(100).iter_batches(batch_size=10, local_shuffle_buffer_size=50)

    first = batches()
    early = first.state_dict()
    loop = iter(first)
    ids(islice(loop, taken))
    state = first.state_dict() if taken else early
    assert ids(resumed(batches(), state)) == ids(loop)
    assert ids(first) != ids(first)


def test_shuffles_and_shards_inside_a_union():
    parts = [numbers(40).random_shuffle().union(numbers(0)).shard(rank, 2) for rank in (0, 1)]
    assert sorted(flat(map(row_ids, parts))) == list(range(40))
    assert row_ids(numbers(4).shard(1, 2).union(numbers(1))) == [2, 3, 0]


def test_a_state_knows_what_comes_before_a_shuffle():
    _, state = stop_after(numbers(50).random_shuffle(seed=1).iter_batches(batch_size=5), 1)
    for other in numbers(51), numbers(50).filter("id > 3"), numbers(50).random_shuffle(seed=2):
        with pytest.raises(hr.UsageError, match="state"):
            resumed(other.random_shuffle(seed=1).iter_batches(batch_size=5), state)


def test_a_seeded_shuffle_is_iterated_in_its_own_order():
    rows = numbers(100).random_shuffle(seed=3)
    assert row_ids(rows.iter_rows()) == rows.to_arrow()["id"].to_pylist()


def test_a_job_with_a_function_resumes_and_is_known_by_the_function_s_name():
    def doubled(batch):
        return {"id": 2 * batch["id"]}

    taken, state = stop_after(numbers(50).map_batches(doubled).iter_batches(**SHUFFLED), 2)
    rest = resumed(numbers(50, splits=3).map_batches(doubled).iter_batches(**SHUFFLED), state)
    assert sorted(flat(taken + ids(rest))) == list(range(0, 100, 2))
    with pytest.raises(hr.UsageError, match="another data set"):
        resumed(numbers(50).map_batches(lambda batch: batch).iter_batches(**SHUFFLED), state)


def test_a_function_after_a_shard_sees_only_that_rank_s_rows():
    seen = []
    rows = numbers(10).shard(1, 2).map(lambda row: seen.append(row["id"]) or row)
    assert row_ids(rows) == seen == [5, 6, 7, 8, 9]


def test_a_state_of_something_else_is_refused():
    _, state = stop_after(numbers(100).iter_batches(**SHUFFLED), 3)
    for rows, settings, message in [
        (numbers(100), SHUFFLED | {"batch_size": 5}, "batch_size=10, not 5"),
        (numbers(100), SHUFFLED | {"local_shuffle_seed": 8}, "local_shuffle_seed=7, not 8"),
        (numbers(100).filter("id > 5"), SHUFFLED, "another data set"),
        (numbers(101), SHUFFLED, "the input has changed"),
    ]:
        with pytest.raises(hr.UsageError, match=message):
            rows.iter_batches(**settings).load_state_dict(state)
    batches = numbers(101).iter_batches(**SHUFFLED)
    with pytest.raises(hr.UsageError, match="not a state"):
        batches.load_state_dict({"epoch": 1})
    batches.load_state_dict(state, check_input=False)
    assert len(flat(ids(batches))) == 71


@pytest.mark.parametrize("where", [None, "id >= 0"])
@pytest.mark.parametrize(("equal", "lengths"), [(False, [13, 12]), (True, [12, 12])])
def test_a_tiny_block_is_split(where, equal, lengths):
    """Ray Data 19644. Neither consumer waits for the other."""
    rows = numbers(25).filter(where) if where else numbers(25)
    parts = [row_ids(part.iter_rows()) for part in rows.streaming_split(2, equal=equal)]
    assert list(map(len, parts)) == lengths
    assert len(set(flat(parts))) == sum(lengths)


def test_parts_are_equal_after_a_filter_however_each_rank_runs():
    def part(rank, layout):
        rows = numbers(1000, **layout).filter("id < 103 OR id > 900")
        return ids(rows.shard(rank, 4).iter_batches(batch_size=7, local_shuffle_buffer_size=20))

    parts = [part(rank, layout) for rank, layout in enumerate(LAYOUTS)]
    assert parts == [part(rank, {}) for rank in range(4)]
    assert {tuple(map(len, batches)) for batches in parts} == {(7,) * 7 + (1,)}
    assert len(set(flat(flat(parts)))) == 200


@pytest.mark.parametrize("seed", [None, 5])
def test_each_epoch_has_another_order_on_which_the_ranks_agree(seed):
    shards = [numbers(90).random_shuffle(seed=seed).shard(rank, 3) for rank in range(3)]
    loops = [shard.iter_rows() for shard in shards]
    epochs = []
    for epoch in (0, 1, 0):
        for shard in shards:
            shard.set_epoch(epoch)
        epochs.append([row_ids(loop) for loop in loops])
        assert sorted(flat(epochs[-1])) == list(range(90))
    assert epochs[0] == epochs[2]
    assert sorted(epochs[0]) != sorted(epochs[1])


def test_a_state_brings_its_epoch_and_another_epoch_sets_it_aside():
    batches = numbers(100).shard(0, 2).iter_batches(**SHUFFLED)
    batches.set_epoch(4)
    taken, state = stop_after(batches, 2)
    shard = numbers(100).shard(0, 2)
    again = resumed(shard.iter_batches(**SHUFFLED), state)
    assert taken + ids(again) == ids(batches)
    resumed(again, state)
    shard.set_epoch(5)
    assert len(ids(again)) == 5


def test_a_rank_decodes_only_its_own_files(tmp_path):
    for i in range(4):
        pq.write_table(pa.table({"id": np.arange(1000) + 1000 * i}), tmp_path / f"{i}.parquet")
    with (tmp_path / "0.parquet").open("r+b") as file:
        file.seek(4)
        file.write(b"\xff" * 64)  # its first page, but not its footer
    rows = hr.read_parquet(tmp_path).with_options(splits=4)
    with pytest.raises(hr.HeadraceError):
        list(rows.shard(0, 2).iter_rows())
    assert row_ids(rows.shard(1, 2).iter_rows()) == list(range(2000, 4000))
    rest = rows.iter_batches(batch_size=100)
    assert flat(ids(resumed(rest, rest.state_dict(consumed=25)))) == list(range(2500, 4000))


def test_a_shard_is_a_data_set():
    shard = pickle.loads(pickle.dumps(numbers(10).shard(1, 2)))
    assert shard.count() == 5
    assert row_ids(shard) == shard.to_arrow()["id"].to_pylist() == [5, 6, 7, 8, 9]
    later = shard.filter("id <> 3 AND id <> 6")
    assert row_ids(later) == [5, 7, 8, 9]
    later.set_epoch(1)
    assert row_ids(later) == [0, 1, 2, 4]
    assert numbers(1).shard(1, 2).to_arrow().schema.names == ["id"]


def test_a_source_with_no_fixed_order_warns_when_it_is_shared():
    class Live(hr.Datasource):
        def read(self, split):
            yield pa.table({"id": [1, 2]})

    with pytest.warns(UserWarning, match="another order"):
        assert row_ids(hr.read_datasource(Live()).shard(1, 2)) == [2]


def test_a_rank_must_be_in_its_world():
    with pytest.raises(hr.UsageError, match="below world_size, 2"):
        numbers(3).shard(2, 2)
