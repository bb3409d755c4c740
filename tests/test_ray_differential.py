"""Seeded random pipelines give the same rows on threads, on our Ray runner and in Ray Data.

HEADRACE_PIPELINES=100 runs more of them; "40:50" runs those seeds.
"""

import os
import random
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import pyarrow as pa
import pytest

import headrace as hr

pytestmark = pytest.mark.unsanitized

SEEDS = range(*map(int, os.environ.get("HEADRACE_PIPELINES", "16").split(":")))
ROWS = 120


@dataclass(frozen=True)
class Shape:
    """What is known of the rows so far."""

    kinds: dict = field(default_factory=dict)  # of each column: int, float or str
    ordered: bool = True  # Ray Data gives these rows in our order
    nullable: frozenset = frozenset()

    def names(self, *kinds, nulls=True):
        fitting = [name for name, kind in self.kinds.items() if not kinds or kind in kinds]
        return [name for name in fitting if nulls or name not in self.nullable]

    def adding(self, name, kind, source):
        nullable = self.nullable | {name} if source in self.nullable else self.nullable - {name}
        return replace(self, kinds=self.kinds | {name: kind}, nullable=nullable)


def source(rng):
    """The floats are eighths, so that sums are exact in any order."""
    table = pa.table(
        {
            "id": range(ROWS),
            "k": [rng.randrange(5) for _ in range(ROWS)],
            "n": [rng.choice([None, *range(-9, 9)]) for _ in range(ROWS)],
            "x": [rng.randrange(-80, 80) / 8 for _ in range(ROWS)],
            "s": [rng.choice(["", "a", "é", "a longer text"]) for _ in range(ROWS)],
        }
    )
    kinds = {"id": int, "k": int, "n": int, "x": float, "s": str}
    return [table[:50], table[50:]], Shape(kinds, nullable=frozenset("n"))


# Each of these returns the shape after it, and a function of the library and a data set.
# IndexError says that the rows have no column for it.


def a_filter(rng, shape):
    name, bound = rng.choice(shape.names(int, float)), rng.randrange(-3, 4)
    condition = rng.choice(
        [
            lambda column: column > bound,
            lambda column: (column * 2 != bound) | column.is_null(),
            lambda column: ~(column == bound),
        ]
    )
    return shape, lambda lib, rows: rows.filter(expr=condition(lib.col(name)))


def a_select(rng, shape):
    names = rng.sample(shape.names(), max(len(shape.kinds) - 1, 1))
    shape = replace(shape, kinds={name: shape.kinds[name] for name in names})
    return shape, lambda _, rows: rows.select_columns(names)


def a_drop(rng, shape):
    name = rng.choice(shape.names()[1:])
    shape = replace(shape, kinds={n: kind for n, kind in shape.kinds.items() if n != name})
    return shape, lambda _, rows: rows.drop_columns([name])


def a_rename(rng, shape):
    old, new = rng.choice(shape.names()), f"r{rng.randrange(10**6)}"
    kinds = {new if name == old else name: kind for name, kind in shape.kinds.items()}
    shape = replace(shape.adding(new, None, old), kinds=kinds)
    return shape, lambda _, rows: rows.rename_columns({old: new})


def a_column(rng, shape):
    a, b = rng.choice(shape.names(int, float)), rng.choice(shape.names(int, nulls=False))
    return shape.adding("c", shape.kinds[a], a), lambda lib, rows: rows.with_column(
        "c", lib.col(a) * 3 - lib.col(b)
    )


def a_map(rng, shape):
    name = rng.choice(shape.names(nulls=False))
    return shape.adding("m", shape.kinds[name], name), lambda _, rows: rows.map(
        lambda row: {**row, "m": row[name] * 2}
    )


def a_flat_map(rng, shape):
    name = rng.choice(shape.names(int, nulls=False))
    return shape, lambda _, rows: rows.flat_map(lambda row: [dict(row)] * (row[name] % 2 + 1))


def a_map_batches(rng, shape):
    name, size = rng.choice(shape.names(int, float, nulls=False)), rng.choice([7, 64])
    # Ray Data turns integers with nulls into floats in a NumPy batch.
    if shape.nullable & shape.kinds.keys():
        return shape, lambda _, rows: rows.map_batches(
            lambda table: table.slice(0), batch_size=size, batch_format="pyarrow"
        )
    return shape.adding("b", shape.kinds[name], name), lambda _, rows: rows.map_batches(
        lambda batch: {**batch, "b": batch[name] + 1}, batch_size=size
    )


def a_limit(rng, shape):
    count = rng.choice([20, 70] if shape.ordered else [])
    return shape, lambda _, rows: rows.limit(count)


def a_union(rng, shape):
    return replace(shape, ordered=False), lambda _, rows: rows.union(rows)


def a_sort(rng, shape):
    """By all columns, as Ray Data's sort keeps no order among ties."""
    rng.choice(names := shape.names(nulls=False))
    rng.shuffle(names)
    descending = rng.random() < 0.5
    shape = replace(shape, ordered=len(names) == len(shape.kinds))
    return shape, lambda _, rows: rows.sort(names, descending=descending)


def a_group(rng, shape):
    keys = list({rng.choice(shape.names(int, str, nulls=False)): 0 for _ in range(2)})
    on = rng.choice(shape.names(int, float))
    tag = rng.randrange(10**6)
    kinds = {key: shape.kinds[key] for key in keys} | {f"count{tag}": int}
    kinds |= {f"{name}{tag}": shape.kinds[on] for name in ("Sum", "Min", "Max")}
    nullable = frozenset(list(kinds)[-3:] if on in shape.nullable else ())

    def apply(lib, rows):
        totals = [
            getattr(lib.aggregate, f)(on, alias_name=f"{f}{tag}") for f in ("Sum", "Min", "Max")
        ]
        return rows.groupby(keys).aggregate(lib.aggregate.Count(alias_name=f"count{tag}"), *totals)

    return Shape(kinds, ordered=False, nullable=nullable), apply


def a_shuffle(rng, shape):
    return replace(shape, ordered=False), lambda _, rows: rows.random_shuffle(seed=1)


def a_repartition(rng, shape):
    count = rng.randrange(1, 4)
    return shape, lambda _, rows: rows.repartition(count)


STEPS = [a_filter, a_select, a_drop, a_rename, a_column, a_map, a_flat_map, a_map_batches]
STEPS += [a_limit, a_union, a_sort, a_group, a_shuffle, a_repartition]


def pipeline(seed):
    """The first steps go round all kinds, so that a few seeds meet every one."""
    rng = random.Random(seed)
    tables, shape = source(rng)
    first = [STEPS[(seed + 4 * i) % len(STEPS)] for i in range(4)]
    steps = []
    for make in [*first, *rng.choices(STEPS, k=seed // 4 % 4)]:
        try:
            shape, step = make(rng, shape)
        except IndexError:
            continue
        steps.append((make.__name__, step))
    return tables, steps, shape


@pytest.fixture(scope="module")
def ray_data(ray_cluster):
    import ray.data.aggregate
    from ray.data.context import ShuffleStrategy
    from ray.data.expressions import col

    context = ray.data.DataContext.get_current()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(context.execution_options, "preserve_order", True)
        patch.setattr(context, "enable_progress_bars", False)
        # Its hash shuffle starts actors, which takes seconds.
        patch.setattr(context, "shuffle_strategy", ShuffleStrategy.SORT_SHUFFLE_PULL_BASED)
        yield SimpleNamespace(from_arrow=ray.data.from_arrow, col=col, aggregate=ray.data.aggregate)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_same_rows_everywhere(ray_data, seed):
    tables, steps, shape = pipeline(seed)
    print([name for name, _ in steps])
    numbers = shape.names(int, float)[:1] if seed % 4 == 2 else []

    def run(lib):
        rows = lib.from_arrow(tables)
        for _, step in steps:
            rows = step(lib, rows)
        found = [tuple(row[name] for name in shape.kinds) for row in rows.take_all()]
        return found, [rows.mean(name) for name in numbers]

    def unordered(rows):
        return sorted(rows, key=lambda row: [(value is None, value) for value in row])

    ours, our_means = run(hr)
    with hr.runner("ray"):
        on_ray = run(hr)
    for rows, means in (on_ray, run(ray_data)):
        assert rows == ours if shape.ordered else unordered(rows) == unordered(ours)
        assert means == our_means
