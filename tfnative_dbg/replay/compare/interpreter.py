"""Runs a function one op at a time, with its calls, branches and loops followed in Python."""

import graphlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from tfnative_dbg.errors import Error
from tfnative_dbg.recording.graphs import producer
from tfnative_dbg.replay.compare.nodes import FUNCTION, Node
from tfnative_dbg.replay.compare.programs import Program, Runner, Side

MOST_OPS = 200_000
_COPIES = ("Identity", "IdentityN", "NoOp")
# The graph and the node, and then those of each call around it.
Place = tuple[tuple[str, str], ...]


@dataclass(eq=False)
class Value:
    tensor: Any
    is_constant: bool = False
    # For a trace: the indexes of the ops that made it and that use it, whether anything else uses
    # it, and whether its op leaves its contents open.
    maker: int | None = None
    users: list[int] = field(default_factory=list)
    escapes: bool = False
    is_unspecified: bool = False


class _Plan:
    """The nodes of a function that its results and its effects need, each after its inputs."""

    def __init__(self, function: Any, functions: dict[str, Any]) -> None:
        nodes = {node.name: node for node in function.node_def}
        self.arguments = [each.name for each in function.signature.input_arg]
        self.results = [function.ret[each.name] for each in function.signature.output_arg]
        needs: dict[str, list[str]] = {}
        pending = [*map(producer, self.results), *function.control_ret.values()]
        while pending:
            if (name := pending.pop()) in nodes and name not in needs:
                needs[name] = [each for each in map(producer, nodes[name].input) if each in nodes]
                pending += needs[name]
        # The order in which they were traced is the one that the user knows.
        order = {name: index for index, name in enumerate(nodes) if name in needs}
        if any(order[each] > order[name] for name in order for each in needs[name]):
            order = dict.fromkeys(graphlib.TopologicalSorter(needs).static_order(), 0)
        self.nodes = [Node(nodes[name], functions) for name in order]
        self.last_user = {name: node for node in self.nodes for name in node.inputs}
        for name in self.results:
            self.last_user.pop(name, None)


class Machine:
    """What the interpreters of one optimiser's programs share."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._names: dict[tuple[bytes, Side], str] = {}

    def execute(self, node: Node, tensors: Sequence[Any], side: Side = "plain") -> list[Any]:
        if (key := (node.key, side)) not in self._names:
            self._names[key] = self.runner.register(node.alone(), FUNCTION, side)
        return self.runner.call(self._names[key], tensors, len(node.results), side)


class Interpreter:
    """Subclasses change how an op is computed, or note what ran."""

    def __init__(self, machine: Machine, library: Any) -> None:
        self.machine, self.library = machine, library
        self.functions = {each.signature.name: each for each in library.function}
        self._plans: dict[str, _Plan] = {}
        self._ops = 0
        self.iteration: int | None = None

    def compute(self, node: Node, tensors: list[Any]) -> list[Any]:
        return self.machine.execute(node, tensors)

    def op(self, node: Node, inputs: list[Value], place: Place) -> list[Value]:
        return [*map(Value, self.compute(node, [each.tensor for each in inputs]))]

    def run(self, program: Program) -> list[Any]:
        self._ops, arguments = 0, program.arguments()
        results = self.call(program.function, [*map(Value, arguments)], ())
        return [each.tensor for each in results] + program.variables(arguments)

    def call(self, function: str, inputs: list[Value], around: Place) -> list[Value]:
        return self._body(function, inputs, around)

    def _body(self, function: str, inputs: list[Value], around: Place) -> list[Value]:
        if function not in self._plans:
            self._plans[function] = _Plan(self.functions[function], self.functions)
        plan = self._plans[function]
        values = dict(zip(plan.arguments, inputs, strict=True))
        for node in plan.nodes:
            given = [values[name] for name in node.inputs]
            made = self._node(node, given, ((function, node.name), *around))
            for (name, _), value in zip(node.results, made, strict=True):
                values[f"{node.name}:{name}"] = value
            for name in node.inputs:
                if plan.last_user.get(name) is node:
                    values.pop(name, None)
        return [values[name] for name in plan.results]

    def _node(self, node: Node, inputs: list[Value], place: Place) -> list[Value]:
        self._ops += 1
        if self._ops > MOST_OPS:
            raise Error(f"it runs over {MOST_OPS} ops", "")
        attrs, kind = node.bare.attr, node.op.removeprefix("Stateless").removeprefix("Stateful")
        if node.op == "Const":
            return [Value(node.constant, is_constant=True)]
        if node.op in _COPIES:
            return inputs
        if node.callee and not node.is_stand_in:
            return self.call(node.op, inputs, place)
        if kind == "PartitionedCall":
            return self.call(attrs["f"].func.name, inputs, place)
        if kind == "If":
            branch = "then_branch" if _is_true(inputs[0]) else "else_branch"
            return self._body(attrs[branch].func.name, inputs[1:], place)
        if kind == "Case":
            inputs[0].escapes = True
            branches, index = attrs["branches"].list.func, int(inputs[0].tensor)
            chosen = branches[index if 0 <= index < len(branches) else -1]
            return self._body(chosen.name, inputs[1:], place)
        if kind == "While":
            return self._loop(attrs["cond"].func.name, attrs["body"].func.name, inputs, place)
        return self.op(node, inputs, place)

    def _loop(self, cond: str, body: str, values: list[Value], place: Place) -> list[Value]:
        outer, self.iteration = self.iteration, 0
        # What a loop carries is no constant to an optimiser, even if it starts as one.
        values = [Value(each.tensor) if each.is_constant else each for each in values]
        try:
            while _is_true(self._body(cond, values, place)[0]):
                values = self._body(body, values, place)
                self.iteration += 1
        finally:
            self.iteration = outer
        return values


def _is_true(value: Value) -> bool:
    """As ToBool, in tensorflow/core/kernels/functional_ops.cc."""
    value.escapes = True
    return bool(value.tensor.numpy() if value.tensor.shape.rank == 0 else tf.size(value.tensor))
