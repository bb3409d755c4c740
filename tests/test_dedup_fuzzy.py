"""fdedup."""

import random
import re
import string
import unicodedata

import pyarrow as pa
import pytest

import headrace as hr
from near_duplicates import planted, quality

TEXT = " ".join(f"{a}{b}" for a in "abcdefgh" for b in "stuvwxyz")
SEPARATORS = re.compile(rf"[{re.escape(string.punctuation)}\s\x00-\x1f\x7f-\x9f«»—…。]+")


def rows(values, **columns):
    return hr.from_arrow(pa.table({"contents": values, **columns}))


def marks(ds, **options):
    table = ds.transform("fdedup", operation_mode="annotate", **options).to_arrow()
    return table["duplicate"].to_pylist()


def test_the_three_modes(tmp_path):
    ds = rows([TEXT, "other", f"{TEXT} more", None], n=range(4))
    assert marks(ds) == ["d", "", "", ""]
    for mode, kept in {"filter_duplicates": [1, 2, 3], "filter_non_duplicates": [0]}.items():
        chosen = ds.transform("fdedup", operation_mode=mode)
        assert chosen.to_arrow()["n"].to_pylist() == kept
        counters = chosen.write_json(tmp_path / mode).counters
        names = ["input_docs", "output_docs", "filtered_docs", "num_duplicate_documents"]
        assert [counters[name] for name in names] == [4, len(kept), 4 - len(kept), 1]
    with pytest.raises(hr.HeadraceError, match="rename it first"):
        marks(ds.transform("fdedup", operation_mode="annotate"))


def test_the_longest_stays_then_the_lowest_id_then_the_first():
    assert marks(rows(["é é é", "e e e."])) == ["d", ""]
    assert marks(rows([TEXT] * 3, int_id_column=[None, 9, -2])) == ["d", "d", ""]
    assert marks(rows([TEXT] * 3, key=[5, 4, 4]), document_id_column="key") == ["d", "", "d"]
    assert marks(rows([TEXT] * 3)) == ["", "d", "d"]


def words_of(text):
    spaced = SEPARATORS.sub(" ", re.sub(r"\d+(\.\d+)?", "0", text.lower()))
    parts = unicodedata.normalize("NFD", spaced).replace("ς", "σ")
    return "".join(c for c in parts if unicodedata.category(c) != "Mn").split()


def test_texts_are_the_same_exactly_when_their_words_are():
    rng = random.Random(0)
    pieces = [*"aZ .,\n\t\x00@[`{17٣１ÉéİΣσß한中«—…\u0301\u00a0\x85", "long" * 5, "x" * 61, "2.5"]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(30))) for _ in range(1500)]
    texts += [" ".join(words_of(text)) for text in texts]
    marked = marks(rows(texts), word_shingle_size=1000)
    kept = [tuple(words_of(text)) for text, mark in zip(texts, marked, strict=True) if not mark]
    assert sorted(kept) == sorted({tuple(words_of(text)) for text in texts})


def test_character_shingles_need_no_spaces():
    text = "".join(map(chr, range(0x4E00, 0x4F00)))
    ds = rows([text, text[:100] + text[101:], text[::-1]])
    assert marks(ds) == ["", "", ""]
    assert marks(ds, shingle_option="char") == ["", "d", ""]


def test_the_threshold_decides():
    ds = rows([TEXT, TEXT[: len(TEXT) // 2]])
    loose = {"num_permutations": 200, "num_bands": 100, "num_minhashes_per_band": 2}
    assert marks(ds, jaccard_similarity_threshold=0.6, **loose) == ["", ""]
    assert marks(ds, jaccard_similarity_threshold=0.35, **loose) == ["", "d"]


@pytest.mark.unsanitized
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_recall_and_precision_against_exact_similarity(seed):
    """Data Prep Kit has about 0.91 of each on these."""
    table = planted(3000, 1500, seed, (50, 250))
    kept = hr.from_arrow(table).transform("fdedup", seed=seed).to_arrow()["int_id_column"]
    assert min(quality(table, kept.to_pylist())) >= 0.92


def test_a_huge_bucket_of_copies_keeps_its_longest():
    values = [""] * 9000 + [TEXT] * 9000
    values[5000], values[17_000] = "...", f"{TEXT}."
    ds = rows(values).transform("fdedup", num_bands=2).with_options(memory="1MB")
    assert ds.to_arrow()["contents"].to_pylist() == ["...", f"{TEXT}."]


def test_a_crowded_bucket_is_reported_and_the_same_under_any_budget(tmp_path):
    rng = random.Random(0)
    values = ["shared " + "".join(rng.choices("abcdefghij", k=4)) for _ in range(10_000)]
    options = {"word_shingle_size": 1, "num_bands": 1, "num_minhashes_per_band": 1}
    ds = rows(values).transform("fdedup", **options)
    assert ds.write_json(tmp_path / "out").counters["crowded_buckets"] == 1
    table = ds.to_arrow()
    assert table.equals(ds.with_options(memory="200KB", threads=3).to_arrow())
    assert set(table["contents"].to_pylist()) == set(values)
