"""doc_quality, gopher_repetition_annotator and profiler. tests/data_prep_kit has the comparison."""

import csv
import random
import re
import string
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
import text_corpus

GOPHER = "gopher_repetition_annotator"
COLUMN_OPTIONS = {
    "doc_quality": "doc_content_column",
    GOPHER: "contents_column_name",
    "profiler": "doc_column",
}
each_transform = pytest.mark.parametrize("name", COLUMN_OPTIONS)


def transformed(name, texts, **options):
    options[COLUMN_OPTIONS[name]] = "t"
    return hr.from_arrow(pa.table({"t": texts})).transform(name, **options).to_arrow()


def word_counts(table):
    assert table.schema == pa.schema({"word": pa.string(), "count": pa.int64()})
    counts = dict(zip(*table.to_pydict().values(), strict=True))
    assert len(counts) == table.num_rows
    return counts


def test_doc_quality_gives_the_rows_that_data_prep_kit_expects(shared_data):
    folder = shared_data / "data-prep-kit/doc_quality"
    ours = hr.read_parquet(folder / "input").transform("doc_quality").to_arrow()
    assert ours.to_pylist() == pq.read_table(folder / "expected/test1.parquet").to_pylist()


def test_profiler_gives_the_counts_that_data_prep_kit_expects(shared_data):
    folder = shared_data / "data-prep-kit/profiler"
    with next(folder.glob("expected/*.csv")).open(newline="") as file:
        expected = {word: int(count) for word, count in csv.reader(file)}
    ours = hr.read_parquet(folder / "input").transform("profiler").to_arrow()
    assert word_counts(ours) == expected


def test_quality_of_a_short_an_empty_and_a_null_text():
    texts = ["- Lorem ipsum... {é}\nto be #1", "", None]
    short, empty, null = transformed("doc_quality", texts).drop_columns("t").to_pylist()
    assert short == {
        "docq_total_words": 7,
        "docq_mean_word_len": 23 / 7,
        "docq_symbol_to_word_ratio": 2 / 7,
        "docq_sentence_count": 2,
        "docq_lorem_ipsum_ratio": 1 / len("lorem ipsum e\u0301 to be 1"),
        "docq_curly_bracket_ratio": 2 / 29,
        "docq_contain_bad_word": False,
        "docq_bullet_point_ratio": 1 / 2,
        "docq_ellipsis_line_ratio": 0,
        "docq_alphabet_word_ratio": 5 / 7,
        "docq_contain_common_en_words": True,
    }
    assert set(empty.values()) == {0}
    assert set(null.values()) == {None}


def test_repetition_of_short_blank_and_null_texts():
    texts = ["a b c d e\n\na b c d e", "a b", "", " \n", None]
    rows = [list(row.values())[1:] for row in transformed(GOPHER, texts).to_pylist()]
    assert rows[0] == [1 / 2, 1 / 2, 9 / 20, 9 / 20, 6 / 20, 10 / 20, 14 / 20, 5 / 20] + [0] * 5
    assert rows[1] == [0] * 4 + [1] + [0] * 8
    assert rows[2] == rows[3] == [-1] * 4 + [0] * 9
    assert rows[4] == [None] * 13


def test_bad_words_match_as_a_regular_expression_does(tmp_path):
    rng, path = random.Random(0), tmp_path / "bad.txt"

    def some(longest):
        return "".join(rng.choices("aaAsSſkKéÉ_1#🖕-  \n", k=rng.randint(1, longest)))

    texts = [rng.choice(["", "x" * 60]) + some(12) for _ in range(1500)]
    for _ in range(10):
        path.write_text("\n".join(some(5) for _ in range(12)) + "\n\n")
        entries = filter(None, map(str.strip, path.read_text().split("\n")))
        pattern = re.compile(rf"\b(?:{'|'.join(map(re.escape, entries))})\b", re.IGNORECASE)
        found = transformed("doc_quality", texts, bad_word_filepath=str(path))
        expected = [bool(pattern.search(text)) for text in texts]
        assert found["docq_contain_bad_word"].to_pylist() == expected


@pytest.mark.parametrize(
    ("name", "message"), [("none", "No such file"), ("", "directory"), ("latin", "line 2.*UTF-8")]
)
def test_an_unreadable_word_list_is_named(tmp_path, name, message):
    (tmp_path / "latin").write_bytes(b"a\n\xe9\n")
    with pytest.raises(hr.HeadraceError, match=f"word list {tmp_path / name}.*{message}"):
        transformed("doc_quality", ["a"], bad_word_filepath=str(tmp_path / name))


@each_transform
def test_any_layout_of_strings_gives_the_same(name):
    texts = pa.array(["skipped", None, *text_corpus.texts(40)])
    expected = transformed(name, texts[1:])
    for column in (
        texts.cast(pa.large_string()),
        texts.cast(pa.string_view()),
        texts.dictionary_encode(),
    ):
        assert transformed(name, column[1:]).to_pylist() == expected.to_pylist()


@each_transform
def test_no_rows_and_only_nulls_keep_the_schema(name):
    fields = [field for field in transformed(name, ["a"]).schema if field.name != "t"]
    for texts in (pa.array([], pa.string()), pa.nulls(2)):
        table = transformed(name, texts)
        assert [field for field in table.schema if field.name != "t"] == fields
        assert table.num_rows == (0 if name == "profiler" else len(texts))


@each_transform
def test_a_wrong_column_is_named_with_its_option(name):
    option = COLUMN_OPTIONS[name]
    with pytest.raises(hr.HeadraceError, match=f'column "t" holds int64, not text.*{option}'):
        transformed(name, [1])
    with pytest.raises(hr.HeadraceError, match=f'no column "(contents|text)".*{option}'):
        hr.from_arrow(pa.table({"t": ["a"]})).transform(name).to_arrow()


def test_a_second_run_replaces_the_columns_of_the_first():
    once = hr.from_arrow(pa.table({"contents": ["a b."]})).transform("doc_quality")
    assert once.transform("doc_quality").to_arrow() == once.to_arrow()


def test_two_measures_cannot_share_a_name():
    with pytest.raises(hr.HeadraceError, match="top_2_grams_cname and top_3_grams_cname are both"):
        transformed(GOPHER, ["a"], top_2_grams_cname="top_3_grams")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Has more distinct words than a small budget holds, many of them in one text."""
    numbers = [f"{i:x}" * (i % 3 + 1) for i in range(50_000)]
    texts = [*text_corpus.texts(600), " ".join(numbers), None, " ".join(numbers[::3])]
    path = tmp_path_factory.mktemp("text") / "corpus.parquet"
    pq.write_table(pa.table({"contents": texts}), path, row_group_size=50)
    return path, texts


@each_transform
def test_threads_and_budget_do_not_matter(corpus, name):
    path, texts = corpus
    one, several = (
        hr.read_parquet(path)
        .with_options(**job)
        .transform(name, **{COLUMN_OPTIONS[name]: "contents"})
        .to_arrow()
        for job in ({"threads": 1}, {"threads": 4, "memory": "1MB", "splits": 7})
    )
    assert one == several
    if name == "profiler":
        simple = " ".join(filter(None, texts)).lower()
        words = simple.translate(str.maketrans("", "", string.punctuation)).split()
        assert word_counts(one) == Counter(words)
