"""doc_id and ededup, and what all steps of two passes share."""

import hashlib
import json
import random
import string
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from interrupt import kill_after
from near_duplicates import planted

NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def texts(*values, **columns):
    return hr.from_arrow(pa.table({"contents": pa.array(values, pa.string()), **columns}))


def column(ds, name="contents"):
    return ds.to_arrow()[name].to_pylist()


def firsts(values):
    seen, kept = set(), []
    for value in values:
        key = value and value.replace(" ", "").replace("\n", "").lower().translate(NO_PUNCTUATION)
        if value is None or key not in seen:
            kept.append(value)
        seen.add(key)
    return kept


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Six files, with exact and near duplicates across them."""
    folder, rng = tmp_path_factory.mktemp("corpus"), random.Random(0)
    values = planted(900, 300, 0, (30, 60))["contents"].to_pylist()
    values += [value.upper() for value in values[:290]] + [None, ""] * 5
    rng.shuffle(values)
    table = pa.table({"row": range(len(values)), "contents": values})
    for number in range(6):
        pq.write_table(table.slice(number * 200, 200), folder / f"{number}.parquet", 50)
    return folder, values


def chain(ds):
    return ds.transform("ededup").transform("doc_id", int_column="n").transform("fdedup")


@pytest.fixture(scope="module")
def chained(corpus):
    return chain(hr.read_parquet(corpus[0])).to_arrow()


def test_doc_id_hashes_and_numbers(corpus):
    folder, values = corpus
    ds = hr.read_parquet(folder).transform("doc_id", hash_column="h", int_column="n", start_id=5)
    table = ds.to_arrow()
    hashes = [None if v is None else hashlib.sha256(v.encode()).hexdigest() for v in values]
    assert table["h"].to_pylist() == hashes
    assert table["n"].to_pylist() == list(range(5, 5 + len(values)))


def test_doc_id_keeps_the_first_earlier_hash():
    once = texts("a", h=["mine"], n=["x"]).transform("doc_id", hash_column="h", int_column="n")
    twice = once.transform("doc_id", hash_column="h")
    assert once.to_arrow().column_names == ["contents", "h.original", "h", "n"]
    assert twice.to_arrow().column_names == ["contents", "h.original", "n", "h"]
    assert column(twice, "h.original") == ["mine"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("doc_id", {}, "hash_column, int_column or both"),
        ("doc_id", {"hash_column": "a", "int_column": "a"}, "different names"),
        ("doc_id", {"int_column": "n", "start_id": 2**63 - 1}, "lower start_id"),
        ("doc_id", {"hash_column": "h", "doc_column": "body"}, 'no column "body"'),
        ("ededup", {"doc_column": "body"}, 'no column "body"'),
        ("ededup", {"doc_column": "id"}, "int64, not text"),
        ("ededup", {"use_snapshot": True}, "needs snapshot_directory"),
        ("fdedup", {"contents_column": "body"}, 'no column "body"'),
        ("fdedup", {"num_bands": 15}, "raise num_permutations"),
        ("fdedup", {"word_shingle_size": 0}, "1 or more"),
        ("fdedup", {"jaccard_similarity_threshold": 75}, "from 0 to 1"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, name, options, message):
    with pytest.raises(hr.HeadraceError, match=message):
        texts("a", "b", id=[1, 2]).transform(name, **options).write_parquet(tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_the_first_wins_across_files(corpus):
    folder, values = corpus
    assert column(hr.read_parquet(folder).transform("ededup")) == firsts(values)


def test_case_spaces_and_punctuation_go_as_in_python():
    cased = [c for c in map(chr, range(sys.maxunicode)) if c.lower() != c]
    values = [form for c in cased for form in (c, c.lower(), f"é {c}.", f"é{c.lower()}")]
    values += [*map(chr, range(256)), "ΑΣ Α", "ασα", "ΑΣ,Α", "αςα", "", "a\tb", "a\nb", "ab"]
    assert column(texts(*values).transform("ededup")) == firsts(values)


@pytest.mark.parametrize("kind", [pa.large_string(), pa.string_view(), "dictionary"])
@pytest.mark.parametrize("name", ["ededup", "fdedup"])
def test_any_layout_keeps_its_schema_and_its_nulls(tmp_path, name, kind):
    values = pa.array(["a", None, "a", None, "b"])
    table = pa.table({"contents": values.dictionary_encode() if kind == "dictionary" else values})
    table = table if kind == "dictionary" else table.cast(pa.schema({"contents": kind}))
    ds = hr.from_arrow(table).transform(name)
    assert column(ds) == ["a", None, None, "b"]
    assert ds.to_arrow().schema == table.schema
    assert ds.write_json(tmp_path / "out").counters["null_documents"] == 2


@pytest.mark.parametrize("name", ["ededup", "fdedup"])
@pytest.mark.parametrize("values", [[], [None, None]])
def test_nothing_to_compare(name, values):
    assert column(texts(*values).transform(name)) == values


def test_a_first_pass_need_not_read_required_columns_or_metadata(tmp_path):
    schema = pa.schema([pa.field("row", pa.int64(), False), ("contents", pa.string())], {"a": "b"})
    pq.write_table(pa.table([[1, 2], ["a", "a"]], schema=schema), tmp_path / "1.parquet")
    pq.write_table(pa.table([[3]], schema=schema.remove(1)), tmp_path / "2.parquet")
    ds = hr.read_parquet(tmp_path)
    assert column(ds.transform("ededup"), "row") == [1, 3]
    assert column(ds.transform("doc_id", int_column="n"), "n") == [0, 1, 2]


def test_rows_that_share_an_id_are_still_told_apart():
    assert texts(*"abcdef", document_id=[1, 1, 1, 2, 2, 2]).transform("ededup").count() == 6


def test_removed_ids_go_to_a_file(tmp_path):
    ds = texts("a", "b", "A", "a.", document_id=["w", "x", 'y"', None])
    path = tmp_path / "report" / "removed.jsonl"
    counters = ds.transform("ededup", removed_ids=path).write_json(tmp_path / "out").counters
    assert [json.loads(line) for line in path.read_text().splitlines()] == [
        {"id": 'y"', "duplicate_of": "w"},
        {"id": None, "duplicate_of": "w"},
    ]
    assert list(path.parent.iterdir()) == [path]
    names = ["source_documents", "result_documents", "removed_documents", "number of hashes"]
    assert [counters[name] for name in names] == [4, 2, 2, 2]
    with pytest.raises(hr.HeadraceError, match="set doc_id_column"):
        texts("a").transform("ededup", removed_ids=path).to_arrow()


@pytest.mark.parametrize(
    "options", [{"threads": 1}, {"threads": 7, "splits": 13}, {"threads": 3, "memory": "100KB"}]
)
def test_threads_splits_and_the_budget_change_nothing(corpus, chained, tmp_path, options):
    ds = chain(hr.read_parquet(corpus[0])).with_options(**options)
    counters = ds.write_parquet(tmp_path / "out.parquet").counters
    assert pq.read_table(tmp_path / "out.parquet").equals(chained)
    assert ("bytes_spilled" in counters) == ("memory" in options)


def test_a_chain_is_its_steps_one_by_one(corpus, chained):
    table = pq.read_table(corpus[0])
    for name, options in [("ededup", {}), ("doc_id", {"int_column": "n"}), ("fdedup", {})]:
        rows, table = len(table), hr.from_arrow(table).transform(name, **options).to_arrow()
        assert (len(table) < rows) == (name != "doc_id")
    assert table.equals(chained)


def test_every_way_to_take_the_rows(corpus, chained):
    ds, rows = chain(hr.read_parquet(corpus[0])), chained.to_pylist()
    assert ds.count() == len(rows)
    assert ds.take(7) == rows[:7]
    assert ds.limit(300).to_arrow().to_pylist() == rows[:300]
    assert list(ds.iter_rows()) == rows
    assert pa.table(ds).equals(chained)
    assert column(ds.filter("row > 600").select_columns(["n"]), "n") == [
        row["n"] for row in rows if row["row"] > 600
    ]


def test_after_a_limit_a_filter_and_a_sort(corpus):
    ds, values = hr.read_parquet(corpus[0]), corpus[1]
    assert column(ds.limit(700).transform("ededup")) == firsts(values[:700])
    assert column(ds.filter("row >= 300").transform("ededup")) == firsts(values[300:])
    assert column(ds.sort("row", descending=True).transform("ededup")) == firsts(values[::-1])


def test_a_function_before_it_is_called_once(corpus, chained):
    seen = []

    def note(batch):
        seen.append(len(batch))
        return batch

    ds = hr.read_parquet(corpus[0]).map_batches(note, batch_format="pyarrow")
    assert chain(ds).to_arrow().equals(chained)
    assert sum(seen) == len(corpus[1])


def test_after_mongodb(corpus, chained, mongo, collection):
    collection.insert_many({"_id": row, "contents": text} for row, text in enumerate(corpus[1]))
    ds = hr.read_mongo(mongo.uri, "test", collection.name, override_num_blocks=3)
    assert column(chain(ds), "_id") == chained["row"].to_pylist()


@pytest.mark.parametrize(("name", "option"), [("ededup", "doc"), ("fdedup", "contents")])
def test_twice_on_two_columns(name, option):
    ds = texts(*"aabc", title=list("xyyy")).transform(name)
    assert column(ds.transform(name, **{f"{option}_column": "title"})) == ["a", "b"]


def test_a_plain_write_is_resumed(command, cli, corpus, chained, journals, tmp_path):
    target, snapshot = tmp_path / "out.parquet", tmp_path / "seen"
    job = ["run", "ededup,doc_id,fdedup", "--input", corpus[0], "--output", target, "--resume"]
    job += ["--doc_id_int_column", "n", "--ededup_snapshot_directory", snapshot, "--splits", 6]
    kill_after(command, job, journals, 2, rate=6000)
    assert not (snapshot / "_snapshot.json").exists()
    done = cli(*job, "--summary-json", tmp_path / "summary.json")
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "summary.json").read_text())["tasks_resumed"] >= 2
    assert pq.read_table(target).equals(chained)
    again = hr.read_parquet(corpus[0]).transform(
        "ededup", use_snapshot=True, snapshot_directory=snapshot
    )
    assert column(again) == [None] * 5


@pytest.mark.unsanitized
def test_ray_gives_the_same_rows_and_the_same_snapshot(corpus, chained, ray_cluster, tmp_path):
    values, ds = corpus[1], hr.read_parquet(corpus[0]).with_options(splits=3)
    ds.limit(400).materialize().transform("ededup", snapshot_directory=tmp_path).to_arrow()
    later = ds.transform("ededup", use_snapshot=True, snapshot_directory=tmp_path)
    with hr.runner("ray"):
        assert chain(ds).to_arrow().equals(chained)
        kept = column(later)
    assert list(filter(None, kept)) == list(
        filter(None, firsts(values)[len(firsts(values[:400])) :])
    )
    assert column(later) == [None] * 5


def test_data_prep_kits_own_samples(shared_data):
    folder = shared_data / "data-prep-kit"
    named = {"hash_column": "hash_column", "int_column": "int_id_column", "start_id": 5}
    for name, options in {"doc_id": named, "ededup": {}}.items():
        table = hr.read_parquet(folder / name / "input").transform(name, **options).to_arrow()
        expected = pq.read_table(folder / name / "expected")
        assert table.column_names == expected.column_names
        assert str(table.to_pylist()) == str(expected.to_pylist())  # NaN is not equal to itself
