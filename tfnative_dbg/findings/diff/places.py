"""Numbers the kernels of both runs, so that those which compute the same tensor get one number."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

import numpy as np

from tfnative_dbg.findings.diff.graph_matching import line_key, match
from tfnative_dbg.findings.diff.joins import Names, Numbers
from tfnative_dbg.findings.diff.side import Side
from tfnative_dbg.findings.diff.traced_graph import TracedGraph
from tfnative_dbg.recording import grappler
from tfnative_dbg.recording.graphs import SourceOp
from tfnative_dbg.recording.names import function_name
from tfnative_dbg.recording.node import Node


@dataclass(eq=False)
class _Graph:
    """A graph that ran. Its ops are labelled as those of the first graph that it was matched to."""

    traced: TracedGraph
    kernels: list[Node]
    # Graphs of equal structure share it.
    identity: object = field(default_factory=object)
    labels: dict[str, Hashable] = field(default_factory=dict)
    is_matched: bool = False
    # The ops that the other run's graph lacks.
    added: set[str] = field(default_factory=set)

    def label(self, name: str) -> Hashable:
        return self.labels.get(name, (self, name))

    def follow(self, known: "_Graph") -> None:
        self.is_matched = known.is_matched = True
        if self.traced.structure() == known.traced.structure():
            self.identity = known.identity
            names = dict(zip(self.traced.ops, known.traced.ops, strict=True))
        else:
            names = match(known.traced, self.traced)
        self.labels = {ours: known.label(theirs) for ours, theirs in names.items()}
        self.added = self.traced.ops.keys() - names
        known.added = known.traced.ops.keys() - names.values()

    def _reordered(self) -> Iterator[str]:
        """Grappler reorders ops, such as the factors of a product, and keeps their names."""
        ancestry = self.traced.ancestry()
        for kernel in self.kernels:
            # Only first outputs count: a fused kernel's others may be another op's result.
            sources = [name for name in kernel.inputs if name[0] != "^" and ":" not in name]
            if not (own := self.traced.origin(kernel.name)) or own[1]:
                continue
            value, before = ancestry[own[0]]
            for source in sources:
                if not (origin := self.traced.origin(source)) or self.traced.is_constant(origin[0]):
                    continue
                if not before >> ancestry[origin[0]][0] & 1:
                    yield kernel.name
                    if ancestry[origin[0]][1] >> value & 1:
                        yield source

    def places(self) -> dict[str, Hashable]:
        reordered = set(self._reordered())
        found: dict[str, Hashable] = {}
        for kernel in self.kernels:
            if origin := self.traced.origin(kernel.name):
                name, rewrite = origin
                is_inverted = grappler.is_division_by_root(kernel.op, self.traced.ops[name].op)
                changes = rewrite, is_inverted, kernel.name in reordered
                found[kernel.name] = self.label(name), changes
            else:
                # TensorFlow numbers the nodes that it adds, so they pair only in equal graphs.
                found[kernel.name] = self.identity, kernel.name, kernel.op
        return found


def _graphs(side: Side) -> dict[str, _Graph]:
    described: dict[str, list[SourceOp]] = defaultdict(list)
    for op in side.part.graphs.ops():
        described[op.graph].append(op)
    kernels: dict[str, list[Node]] = defaultdict(list)
    for node in side.part.nodes.values():
        if not node.eager:
            kernels[node.graph].append(node)

    def traced(running: str) -> TracedGraph:
        related = side.part.graphs.traced_as(running)
        return TracedGraph(described, related[0] if len(related) == 1 else "")

    return {name: _Graph(traced(name), nodes) for name, nodes in kernels.items()}


def _graphs_by_step(side: Side, names: list[str]) -> dict[tuple[int, str], list[str]]:
    """Groups the graphs of each step by their names without numbers, in the order of tracing."""
    names = sorted(names, key=lambda name: [*map(int, re.findall(r"\d+", name))][::-1])
    own = set(side.part.functions.values())
    families = ["" if function_name(name) in own else re.sub(r"_?\d+", "", name) for name in names]
    indexes = {name: index for index, name in enumerate(names)}
    graph = side.of_nodes(lambda node: -1 if node.eager else indexes.get(node.graph, -1))
    # A pipeline runs ahead of the steps, so all its graphs are taken together.
    steps, step = np.unique(np.where(side.in_pipeline, 0, side.step), return_inverse=True)
    found = defaultdict(list)
    for key in np.unique((step * len(names) + graph)[graph >= 0]).tolist():
        position, index = divmod(key, len(names))
        found[int(steps[position]), families[index]].append(names[index])
    return found


class Places:
    def __init__(self, a: Side, b: Side) -> None:
        self._graphs = {a: _graphs(a), b: _graphs(b)}
        self._numbers = Names()
        ours, theirs = (_graphs_by_step(side, list(self._graphs[side])) for side in (a, b))
        # Either run may trace a function again, so a graph can meet several of the other's.
        met = (pair for key in ours for pair in zip(ours[key], theirs.get(key, ()), strict=False))
        for name_a, name_b in dict.fromkeys(met):
            x, y = self._graphs[a][name_a], self._graphs[b][name_b]
            if not y.is_matched:
                y.follow(x)
            elif not x.is_matched:
                x.follow(y)
        self.of_rows = {side: self._of_rows(side) for side in (a, b)}

    def _of_rows(self, side: Side) -> Numbers:
        places = {name: graph.places() for name, graph in self._graphs[side].items()}

        def number(node: Node) -> int:
            # An eager op is inside a step if tf.py_function runs it.
            eager = node.op, line_key(node.python)
            return self._numbers[eager if node.eager else places[node.graph][node.name]]

        return side.of_nodes(number)

    def is_added(self, side: Side, node: Node) -> bool:
        """Whether the other run's graph was traced without this op."""
        graph = self._graphs[side].get(node.graph)
        return bool(
            graph and (origin := graph.traced.origin(node.name)) and origin[0] in graph.added
        )
