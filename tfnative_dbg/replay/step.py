"""Reads a saved step's function, and rewrites it to run op by op on the CPU."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorflow.core.framework.function_pb2 import FunctionDef, FunctionDefLibrary
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.python.framework import kernels, op_def_registry

from tfnative_dbg.errors import Error
from tfnative_dbg.findings.saved import can_run_alone
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.saved_steps import LIBRARY, called_names

MUST_COMPILE = "_XlaMustCompile"
IN_THE_JOB = "run the job with --no-xla --watch full, to watch it op by op"


def _nodes(library: Any) -> Iterator[Any]:
    return (node for function in library.function for node in function.node_def)


def _must_compile(holder: Any) -> bool:
    return MUST_COMPILE in holder.attr and holder.attr[MUST_COMPILE].b


def mark_compiled(function: Any) -> None:
    function.attr[MUST_COMPILE].b = function.attr["_noinline"].b = True


def renamed(library: Any, prefix: str) -> Any:
    """So that it can be registered beside another form of the same functions."""
    names = {function.signature.name for function in library.function}
    for function in library.function:
        function.signature.name = prefix + function.signature.name
        for node in function.node_def:
            if node.op in names:
                node.op = prefix + node.op
            for value in node.attr.values():
                for called in (value.func, *value.list.func):
                    if called.name in names:
                        called.name = prefix + called.name
    return library


@functools.cache
def _cpu_kernels(op: str) -> list[Any]:
    registered = kernels.get_registered_kernels_for_op(op).kernel
    return [each for each in registered if each.device_type in ("CPU", "DEFAULT")]


def _has_cpu_kernel(node: Any) -> bool:
    def allows(constraint: Any) -> bool:
        value = node.attr.get(constraint.name)
        return value is None or not value.type or value.type in constraint.allowed_values.list.type

    return any(all(map(allows, kernel.constraint)) for kernel in _cpu_kernels(node.op))


def _compiled_alone(op: Any) -> Any:
    """A function with the op's own signature, so that it can stand in a node's place."""
    function = FunctionDef()
    function.signature.CopyFrom(op)
    function.signature.name = f"{op.name}_compiled"
    body = function.node_def.add(name="op", op=op.name, input=[each.name for each in op.input_arg])
    for attribute in op.attr:
        body.attr[attribute.name].placeholder = attribute.name
    function.ret.update({each.name: f"op:{each.name}" for each in op.output_arg})
    mark_compiled(function)
    return function


@dataclass(frozen=True)
class Step:
    folder: Path
    function: str
    library: Any
    # Whether all of it ran under XLA. If not, it is a whole call on a device.
    is_compiled: bool

    @classmethod
    def read(cls, folder: Path) -> "Step":
        node = NodeDef.FromString((folder / "node.pb").read_bytes())
        library = FunctionDefLibrary.FromString((folder / LIBRARY).read_bytes())
        functions = {each.signature.name: each for each in library.function}
        if (name := next((each for each in called_names(node) if each in functions), None)) is None:
            raise ValueError("its function is missing")
        compiled = node.op != name or _must_compile(node) or _must_compile(functions[name])
        return cls(folder, name, library, compiled)

    @functools.cached_property
    def functions(self) -> dict[str, Any]:
        return {each.signature.name: each for each in self.library.function}

    @functools.cached_property
    def stand_ins(self) -> dict[str, str]:
        """A logical CPU for each accelerator that it names, so that replicas can meet."""
        named = {node.device for node in _nodes(self.library) if not self.is_compiled}
        devices = sorted(each for each in named if each and "/device:CPU" not in each)
        return {device: f"/device:CPU:{index}" for index, device in enumerate(devices)}

    @property
    def has_compiled_parts(self) -> bool:
        return bool(self.under_xla())

    def inexact(self) -> str | None:
        """Why a rerun cannot compute the same numbers as the job did, if it cannot."""
        ops = (node.op for node in _nodes(self.library))
        op = next((op for op in ops if has_trait(op, Trait.STATEFUL_RANDOM)), None)
        return op and f"{op} keeps its state out of reach, and drew other random numbers"

    def under_xla(self) -> set[str]:
        """The functions that XLA compiled, by themselves or inside another."""
        pending = [name for name, each in self.functions.items() if _must_compile(each)]
        pending += (
            n for node in _nodes(self.library) if _must_compile(node) for n in called_names(node)
        )
        if self.is_compiled:
            pending.append(self.function)
        found = set()
        while pending:
            if (name := pending.pop()) in self.functions and name not in found:
                found.add(name)
                pending += (n for node in self.functions[name].node_def for n in called_names(node))
        return found

    def _check(self, node: Any) -> None:
        """Refuses an op that would reach beyond the step's tensors, or drops it if it can."""
        if (op := op_def_registry.get(node.op)) is None:
            raise Error(
                f"the step has {node.op!r}, which is not one of TensorFlow's ops", IN_THE_JOB
            )
        if has_trait(node.op, Trait.COLLECTIVE) and len(self.stand_ins) < 2:
            raise Error(f"the step's {node.op} needs replicas that were not saved", IN_THE_JOB)
        if op.is_stateful and has_trait(node.op, Trait.KEEPS_TO_ITS_STEP):
            return
        if not op.is_stateful and can_run_alone(node.op):
            return
        if op.output_arg:
            raise Error(f"the step's {node.op} acts beyond its tensors, and is not run", IN_THE_JOB)
        # It only prints, logs or writes, so the results do not depend on it.
        node.op = "NoOp"
        node.input[:] = [each for each in node.input if each.startswith("^")]
        node.ClearField("attr")

    def safe_library(self) -> Any:
        """As it was saved, but on the CPU, and with no op that acts beyond its tensors."""
        library = FunctionDefLibrary()
        library.CopyFrom(self.library)
        for function in library.function:
            # A function may not hide an op from the check by taking its name.
            if op_def_registry.get(function.signature.name):
                raise ValueError(f"{function.signature.name} is both a function and an op")
            function.ClearField("arg_attr")
            for name in ("api_implements", "api_preferred_device"):
                function.attr.pop(name, None)
        for node in _nodes(library):
            node.device = self.stand_ins.get(node.device, "")
            # These hold the job's own placement and optimiser settings.
            for name in ("_class", "_kernel", "config_proto"):
                node.attr.pop(name, None)
            if node.op not in self.functions:
                self._check(node)
        return library

    def compiled_library(self) -> Any:
        library = self.safe_library()
        for function in library.function:
            if self.is_compiled and function.signature.name == self.function:
                mark_compiled(function)
        return library

    def plain_library(self) -> Any:
        """With nothing compiled but the ops that need it."""
        library, under_xla = self.safe_library(), self.under_xla()
        alone: dict[str, Any] = {}
        for function in library.function:
            for holder in (function, *function.node_def):
                for name in [each for each in holder.attr if each.lower().startswith("_xla")]:
                    del holder.attr[name]
            for node in function.node_def if function.signature.name in under_xla else ():
                if node.op in self.functions:
                    continue
                # XLA draws other numbers from the same seed than TensorFlow's kernels do.
                if has_trait(node.op, Trait.STATELESS_RANDOM) or not _has_cpu_kernel(node):
                    op = op_def_registry.get(node.op)
                    node.op = alone.setdefault(op.name, _compiled_alone(op)).signature.name
                    for attribute in (each for each in op.attr if each.name not in node.attr):
                        node.attr[attribute.name].CopyFrom(attribute.default_value)
                    node.attr[MUST_COMPILE].b = True
        library.function.extend(alone.values())
        return library
