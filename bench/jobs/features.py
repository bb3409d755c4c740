"""Finding the new and stale rows of a feature, against Metaxy's resolve_update"""

import sys
from functools import cache, partial
from itertools import product

from ..harness import BUILD, WARM_UP_ROWS, reader

PEERS = ["metaxy"]
SIZES = {"1M": 1_000_000, "10M": 10_000_000}
CHOICES = list(SIZES)
GRAPHS = {"one": ["video"], "three": ["video", "captions", "labels"]}
STATES = ["new", "stale"]
FIELDS = ["audio", "frames"]
STALE_EVERY = 10
TARGET, AIM = 5, 10
BY_FIELD = "metaxy_provenance_by_field"
HASH = {"hash_algorithm": "xxhash64", "hash_length": 16}


def key_of(graph, state):
    """Only the stale child has been written, so one store serves both states."""
    return f"{graph}/{state}"


@cache
def metaxy_config():
    """Also defines the features."""
    import metaxy as mx

    config = mx.init(mx.MetaxyConfig(project="bench", hash_truncation_length=HASH["hash_length"]))
    specs = {key: [] for key in GRAPHS["three"]}
    specs |= {key_of(graph, state): GRAPHS[graph] for graph, state in product(GRAPHS, STATES)}
    for key, parents in specs.items():
        # Without `select`, Metaxy cannot join three parents: their system columns clash.
        deps = [mx.FeatureDep(feature=parent, select=(f"{parent}_size",)) for parent in parents]
        spec = mx.FeatureSpec(key=key, id_columns=["id"], fields=FIELDS, deps=deps)

        class Feature(mx.BaseFeature, spec=spec):
            id: int

    return config


def delta(folder):
    import metaxy as mx
    from metaxy.ext.polars.handlers.delta import DeltaMetadataStore

    metaxy_config()
    algorithm = mx.HashAlgorithm(HASH["hash_algorithm"])
    return DeltaMetadataStore(f"{folder}/delta", hash_algorithm=algorithm)


def feature_of(key, parents=()):
    import headrace as hr

    deps = [hr.FeatureDep(feature_of(parent), select=f"{parent}_size") for parent in parents]
    return hr.Feature(key, "id", fields=FIELDS, deps=deps)


def embedded(folder):
    import headrace as hr

    return hr.FeatureStore(f"{folder}/embedded", **HASH)


def with_metaxy(folder, graph, state, engine=None):
    """`engine` collects both sets in one Polars plan, which shares their scans and joins."""
    import polars as pl

    with delta(folder) as store:
        increment = store.resolve_update(key_of(graph, state), lazy=engine is not None)
        sets = [increment.new.to_native(), increment.stale.to_native()]
        if engine:
            sets = pl.collect_all(sets, engine=engine)
    labelled = (
        rows.with_columns(metaxy_status=pl.lit(s)) for rows, s in zip(sets, STATES, strict=True)
    )
    return pl.concat(labelled, rechunk=False).to_arrow(compat_level=pl.CompatLevel.newest())


def ours_on_delta(folder, graph, state):
    from headrace.ray import read_metaxy

    key = key_of(graph, state)
    return read_metaxy(key, delta(folder), metaxy_config(), incremental=True).to_arrow()


def ours_embedded(folder, graph, state):
    import headrace as hr

    feature = feature_of(key_of(graph, state), GRAPHS[graph])
    return hr.read_feature(feature, embedded(folder), incremental=True).to_arrow()


def build(rows, folder):
    """Writes the parents and the children, and then changes a tenth of the first parent."""
    import polars as pl

    import headrace as hr

    def samples(key, ids, salt):
        versions = {
            name: (pl.col("id").hash(salt + n) // 10**4).cast(pl.String)
            for n, name in enumerate(FIELDS)
        }
        columns = {f"{key}_size": pl.col("id") % 1000, BY_FIELD: pl.struct(**versions)}
        return pl.DataFrame({"id": ids}).with_columns(**columns)

    def save(key, parents, frame):
        with delta(folder).open("w") as store:
            store.write(key, frame.lazy())
        hr.from_arrow(frame).write_feature(feature_of(key, parents), embedded(folder))

    ids = pl.int_range(rows, eager=True)
    for n, key in enumerate(GRAPHS["three"]):
        save(key, [], samples(key, ids.shuffle(n), 10 * n))
    for graph, parents in GRAPHS.items():
        work = ours_embedded(folder, graph, "stale").select(["id", BY_FIELD, "metaxy_provenance"])
        save(key_of(graph, "stale"), parents, pl.DataFrame(work))
    save("video", [], samples("video", ids.gather_every(STALE_EVERY), 100))


def check(digests, rows, who, result):
    """The first contender's rows are the standard for the others'."""
    import polars as pl

    frame = pl.scan_ipc(result).unnest(BY_FIELD)
    names = [name for name in frame.collect_schema() if not name.startswith("metaxy_")]
    row = pl.struct(*sorted(names), "metaxy_provenance", "metaxy_status")
    digests.append(frame.select(pl.len(), row.hash().bitwise_xor().alias("hash")).collect().row(0))
    if digests[-1] != digests[0] or digests[-1][0] != rows:
        sys.exit(f"WRONG RESULT: {who} gave other rows")


def run(bench, data):
    sys.path.insert(0, str(BUILD / "python"))
    small = data.written(f"features_{WARM_UP_ROWS}", partial(build, WARM_UP_ROWS))
    for size in [each for each in SIZES if each in bench.only] or SIZES:
        rows = bench.rows(SIZES[size])
        large = data.written(f"features_{rows}", partial(build, rows))
        on_delta, on_embedded = {}, {}
        for graph, state in product(GRAPHS, STATES):
            expected = rows if state == "new" else -(-rows // STALE_EVERY)
            contender = partial(
                reader,
                warm_up=[small, graph, state],
                arguments=[large, graph, state],
                check=partial(check, [], expected),
            )
            peer, case = partial(contender, function=with_metaxy, peer="metaxy"), f"{graph} {state}"
            title = f"{rows:,} rows, parents: {graph}, {expected:,} {state}"
            contenders = [
                peer("Metaxy on Delta"),
                peer("Metaxy on Delta, one plan", engine="in-memory"),
                peer("Metaxy on Delta, streaming", engine="streaming"),
                contender("Headrace on Delta", ours_on_delta),
            ]
            on_delta[case] = bench.race(title, contenders)
            own = bench.race("the same", [contender("Headrace, embedded store", ours_embedded)])
            on_embedded[case] = on_delta[case]._replace(ours=own.ours)
        for store, results in (("Delta", on_delta), ("embedded", on_embedded)):
            print(f"\nHeadrace's store: {store}", end="")
            targets = dict.fromkeys(results, TARGET)
            bench.report_speedups(f"features {size} {store}", results, targets, AIM)
