"""However a CSV file is cut, its rows are those of a serial read."""

import csv
import io
import os
import random
import subprocess

import pytest

import headrace as hr

pytestmark = pytest.mark.filterwarnings("ignore:the column .* is text")

PIECES = ["a", "é", " ", ",", ";", '"', '""', "\n", "\r\n", "\r", '",', ',"', '"\n', "x" * 70]


def random_cell(rng, delimiter):
    text = "t" + "".join(rng.choices(PIECES, k=rng.randrange(6)))
    # A quote inside a bare cell is text, and is what defeats counting quotes.
    if rng.random() < 0.6 and not set(text) & {delimiter, "\n", "\r"}:
        return text
    return '"' + text[rng.randrange(2) :].replace('"', '""') + '"'


@pytest.mark.parametrize("seed", range(16))
def test_rows_are_those_of_pythons_reader(tmp_path, seed):
    rng = random.Random(seed)
    delimiter, line_end = rng.choice(",;\t"), rng.choice(["\n", "\r\n"])
    names = list("abcde")[: rng.randrange(2, 6)]
    rows = [[random_cell(rng, delimiter) for _ in names] for _ in range(rng.choice([30, 3000]))]
    text = line_end.join(map(delimiter.join, [names, *rows])) + line_end * rng.randrange(3)
    (tmp_path / "in.csv").write_bytes(text.encode())
    expected = list(csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter))
    for splits, memory in [(1, "1GB"), (2, "16KB"), (rng.randrange(3, 60), "100KB")]:
        read = hr.read_csv(tmp_path / "in.csv", delimiter=delimiter, override_num_blocks=splits)
        read = read.with_options(memory=memory)
        assert read.to_arrow().to_pylist() == expected
        assert read.count() == len(expected)


def test_one_file_with_quoted_newlines_is_read_in_ranges(tmp_path):
    (tmp_path / "in.csv").write_text("n,text\n" + "".join(f'{i},"a\n{i},b"\n' for i in range(9000)))
    summary = hr.read_csv(tmp_path / "in.csv", override_num_blocks=4).write_json(tmp_path / "out")
    assert len(list((tmp_path / "out").glob("*.jsonl"))) == 4
    assert summary.rows_written == 9000
    assert hr.read_json(tmp_path / "out").take_all() == hr.read_csv(tmp_path / "in.csv").take_all()


@pytest.mark.unsanitized
def test_a_cell_that_looks_like_many_megabytes_of_rows_stays_one_cell(tmp_path):
    rows = "1,plain\n" * 2_200_000
    (tmp_path / "in.csv").write_text(f'n,text\n1,a\n2,b\n3,c\n4,"{rows}"\n{rows}')
    table = hr.read_csv(tmp_path / "in.csv", override_num_blocks=7).to_arrow()
    assert table.num_rows == 2_200_004
    assert table["text"][3].as_py() == rows


@pytest.mark.unsanitized
def test_a_file_of_eight_budgets_streams_inside_the_budget(tmp_path, command):
    def peak_kilobytes(copies):
        with (tmp_path / "in.csv").open("w") as file:
            file.write("n,text,x\n")
            file.writelines([f'12345,"{"some, text " * 45}",1.5\n' * 2000] * copies)
        arguments = ["copy", tmp_path / "in.csv", tmp_path / f"{copies}.csv", "--memory", "32MB"]
        process = subprocess.Popen([command, *arguments])
        peak = 0
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            with open(f"/proc/{process.pid}/status") as status:
                peak = max([peak, *(int(x.split()[1]) for x in status if x.startswith("VmHWM"))])
        assert process.wait() == 0
        return peak

    assert peak_kilobytes(260) - peak_kilobytes(1) < 32 * 1024


FAMILIES = [
    ["1", "-7", "2.5", "1e5", "1.234", "1,234", "2,5", "1.234.567", "9007199254740993", "007"],
    ["2024-01-02", "01/02/2024", "13/02/2024", "02/13/2024", "2024-01-02 03:04:05.000006"],
    ["true", "1", "x"],
]


@pytest.mark.parametrize("seed", range(20))
def test_types_and_values_depend_on_neither_order_nor_splits(tmp_path, seed):
    rng = random.Random(seed)
    cells = [*rng.sample(rng.choice(FAMILIES), rng.randrange(2, 4)), rng.choice(["", "NA"])]

    def outcome(order, splits):
        lines = "".join(f"{i};{cells[i]}\n" * 60 for i in order)
        (tmp_path / "in.csv").write_text(f"n;x\n{lines}")
        rows = hr.read_csv(tmp_path / "in.csv", override_num_blocks=splits)
        try:
            table = rows.with_options(memory="16KB").to_arrow()
        except hr.DataError as error:
            return str(error)
        return table.schema, {(row["n"], row["x"]) for row in table.to_pylist()}

    first = outcome(range(len(cells)), 1)
    for splits in (1, 3, 7):
        assert outcome(rng.sample(range(len(cells)), len(cells)), splits) == first, cells
