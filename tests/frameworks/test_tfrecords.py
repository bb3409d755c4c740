"""TensorFlow reads our TFRecord files, and we read its."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

import headrace as hr

rng = np.random.default_rng(3)
ROWS = [
    {
        "n": int(rng.integers(-(2**63), 2**63) >> i % 64),
        "x": float(np.float32(rng.normal())),
        "a feature with a rather long name": rng.bytes(i % 200),
        "ns": rng.integers(-5, 300, i % 4).tolist(),
        "xs": rng.normal(size=i % 150).astype(np.float32).tolist(),
        "words": [rng.bytes(3) for _ in range(i % 3)],
    }
    for i in range(1000)
]
LISTS = ["int64_list", "float_list", "bytes_list"] * 2
COMPRESSIONS = pytest.mark.parametrize("compression", [None, "gzip", "zlib"])


def example_of(row):
    features = {
        name: tf.train.Feature(**{kind: {"value": value if isinstance(value, list) else [value]}})
        for (name, value), kind in zip(row.items(), LISTS, strict=True)
    }
    return tf.train.Example(features=tf.train.Features(feature=features))


@COMPRESSIONS
def test_we_read_what_tensorflow_writes(tmp_path, compression):
    path = tmp_path / "train-00000-of-00001"
    with tf.io.TFRecordWriter(str(path), (compression or "").upper()) as writer:
        for row in ROWS:
            writer.write(example_of(row).SerializeToString())
    rows = hr.read_tfrecords(tmp_path, compression=compression, override_num_blocks=3)
    assert rows.to_arrow().to_pylist() == ROWS


@COMPRESSIONS
def test_tensorflow_reads_what_we_write(tmp_path, compression):
    hr.from_arrow(pa.Table.from_pylist(ROWS)).write_tfrecords(tmp_path, compression=compression)
    files = sorted(map(str, tmp_path.glob("[!._]*")))
    records = tf.data.TFRecordDataset(files, (compression or "").upper()).batch(len(ROWS))
    examples = [tf.train.Example.FromString(record) for record in next(iter(records)).numpy()]
    assert examples == [example_of(row) for row in ROWS]


def test_tensorflow_gives_a_null_its_default(tmp_path):
    path = tmp_path / "out.tfrecords"
    hr.from_arrow(pa.table({"n": [1, None], "s": [None, "é"]})).write_tfrecords(path)
    features = {
        "n": tf.io.FixedLenFeature([], tf.int64, -1),
        "s": tf.io.FixedLenFeature([], tf.string, "?"),
    }
    parsed = tf.io.parse_example(next(iter(tf.data.TFRecordDataset(path).batch(2))), features)
    assert parsed["n"].numpy().tolist() == [1, -1]
    assert parsed["s"].numpy().tolist() == [b"?", "é".encode()]
