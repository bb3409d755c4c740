"""A target that mirrors its input: which files are read, what is written, and under which names."""

import gzip
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from mirror_support import failing, ids, mirror, names, put, resize, tables
from values import write_lines

NOOP = {"type": "noop"}


@pytest.fixture
def origin(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_the_tree_is_mirrored_and_counted(origin, out):
    put(origin, "a.parquet", [1, 2])
    put(origin, "lang=en/deep/b.c.parquet", [3])
    pq.write_table(pa.table({"text": ["x"]}), origin / "z.parquet")
    summary = mirror(origin, out, NOOP)
    assert tables(out) == tables(origin)
    assert names(out) == names(origin)
    assert pq.read_metadata(out / "a.parquet").row_group(0).column(0).compression == "ZSTD"
    assert summary["result_size"] == sum((out / name).stat().st_size for name in names(out))
    assert summary["source_size"] == sum((origin / name).stat().st_size for name in names(origin))
    assert (summary["result_files"], summary["result_doc_count"]) == (3, 4)


def test_names_start_from_the_folder_that_all_inputs_share(origin, out):
    paths = [str(put(origin, name, [1])) for name in ("x/a.parquet", "y/a.parquet")]
    mirror(paths[0], out / "one")
    mirror(paths[0], out / "two", source={"paths": paths[1:]})
    mirror(origin / "*" / "*.parquet", out / "glob")
    both = ["x/a.parquet", "y/a.parquet"]
    assert [names(out / n) for n in ("one", "two", "glob")] == [["a.parquet"], both, both]


@pytest.mark.parametrize("keep_empty", [False, True])
def test_an_input_that_gives_no_rows(origin, out, keep_empty):
    for name, rows in {"a": [1], "b": [10], "c": []}.items():
        put(origin, f"{name}.parquet", rows)
    step = {"type": "filter", "where": "n > 9"}
    summary = mirror(origin, out, step, sink={"keep_empty": keep_empty})
    assert ids(out) == {"b.parquet": [10]} | {f"{n}.parquet": [] for n in "ac" if keep_empty}
    assert summary["empty_tables"] == 2


def test_other_formats(origin, out):
    write_lines(origin / "a.jsonl", [{"n": 1}, {"n": 2}])
    mirror(origin, out / "json", NOOP, sink={"format": "json", "compression": "gzip"})
    mirror(origin, out / "csv", NOOP, sink={"format": "csv"})
    assert gzip.decompress((out / "json/a.jsonl.gz").read_bytes()) == b'{"n":1}\n{"n":2}\n'
    assert (out / "csv/a.csv").read_text() == '"n"\n1\n2\n'


def test_rows_of_bytes_become_files(origin, out, tmp_path):
    for name, suffixes in {"a": [".txt"], "b": [".png", ""], "c": ["/../x"]}.items():
        rows = {"bytes": [name.encode()] * len(suffixes), "extension": suffixes}
        pq.write_table(pa.table(rows), origin / f"{name}.parquet")
    message, _ = failing(origin, out, tmp_path / "summary", sink={"format": "binary"})
    assert "c.parquet" in message
    written = {name: (out / name).read_bytes() for name in names(out)}
    assert written == {"a.txt": b"a", "b_0.png": b"b", "b_1": b"b"}


def test_names_never_collide(origin, out):
    put(origin, "a.parquet", [1, 2, 3, 4])
    put(origin, "a_0.parquet", [5, 6])
    write_lines(origin / "b.jsonl", [{"n": 7}, {"n": 8}])
    put(origin, "b.parquet", [9, 10])
    summary = mirror(origin, out, resize(2), source={"file_extensions": ["parquet", "jsonl"]})
    assert ids(out) == {
        "a.parquet_0.parquet": [1, 2],
        "a_1.parquet": [3, 4],
        "a_0.parquet": [5, 6],
        "b.jsonl.parquet": [7, 8],
        "b.parquet": [9, 10],
    }
    assert summary["renamed_files"] == 2


def test_outputs_and_reports_are_not_input(origin, tmp_path):
    put(origin, "a.parquet", [1])
    (origin / "metadata.json").write_text(json.dumps({"pipeline": "p", "job details": {}}))
    (origin / "snapshot").mkdir()
    (origin / "snapshot" / "hash_collector_0").write_bytes(b"\x80")
    assert hr.read_json([str(write_lines(tmp_path / "metadata.json", [{"n": 1}]))]).count() == 1
    (tmp_path / "link").symlink_to(origin)
    for _ in range(2):
        mirror(origin, tmp_path / "link" / "out")
    assert names(origin / "out") == ["a.parquet"]


def test_the_input_is_never_written(origin, tmp_path):
    file = put(origin, "a.parquet", [1])
    (tmp_path / "link").symlink_to(origin)
    for source, target in [(origin, origin), (file, origin), (origin / "*", tmp_path / "link")]:
        with pytest.raises(ValueError, match="would replace the input"):
            mirror(source, target)
    put(origin, "in/a.parquet", [2])
    with pytest.raises(ValueError, match="would land in the input"):
        mirror(origin, tmp_path)
    assert ids(origin) == {"a.parquet": [1], "in/a.parquet": [2]}


def test_choosing_files(origin, out):
    every = ["a.parquet", "x/en/b.parquet", "x/en/more/c.parquet", "x/fr/d.parquet"]
    for name in every:
        put(origin, name, [1])

    def chosen(**options):
        target = out / str(len(names(out)))
        mirror(origin, target, source=options)
        return names(target)

    assert chosen(max_files=2) == every[:2]
    assert chosen(data_sets=["en"]) == every[1:3]
    assert chosen(data_sets=["x/fr/", "more"], max_files=1) == every[2:3]
    assert chosen(sample_files=9) == every
    samples = {tuple(chosen(sample_files=2)) for _ in range(20)}
    assert len(samples) > 1
    assert {len(sample) for sample in samples} == {2}
    with pytest.raises(ValueError, match="either max_files or sample_files"):
        chosen(max_files=1, sample_files=1)
    with pytest.raises(FileNotFoundError, match="data_sets"):
        chosen(data_sets=["in"])


@pytest.mark.parametrize("stage", ["read", "transform", "write"])
def test_a_failed_file_is_named_and_the_others_are_done(origin, out, tmp_path, stage):
    for name in "abc":
        put(origin, f"{name}.parquet", [1])
    if stage == "read":
        (origin / "b.parquet").write_bytes(b"PAR1" * 100_000)
    elif stage == "transform":
        pq.write_table(pa.table({"other": [1]}), origin / "b.parquet")
    else:
        (out / "b.parquet").mkdir(parents=True)
    steps = [NOOP, {"type": "filter", "where": "n > 0"}]
    message, summary = failing(origin, out, tmp_path / "summary", *steps, splits=8)
    assert "1 of 3 files failed, and the others are done; b.parquet: " in message
    assert [(f["file"], f["in"]) for f in summary["failed_files"]] == [("b.parquet", stage)]
    assert ids(out) == {"a.parquet": [1], "c.parquet": [1]}


def corpus(rows, size=200):
    rng = random.Random(0)
    return pa.table(
        {
            "n": range(rows),
            "text": [rng.randbytes(size // 2).hex() if n % 7 else None for n in range(rows)],
            "tags": [[{"k": str(n % 3)}] * (n % 3) for n in range(rows)],
        }
    )


@pytest.mark.parametrize("group_rows", [500, 5000])
def test_a_large_file_is_shared_by_the_threads_and_stays_one(origin, out, group_rows):
    table = corpus(5000)
    pq.write_table(table, origin / "big.parquet", row_group_size=group_rows)
    for name in "xyz":
        put(origin, f"{name}.parquet", [1])
    summary = mirror(origin, out, NOOP, threads=4, splits=4)
    assert summary["splits"] == 4 + 3
    assert tables(out) == tables(origin)
    assert names(out) == names(origin)
    # The row groups are those that the tasks wrote, with their statistics.
    footer = pq.read_metadata(out / "big.parquet")
    bounds = [footer.row_group(i).column(0).statistics for i in range(footer.num_row_groups)]
    assert len(bounds) == 4
    assert [b.min for b in bounds] == [0] + [b.max + 1 for b in bounds[:-1]]
    assert hr.read_parquet(out / "big.parquet", filter="n = 4999").to_arrow() == table[4999:]


def test_joined_pieces_keep_every_type(origin, out):
    count = 600
    columns = {
        "nothing": pa.nulls(count),
        "no_text": pa.nulls(count, pa.string()),
        "flag": [n % 3 == 0 for n in range(count)],
        "unsigned": pa.array([2**64 - 1 - n for n in range(count)], pa.uint64()),
        "real": [-n / 3 for n in range(count)],
        "money": pa.array(range(-300, 300), pa.int16()).cast(pa.decimal128(9, 2)),
        "time": pa.array(range(count), pa.timestamp("ms", "Europe/Paris")),
        "kind": pa.array([f"é{n // 100}" for n in range(count)]).dictionary_encode(),
        "map": pa.array([{"k": n} for n in range(count)], pa.map_(pa.string(), pa.int64())),
    }
    table = pa.table(columns, metadata={"made": "here"})
    pq.write_table(table, origin / "a.parquet", row_group_size=200)
    mirror(origin, out, splits=3)
    joined, first = (pq.ParquetFile(folder / "a.parquet") for folder in (out, origin))
    assert joined.schema_arrow.equals(first.schema_arrow, check_metadata=True)
    assert joined.read().to_pylist() == table.to_pylist()
    for group in range(3):
        ours, theirs = (file.metadata.row_group(group) for file in (joined, first))
        for column in range(ours.num_columns):
            assert (
                ours.column(column).to_dict()["statistics"]
                == theirs.column(column).to_dict()["statistics"]
            )


def test_lines_are_cut_and_joined_too(origin, out):
    rows = [{"n": n} for n in range(3000)] + [{"n": 0.5, "late": "x"}]
    write_lines(origin / "a.jsonl", rows)
    assert mirror(origin, out, NOOP, splits=3)["splits"] == 3
    assert tables(out)["a.parquet"].to_pylist() == [{"late": None} | row for row in rows]


@pytest.mark.parametrize("steps", [[], [{"type": "filter", "where": "n IS NOT NULL"}]])
def test_each_file_of_documents_has_its_own_schema(origin, out, tmp_path, steps):
    files = {"a": [{"n": 1}], "b": [{"n": "x", "more": True}], "c": [{"n": 1}, {"n": 2.5}], "d": []}
    for name, rows in files.items():
        write_lines(origin / f"{name}.jsonl", rows)
    (origin / "e.jsonl").write_text('{"n": 1}\n{"n"\n')
    message, _ = failing(origin, out, tmp_path / "summary", *steps, splits=9)
    assert "1 of 5 files failed" in message
    assert "e.jsonl line 2" in message
    assert tables(out) == {f"{n}.parquet": pa.Table.from_pylist(r) for n, r in files.items() if r}


@pytest.mark.parametrize("step", [NOOP, resize(10**9)])
def test_a_file_of_20_row_groups_in_a_budget_of_3(origin, out, step):
    table = corpus(4000, size=1000)
    pq.write_table(table, origin / "a.parquet", row_group_size=200)
    mirror(origin, out, step, memory=table.nbytes * 3 // 20)
    assert tables(out) == tables(origin)


def test_large_binary_values_in_lists_are_copied(origin, out):
    pq.write_table(pa.table({"images": [[b"x" * 3_000_000, b""], None, []]}), origin / "a.parquet")
    mirror(origin, out, NOOP)
    assert tables(out) == tables(origin)


def test_resize_names_tables_as_data_prep_kit_does(origin, out):
    sizes = {"a/p": 1, "a/q": 1, "b/p": 4, "c/p": 7, "c/q": 1, "c/r": 1}
    for name, size in sizes.items():
        put(origin, f"{name}.parquet", range(size))
    put(origin, "d/p.parquet", range(7))
    mirror(origin, out, resize(3))
    assert {name.removesuffix(".parquet"): rows for name, rows in ids(out).items()} == {
        "a/q": [0, 0],
        "b/p": [0, 1, 2],
        "b/p_0": [3],
        "c/p_0": [0, 1, 2],
        "c/p_1": [3, 4, 5],
        "c/r": [6, 0, 0],
        "d/p_0": [0, 1, 2],
        "d/p_1": [3, 4, 5],
        "d/p_2": [6],
    }


def test_resize_joins_files_of_different_types(origin, out):
    pq.write_table(pa.table({"n": [1], "x": ["a"]}), origin / "a.parquet")
    pq.write_table(pa.table({"n": [2.5]}), origin / "b.parquet")
    pq.write_table(pa.table({"n": pa.array([3], pa.int32()), "y": [True]}), origin / "c.parquet")
    mirror(origin, out, resize(9))
    wanted = {"n": [1, 2.5, 3], "x": ["a", None, None], "y": [None, None, True]}
    assert tables(out) == {"c.parquet": pa.table(wanted)}


def test_resize_keeps_rows_that_are_over_the_limit(origin, out):
    table = pa.table({"text": ["x" * 5000] * 3})
    pq.write_table(table, origin / "a.parquet")
    mirror(origin, out, {"type": "resize", "max_mbytes_per_table": 0.001})
    assert list(tables(out).values()) == [table[:1]] * 3


@pytest.mark.parametrize("options", [{}, {"max_rows_per_table": 1, "max_mbytes_per_table": 1}])
def test_resize_needs_one_limit(origin, out, options):
    with pytest.raises(ValueError, match="either max_rows_per_table or max_mbytes_per_table"):
        mirror(origin, out, {"type": "resize"} | options)


@pytest.mark.parametrize("case", ["rows-125", "rows-300", "mbytes-0.02", "mbytes-0.05", "mbytes-1"])
def test_resize_gives_data_prep_kits_files(shared_data, out, case):
    folder = shared_data / "data-prep-kit" / "resize"
    unit, limit = case.split("-")
    mirror(folder / "input", out, {"type": "resize", f"max_{unit}_per_table": limit})
    ours, theirs = tables(out), tables(folder / f"expected-{case}")
    assert {n: len(t) for n, t in ours.items()} == {n: len(t) for n, t in theirs.items()}
    assert ours == theirs


def test_a_plain_folder_gets_a_file_for_each_table(origin, out):
    put(origin, "a.parquet", range(7))
    mirror(origin, out, resize(3), sink={"type": "files"})
    assert [len(table) for table in tables(out).values()] == [3, 3, 1]
