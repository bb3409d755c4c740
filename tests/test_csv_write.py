"""Writing CSV."""

import csv
import gzip
import json
import math
import random
import struct
from datetime import date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.csv as arrow_csv
import pytest

import headrace as hr


def round_trip(table, path, **options):
    hr.from_arrow(table).write_csv(path, mode="overwrite", **options)
    return hr.read_csv(path).to_arrow()


def test_values_come_back_with_their_types(tmp_path):
    at = datetime(1969, 12, 31, 23, 59, 58)
    table = pa.table(
        {
            "text": ['a,"b"\r\nc', "", None, " x"],
            "int": [-(2**63), 100_000_000, None, 0],
            "whole": [1.0, -0.0, None, 1e22],
            "bool": [True, False, None, True],
            "day": [date(1, 1, 1), date(2024, 2, 29), None, date(9999, 12, 31)],
            "at": pa.array([at, at.replace(microsecond=1), None, at], pa.timestamp("us")),
            "utc": pa.array([at, at, None, at], pa.timestamp("ms", "UTC")),
        }
    )
    for delimiter in ",;\t|":
        assert round_trip(table, tmp_path / "t.csv", delimiter=delimiter) == table
    for name in table.column_names:
        assert round_trip(table.select([name]), tmp_path / "t.csv") == table.select([name])


def test_numbers_are_shortest_and_exact(tmp_path):
    rng = random.Random(1)
    reals = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(5000)]
    reals += [round(rng.uniform(-1, 1) * 10 ** rng.randrange(12), i % 9) for i in range(20000)]
    reals = [*filter(math.isfinite, reals), *(rng.random() for _ in range(5000)), 5e-324]
    reals += [2.0**power for power in range(-1074, 1024)]
    integers = [rng.randrange(-(10 ** (i % 19)), 10 ** (i % 19)) for i in range(len(reals))]
    table = pa.table({"real": reals, "integer": integers})
    assert round_trip(table, tmp_path / "t.csv") == table
    assert arrow_csv.read_csv(tmp_path / "t.csv") == table
    lines = (tmp_path / "t.csv").read_text().splitlines()[1:]
    for line, real in zip(lines, reals, strict=True):
        assert abs(real) > 1e15 or Decimal(line.split(",")[0]) == Decimal(repr(real))


def test_other_types_are_text_and_nested_ones_json(tmp_path):
    row = {
        "nested": {"k": [1, None], "s": 'q"'},
        "price": Decimal("1.50"),
        "bytes": b"\xff\x00",
        "time": time(1, 2, 3),
    }
    table = pa.Table.from_pylist([row]).append_column("kind", pa.array(["a"]).dictionary_encode())
    hr.from_arrow(table).write_csv(tmp_path / "t.csv")
    with (tmp_path / "t.csv").open() as file:
        (got,) = csv.DictReader(file)
    assert json.loads(got.pop("nested")) == row.pop("nested")
    assert got == {"price": "1.50", "bytes": "/wA=", "time": "01:02:03", "kind": "a"}
    schema = pa.schema(table.schema.field(name) for name in row)
    assert hr.read_csv(tmp_path / "t.csv", schema=schema).take_all() == [row]


@pytest.mark.parametrize("target", ["one.csv", "one.csv.gz", "folder"])
def test_staged_files_are_brought_to_the_final_schema(tmp_path, target):
    (tmp_path / "in.jsonl").write_text(
        '{"s": "a"}\n' * 300 + '{"n": 1, "s": "b,c"}\n' * 300 + '{"late": true, "n": 2.5}\n'
    )
    rows = hr.read_json(tmp_path / "in.jsonl", override_num_blocks=4).with_options(memory="64KB")
    rows.write_csv(tmp_path / target)
    files = sorted((tmp_path / target).glob("*.csv")) or [tmp_path / target]
    lines = []
    for file in files:
        text = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        header, *rest = text.decode().splitlines()
        assert header == '"s","n","late"'
        lines += rest
    assert lines == ["a,,"] * 300 + ['"b,c",1.0,'] * 300 + [",2.5,true"]


def test_options_of_the_writer(tmp_path):
    rows = hr.from_arrow(pa.table({"a": [1], "b": ["x,y"]}))
    rows.write_csv(tmp_path / "t.tsv")
    assert (tmp_path / "t.tsv").read_text() == '"a"\t"b"\n1\tx,y\n'
    bare = arrow_csv.WriteOptions(include_header=False, delimiter=";")
    rows.write_csv(tmp_path / "t.csv", write_options=bare)
    assert (tmp_path / "t.csv").read_text() == "1;x,y\n"
    rows.filter("a > 1").write_csv(tmp_path / "none.csv")
    assert (tmp_path / "none.csv").read_text() == '"a","b"\n'


def test_s3(s3):
    table = pa.table({"n": range(20_000), "text": ["a\nb"] * 20_000})
    hr.from_arrow(table).write_csv(f"{s3.url}/t.csv")
    assert hr.read_csv(f"{s3.url}/t.csv", override_num_blocks=3).to_arrow() == table
