"""Random graphs and histories, resolved by the real Metaxy and by Headrace.

HEADRACE_METAXY_SEEDS=100 tries more of them.
"""

import os
import random

import metaxy as mx
import narwhals as nw
import polars as pl
import pyarrow as pa
import pytest
from metaxy.ext.polars.handlers.delta import DeltaMetadataStore
from metaxy_graphs import MARKS, in_headrace, in_metaxy, random_graph, some

import headrace as hr
from headrace.ray import MetaxyDatasink, read_metaxy

pytestmark = MARKS

HASHES = ["xxhash32", "xxhash64", "xxh3_64", "md5", "sha256"]
LENGTHS = [8, 64, 11, 16]
BY_FIELD = "metaxy_provenance_by_field"
DATA_BY_FIELD = "metaxy_data_version_by_field"
VERSIONS = [BY_FIELD, "metaxy_provenance", DATA_BY_FIELD, "metaxy_data_version"]
DOCS = range(-2, 12)
PARTS = [2, 10, 9]  # whose order as text is another
CHANGES = 8


def as_set(table, names):
    return {repr(row) for row in table.select(names).to_pylist()}


class World:
    def __init__(self, seed, folder):
        self.rng = random.Random(seed)
        self.algorithm, self.length = HASHES[seed % len(HASHES)], LENGTHS[seed % len(LENGTHS)]
        self.config = mx.MetaxyConfig(project="test", hash_truncation_length=self.length)
        self.nodes = random_graph(self.rng)
        with self.config.use():
            self.graph = in_metaxy(self.nodes)
            algorithm = mx.HashAlgorithm(self.algorithm)
            self.store = DeltaMetadataStore(folder, hash_algorithm=algorithm)

    def do(self, action, *arguments):
        with self.config.use(), self.graph.use(), self.store.open("w"):
            return action(*arguments)

    def versions(self, node):
        return {name: self.rng.choice(["a", "b", "", "ü|"]) for name in node.members}

    def samples(self, node):
        rng, parts = self.rng, len(node.ids) == 2
        ids = [(doc, part) for doc in DOCS for part in PARTS[: 3 if parts else 1]]
        rows = [
            {**dict(zip(node.ids, each, strict=False)), BY_FIELD: self.versions(node)}
            for each in rng.sample(ids, len(ids) * 3 // 4)
        ]
        return pa.Table.from_pylist(rows)

    def write(self, node):
        """Does some of the work that Metaxy finds, and saves it by Metaxy or by our sink."""
        rng = self.rng
        if node.deps:
            increment = self.compare(node)
            docs = rng.sample(DOCS, rng.choice([len(DOCS), 9]))
            rows = pl.concat([increment.new.to_polars(), increment.stale.to_polars()])
            rows = rows.filter(pl.col("doc").is_in(docs))
            if node.expands:
                rows = rows.join(pl.DataFrame({"part": PARTS}), how="cross")
            rows = rows.select(*node.ids, *VERSIONS).sort(*node.ids, "metaxy_provenance")
            rows = rows.unique(node.ids, keep="first", maintain_order=True)
        else:
            rows = pl.DataFrame(self.samples(node))
        if rows.is_empty() and self.store.has_feature(node.key):
            return
        values = [rng.choice([None, *range(8)]) for _ in range(len(rows))]
        rows = rows.with_columns(pl.Series(node.column, values, pl.Int64))
        if rng.random() < 0.3:
            own = [rng.choice([None, self.versions(node)]) for _ in range(len(rows))]
            own = pl.Series(DATA_BY_FIELD, own, rows[BY_FIELD].dtype)
            rows = rows.drop("metaxy_data_version", strict=False).with_columns(own)
        if rows.is_empty() or rng.random() < 0.5:
            self.store.write(node.key, rows)
        else:
            hr.from_arrow(rows).write_datasink(MetaxyDatasink(node.key, self.store, self.config))

    def delete(self, node):
        chosen = nw.col("doc").is_in(some(self.rng, DOCS, 5))
        self.store.delete(node.key, chosen, soft=self.rng.random() < 0.7)

    def bump(self, node):
        node.versions[self.rng.choice(list(node.versions))] += "+"
        self.graph = in_metaxy(self.nodes)
        self.do(self.write, node)

    def compare(self, node, ours=None):
        rng, options = self.rng, {}
        if ours is None and self.store.has_feature(node.key) and not node.expands:
            value = nw.col(node.column)
            options["filters"] = rng.choice([None, None, [value != 3], [value % 3 != 0]])
            options["staleness_predicates"] = rng.choice(
                [None, None, [value > 6, value.is_null()], [value.abs() == 2]]
            )
        samples = None if node.deps else self.samples(node)
        if samples:
            options["filters"] = None  # they would have to hold for the samples too
        theirs = self.store.resolve_update(
            node.key,
            samples=samples and pl.DataFrame(samples),
            target_filters=options.get("filters"),
            staleness_predicates=options.get("staleness_predicates"),
        )
        options["samples"] = samples and hr.from_arrow(samples)
        if ours is None:
            work = read_metaxy(node.key, self.store, self.config, incremental=True, **options)
            orphans = read_metaxy(node.key, self.store, self.config, orphans=True, **options)
        else:
            work = hr.read_feature(*ours, incremental=True, samples=options["samples"])
            orphans = hr.read_orphans(*ours, samples=options["samples"])

        work, orphans = work.to_arrow(), orphans.to_arrow()
        names = [name for name in theirs.new.columns if not name.startswith("metaxy_")]
        assert set(names) == {name for name in work.column_names if not name.startswith("metaxy_")}
        for status in ("new", "stale"):
            found = work.filter(pa.compute.field("metaxy_status") == status)
            expected = getattr(theirs, status).to_arrow()
            assert as_set(found, names + VERSIONS[:2]) == as_set(expected, names + VERSIONS[:2])
        names = ["doc"] if node.expands else [*node.ids, node.column, "metaxy_provenance"]
        if len(orphans) or len(theirs.orphaned):
            assert as_set(orphans, names) == as_set(theirs.orphaned.to_arrow(), names)
        return theirs

    def compare_reads(self, node):
        flags = ["with_feature_history", "with_sample_history", "include_soft_deleted"]
        options = {flag: self.rng.random() < 0.3 for flag in flags}
        theirs = self.store.read(node.key, **options).collect().to_arrow()
        ours = read_metaxy(node.key, self.store, self.config, **options).to_arrow()
        assert len(ours) == len(theirs)
        names = sorted(theirs.column_names)
        assert sorted(ours.column_names) == names
        assert as_set(ours, names) == as_set(
            theirs.cast(ours.select(theirs.column_names).schema), names
        )

    def compare_embedded(self, folder):
        """Our own plans, which come from the graph, on a copy of the current rows."""
        store = hr.FeatureStore(folder, hash_algorithm=self.algorithm, hash_length=self.length)
        features = in_headrace(self.nodes)
        for node in self.nodes:
            rows = read_metaxy(node.key, self.store, self.config)
            rows.write_feature(features[node.key], store)
        status = store.status(*features.values())
        for node in self.nodes:
            assert status[node.key]["version"] == self.graph.get_feature_version(node.key)
            if all(status[dep.parent.key]["rows"] for dep in node.deps):
                self.compare(node, (features[node.key], store))


@pytest.mark.parametrize("seed", range(int(os.environ.get("HEADRACE_METAXY_SEEDS", 2))))
def test_headrace_resolves_as_metaxy_does(seed, tmp_path):
    world = World(seed, tmp_path / "delta")
    for node in world.nodes:
        world.do(world.write, node)
    for _ in range(CHANGES):
        change = world.rng.choices([world.write, world.delete, world.bump], [5, 3, 1])[0]
        world.do(change, world.rng.choice(world.nodes))
    for node in world.nodes:
        world.do(world.compare, node)
        world.do(world.compare_reads, node)
    world.do(world.compare_embedded, tmp_path / "embedded")
