"""TFRecord files, against bytes that are spelled out here. tests/frameworks has TensorFlow's."""

import base64
import gzip
import json
import random
import struct
import zlib
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache

import pyarrow as pa
import pytest

import headrace as hr


@cache
def crc_of_byte(crc):
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


def checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ crc_of_byte((crc ^ byte) & 0xFF)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def framed(payload):
    size = struct.pack("<Q", len(payload))
    return size + checksum(size) + payload + checksum(payload)


def varint(n):
    n %= 2**64
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)


def field(number, data):
    return varint(number << 3 | 2) + varint(len(data)) + data


def strings(*values):
    return field(1, b"".join(field(1, value) for value in values))


def floats(*values):
    return field(2, field(1, struct.pack(f"<{len(values)}f", *values)) if values else b"")


def ints(*values):
    return field(3, field(1, b"".join(map(varint, values))) if values else b"")


def entry(key, feature):
    return field(1, field(1, key.encode()) + field(2, feature))


def record(**features):
    return framed(field(1, b"".join(entry(*item) for item in features.items())))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.tfrecords"


def read(path, *records, **options):
    path.write_bytes(b"".join(records))
    return hr.read_tfrecords(path, **options).to_arrow()


def test_features_become_columns_and_are_written_back_the_same(path, tmp_path):
    data = record(n=ints(-1), x=floats(0.5), s=strings(b"\xff"), v=floats(1, 2), none=b"")
    table = read(path, data)
    assert table.to_pylist() == [{"n": -1, "x": 0.5, "s": b"\xff", "v": [1, 2], "none": None}]
    types = [pa.int64(), pa.float32(), pa.binary(), pa.list_(pa.float32()), pa.null()]
    assert table.schema.types == types
    hr.from_arrow(table).write_tfrecords(tmp_path / "out.tfrecords")
    assert (tmp_path / "out.tfrecords").read_bytes() == data


def test_an_empty_feature_keeps_its_type(path):
    table = read(path, record(x=floats()), record(x=floats(3.5)))
    assert table == pa.table({"x": pa.array([None, 3.5], pa.float32())})


@pytest.mark.parametrize("splits", [1, 2, 7])
@pytest.mark.parametrize("at", [0, 300])
def test_one_list_anywhere_makes_the_column_a_list(path, tmp_path, splits, at):
    values = [[], [1], None] * 100
    values.insert(at, [2, 3])
    records = [record(n=b"" if value is None else ints(*value)) for value in values]
    assert read(path, *records, override_num_blocks=splits)["n"].to_pylist() == values
    rows = hr.read_tfrecords(path, override_num_blocks=splits)
    assert pa.table(rows)["n"].to_pylist() == values
    assert [row["n"] for row in rows.take_all()] == values
    rows.write_parquet(tmp_path / "out")
    assert hr.read_parquet(tmp_path / "out").to_arrow()["n"].to_pylist() == values
    rows.write_json(tmp_path / "out.jsonl")
    assert hr.read_json(tmp_path / "out.jsonl").to_arrow()["n"].to_pylist() == values
    rows.write_tfrecords(tmp_path / "out.tfrecords")
    assert (tmp_path / "out.tfrecords").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("splits", [1, 3])
def test_kinds_that_differ_widen(path, splits):
    records = record(a=ints(1), b=ints(1)), record(a=floats(0.5, 2), b=strings(b"x")), record()
    table = read(path, *records, override_num_blocks=splits)
    assert table["a"].to_pylist() == [[1], [0.5, 2], None]
    assert [json.loads(v) for v in table["b"].to_pylist()[:2]] == [
        1,
        {"$binary": {"base64": "eA==", "subType": "00"}},
    ]


def test_every_spelling_that_protobuf_allows(path):
    unknown = b"\x48\x81\x01" + field(300, b"?") + b"\x49" + bytes(8) + b"\x4b\x48\x01\x4c"
    key, half = field(1, b"n"), b"\x0d" + struct.pack("<f", 0.5)
    spellings = [
        entry("n", ints(1, 300)),
        entry("n", field(3, b"\x08\x01\x08\xac\x02")),
        entry("n", field(3, field(1, b"\x01") + unknown + b"\x08\xac\x02")),
        entry("n", strings(b"replaced") + ints(1) + unknown + ints(300)),
        field(1, field(2, ints(1, 300)) + unknown + key),
        field(1, key + field(2, ints(1)) + field(2, ints(300))),
        entry("n", ints(7, 8, 9)) + unknown + entry("n", ints(1, 300)),
    ]
    rest = field(1, entry("x", field(2, half + half)) + entry("s", field(1, unknown + b"\n\1a")))
    table = read(path, *(framed(unknown + field(1, each) + rest) for each in spellings))
    assert table.to_pylist() == [{"n": [1, 300], "x": [0.5, 0.5], "s": b"a"}] * len(spellings)


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """100,000 small Examples, and their rows."""
    table = pa.table({"n": range(100_000), "s": [b"x" * (i % 5) for i in range(100_000)]})
    path = tmp_path_factory.mktemp("many") / "many.tfrecords"
    hr.from_arrow(table).write_tfrecords(path)
    return path, table


def test_one_large_file_is_split_filtered_and_counted(many, tmp_path, cli):
    path, table = many
    rows = hr.read_tfrecords(path, override_num_blocks=5)
    assert rows.to_arrow() == table
    assert rows.write_parquet(tmp_path / "out").splits == 5
    assert rows.filter("n >= 99998").select_columns(["s"]).to_arrow() == table[-2:].select(["s"])
    assert cli("count", path).stdout.strip() == "100000"
    assert cli("count", tmp_path / "out").stdout.strip() == "100000"


@pytest.mark.parametrize("inner", [30, 30_000])
def test_records_inside_records_do_not_mislead_the_split(path, inner):
    table = pa.table({"file": [record(n=ints(1)) * inner] * (120_000 // inner)})
    hr.from_arrow(table).write_tfrecords(path)
    assert hr.read_tfrecords(path, override_num_blocks=7).to_arrow() == table


@pytest.mark.parametrize("splits", [1, 4])
@pytest.mark.parametrize(
    "byte, message",
    [(0, ": record 90001: its length"), (9, ": record 90001: its length")]
    + [(byte, " record 90001: the record does not match its checksum") for byte in (14, -1)],
)
def test_damage_names_its_record(many, path, splits, byte, message):
    data, target = bytearray(many[0].read_bytes()), record(n=ints(90_000), s=strings(b""))
    data[data.index(target) + byte % len(target)] ^= 1
    with pytest.raises(hr.DataError, match="in.tfrecords" + message):
        read(path, data, override_num_blocks=splits)


@pytest.mark.parametrize(
    "second, message",
    [
        (record(n=ints(1))[:-1], "record 2: the file ends before"),
        (record(n=ints(1))[:5], "record 2: the file ends before"),
        (framed(b"plain text"), "record 2: the record is not a tf.Example"),
        (framed(field(2, entry("n", field(1, ints(1))))), "record 2: .* tf.SequenceExample"),
    ],
)
def test_what_is_no_example_is_named(path, second, message):
    with pytest.raises(hr.DataError, match=message):
        read(path, record(n=ints(1)), second)


def test_rejects_keep_the_whole_record(path, tmp_path):
    bad = [record(s=strings(b"\xff")), record(s=strings(b"a", b"b")), record()[:-1] + b"?"]
    good, rejects = record(s=strings("é".encode())), tmp_path / "rejects.jsonl"
    table = read(path, good, *bad, good, schema="s: string", rejects=rejects)
    assert table == pa.table({"s": ["é", "é"]})
    lines = [json.loads(line) for line in rejects.read_text().splitlines()]
    assert [line["place"] for line in lines] == [f"{path} record {n}" for n in (2, 3, 4)]
    assert [base64.b64decode(line["row"]["$binary"]["base64"]) for line in lines] == bad
    nulled = read(path, good, *bad[:2], schema="s: string", on_error="null")
    assert nulled["s"].to_pylist() == ["é", None, None]


def test_a_schema_brings_every_type_back(path):
    moment = datetime(2024, 2, 29, 1, 2, 3, 456789)
    table = pa.table(
        {
            "bool": [True, None],
            "int8": pa.array([-128, None], pa.int8()),
            "uint64": pa.array([2**63 - 1, 0], pa.uint64()),
            "double": [0.5, float("inf")],
            "string": ["é", ""],
            "naive": [moment, None],
            "zoned": [moment.replace(tzinfo=UTC), None],
            "date": [date(1, 1, 1), None],
            "time": [time(1, 2, 3), None],
            "duration": [timedelta(days=-2, microseconds=1), None],
            "decimal": [Decimal("12345678901234567890.10"), None],
            "words": [["a", "b"], []],
            "vector": pa.array([[1, 2], None], pa.list_(pa.float32(), 2)),
        }
    )
    hr.from_arrow(table).write_tfrecords(path)
    assert hr.read_tfrecords(path, schema=table.schema).to_arrow() == table


@pytest.mark.parametrize(
    "values, message",
    [
        ([0.5, 0.1], 'holds 0.1, .* "round_floats"'),
        ([1e300], "end at 3.4e38"),
        (pa.array([2**63], pa.uint64()), "integers are int64"),
        ([[1, None]], "a null inside a list"),
        ([[[1]]], "is list<list<int64>>, .* flatten"),
        ([{"a": 1}], "is struct<.* flatten"),
    ],
)
def test_what_an_example_cannot_hold_is_refused(path, values, message):
    with pytest.raises(hr.DataError, match=f'column "c" .*{message}'):
        hr.from_arrow(pa.table({"c": values})).write_tfrecords(path)
    assert not path.exists()


def test_doubles_are_rounded_when_asked_and_late_types_reach_every_record(tmp_path, cli):
    (tmp_path / "in.jsonl").write_text('{"x": 1}\n' * 500 + '{"x": 0.1}\n')
    copy = ["copy", tmp_path / "in.jsonl", tmp_path / "out", "--format", "tfrecord"]
    assert '"round_floats"' in cli(*copy).stderr
    assert cli(*copy, "--round-floats", "--splits", 3).returncode == 0
    expected = pa.table({"x": pa.array([1] * 500 + [0.1], pa.float32())})
    assert hr.read_tfrecords(tmp_path / "out").to_arrow() == expected
    assert cli("count", tmp_path / "out").stdout.strip() == "501"


@pytest.mark.parametrize("name, module", [("gzip", gzip), ("zlib", zlib)])
def test_compression(path, tmp_path, name, module):
    data = b"".join(record(n=ints(i)) for i in range(500))
    table = read(path, module.compress(data), arrow_open_stream_args={"compression": name})
    assert table == pa.table({"n": range(500)})
    with pytest.raises(hr.DataError, match=r'record 1: .*"compression"'):
        hr.read_tfrecords(path).count()
    path.write_bytes(data)
    rows = hr.read_tfrecords(path, override_num_blocks=1)
    rows.write_tfrecords(tmp_path / "out", compression=name)
    (part,) = (tmp_path / "out").glob("[!._]*")
    assert module.decompress(part.read_bytes()) == data
    assert hr.read_tfrecords(tmp_path / "out").to_arrow() == table


def test_partitions_and_paths(tmp_path):
    table = pa.table({"n": [1, 2, 3], "k": ["a", "b", "b"]})
    hr.from_arrow(table).write_tfrecords(tmp_path, partition_cols=["k"])
    assert hr.read_tfrecords(tmp_path).to_arrow() == table
    rows = hr.read_tfrecords(tmp_path, include_paths=True).filter("k = 'b' and n > 2").take_all()
    assert [(row["n"], "/k=b/" in row["path"]) for row in rows] == [(3, True)]


def test_no_changed_byte_goes_unseen(path):
    rng = random.Random(7)
    for _ in range(100):
        data = bytearray(record(n=ints(1, 2), s=strings(b"abc")) * 5)
        data[rng.randrange(len(data))] ^= rng.randrange(1, 256)
        with pytest.raises(hr.DataError, match=r"record \d"):
            read(path, data, override_num_blocks=rng.randint(1, 3))
