"""Runs a call without the optimiser, and keeps each op's tensors, so that any part can be rerun."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDefLibrary

from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.saved_steps import called_names
from tfnative_dbg.replay.compare.interpreter import Interpreter, Machine, Place, Value
from tfnative_dbg.replay.compare.nodes import FUNCTION, HANDLES, Builder, Node
from tfnative_dbg.replay.compare.programs import Program, Variable, contents

_MOST_CALLS = 64
# Some kernels say with InvalidArgument that they lack a feature, such as a layout.
_LACKS_FEATURE = re.compile(r"support|implement", re.I)
# Of a batch normalisation's outputs, those from this one on are reserve space.
_RESERVE_SPACE = 3


@dataclass(eq=False)
class Op:
    """One execution of a node. A variable is an input as it was before, and an output after."""

    index: int
    node: Node
    place: Place
    iteration: int | None
    # How often this node had run before.
    repeat: int
    inputs: list[Value]
    outputs: list[Value]


@dataclass
class Call:
    """A call of a function that can be run again as it is, with its loops and branches."""

    program: Program
    place: Place
    # Its ops in the trace, and how many it ran that the trace had no room for.
    start: int
    end: int = 0
    unkept: int = 0
    results: list[Value] = field(default_factory=list)
    inner: list["Call"] = field(default_factory=list)


class RaisesWithout(Exception):
    """An op refuses its inputs, and with the optimiser it accepts them."""

    def __init__(self, op: Op, message: str) -> None:
        self.op, self.message = op, message


def part(ops: Sequence[Op], results: Sequence[Value] | None = None) -> tuple[Program, list[Value]]:
    """A program of only these ops, on the inputs that they had, and the values of its outputs.

    By default its results are the values that anything else uses.
    """
    builder, inputs, states = Builder(), [], []
    names: dict[Value, str] = {}
    made, inside = [], {op.index for op in ops}
    for op in ops:
        for value in (each for each in op.inputs if each not in names):
            if value.is_constant:
                names[value] = builder.constant(value.tensor)
                continue
            inputs.append(tensor := value.tensor)
            typed = (tf.resource,) if isinstance(tensor, Variable) else (tensor.dtype, tensor.shape)
            names[value] = builder.argument(*typed)
        given = builder.add(op.node, [names[each] for each in op.inputs])
        names.update(zip(op.outputs, given, strict=False))
        made += op.outputs[: len(given)]
        states += op.outputs[len(given) :]
    if results is None:
        results = [each for each in made if each.escapes or not inside.issuperset(each.users)]
    results = [each for each in results if each in names and not each.is_unspecified]
    for value in results:
        builder.result(names[value], value.tensor.dtype)
    return Program(builder.library, FUNCTION, inputs), [*results, *states]


class Trace(Interpreter):
    def __init__(self, machine: Machine, library: Any, room: float) -> None:
        """`room` is for the tensors that it keeps, in bytes."""
        super().__init__(machine, library)
        self.ops: list[Op] = []
        self.calls: list[Call] = []
        self.unkept = 0
        # By op: why it cannot be compared.
        self.left_out: dict[str, str] = {}
        self._room, self._calls = room, 0
        self._variables: dict[int, Variable] = {}
        self._repeats: Counter[Node] = Counter()

    def record(self, function: str, inputs: Sequence[Any]) -> None:
        self._arguments = Program(self.library, function, inputs).arguments()
        pairs = zip(inputs, self._arguments, strict=True)
        self._variables = {id(handle): v for v, handle in pairs if isinstance(v, Variable)}
        for value in self.call(function, [*map(Value, self._arguments)], ()):
            value.escapes = True

    def _now(self, tensor: Any) -> Any:
        """For a variable's handle, the variable as it is now."""
        variable = self._variables.get(id(tensor))
        return Variable(variable.after(tensor)) if variable else tensor

    def _is_plain(self, value: Value) -> bool:
        return value.tensor.dtype not in HANDLES or id(value.tensor) in self._variables

    def _reachable(self, function: str) -> Iterator[Any]:
        pending, seen = [function], {function}
        while pending:
            yield (definition := self.functions[pending.pop()])
            named = {name for node in definition.node_def for name in called_names(node)}
            pending += sorted((named & self.functions.keys()) - seen)
            seen |= named

    def _as_program(self, function: str, inputs: list[Value]) -> Program | None:
        results = self.functions[function].signature.output_arg
        if self._calls >= _MOST_CALLS or self.iteration or not all(map(self._is_plain, inputs)):
            return None
        if any(tf.as_dtype(each.type) in HANDLES for each in results):
            return None
        library = FunctionDefLibrary(function=self._reachable(function))
        ops = {node.op for each in library.function for node in each.node_def}
        # Two runs would draw different numbers.
        if any(has_trait(op, Trait.STATEFUL_RANDOM) for op in ops):
            return None
        self._calls += 1
        return Program(library, function, [self._now(each.tensor) for each in inputs])

    def call(self, function: str, inputs: list[Value], around: Place) -> list[Value]:
        if not (program := self._as_program(function, inputs)):
            return super().call(function, inputs, around)
        call, outer, unkept = Call(program, around, len(self.ops)), self.calls, self.unkept
        self.calls = call.inner
        call.results = super().call(function, inputs, around)
        self.calls = [*outer, call]
        call.end, call.unkept = len(self.ops), self.unkept - unkept
        unspecified = frozenset(i for i, each in enumerate(call.results) if each.is_unspecified)
        call.program = Program(program.library, function, program.inputs, unspecified)
        return call.results

    def _is_comparable(self, node: Node, inputs: list[Value]) -> bool:
        """If not, both sides are given its outputs. It draws numbers, or only hands tensors on."""
        if node.callee:
            if not has_trait(op := node.callee.node_def[0].op, Trait.STATELESS_RANDOM):
                self.left_out[op] = "only XLA can run it on the CPU"
            return False
        if node.has(Trait.STATEFUL_RANDOM, Trait.HOUSEKEEPING, Trait.REPLACES_VARIABLE):
            return False
        gives_handle = any(dtype in HANDLES for _, dtype in node.results)
        is_unwritten = node.has(Trait.LEAVES_OUTPUTS_UNWRITTEN)
        return all(map(self._is_plain, inputs)) and not (gives_handle or is_unwritten)

    def op(self, node: Node, inputs: list[Value], place: Place) -> list[Value]:
        tensors = [each.tensor for each in inputs]
        is_comparable = self._is_comparable(node, inputs)
        is_kept = is_comparable and self._room > 0
        handles = [each for each in tensors if is_kept and each.dtype == tf.resource]
        before = [
            Value(self._now(v.tensor)) if v.tensor.dtype == tf.resource else v for v in inputs
        ]
        op = Op(len(self.ops), node, place, self.iteration, self._repeats[node], before, [])
        try:
            outputs = [*map(Value, self.compute(node, tensors))]
        except tf.errors.OpError as error:
            op.outputs = outputs = [*map(Value, self._with_optimizer(op, tensors))]
            is_refusal = isinstance(error, tf.errors.InvalidArgumentError) and is_comparable
            if is_refusal and not _LACKS_FEATURE.search(error.message):
                op.outputs += [Value(self._now(each).value) for each in handles]
                raise RaisesWithout(op, error.message) from None
            self.left_out[node.op] = "it does not run without the optimiser"
            is_comparable = is_kept = False
        for value in outputs[_RESERVE_SPACE:] if node.has(Trait.HAS_RESERVE_SPACE) else ():
            value.is_unspecified = True
        if not is_kept:
            self.unkept += is_comparable
            for value in inputs:
                value.escapes = True
            return outputs
        op.outputs = outputs + [Value(self._now(each).value, escapes=True) for each in handles]
        self._keep(op)
        return outputs

    def _with_optimizer(self, op: Op, tensors: list[Any]) -> list[Any]:
        if op.node.results or not op.node.dtypes.isdisjoint(HANDLES):
            return self.machine.execute(op.node, tensors, "on")
        # XLA takes the strings of an assertion only as constants.
        return self.machine.runner.run(part([op])[0], "on")

    def _keep(self, op: Op) -> None:
        self.ops.append(op)
        self._repeats[op.node] += 1
        for value in op.inputs:
            value.users.append(op.index)
        for value in op.outputs:
            value.maker = op.index
        if not op.node.has(Trait.PASSES):
            states = [each for each in op.inputs if isinstance(each.tensor, Variable)]
            kept = (contents(each.tensor) for each in (*op.outputs, *states))
            self._room -= sum(each._num_elements() * each.dtype.size for each in kept)
