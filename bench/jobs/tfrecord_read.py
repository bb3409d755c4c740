"""TFRecord files to an Arrow table"""

import sys
from functools import partial

import pyarrow as pa

from ..compare import check_rows
from ..harness import BUILD, WARM_UP_ROWS, reader
from ..ray_peer import ray_data

PEERS = ["frameworks"]
ROWS = {"trips": 500_000, "vectors": 100_000}
# Ray Data decodes in Python, and would take minutes over the whole file.
RAY_SHARE = 10
RAY_FILES = 4  # it never divides a file
TARGETS = {"tf.data": 2, "Ray Data": 20}
TF_BATCH = 4096


def ours(path, widths):
    import headrace as hr

    return hr.read_tfrecords(path).to_arrow()


def with_tf_data(path, widths):
    """It is told each feature's type and width, and its tensors become columns with no copy."""
    import tensorflow as tf

    features = {
        name: tf.io.FixedLenFeature([width] if width else [], tf.as_dtype(kind))
        for name, (kind, width) in widths.items()
    }
    records = tf.data.TFRecordDataset(tf.io.gfile.glob(f"{path}/part*"), buffer_size=2**22)
    parsed = records.batch(TF_BATCH).map(
        lambda batch: tf.io.parse_example(batch, features), num_parallel_calls=tf.data.AUTOTUNE
    )

    def column(values):
        flat = pa.array(values.reshape(-1), pa.binary() if values.dtype == object else None)
        return pa.FixedSizeListArray.from_arrays(flat, values.shape[1]) if values.ndim > 1 else flat

    return pa.Table.from_batches(
        pa.record_batch({name: column(values) for name, values in batch.items()})
        for batch in parsed.prefetch(tf.data.AUTOTUNE).as_numpy_iterator()
    )


def with_ray_data(path, widths):
    import ray

    blocks = ray_data().read_tfrecords(path, override_num_blocks=RAY_FILES).to_arrow_refs()
    # Each block has its columns in another order.
    return pa.concat_tables(ray.get(blocks), promote_options="default")


def as_examples(table):
    """The table in the three types that an Example has, with no nulls."""

    def convert(column):
        if pa.types.is_list(column.type):
            return column.cast(pa.list_(pa.float32()))
        if pa.types.is_string(column.type):
            return column.fill_null("").cast(pa.binary())
        if pa.types.is_floating(column.type):
            return column.fill_null(0).cast(pa.float32())
        return column.cast(pa.int64())

    return pa.table({name: convert(table[name]) for name in table.column_names})


def folder_of(data, table, rows, files):
    def write(folder):
        sys.path.insert(0, str(BUILD / "python"))
        import headrace as hr

        folder.mkdir(exist_ok=True)
        examples, size = as_examples(data.table(table, rows)), -(-rows // files)
        for i in range(files):
            part = examples.slice(i * size, size)
            hr.from_arrow(part).write_tfrecords(folder / f"part{i}.tfrecords", mode="overwrite")

    return data.written(f"{table}_{rows}_{files}_tfrecords", write)


def race(bench, data, table, rows, files, peer, function):
    expected = as_examples(data.table(table, rows))
    kinds = {pa.int64(): "int64", pa.binary(): "string"}
    widths = {
        name: (kinds.get(column.type, "float32"), column.type.num_fields and len(column[0]))
        for name, column in zip(expected.column_names, expected.columns, strict=True)
    }
    read = partial(
        reader,
        warm_up=[folder_of(data, table, WARM_UP_ROWS, files)],
        arguments=[folder_of(data, table, rows, files)],
        check=partial(check_rows, expected),
        widths=widths,
    )
    return bench.race(
        f"{table}, {rows:,} rows in {files} files",
        [read(peer, function, peer="frameworks"), read("Headrace", ours)],
    )


def run(bench, data):
    tables = [table for table in bench.tables if table in ROWS]
    for peer, function, share, files in [
        ("tf.data", with_tf_data, 1, 1),
        ("Ray Data", with_ray_data, RAY_SHARE, RAY_FILES),
    ]:
        results = {
            table: race(bench, data, table, bench.rows(ROWS[table] // share), files, peer, function)
            for table in tables
        }
        bench.report_speedups(f"tfrecord_read, {peer}", results, dict.fromkeys(ROWS, TARGETS[peer]))
