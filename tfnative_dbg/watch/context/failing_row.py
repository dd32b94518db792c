"""Finds the row that a kernel raised an error for, by running its saved call on each row alone."""

import time
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

from tfnative_dbg.findings.examples import traced_op
from tfnative_dbg.findings.failures import Failure
from tfnative_dbg.recording.contexts import Batch
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.watch.python_hooks import graphs

_LIMIT_SECONDS = 5


def _alone(op: Any) -> Any:
    def run(*inputs: Any) -> Any:
        graph = tf.compat.v1.get_default_graph()
        return graph.create_op(op.type, list(inputs), attrs=dict(op.node_def.attr)).outputs

    return tf.function(run, autograph=False)


def find(part: ProcessRecording, failure: Failure, batch: Batch) -> int | None:
    """The first row that fails, if another does not."""
    node, saved = part.nodes[int(failure.key["node"])], part.folder / f"call-{failure.key['call']}"
    traced = traced_op(part, node)
    if not traced or traced.op != node.op or node.stateful:
        return None
    ops, positions = (
        graphs.find(traced.graph).get_operations(),
        batch["ops_with_rows"].get(traced.graph, []),
    )
    op, with_rows = ops[traced.position], {ops[position].name for position in positions}
    files = [saved / f"input-{slot}.pb" for slot in range(len(op.inputs))]
    if op.name not in with_rows or not all(file.exists() for file in files):
        return None
    inputs = [tf.make_ndarray(TensorProto.FromString(file.read_bytes())) for file in files]
    by_row = [
        each.op.name in with_rows and values.shape[:1] == (batch["size"],)
        for each, values in zip(op.inputs, inputs, strict=True)
    ]
    run, deadline = _alone(op), time.monotonic() + _LIMIT_SECONDS
    failed: list[int] = []
    for row in range(batch["size"]):
        try:
            run(
                *(
                    v[row : row + 1] if is_cut else v
                    for v, is_cut in zip(inputs, by_row, strict=True)
                )
            )
        except ValueError:
            return None  # Its shapes do not fit one row.
        except tf.errors.OpError:
            failed.append(row)
        if 0 < len(failed) <= row:
            return failed[0]
        if time.monotonic() > deadline:
            break
    return None
