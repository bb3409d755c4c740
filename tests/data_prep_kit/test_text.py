"""doc_quality, gopher_repetition_annotator and profiler against the real Data Prep Kit."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import text_corpus
from data_prep_kit import peer

GOPHER = "gopher_repetition_annotator"
LANGUAGES = ("en", "de", "ja")
# NLTK downloads its sentence model, so it gets one made of the lists that docs/text.md gives.
PUNKT = {
    "abbrev_types.txt": "mr mrs ms dr prof jr sr st gen col lt maj sen rep inc corp co ltd bros vs "
    "ft ave jan feb aug sep sept oct nov dec a.m p.m u.s u.k u.n u.s.a ph.d",
    "sent_starters.txt": "the this these there it he i in but yet if when while since although "
    "though however even so some many most both",
    "collocations.tab": "",
    "ortho_context.tab": "",
}


def flags_of(folder):
    bad_words = {"docq_bad_word_filepath": folder / "bad.txt"}
    return {
        **{name: ("doc_quality", {"docq_text_lang": name, **bad_words}) for name in LANGUAGES},
        "gopher": (GOPHER, {"gra_contents_column_name": "contents", "gra_top_2_grams_cname": "id"}),
        "profiler": ("profiler", {}),
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds `in`, the same with null texts in `nulls`, and the peer's output for each case."""
    folder = tmp_path_factory.mktemp("text")
    texts = text_corpus.texts(1500)
    for name, column in {"in": texts, "nulls": [None, *texts, None]}.items():
        (folder / name).mkdir()
        table = pa.table({"id": range(len(column)), "contents": column})
        pq.write_table(table, folder / name / "a.parquet", row_group_size=400)
    (folder / "bad.txt").write_text("\n".join(text_corpus.BAD_WORDS))
    model = folder / "nltk/tokenizers/punkt_tab/english"
    model.mkdir(parents=True)
    for name, words in PUNKT.items():
        (model / name).write_text(words.replace(" ", "\n"))
    cases = [
        peer.case(transform, folder / "in", folder / name, **flags)
        for name, (transform, flags) in flags_of(folder).items()
    ]
    cases.append(peer.case("profiler", folder / "nulls", folder / "profiler-nulls"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NLTK_DATA", str(folder / "nltk"))
        peer.run(*cases)
    return folder


def run(cli, folder, name, source, target):
    transform, flags = flags_of(folder)[name]
    arguments = [f"--{flag}={value}" for flag, value in flags.items()]
    done = cli("run", transform, "--input", folder / source, "--output", target, *arguments)
    assert done.returncode == 0, done.stderr
    return target


def statistic(folder, name):
    return json.loads((folder / "metadata.json").read_text())["job_output_stats"][name]


@pytest.mark.parametrize("name", [*LANGUAGES, "gopher"])
def test_measures_are_the_same_to_the_bit(cli, folder, tmp_path, name):
    expected = pq.read_table(folder / name / "a.parquet")
    ours = pq.read_table(run(cli, folder, name, "in", tmp_path / "out") / "a.parquet")
    assert ours.schema == expected.schema
    for row, expected_row in zip(ours.to_pylist(), expected.to_pylist(), strict=True):
        assert row == expected_row
    counter = "total_docs" if name == "gopher" else "total_docs_count"
    assert statistic(tmp_path / "out", counter) == statistic(folder / name, counter)

    # The peer fails on a file with a null text.
    measures = expected.column_names[2:]
    ours = pq.read_table(run(cli, folder, name, "nulls", tmp_path / "nulls") / "a.parquet")
    nulls = [dict.fromkeys(measures)]
    assert (
        ours.select(measures).to_pylist() == nulls + expected.select(measures).to_pylist() + nulls
    )


def counts(folder):
    (path,) = folder.glob("*.csv")
    with path.open(newline="") as file:
        return {word: int(count) for word, count in csv.reader(file)}


def test_profiler(cli, folder, tmp_path):
    ours = run(cli, folder, "profiler", "nulls", tmp_path / "out")
    assert counts(ours) == counts(folder / "profiler")
    assert statistic(ours, "unique words") == statistic(folder / "profiler", "unique words")
    # The peer takes a null for the word "None".
    assert counts(folder / "profiler-nulls") == counts(ours) | {"none": 2}
