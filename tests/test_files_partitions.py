"""Hive partitions, the columns of a file's path, and the sizes of written files."""

import json
import resource
import subprocess
from datetime import date
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.dataset as pads
import pyarrow.parquet as pq
import pytest

import headrace as hr

FORMATS = ["parquet", "json"]
TABLE = pa.table({"id": range(3000), "k": [str(i % 3) for i in range(3000)]})


def put(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table(columns)
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))


def read(format, *paths, **options):
    return getattr(hr, f"read_{format}")(*paths, **options)


def write(data, format, path, **options):
    return getattr(data, f"write_{format}")(path, **options)


def parts(folder):
    return sorted(folder.rglob("part-*"))


def rows_per_file(folder):
    return [pq.read_metadata(part).num_rows for part in parts(folder)]


@pytest.fixture(params=FORMATS)
def tree(request, tmp_path):
    for v, k in enumerate(["1", "10", "2", "__HIVE_DEFAULT_PARTITION__"]):
        put(tmp_path / f"t/k={k}/day=2024-01-0{v + 1}/f.{request.param}", v=[v])
    return lambda **options: read(request.param, tmp_path / "t", **options)


def test_partition_columns_are_like_any_other(tree):
    assert tree().take(1) == [{"v": 0, "k": "1", "day": "2024-01-01"}]
    assert tree().select_columns(["v"]).to_arrow().to_pydict() == {"v": [0, 1, 2, 3]}
    assert tree().select_columns(["k"]).to_arrow().to_pydict() == {"k": ["1", "10", "2", None]}
    assert tree().filter("k = '2' OR v = 0").count() == 2
    assert tree().filter("k IS NULL").select_columns(["v"]).take_all() == [{"v": 3}]
    assert tree().filter("k = 'none'").count() == 0
    assert tree(partitioning=None).schema().names == ["v"]


def test_a_partition_column_can_be_renamed(tree):
    renamed = tree().rename_columns({"k": "key"})
    assert list(renamed.take(1)[0]) == ["v", "key", "day"]
    assert list(next(iter(renamed.iter_batches()))) == ["v", "key", "day"]


@pytest.mark.parametrize(
    "typed",
    [
        {"partition_types": "k: int16, day: date32"},
        {"schema": "v: int64, k: int16, day: date32"},
        {
            "partitioning": SimpleNamespace(
                style="hive", field_types={"k": pa.int16(), "day": pa.date32()}
            )
        },
    ],
)
def test_types_for_partitions(tree, typed):
    table = tree(**typed).filter("k > 2 AND day > '2024-01-01'").to_arrow()
    assert table.to_pylist() == [{"v": 1, "k": 10, "day": date(2024, 1, 2)}]
    assert table["k"].type == pa.int16()


def test_a_partition_that_does_not_fit_its_type(tree):
    for typed in {"partition_types": "day: int32"}, {"schema": "v: int64, day: int32"}:
        with pytest.raises(hr.DataError, match=r'k=1/day.*"day" is int32.*"2024-01-01"'):
            tree(**typed).to_arrow()


@pytest.mark.parametrize("format", FORMATS)
def test_pruned_files_are_not_opened(tmp_path, format):
    put(tmp_path / f"k=2/f.{format}", v=[1, 2])
    for k in 1, 3:
        (tmp_path / f"k={k}").mkdir()
        (tmp_path / f"k={k}/f.{format}").write_text("damaged")
    for condition in "k = '2' AND v = 2", "NOT (k IN ('1', '3') OR v = 1)":
        assert read(format, tmp_path).filter(condition).take_all() == [{"v": 2, "k": "2"}]
    assert read(format, tmp_path, partition_types="k: int8").filter("k % 2 = 0").count() == 2
    with pytest.raises(hr.HeadraceError, match="k=1"):
        read(format, tmp_path).filter("k = '2' OR v = 2").count()


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_keeps_its_own_column(tmp_path, format):
    for k in 1, 2:
        put(tmp_path / f"t/k={k}/f.{format}", k=[k])
    data = read(format, tmp_path / "t")
    assert data.filter("k = 2").take_all() == [{"k": 2}]
    data.write_json(tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text().replace(" ", "") == '{"k":1}\n{"k":2}\n'


def test_whole_documents_get_their_partitions(cli, tmp_path):
    (tmp_path / "k=a%22b").mkdir()
    (tmp_path / "k=a%22b/f.jsonl").write_text('{ }\n{"v": {"k": 1} }\n')
    lines = cli("copy", tmp_path, "-").stdout.splitlines()
    assert list(map(json.loads, lines)) == [{"k": 'a"b'}, {"v": {"k": 1}, "k": 'a"b'}]


@pytest.mark.parametrize("format", FORMATS)
def test_paths_extensions_and_missing_paths(tmp_path, format):
    put(a := tmp_path / f"a.{format}", v=[1])
    (b := tmp_path / "b.DAT").write_bytes(a.read_bytes())
    assert read(format, f"file://{tmp_path}", include_paths=True).take_all() == [
        {"v": 1, "path": str(a)}
    ]
    for paths in tmp_path, tmp_path / "*":
        data = read(format, paths, include_paths="file", file_extensions=["dat"])
        assert data.take_all() == [{"v": 1, "file": str(b)}]
    missing = tmp_path / "missing"
    assert read(format, [missing, a, missing], ignore_missing_paths=True).count() == 1
    for paths, ignore in ([a, missing], False), ([missing], True):
        with pytest.raises(hr.HeadraceError, match="missing: there is no such"):
            read(format, paths, ignore_missing_paths=ignore).count()
    with pytest.raises(TypeError, match="include_path"):
        read(format, a, include_path=True)


@pytest.mark.parametrize("format", FORMATS)
def test_any_text_stays_text_in_a_folder_name(tmp_path, format):
    texts = ["../../up", "a/b", "..", "", " ", "a=b%41+", "ü\n\0", "*?[", None]
    table = pa.table({"id": range(10), "_k/": [*texts, "__HIVE_DEFAULT_PARTITION__"]})
    write(hr.from_arrow(table), format, out := tmp_path / "a/b/out", partition_cols=["_k/"])
    assert {part.parent.parent for part in parts(tmp_path)} == {out}
    assert read(format, out).to_arrow().sort_by("id").equals(table)


def test_pyarrow_and_we_read_each_others_partitions(tmp_path):
    table = pa.table(
        {
            "id": range(4),
            "s": ["a b/c", None, "é", "é"],
            "day": [date(2024, 1, 1 + i // 2) for i in range(4)],
            "ok": [True, False, None, True],
            "x": [1.5, -2.0, 1e300, 0.1],
        }
    )
    keys = table.schema.remove(0)
    hive = pads.partitioning(keys, flavor="hive")
    hr.from_arrow(table).write_parquet(tmp_path / "ours", partition_cols=keys.names)
    pads.write_dataset(table, tmp_path / "theirs", format="parquet", partitioning=hive)
    assert pq.read_schema(parts(tmp_path / "ours")[0]).names == ["id"]
    assert pads.dataset(tmp_path / "ours", partitioning=hive).to_table().sort_by("id") == table
    for name in "ours", "theirs":
        ours = hr.read_parquet(tmp_path / name, partition_types=keys).to_arrow()
        assert ours.sort_by("id").equals(table)


def test_many_partitions_with_little_memory_and_few_files(command, tmp_path):
    table = pa.table({"id": range(6000), "k": [i * 7 % 150 for i in range(6000)]})
    pq.write_table(table, tmp_path / "in.parquet")
    words = ["copy", "in.parquet", "out", "--partition-by", "k", "--memory", "256KB"]
    subprocess.run(
        [command, *words],
        cwd=tmp_path,
        check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40)),
    )
    assert rows_per_file(tmp_path / "out") == [40] * 150
    back = hr.read_parquet(tmp_path / "out", partition_types="k: int64").to_arrow()
    assert back.sort_by("k").equals(table.sort_by("k"))


def test_a_partition_column_that_comes_late_and_widens(cli, tmp_path):
    rows = [
        {"id": i} | ({"k": [1, 2.5, "x"][i // 100 - 1]} if i >= 100 else {}) for i in range(400)
    ]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    result = cli("copy", "in.jsonl", "out", "--partition-by", "k", "--memory", "32KB", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    back = hr.read_parquet(tmp_path / "out").to_arrow().sort_by("id")
    assert back["k"].to_pylist() == [k for k in (None, "1", "2.5", "x") for _ in range(100)]


@pytest.mark.parametrize("in_place", [False, True])
def test_modes_with_partitions(tmp_path, monkeypatch, in_place):
    (out := tmp_path / "out").mkdir()
    if in_place:
        monkeypatch.chdir(out)
    for chunk in TABLE[:0], TABLE[:1500], TABLE[1500:]:
        hr.from_arrow(chunk).write_parquet(out, partition_cols=["k"])
    assert hr.read_parquet(out).to_arrow().equals(TABLE.sort_by("k"))
    with pytest.raises(hr.HeadraceError, match="partitioned otherwise; set partition_by"):
        hr.from_arrow(TABLE).write_parquet(out)

    own_input = hr.read_parquet(out, override_num_blocks=5).filter("k <> '1'")
    own_input.write_parquet(out, partition_cols="k", mode="overwrite")
    assert sorted(path.name for path in out.iterdir()) == ["_SUCCESS", "k=0", "k=2"]
    expected = TABLE.filter(pads.field("k") != "1").sort_by("k")
    assert hr.read_parquet(out).to_arrow().equals(expected)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("out", {"partition_cols": ["key"]}, 'no column "key" to partition by'),
        ("out", {"partition_cols": ["tags"]}, '"tags" holds bytes or nested'),
        ("out", {"partition_cols": ["long"]}, "longer than 255 bytes"),
        ("out", {"partition_cols": ["k", "k"]}, "once"),
        ("out.parquet", {"partition_cols": ["k"]}, "need a folder"),
        ("out.parquet", {"max_rows_per_file": 5}, "need a folder"),
        ("out", {"max_rows_per_file": 0}, "1 or more"),
        ("out", {"min_rows_per_file": 6, "max_rows_per_file": 5}, "not be above"),
    ],
)
def test_layouts_that_cannot_be(tmp_path, target, options, message):
    data = hr.from_arrow(pa.table({"k": [1], "tags": [["a"]], "long": ["x" * 300]}))
    with pytest.raises(hr.HeadraceError, match=message):
        data.write_parquet(tmp_path / target, **options)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def ten_tasks(tmp_path):
    pq.write_table(TABLE, tmp_path / "in.parquet", row_group_size=300)
    return hr.read_parquet(tmp_path / "in.parquet", override_num_blocks=10)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [300] * 10),
        ({"max_rows_per_file": 200}, [200, 100] * 10),
        ({"min_rows_per_file": 700}, [900, 900, 1200]),
        ({"min_rows_per_file": 700, "max_rows_per_file": 700}, [700] * 4 + [200]),
        ({"min_rows_per_file": 5000, "partition_cols": ["k"]}, [1000] * 3),
    ],
)
def test_rows_per_file(tmp_path, ten_tasks, options, expected):
    ten_tasks.write_parquet(tmp_path / "out", **options)
    assert rows_per_file(tmp_path / "out") == expected
    back = hr.read_parquet(tmp_path / "out").to_arrow()
    assert back.equals(TABLE.sort_by("k") if "partition_cols" in options else TABLE)


@pytest.mark.parametrize("format", [*FORMATS, "csv"])
def test_bytes_per_file(tmp_path, format):
    table = pa.table({"text": [f"{i * 2654435761 % 2**32:x}" * 3 for i in range(150_000)]})
    write(hr.from_arrow(table), format, tmp_path / "out", max_bytes_per_file="500KB")
    sizes = [part.stat().st_size for part in parts(tmp_path)]
    assert max(sizes) <= 520_000 and sum(sizes) / len(sizes) > 250_000
    assert read(format, tmp_path / "out").to_arrow().equals(table)


def test_repartition_gives_exactly_that_many_files(tmp_path, ten_tasks):
    ten_tasks.repartition(3).write_parquet(tmp_path / "out")
    assert rows_per_file(tmp_path / "out") == [1000] * 3


def test_overwriting_tasks_leave_each_others_files_and_none_that_are_old(tmp_path, ten_tasks):
    put(tmp_path / "out/old.parquet", id=[-1])
    ten_tasks.write_parquet(tmp_path / "out", mode="overwrite")
    assert pq.read_table(tmp_path / "out").equals(TABLE)


@pytest.mark.parametrize(
    ("new", "refused"),
    [
        ({"a": [1.5], "s": [{"y": "new"}], "extra": [1]}, None),
        ({"a": [None]}, None),
        ({"a": ["x"]}, '"a" is int64 there and string'),
        ({"s": [{"x": ["x"]}]}, r'"s.x\[\]" is int64 there and string'),
    ],
)
def test_an_append_checks_every_schema_that_is_there(tmp_path, new, refused):
    put(tmp_path / "a.parquet", other=[1])
    hr.from_arrow(pa.table({"a": [1], "s": [{"x": [1]}]})).write_parquet(tmp_path)
    before = sorted(tmp_path.iterdir())
    if refused:
        with pytest.raises(hr.DataError, match=refused + ".*or use mode overwrite"):
            hr.from_arrow(pa.table(new)).write_parquet(tmp_path)
        assert sorted(tmp_path.iterdir()) == before
    else:
        hr.from_arrow(pa.table(new)).write_parquet(tmp_path)
        assert hr.read_parquet(tmp_path).count() == 3


def test_small_binary_files_share_batches_and_keep_their_own_columns(tmp_path):
    names = ["a/1", "a/2", "k=1/3", "k=1/4", "k=2/5", "z"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    table = hr.read_binary_files(tmp_path, include_paths=True).to_arrow()
    assert table.to_pydict() == {
        "bytes": [name.encode() for name in names],
        "path": [str(tmp_path / name) for name in names],
        "k": [None, None, "1", "1", "2", None],
    }
    assert len(table.to_batches()) < len(names)
