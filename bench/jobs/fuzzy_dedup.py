"""Near-duplicates removed from a folder of Parquet files, whole process"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

from ..harness import BUILD, CACHE, Contender, Sample, run_process

PEERS = ["data-prep-kit", "datatrove", "rensa", "text-dedup"]
ROWS, FILES = 40_000, 8
TARGETS = {"fdedup": 2}
SEEDS = [11, 12, 13]  # of the corpora that recall and precision are compared on
BANDS, BAND_SIZE, SHINGLE_WORDS, THRESHOLD = 14, 8, 5, 0.75
CORES = os.cpu_count()
# Below this, a contender has not done the job.
LEAST_RECALL = 0.7


def with_datatrove(source, target):
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.readers import ParquetReader
    from datatrove.pipeline.writers import ParquetWriter
    from datatrove.utils.word_tokenizers import WordTokenizer

    class Spaces(WordTokenizer):
        """Far faster than its default, spaCy."""

        word_tokenize = sent_tokenize = span_tokenize = staticmethod(str.split)

    def reader():
        return ParquetReader(source, text_key="contents")

    config = minhash.MinhashConfig(SHINGLE_WORDS, BANDS, BAND_SIZE)
    signatures, pairs, removed = (f"{target}/_{name}" for name in ["signatures", "pairs", "ids"])
    writer = ParquetWriter(target, compression="zstd", expand_metadata=True)
    stages = [
        (CORES, [reader(), minhash.MinhashDedupSignature(signatures, config, Spaces())]),
        (BANDS, [minhash.MinhashDedupBuckets(signatures, pairs, config=config)]),
        (1, [minhash.MinhashDedupCluster(pairs, removed, config)]),
        (CORES, [reader(), minhash.MinhashDedupFilter(removed), writer]),
    ]
    for number, (tasks, steps) in enumerate(stages):
        logs, workers = f"{target}/_logs/{number}", min(tasks, CORES)
        LocalPipelineExecutor(steps, tasks, workers, logging_dir=logs, start_method="fork").run()


def with_rensa(source, target):
    """Polars hashes the words and NumPy the shingles, so Python never sees a row."""
    from concurrent.futures import ThreadPoolExecutor

    import numpy as np
    import polars as pl
    from rensa import RMinHash, RMinHashLSH

    def sign(path):
        frame = pl.read_parquet(path)
        plain = frame["contents"].str.to_lowercase().str.replace_all(r"[[:punct:]\n]+", " ")
        words = plain.str.replace_all(r"[0-9]+", "0").str.split(" ")
        tokens = words.explode()
        real = (tokens != "").to_numpy()
        hashes = tokens.hash().to_numpy()[real]
        ends = np.cumsum(real)[words.list.len().cum_sum().to_numpy() - 1]
        shingles = hashes[: 1 - SHINGLE_WORDS].copy()
        for start in range(1, SHINGLE_WORDS):
            shingles *= np.uint64(0x9E3779B97F4A7C15)
            shingles += hashes[start : start + len(shingles)]
        straddling = (ends[:-1, None] - np.arange(1, SHINGLE_WORDS)).ravel()
        offsets = np.append(0, ends - (SHINGLE_WORDS - 1) * np.arange(1, len(ends) + 1))
        return frame, RMinHash.digest_matrix_from_flat_token_hashes(
            np.delete(shingles, straddling), offsets.astype(np.uint64), BANDS * BAND_SIZE, 42
        )

    def write(path, frame, flags):
        frame.filter(~pl.Series(flags)).write_parquet(Path(target, path.name))

    paths = sorted(Path(source).iterdir())
    index, rows, written = RMinHashLSH(THRESHOLD, BANDS * BAND_SIZE, BANDS), 0, []
    with ThreadPoolExecutor(CORES) as pool:
        for path, (frame, matrix) in zip(paths, pool.map(sign, paths), strict=True):
            flags = index.insert_matrix_and_query_duplicate_flags(matrix, rows)
            rows += len(frame)
            written.append(pool.submit(write, path, frame, flags))
    for future in written:
        future.result()


def script(peer):
    python = CACHE / peer / "bin" / "python"
    return lambda source, target: [python, "-m", __name__, f"with_{peer}", source, target]


def text_dedup(source, target):
    """It leaves Arrow files, so it is spared the encoding of Parquet."""
    options = {
        "path": "parquet",
        "data_files": source / "*.parquet",
        "split": "train",
        "column": "contents",
        "cache_dir": target / "_cache",
        "output": target,
        "num_proc": CORES,
        "ngram": SHINGLE_WORDS,
        "num_perm": BANDS * BAND_SIZE,
        "b": BANDS,
        "r": BAND_SIZE,
        "hash_func": "xxh3",
    }
    python = CACHE / "text-dedup" / "bin" / "python"
    flags = (f"--{name}={value}" for name, value in options.items())
    return ["env", "HF_HUB_OFFLINE=1", python, "-m", "text_dedup.minhash", *flags]


def data_prep_kit(source, target):
    from data_prep_kit import peer

    return peer.command(peer.case("fdedup", source, target, operation_mode="filter_duplicates"))


def ours(source, target):
    return [BUILD / "headrace", "run", "fdedup", "--input", source, "--output", target]


def kept_ids(target):
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = [pa.ipc.open_stream(path).read_all() for path in target.glob("*.arrow")]
    tables += map(pq.read_table, [*target.glob("*.parquet"), *target.glob("cleaned/*.parquet")])
    return [row for table in tables for row in table["int_id_column"].to_pylist()]


def corpus(data, rows, seed):
    import pyarrow.parquet as pq

    from near_duplicates import planted

    def write(folder):
        folder.mkdir(exist_ok=True)
        table, size = planted(rows, rows // 5, seed), -(-rows // FILES)
        for start in range(0, rows, size):
            pq.write_table(table.slice(start, size), folder / f"{start:09}.parquet")

    return data.written(f"near_duplicates_{rows}_{seed}", write)


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def contender(name, command, source, qualities):
    import pyarrow.parquet as pq

    from near_duplicates import quality

    def run(checked):
        with tempfile.TemporaryDirectory() as folder:
            words = command(source, Path(folder))
            start, cpu = time.perf_counter(), cpu_seconds()
            run_process(*words)
            sample = Sample(time.perf_counter() - start, cpu_seconds() - cpu)
            if checked:
                found = qualities[name] = quality(pq.read_table(source), kept_ids(Path(folder)))
                if found.recall < LEAST_RECALL:
                    sys.exit(f"{name} found only {found.recall:.0%} of the near-duplicates")
        return sample

    return Contender("ours" if command is ours else "peer", name, run)


def compare_quality(bench, seed, qualities):
    for name, (recall, precision) in qualities.items():
        print(f"  seed {seed} {name:33}recall {recall:.3f}  precision {precision:.3f}")
    if theirs := qualities.get("Data Prep Kit"):
        met = all(a >= b for a, b in zip(qualities["Headrace"], theirs, strict=True))
        print("  at least Data Prep Kit's:", bench.verdict(f"fuzzy_dedup quality {seed}", met))


def run(bench, data):
    if "corpus" not in bench.tables:
        return
    rows, qualities = max(bench.rows(ROWS), 200), {}
    judged = {"Data Prep Kit": data_prep_kit} if bench.peers else {}
    judged["Headrace"] = ours
    others = {"datatrove": script("datatrove"), "text-dedup": text_dedup, "rensa": script("rensa")}
    source = corpus(data, rows, SEEDS[0])
    contenders = [contender(*one, source, qualities) for one in (others | judged).items()]
    result = bench.race(f"{rows:,} texts, with {rows // 5:,} planted pairs", contenders)
    compare_quality(bench, SEEDS[0], qualities)
    for seed in SEEDS[1:]:
        qualities = {}
        for one in judged.items():
            contender(*one, corpus(data, rows, seed), qualities).run(True)
        compare_quality(bench, seed, qualities)
    bench.report_speedups("fuzzy_dedup", {"fdedup": result}, TARGETS)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
