"""TensorFlow's tensors, and tf.data."""

import pyarrow as pa
import pytest
import tensorflow as tf

import headrace as hr

TABLE = pa.table(
    {
        "y": [0, 1, 0, 1],
        "v": [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0], [6.0, 7.0]],
        "text": ["a", "b", "c", "é"],
        "tokens": [[1], [2, 3], [4], [5]],
    }
)


def test_batches_of_tensors():
    first, second = hr.from_arrow(TABLE).iter_tf_batches(batch_size=2, dtypes={"v": tf.float32})
    assert (first["y"].dtype, first["v"].dtype, first["v"].shape) == (tf.int64, tf.float32, (2, 2))
    assert first["tokens"].to_list() == [[1], [2, 3]]
    assert second["text"].numpy().tolist() == [b"c", "é".encode()]


def test_a_null_makes_no_tensor():
    with pytest.raises(hr.DataError, match='column "x" has nulls'):
        list(hr.from_arrow(pa.table({"x": [1, None]})).iter_tf_batches())


def test_a_tf_data_set_has_specs_and_repeats():
    rows = hr.from_arrow(TABLE).to_tf(["v", "tokens"], "y", additional_columns="text", batch_size=2)
    features, label, text = rows.element_spec
    assert features["v"] == tf.TensorSpec([None, 2], tf.float64)
    assert (label.dtype, text.dtype) == (tf.int64, tf.string)
    tokens = [features["tokens"].to_list() for features, _, _ in rows.repeat(2)]
    assert tokens == [[[1], [2, 3]], [[4], [5]]] * 2


def test_given_specs_are_kept():
    spec = tf.TensorSpec([None, 2], tf.float32)
    rows = hr.from_arrow(TABLE).shard(1, 2).to_tf("v", "y", feature_type_spec=spec)
    assert rows.element_spec[0] == spec
    assert [(v.tolist(), y.tolist()) for v, y in rows.as_numpy_iterator()] == [
        ([[4, 5]], [0]),
        ([[6, 7]], [1]),
    ]
