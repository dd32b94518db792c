"""Reads a call that was saved for a comparison."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow.python.framework import op_def_registry

from tfnative_dbg.recording.saved_steps import is_step
from tfnative_dbg.replay.compare.nodes import FUNCTION, Node
from tfnative_dbg.replay.compare.programs import Variable
from tfnative_dbg.replay.step import Step


class Loaded(NamedTuple):
    # With nothing compiled but the ops that need it, and no op that acts beyond its tensors.
    library: Any
    function: str
    inputs: list[Any]
    # The functions that XLA compiled in the job.
    compiled: set[str]
    # Their handles are among the inputs, and live only as long as they do.
    iterators: list[Any]


def _parsed(proto: Any) -> Any:
    return tf.io.parse_tensor(proto.SerializeToString(), proto.dtype)


def _step(folder: Path) -> Step:
    if is_step(folder):
        return Step.read(folder)
    node = NodeDef.FromString((folder / "node.pb").read_bytes())
    if not op_def_registry.get(node.op):
        raise ValueError(f"{node.op!r} is not one of TensorFlow's ops")
    return Step(folder, FUNCTION, Node(node, {}).alone(), is_compiled=False)


def with_shapes(step: Step, library: Any) -> Any:
    """Puts back the shapes of the arguments, which some rewrites need."""
    for function in (each for each in library.function if each.signature.name in step.functions):
        for slot, known in step.functions[function.signature.name].arg_attr.items():
            if shapes := known.attr.get("_output_shapes"):
                function.arg_attr[slot].attr["_output_shapes"].CopyFrom(shapes)
    return library


def _unoptimized(step: Step, for_xla: bool) -> Any:
    """With `for_xla`, its random ops draw XLA's numbers, so that both sides get the same."""
    for function in step.library.function:
        for node in function.node_def:
            node.device = ""
    step = dataclasses.replace(step, is_compiled=step.is_compiled or for_xla)
    return with_shapes(step, step.plain_library())


def load(folder: Path, for_xla: bool) -> Loaded:
    step = _step(folder)
    loaded = Loaded(_unoptimized(step, for_xla), step.function, [], step.under_xla(), [])
    for slot, argument in enumerate(step.functions[step.function].signature.input_arg):
        if (file := folder / f"iterator-{slot}.pb").exists():
            element = NodeDef.FromString(file.read_bytes()).attr["0"].list.tensor
            loaded.iterators.append(iter(tf.data.Dataset.from_tensors((*map(_parsed, element),))))
            loaded.inputs.append(loaded.iterators[-1]._iterator_resource)
            continue
        tensor = _parsed(TensorProto.FromString((folder / f"input-{slot}.pb").read_bytes()))
        loaded.inputs.append(Variable(tensor) if argument.type == tf.resource else tensor)
    return loaded
