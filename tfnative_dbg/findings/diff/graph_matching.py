"""Finds each op of one traced graph in another, by its source line and its neighbours.

Names are no guide: one more Cast renames every later one.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from tfnative_dbg.findings.diff.traced_graph import TracedGraph
from tfnative_dbg.recording.graphs import Layer
from tfnative_dbg.recording.node import PythonLine

# Describes an op of a graph. None means that it cannot be matched in this way.
_Key = Callable[[TracedGraph, str], Hashable]


def line_key(line: PythonLine | None) -> Hashable:
    """The text, since an edit moves the lines below it."""
    return (line["text"] or line["line"]) if line else None


def _layer_key(layer: Layer) -> Hashable:
    is_automatic = re.sub(r"_\d+$|_", "", layer["name"]) == layer["class"].lower()
    return layer["class"], line_key(layer["python"]), None if is_automatic else layer["name"]


def _kind(graph: TracedGraph, name: str) -> Hashable:
    op = graph.ops[name]
    return op.op, op.gradient_of


def _source(graph: TracedGraph, name: str) -> Hashable:
    op = graph.ops[name]
    return _kind(graph, name), line_key(op.python), op.layer and _layer_key(op.layer)


def _fingerprints(graph: TracedGraph) -> dict[str, int]:
    """A hash of all the ops that each is computed from."""
    found: dict[str, int] = {}
    for name, op in graph.ops.items():
        found[name] = hash((op.op, *(found.get(each) for each in graph.inputs[name])))
    return found


class _Matching:
    def __init__(self, a: TracedGraph, b: TracedGraph) -> None:
        self.a, self.b = a, b
        # For each graph, its matched ops, by the name that they have in `a`.
        self.matched: dict[TracedGraph, dict[str, str]] = {a: {}, b: {}}

    def _pair(self, key: _Key, ours: Iterable[str], theirs: Iterable[str]) -> list[tuple[str, str]]:
        """Pairs ops that have the same key, in order, if both graphs have as many."""
        groups: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for index, (graph, names) in enumerate(((self.a, ours), (self.b, theirs))):
            for name in dict.fromkeys(names):
                if name not in self.matched[graph] and (found := key(graph, name)) is not None:
                    groups[found][index].append(name)
        pairs = [p for x, y in groups.values() if len(x) == len(y) for p in zip(x, y, strict=True)]
        for x, y in pairs:
            self.matched[self.a][x] = self.matched[self.b][y] = x
        return pairs

    def anywhere(self, key: _Key, casts: bool = False) -> None:
        self._pair(key, *([n for n in g.ops if g.is_cast(n) == casts] for g in (self.a, self.b)))

    def spread(self, key: _Key) -> None:
        """Pairs the inputs and the consumers of ops that are paired, and then theirs."""
        a, b = self.a, self.b
        pending = [(x, y) for y, x in self.matched[b].items()]
        for x, y in pending:
            for ours, theirs in zip(a.inputs[x], b.inputs[y], strict=False):
                pending += self._pair(key, [ours], [theirs])
            for index in sorted({index for index, _ in a.consumers[x]}):
                users = (
                    [n for i, n in each if i == index] for each in (a.consumers[x], b.consumers[y])
                )
                pending += self._pair(key, *users)

    def neighbours(self, graph: TracedGraph, name: str) -> Hashable:
        """The paired ops that it stands between."""
        matched = self.matched[graph]
        inputs = tuple(matched[each] for each in graph.inputs[name] if each in matched)
        users = frozenset(matched[each] for each in graph.fed_by(name) if each in matched)
        return (inputs, users) if inputs and users else None


def match(a: TracedGraph, b: TracedGraph) -> dict[str, str]:
    """For each op of `b` that `a` has too, its name there. The surest evidence is used first."""
    matching = _Matching(a, b)
    prints = {a: _fingerprints(a), b: _fingerprints(b)}
    matching.anywhere(lambda graph, name: (_source(graph, name), prints[graph][name]))
    matching.spread(_source)
    matching.anywhere(_source)
    matching.spread(_source)
    # What is left has been edited, added or removed.
    matching.anywhere(lambda graph, name: (_kind(graph, name), prints[graph][name]))
    matching.anywhere(lambda graph, name: None if graph.consumers[name] else _kind(graph, name))
    matching.spread(_kind)
    matching.anywhere(matching.neighbours)
    matching.anywhere(matching.neighbours, casts=True)
    return matching.matched[b]
