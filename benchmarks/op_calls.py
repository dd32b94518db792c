"""Makes and runs the kernel of any op, from guesses at its attributes and inputs."""

import itertools
import multiprocessing
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from tfnative_dbg.catalog.registrations import Registration

_SHAPES = ((4, 4), (4,), (1, 4, 4, 4), (), (1, 4, 4, 4, 4))
_INDEX_SHAPES = ((), (4,), (1,), (2,), (4, 1))
_SECONDS = 60


def in_child(function: Callable[..., Any], *arguments: Any) -> Any:
    """None if it crashes or hangs. Each child starts with a TensorFlow that has run nothing."""
    forking = multiprocessing.get_context("fork")
    receiver, sender = forking.Pipe(duplex=False)
    child = forking.Process(target=lambda: sender.send(function(*arguments)))
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(_SECONDS) else None
    except EOFError:
        return None
    finally:
        child.kill()
        child.join()


def _attribute(op: str, attribute: Any) -> Any:
    allowed = attribute.allowed_values.list
    dtype = tf.float32 if not allowed.type or 1 in allowed.type else tf.as_dtype(allowed.type[0])
    if attribute.name == "equation":
        return "ij,jk->ik"
    return {
        "type": dtype,
        "list(type)": [dtype],
        "int": max(attribute.minimum, 2),
        "list(int)": [1] * max(attribute.minimum, 5 if "3D" in op else 4),
        "float": 0.5,
        "bool": False,
        "string": allowed.s[0] if allowed.s else "a",
        "list(string)": ["BiasAdd"],
        "shape": [4],
        "list(shape)": [[4]],
        "tensor": tf.make_tensor_proto(1.0),
    }.get(attribute.type, [])


def _node(registration: Registration) -> tuple[Any, list[tuple[str, Any]]]:
    """A NodeDef that this registration serves, and the name and dtype of each input."""
    from tensorflow.python.framework.op_def_library import value_to_attr_value

    definition = op_def_registry.get(registration.op)
    node = tf.compat.v1.NodeDef(name="subject", op=registration.op, device="/device:CPU:0")
    for attribute in definition.attr:
        if allowed := registration.constraints.get(attribute.name):
            value = "float32" if "float32" in allowed else allowed[0]
            value = tf.as_dtype(value) if "type" in attribute.type else value
            value = [value] if attribute.type.startswith("list") else value
        elif attribute.HasField("default_value"):
            node.attr[attribute.name].CopyFrom(attribute.default_value)
            continue
        else:
            value = _attribute(registration.op, attribute)
        node.attr[attribute.name].CopyFrom(value_to_attr_value(value, attribute.type, ""))
    if registration.label:
        node.attr["_kernel"].s = registration.label.encode()
    inputs = []
    for argument in definition.input_arg:
        if argument.type_list_attr:
            dtypes = list(node.attr[argument.type_list_attr].list.type)
        else:
            count = node.attr[argument.number_attr].i if argument.number_attr else 1
            dtypes = [argument.type or node.attr[argument.type_attr].type] * count
        dtypes = [dtype + 100 * argument.is_ref for dtype in dtypes]
        inputs += [(argument.name, tf.as_dtype(dtype)) for dtype in dtypes]
    return node, inputs


def _session(registration: Registration) -> tuple[Any, Any, list[tuple[str, Any]]]:
    node, inputs = _node(registration)
    graph = tf.compat.v1.GraphDef()
    for index, (_, dtype) in enumerate(inputs):
        source = graph.node.add(name=f"input{index}", op="Placeholder")
        source.attr["dtype"].type = dtype.base_dtype.as_datatype_enum
        source.attr["shape"].shape.unknown_rank = True
        if dtype != dtype.base_dtype:
            source.op = "VariableV2"
        node.input.append(source.name)
    graph.node.append(node)
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = -1
    session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
    with session.graph.as_default():
        tf.import_graph_def(graph, name="")
    return session, session.graph.get_operation_by_name("subject"), inputs


def make_kernel(registration: Registration) -> None:
    """A session creates its kernels before it fails on the missing feeds."""
    session, operation, _ = _session(registration)
    try:
        session.run(operation)
    except tf.errors.OpError:
        return


def _values(name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
    random = np.random.default_rng(zlib.crc32(name.encode()))
    if dtype.is_integer and "ax" not in name and "reduction" not in name:
        return np.sort(random.integers(1, 4, shape, dtype.as_numpy_dtype), None).reshape(shape)
    if dtype.is_integer:
        return np.zeros(shape, dtype.as_numpy_dtype)
    values = random.uniform(0.1, 0.9, shape)
    if len(shape) == 2:
        values = values @ values.T / shape[0] + np.eye(shape[0]) / 4
    return np.asarray(values > 0.4 if dtype.is_bool else values).astype(
        "S4" if dtype == tf.string else dtype.as_numpy_dtype
    )


def _feeds(inputs: list[tuple[str, Any]]) -> Iterator[dict[str, Any]]:
    for shape, index_shape in itertools.product(_SHAPES, _INDEX_SHAPES):
        yield {
            f"input{index}:0": _values(name, dtype, index_shape if dtype.is_integer else shape)
            for index, (name, dtype) in enumerate(inputs)
        }


def run_kernel(registration: Registration) -> list[Any] | None:
    """The outputs for the first inputs that the kernel accepts."""
    if op_def_registry.get(registration.op).is_stateful:
        return None
    session, operation, inputs = _session(registration)
    if any(t.dtype in (tf.resource, tf.variant) for t in (*operation.inputs, *operation.outputs)):
        return None
    for feed in _feeds(inputs):
        try:
            return session.run(operation.outputs, feed) or None
        except (tf.errors.OpError, ValueError, TypeError):
            continue
    return None


def agreement(stock: list[Any], rebuilt: list[Any] | None) -> str:
    pairs = [(np.asarray(a), np.asarray(b)) for a, b in zip(stock, rebuilt or [], strict=False)]
    if len(pairs) != len(stock) or any(a.shape != b.shape for a, b in pairs):
        return "different"
    if all(a.tolist() == b.tolist() or a.tobytes() == b.tobytes() for a, b in pairs):
        return "identical"
    close = (a.dtype.kind in "fc" and np.allclose(a, b, 1e-5, 1e-6, True) for a, b in pairs)
    return "close" if all(close) else "different"
