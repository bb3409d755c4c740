"""Reading text and binary files."""

import gzip
import re

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import headrace as hr

SPACES = [chr(code) for code in range(0x3001) if chr(code).isspace()]


def lines_of(path, **options):
    return hr.read_text(path, **options).to_arrow()["text"].to_pylist()


def expected_lines(text, drop):
    lines = re.split("\r\n|\r|\n", text)
    lines = lines[:-1] if lines[-1] == "" else lines
    return [line for line in lines if line.strip() or not drop]


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from(["\n", "\r", "\r\n", " ", "a", "é", "\0", "\u2028", "x" * 61])),
    st.sampled_from(["", "\ufeff"]),
    st.booleans(),
    st.integers(1, 9),
)
def test_any_lines_in_any_number_of_splits(tmp_path, parts, mark, drop, splits):
    path = tmp_path / "in.txt"
    path.write_bytes((mark + "".join(parts)).encode())
    expected = expected_lines("".join(parts), drop)
    options = {"drop_empty_lines": drop, "override_num_blocks": splits}
    assert lines_of(path, **options) == expected
    assert hr.read_text(path, **options).count() == len(expected)


def test_a_line_of_white_space_is_empty_as_in_python(tmp_path):
    (tmp_path / "in.txt").write_text("\n".join([*SPACES, "".join(SPACES), "\u200b", " a "]))
    assert lines_of(tmp_path / "in.txt") == ["\u200b", " a "]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_one_large_file_is_split_and_its_lines_are_numbered(tmp_path, cli, end):
    lines = [f"line {i} " + "é" * (i % 9) for i in range(100_000)] + ["x" * 3_000_000]
    path = tmp_path / "in.txt"
    path.write_bytes(end.join(lines).encode())
    assert lines_of(path, override_num_blocks=4, drop_empty_lines=False) == lines
    assert hr.read_text(path, override_num_blocks=4).write_json(tmp_path / "out").splits > 1
    assert cli("count", path).stdout.strip() == "100001"

    path.write_bytes(path.read_bytes().replace(b"line 90000 ", b"\xff"))
    with pytest.raises(hr.DataError, match=r'in.txt: line 90001: .* not UTF-8.*"encoding"'):
        hr.read_text(path, override_num_blocks=4).count()


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "utf-16", "utf-16-be", "utf-8-sig"])
def test_another_encoding(tmp_path, encoding):
    lines = [f"café {i}" for i in range(150_000)]
    (tmp_path / "in.txt").write_text("\r\n".join(lines), encoding=encoding)
    assert lines_of(tmp_path / "in.txt", encoding=encoding, override_num_blocks=3) == lines


def test_a_wrong_encoding_is_named(tmp_path):
    (tmp_path / "in.txt").write_bytes(b"a\n\nb\x81\n")
    with pytest.raises(hr.DataError, match=r"in.txt: line 3: the text is not cp1252"):
        lines_of(tmp_path / "in.txt", encoding="cp1252")
    with pytest.raises(hr.UsageError, match='the encoding "klingon" is unknown'):
        lines_of(tmp_path / "in.txt", encoding="klingon")


def test_a_folder_of_any_names_is_counted_exactly(tmp_path):
    for i in range(10):
        (tmp_path / f"{i}.log").write_text("a\nb\n\n" * i)
    (tmp_path / "more.gz").write_bytes(gzip.compress(b"c\nd"))
    rows = hr.read_text(tmp_path)
    assert rows.count() == 92
    assert rows.filter("text = 'a'").count() == 45
    assert pa.table(rows).schema == pa.schema({"text": pa.string()})


def test_a_format_that_is_only_read_is_the_sources(tmp_path, cli):
    (tmp_path / "in.log").write_text("a\n\n")
    copied = cli("copy", tmp_path / "in.log", "-", "--format", "text", "--keep-empty-lines")
    assert copied.stdout == '{"text":"a"}\n{"text":""}\n'


def test_an_empty_file_has_the_column(tmp_path):
    (tmp_path / "in.txt").touch()
    assert lines_of(tmp_path / "in.txt") == []


def test_each_binary_file_is_a_row(tmp_path, cli):
    contents = [bytes(range(i)) * i for i in range(200)]
    for i, content in enumerate(contents):
        (tmp_path / f"{i:03}.png").write_bytes(content)
    (tmp_path / "z.gz").write_bytes(gzip.compress(b"z" * 100_000))
    table = hr.read_binary_files(tmp_path).to_arrow()
    assert table == pa.table({"bytes": [*contents, b"z" * 100_000]})
    assert table["bytes"].num_chunks < 10
    assert cli("count", tmp_path, "--format", "binary").stdout.strip() == "201"


def test_a_binary_file_past_2_gb_is_refused_unless_only_its_path_is_wanted(tmp_path):
    with open(tmp_path / "big.iso", "wb") as file:
        file.truncate(2**31)
    with pytest.raises(hr.DataError, match=r"big.iso: the file is over 2 GB"):
        hr.read_binary_files(tmp_path).to_arrow()
    paths = hr.read_binary_files(tmp_path, include_paths=True).select_columns(["path"])
    assert paths.to_arrow().to_pylist() == [{"path": str(tmp_path / "big.iso")}]
