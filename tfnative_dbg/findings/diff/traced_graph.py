"""A graph as it was traced, with the functions that it calls inlined."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tfnative_dbg.findings.diff.joins import Names
from tfnative_dbg.recording import grappler
from tfnative_dbg.recording.graphs import SourceOp
from tfnative_dbg.recording.ops import Trait, has_trait


class TracedGraph:
    """Ops are in the order of tracing, under the names that inlining gives them."""

    def __init__(self, graphs: Mapping[str, Sequence[SourceOp]], name: str) -> None:
        self.ops: dict[str, SourceOp] = {}
        # Both look through casts, which mixed precision puts almost everywhere.
        self.inputs: dict[str, list[str]] = {}
        self.consumers: dict[str, list[tuple[int, str]]] = defaultdict(list)
        self._direct_consumers: dict[str, list[str]] = defaultdict(list)
        self._inline(graphs, name, "", [])
        for consumer, inputs in self.inputs.items():
            for index, source in enumerate(() if self.is_cast(consumer) else inputs):
                self.consumers[source].append((index, consumer))
        # A function's argument is named after its placeholder, in plainer letters.
        placeholders = (name for name, op in self.ops.items() if op.op == "Placeholder")
        self._arguments = {re.sub(r"\W", "_", name.lower()): name for name in placeholders}

    def _inline(
        self, graphs: Mapping[str, Sequence[SourceOp]], graph: str, scope: str, given: list[str]
    ) -> list[str]:
        """`given` are the caller's inputs. Returns the ops that feed no other, such as results."""
        ops = graphs.get(graph, ())
        parameters = [op.name for op in ops if op.op == "Placeholder"]
        # From the end, since a conditional's first input is no argument of its branches.
        arguments = dict(zip(reversed(parameters), reversed(given), strict=False))
        for op in ops:
            inputs = [self._before_casts(scope + name) for name in op.inputs]
            for name in op.inputs:
                self._direct_consumers[scope + name].append(scope + op.name)
            if op.name in arguments:
                inputs = [arguments[op.name]]
            results = []
            for branch, callee in op.calls.items():
                inner = f"{scope}{op.name}/{branch}/" if branch else f"{scope}{op.name}/"
                results += self._inline(graphs, callee, inner, inputs)
            self.ops[scope + op.name], self.inputs[scope + op.name] = op, inputs + results
        return [scope + op.name for op in ops if not self._direct_consumers[scope + op.name]]

    def is_cast(self, name: str) -> bool:
        return name in self.ops and has_trait(self.ops[name].op, Trait.CONVERTS)

    def is_constant(self, name: str) -> bool:
        return self.ops[name].op == "Const"

    def structure(self) -> list[tuple[str, list[int | None]]]:
        """Without names, some of which hold the number of the trace."""
        positions = {name: position for position, name in enumerate(self.ops)}
        return [(op.op, [*map(positions.get, self.inputs[name])]) for name, op in self.ops.items()]

    def _before_casts(self, name: str) -> str:
        return self.inputs[name][0] if self.is_cast(name) else name

    def fed_by(self, name: str) -> Iterator[str]:
        """The ops that take its output, past any casts. Unlike `consumers`, also for a cast."""
        for consumer in self._direct_consumers[name]:
            yield from self.fed_by(consumer) if self.is_cast(consumer) else [consumer]

    def origin(self, kernel: str) -> tuple[str, str] | None:
        """The op that a kernel stands for, and any rewrite that may have changed its value."""
        name = grappler.INLINED_SCOPE.sub(r"\1/", kernel).removesuffix("/unary_ops_composition")
        if (name := name if name in self.ops else self._arguments.get(name, name)) in self.ops:
            return name, ""
        for origin in grappler.original_names(name) if grappler.is_rearranged(name) else ():
            if origin in self.ops:
                return origin, name.rpartition("/")[2].removesuffix(origin.rpartition("/")[2])
        return None

    def ancestry(self) -> dict[str, tuple[int, int]]:
        """For each op, a number for its value, and a bit for each value that it is computed from.

        Ops that Grappler could merge, since they do the same to the same inputs, share a number.
        """
        values = Names()
        found: dict[str, tuple[int, int]] = {}
        for name, op in self.ops.items():
            inputs = [found[each] for each in self.inputs[name] if each in found]
            if inputs and (self.is_cast(name) or has_trait(op.op, Trait.PASSES)) and not op.calls:
                value = inputs[0][0]
            elif inputs or self.is_constant(name):
                value = values[op.op, tuple(each[0] for each in inputs)]
            else:
                value = values[name]
            before = 0
            for own, earlier in inputs:
                before |= 1 << own | earlier
            found[name] = value, before
        return found
