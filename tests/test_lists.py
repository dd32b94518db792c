"""When several births are in tensor lists at once, the one that leaves the call is the error."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import list_ops

import tfnative_dbg as dbg

OF = {"element_dtype": tf.float32}


def empty():
    return list_ops.tensor_list_reserve([4], 2, **OF)


def set_items(x):
    first = list_ops.tensor_list_set_item(empty(), 0, x[0])
    return list_ops.tensor_list_set_item(first, 1, x[1])


def summed(x):
    return tf.raw_ops.AddN(inputs=[set_items(x), set_items(tf.ones_like(x))])


STORES = {
    "set": set_items,
    "unstack": lambda x: list_ops.tensor_list_from_tensor(x, [4]),
    "split": lambda x: list_ops.tensor_list_split(tf.reshape(x, [-1]), [4], [4, 4]),
    "scatter": lambda x: list_ops.tensor_list_scatter(x, [1, 0], [4]),
    "scatter into": lambda x: list_ops.tensor_list_scatter(x, [1, 0], input_handle=empty()),
    "sum": summed,
}
LOADS = {
    "get": lambda items: list_ops.tensor_list_get_item(items, 1, **OF),
    "stack": lambda items: list_ops.tensor_list_stack(items, **OF),
    "gather": lambda items: list_ops.tensor_list_gather(items, [1], **OF),
    "concat": lambda items: list_ops.tensor_list_concat(items, **OF),
}
NEGATIVE = -np.ones([2, 4], np.float32)


def severities(function):
    with dbg.watch() as watch:
        assert np.isnan(tf.function(function)(NEGATIVE)).any()
    return {each.op: each.severity for each in watch.findings()}


@pytest.mark.parametrize("store", STORES)
def test_the_last_value_stored_is_not_blamed(store):
    def through(load, x):
        real = STORES[store](tf.sqrt(x))
        with tf.control_dependencies([real]):
            masked = STORES[store](tf.math.log(x))
        with tf.control_dependencies([masked]):
            return load(real) + tf.where(x[0, 0] > 0, load(masked), 0.0)

    found = {name: severities(lambda x, f=load: through(f, x)) for name, load in LOADS.items()}
    assert found == {name: {"Sqrt": "error", "Log": "note"} for name in LOADS}


def test_two_births_in_one_list_both_leave():
    def both(x):
        return LOADS["stack"](set_items([tf.sqrt(x[0]), tf.math.log(x[1])]))

    assert severities(both) == {"Sqrt": "error", "Log": "error"}


@pytest.mark.parametrize(("real", "masked"), [("Sqrt", "Log"), ("Log", "Sqrt")])
def test_a_loop_over_two_tensors(real, masked):
    def mapped(x):
        rows = {"Sqrt": tf.sqrt(x), "Log": tf.math.log(x)}
        doubled = tf.map_fn(lambda row: {op: row[op] * 2 for op in row}, rows)
        return doubled[real] + tf.where(x > 0, doubled[masked], 0.0)

    assert severities(mapped) == {real: "error", masked: "note"}


def test_a_birth_is_remembered_through_a_long_loop():
    """The gradient of an LSTM over 1,600 steps keeps about as many bad tensors alive."""

    def long(x):
        early = tf.sqrt(x)
        kept = tf.map_fn(lambda factor: early[0] * factor, tf.range(1.0, 50_000.0))
        return early + kept[0]

    assert severities(long) == {"Sqrt": "error"}
