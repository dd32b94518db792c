"""A function with its inputs, and running it with the optimiser or without."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDefLibrary
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.python.eager import context, execute

from tfnative_dbg.kernels.optimizers import switch_onednn
from tfnative_dbg.recording.comparisons import Setup
from tfnative_dbg.recording.saved_steps import LIBRARY
from tfnative_dbg.replay.step import mark_compiled, renamed

# "plain" is "off", and without Grappler too. The interpreter runs single ops that way.
Side = Literal["on", "off", "plain"]
_GRAPPLER_OFF = "disable_meta_optimizer"
_registered: set[str] = set()


@dataclass(frozen=True)
class Variable:
    """An input that each run gets as a new variable."""

    value: Any

    def handle(self) -> Any:
        name, value = context.anonymous_name(), self.value
        handle = tf.raw_ops.VarHandleOp(dtype=value.dtype, shape=value.shape, shared_name=name)
        tf.raw_ops.AssignVariableOp(resource=handle, value=value)
        return handle

    def after(self, handle: Any) -> Any:
        return tf.raw_ops.ReadVariableOp(resource=handle, dtype=self.value.dtype)


def contents(given: Any) -> Any:
    return given.value if isinstance(given, Variable) else given


@dataclass(frozen=True)
class Program:
    """Its outputs are the function's results, and then what each variable holds afterwards."""

    library: Any
    function: str
    inputs: Sequence[Any]
    # The outputs whose contents the ops leave open.
    unspecified: frozenset[int] = frozenset()

    def arguments(self) -> list[Any]:
        return [each.handle() if isinstance(each, Variable) else each for each in self.inputs]

    def variables(self, arguments: Sequence[Any]) -> list[Any]:
        pairs = zip(self.inputs, arguments, strict=True)
        return [each.after(handle) for each, handle in pairs if isinstance(each, Variable)]

    def save(self, folder: Path) -> None:
        """As a saved step."""
        (folder / "node.pb").write_bytes(NodeDef(op=self.function).SerializeToString())
        (folder / LIBRARY).write_bytes(self.library.SerializeToString())
        for slot, each in enumerate(self.inputs):
            proto = tf.io.serialize_tensor(contents(each)).numpy()
            (folder / f"input-{slot}.pb").write_bytes(proto)


def settings(setup: Setup, side: Side) -> tuple[bool, bool, dict[str, Any]]:
    """Whether to compile, whether oneDNN is on, and Grappler's options."""
    optimizer, is_on = setup["optimizer"], side == "on"
    rewrites = {
        "xla": False,
        "grappler": is_on,
        "onednn": side != "plain" and not setup["grappler"].get(_GRAPPLER_OFF),
    }[optimizer]
    # A part of a function may be smaller than the graphs that Grappler bothers with.
    options = setup["grappler"] | {"min_graph_nodes": -1} if rewrites else {}
    return (
        is_on and optimizer == "xla",
        is_on if optimizer == "onednn" else setup["onednn"],
        options | {_GRAPPLER_OFF: not rewrites},
    )


def _config(options: dict[str, Any]) -> bytes:
    # Options add up, and TensorFlow has no call that takes one back.
    context.context()._optimizer_experimental_options.clear()
    tf.config.optimizer.set_experimental_options(options)
    return bytes(context.context().config.SerializeToString(deterministic=True))


class Runner:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        sides: tuple[Side, ...] = ("on", "off", "plain")
        self._settings = {side: settings(setup, side) for side in sides}
        self._configs = {side: _config(self._settings[side][2]) for side in sides}

    def register(self, library: Any, function: str, side: Side) -> str:
        """Each side gets its own name, since TensorFlow keeps the kernels that it made for one."""
        key = library.SerializeToString(deterministic=True)
        key += repr((function, self._settings[side])).encode()
        prefix = f"f{hashlib.sha256(key).hexdigest()[:20]}_"
        if prefix not in _registered:
            copy = FunctionDefLibrary()
            copy.CopyFrom(library)
            for each in renamed(copy, prefix).function:
                if self._settings[side][0] and each.signature.name == prefix + function:
                    mark_compiled(each)
                context.context().add_function_def(each)
            _registered.add(prefix)
        return prefix + function

    def call(self, name: str, arguments: Sequence[Any], count: int, side: Side) -> list[Any]:
        attrs = ("executor_type", "", "config_proto", self._configs[side])
        switch_onednn(self._settings[side][1])
        return list(execute.execute(name, count, list(arguments), attrs, context.context()) or ())

    def run(self, program: Program, side: Side) -> list[Any]:
        [function] = (f for f in program.library.function if f.signature.name == program.function)
        name, arguments = (
            self.register(program.library, program.function, side),
            program.arguments(),
        )
        results = self.call(name, arguments, len(function.signature.output_arg), side)
        return results + program.variables(arguments)
