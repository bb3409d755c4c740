"""Reading JSON files: their layouts, their cuts, and the places that errors name."""

import bz2
import gzip
import json
import os
import threading

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace as hr

ROWS = [{"id": i, "text": f'a "}}" ],\\ {"é" * (i % 7)}', "in": {"n": [i]}} for i in range(300)]


def lines(rows, end="\n"):
    return "".join(json.dumps(row, ensure_ascii=False) + end for row in rows)


LAYOUTS = {
    "lines": lines,
    "crlf": lambda rows: lines(rows, "\r\n"),
    "blank lines": lambda rows: "\n \n" + lines(rows, "\n\n"),
    "no last newline": lambda rows: lines(rows).rstrip(),
    "byte order mark": lambda rows: "\ufeff" + lines(rows),
    "array": json.dumps,
    "pretty array": lambda rows: "\ufeff\n" + json.dumps(rows, indent=2) + "\n\n",
    "pretty objects": lambda rows: "\n".join(json.dumps(row, indent=1) for row in rows),
}


def read(paths, **options):
    return hr.read_json(paths, **options).to_arrow().to_pylist()


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=15)
@given(count=st.sampled_from([0, 1, 2, 300]), splits=st.integers(1, 400))
def test_any_layout_in_any_number_of_splits(tmp_path_factory, layout, count, splits):
    path = write(tmp_path_factory.mktemp("in") / "a.json", LAYOUTS[layout](ROWS[:count]))
    assert read(path, override_num_blocks=splits) == ROWS[:count]


@pytest.mark.parametrize("layout", ["lines", "array", "pretty objects"])
def test_a_large_file_is_cut_for_the_threads(tmp_path, layout):
    rows = [{"id": i, "text": "x" * (3_000_000 if i == 7 else 5000)} for i in range(2500)]
    data = hr.read_json(write(tmp_path / "a.json", LAYOUTS[layout](rows)), concurrency=2)
    summary = data.write_json(tmp_path / "out")
    assert summary.splits > 1
    assert read(tmp_path / "out") == rows


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        (".jsonl.gz", gzip.compress),
        (".NDJSON.BZ2", bz2.compress),
        (".json.zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed(tmp_path, suffix, compress):
    path = tmp_path / f"a{suffix}"
    data = compress(lines(ROWS).encode())
    path.write_bytes(data + data)
    assert read(path, override_num_blocks=4) == ROWS + ROWS

    path.write_bytes(data[:-20])
    with pytest.raises(hr.HeadraceError, match=rf"a{suffix}.*cut short"):
        read(path)

    path.write_bytes(compress((lines(ROWS) + "{oops}\n").encode()))
    with pytest.raises(hr.HeadraceError, match=rf"a{suffix} line 301"):
        read(path)


@pytest.mark.parametrize("splits", [1, 7])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines(ROWS) + '{"id": 3, "te', "line 301"),
        (lines(ROWS[:200]) + '{"id": 3,\n' + lines(ROWS), "line 201"),
        ('{"id": 3,\n' + lines(ROWS), "line 1:"),
        ('["a"]\n["b"]\n', "line 1.* not an object"),
        ("[\n" + lines(ROWS, ",\n"), "line 30[12].*not closed"),
        ("[\n" + lines(ROWS, ",\n") + '{"id": ', "line 302"),
        ("[\n" + lines(ROWS, ",\n") + "{}}", "line 302"),
        (json.dumps(ROWS) + "\n\n{}", "line 3: text follows the array"),
        ('{\n "a": 1\n}\n]', "line 4"),
        ('{\n "a": 1\n}\n{\n "a":', "line [45]"),
    ],
    ids=range(10),
)
def test_bad_text_is_named_by_its_line(tmp_path, text, message, splits):
    with pytest.raises(hr.HeadraceError, match=f"a.json {message}"):
        read(write(tmp_path / "a.json", text), override_num_blocks=splits)


@pytest.mark.unsanitized
def test_a_document_past_the_limit(tmp_path):
    path = write(tmp_path / "a.jsonl", '{}\n{"a": "')
    os.truncate(path, 300 << 20)
    with pytest.raises(hr.HeadraceError, match=r"line 2: .*256 MB"):
        read(path, override_num_blocks=1)


@pytest.fixture
def tree(tmp_path):
    names = ["a/1.jsonl", "a/2.JSON", "a.jsonl", "b/c/3.ndjson", "b[1].jsonl"]
    for name in [*names, "_skip/4.jsonl", ".5.jsonl", "a/_6.jsonl", "notes.md"]:
        write(tmp_path / "in" / name, lines([{"name": name}]))
    return names


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("in", [0, 1, 2, 3, 4]),
        ("./in/", [0, 1, 2, 3, 4]),
        ("~/in/a", [0, 1]),
        ("in/*.jsonl", [2, 4]),
        ("i?/[ab]", [0, 1, 3]),
        ("in/**/*.jsonl", [0, 2, 4]),
        ("in/**/[a-c]*", [0, 1, 2, 3, 4]),
        ("in/b[1].jsonl", [4]),
        ("file://{}/in/b%5B1%5D.jsonl", [4]),
    ],
)
def test_folders_and_globs(tmp_path, monkeypatch, tree, paths, expected):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert read(paths.format(tmp_path)) == [{"name": tree[i]} for i in expected]


def test_a_list_of_paths_keeps_its_order(tmp_path, tree):
    assert read([tmp_path / "in/b", tmp_path / "in/a.jsonl"]) == [{"name": tree[i]} for i in (3, 2)]


@pytest.mark.parametrize(
    ("location", "status", "message"),
    [
        ("none.jsonl", 1, "none.jsonl: there is no such file"),
        ("in/*.parquet", 1, "no file matches"),
        ("empty", 1, "empty: the folder holds no data files"),
        ("in/notes.md", 2, "set format"),
        ("mixed", 2, "both json and parquet"),
    ],
)
def test_locations_that_give_no_files(cli, tmp_path, tree, location, status, message):
    (tmp_path / "empty").mkdir()
    write(tmp_path / "mixed/a.json", "")
    write(tmp_path / "mixed/b.parquet", "")
    result = cli("count", location, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (status, 1)
    assert message in result.stderr


def test_standard_input_to_standard_output(cli, tmp_path):
    result = cli("copy", "-", "-", "--spill-dir", tmp_path, input=json.dumps(ROWS))
    assert [json.loads(line) for line in result.stdout.splitlines()] == ROWS
    assert not any(tmp_path.iterdir())
    assert "standard input line 2" in cli("count", "-", "--columns", "a", input="{}\n{").stderr


def test_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    feeder = threading.Thread(target=write, args=(pipe, lines(ROWS)), daemon=True)
    feeder.start()
    assert read(pipe) == ROWS


def test_a_file_that_changes_during_the_job(tmp_path):
    first = write(tmp_path / "a.jsonl", lines(ROWS))
    os.mkfifo(pipe := tmp_path / "pipe")

    def change_it_once_planned():
        with pipe.open("w"):
            write(first, lines(ROWS[1:]))

    threading.Thread(target=change_it_once_planned, daemon=True).start()
    with pytest.raises(hr.HeadraceError, match=r"a\.jsonl: the file changed"):
        read([first, pipe])


def test_a_nested_field_that_is_a_string_and_a_list(tmp_path):
    path = write(tmp_path / "a.jsonl", '{"m":[{"c":"x"},{"c":[1]}]}')
    assert hr.read_json(path).to_arrow().to_pylist() == [{"m": [{"c": '"x"'}, {"c": "[1]"}]}]


def test_lines_that_are_arrays(tmp_path):
    with pytest.raises(hr.DataError, match=r"a\.jsonl line 1: this is not an object"):
        hr.read_json(write(tmp_path / "a.jsonl", '["a"]\n["b"]\n')).to_arrow()
