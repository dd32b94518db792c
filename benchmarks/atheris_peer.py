"""Atheris on an op through tf.raw_ops: OP SECONDS CORPUS. Prints its speed and accepted share."""

import math
import os
import sys
import time
from pathlib import Path
from typing import Any

import atheris

with atheris.instrument_imports(include=["tensorflow.python.ops", "tensorflow.python.eager"]):
    import tensorflow as tf

from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.python.framework import op_def_registry

from tfnative_dbg.fuzz.calls import entry_of

_FLOATS, _INDICES = (tf.float32, tf.float64, tf.int32, tf.int64), (tf.int32, tf.int64)
_INPUTS = {
    "Log": {"x": _FLOATS[:2]},
    "SegmentSum": {"data": _FLOATS, "segment_ids": _INDICES},
    "Sum": {"input": _FLOATS, "axis": _INDICES},
}
_OP, _SECONDS = sys.argv[1], float(sys.argv[2])
_counts = {"inputs": 0, "accepted": 0, "start": 0.0}
_tried: list[dict[str, Any]] = []


def _tensor(source: Any, dtypes: tuple[Any, ...]) -> Any:
    shape = source.ConsumeIntListInRange(source.ConsumeIntInRange(0, 4), 0, 4)
    values = source.ConsumeIntListInRange(math.prod(shape), -2, 8)
    return tf.constant(values, source.PickValueInList([*dtypes]), shape)


@atheris.instrument_func
def _one_input(data: bytes) -> None:
    _counts["start"] = _counts["start"] or time.monotonic()
    if (elapsed := time.monotonic() - _counts["start"]) > _SECONDS:
        print(_counts["inputs"] / elapsed, _counts["accepted"] / _counts["inputs"], flush=True)
        for inputs in _tried:
            _keep(inputs)
        os._exit(0)
    source = atheris.FuzzedDataProvider(data)
    inputs = {name: _tensor(source, dtypes) for name, dtypes in _INPUTS[_OP].items()}
    _counts["inputs"] += 1
    _tried.append(inputs)
    try:
        getattr(tf.raw_ops, _OP)(**inputs)
        _counts["accepted"] += 1
    except tf.errors.OpError:
        pass


def _keep(inputs: dict[str, Any]) -> None:
    """Saves the inputs as a corpus entry, so that our build can measure their line coverage."""
    arguments = zip(op_def_registry.get(_OP).input_arg, inputs.values(), strict=True)
    types = {each.type_attr: {"type": x.dtype.as_datatype_enum} for each, x in arguments}
    entry = entry_of(NodeDef(op=_OP, attr=types), [*map(tf.make_tensor_proto, inputs.values())])
    Path(sys.argv[3], str(hash(entry) % 2**64)).write_bytes(entry)


if __name__ == "__main__":
    atheris.Setup([sys.argv[0], "-seed=1"], _one_input)
    atheris.Fuzz()
