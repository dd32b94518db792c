"""Pairs the tensors of two runs by their place in the program, however threads were scheduled."""

import functools
from collections import Counter, defaultdict

import numpy as np

from tfnative_dbg.findings.diff.eager import eager_pairs
from tfnative_dbg.findings.diff.joins import Mask, Names, Numbers, join, keys
from tfnative_dbg.findings.diff.places import Places
from tfnative_dbg.findings.diff.side import Side
from tfnative_dbg.recording.layout import Role
from tfnative_dbg.recording.names import function_name
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.ops import Trait, has_trait

_COMPUTES_NOTHING = Trait.PASSES, Trait.CONVERTS, Trait.HOUSEKEEPING, Trait.IGNORES_VALUES


def computes(node: Node) -> bool:
    return not any(has_trait(node.op, trait) for trait in _COMPUTES_NOTHING)


def is_compiled_step(node: Node) -> bool:
    return node.is_xla and node.eager


def _results(side: Side) -> tuple[Numbers, list[Numbers]]:
    """The rows that steps return. Each has its step, its index, and the number of results."""
    nodes = side.part.nodes
    returned: dict[str, set[tuple[int, str]]] = defaultdict(set)
    for node in nodes.values():
        if node.op == "_Retval" and function_name(node.graph) in side.part.functions.values():
            returned[node.graph].add((int(node.attributes["index"]), node.inputs[0]))
    outputs = {}
    for graph, results in returned.items():
        # A graph that is split among devices numbers the results of each piece from 0.
        if len(dict(results)) == len(results):
            for index, text in sorted(results):
                name, _, slot = text.partition(":")
                outputs[graph, name, int(slot or 0)] = index, len(results)

    is_output = side.records["role"] == Role.OUTPUT
    names = {key[:2] for key in outputs}
    may_be = side.of_nodes(lambda node: is_compiled_step(node) or (node.graph, node.name) in names)
    rows = np.flatnonzero((may_be > 0) & is_output & (side.step > 0))

    @functools.cache
    def result(number: int, slot: int) -> tuple[int, int]:
        node = nodes[number]
        if is_compiled_step(node):
            return slot, len(node.output_dtypes)
        return outputs.get((node.graph, node.name, slot), (-1, 0))

    found = map(result, *(side.records[name][rows].tolist() for name in ("node", "slot")))
    indexes, counts = np.array(list(found), np.int64).reshape(-1, 2).T
    return rows[indexes >= 0], [each[indexes >= 0] for each in (side.step[rows], indexes, counts)]


def _first_reads(side: Side, names: Names) -> tuple[Numbers, list[Numbers]]:
    """Each step's first read of each variable, unless a read of it is paired already."""

    def is_read(node: Node) -> bool:
        return bool(node.variable) and has_trait(node.op, Trait.GIVES_VARIABLE)

    # Several variables can have one name.
    handles = {(n.graph, n.variable, *n.inputs[:1]) for n in side.part.nodes.values() if is_read(n)}
    counts = Counter(handle[:2] for handle in handles)
    variable = side.of_nodes(
        lambda n: names[n.variable] if is_read(n) and counts[n.graph, n.variable] == 1 else -1
    )
    rows = np.flatnonzero((variable >= 0) & (side.records["role"] == Role.OUTPUT))
    rows = rows[~side.in_pipeline[rows]]
    done = rows[side.partner[rows] >= 0]
    ours, paired = keys(*([side.step[each], variable[each]] for each in (rows, done)))
    first = np.unique(ours, return_index=True)[1]
    rows = rows[first[~np.isin(ours[first], paired)]]
    return rows, [side.step[rows], variable[rows]]


class Pairing:
    """`rows` holds the rows of A, and beside them those of B."""

    def __init__(self, a: Side, b: Side) -> None:
        self.sides, self.places = (a, b), Places(a, b)
        self._pairs: list[tuple[Numbers, Numbers]] = []
        for pair in eager_pairs(a, b):
            self._add(*pair)
        self._join(self._in_steps(a), self._in_steps(b))
        # Where the graphs differ, these are still the same things.
        names = Names()
        self._join(_first_reads(a, names), _first_reads(b, names))
        self._join(_results(a), _results(b))
        self.rows = tuple(np.concatenate(each) for each in zip(*self._pairs, strict=True))

    def other(self, side: Side) -> Side:
        return self.sides[side is self.sides[0]]

    def _add(self, rows_a: Numbers, rows_b: Numbers) -> None:
        a, b = self.sides
        is_new = a.partner[rows_a] != rows_b
        self._pairs.append((rows_a[is_new], rows_b[is_new]))
        a.partner[rows_a], b.partner[rows_b] = rows_b, rows_a

    def _join(
        self, ours: tuple[Numbers, list[Numbers]], theirs: tuple[Numbers, list[Numbers]]
    ) -> None:
        in_a, in_b = join(ours[1], theirs[1])
        self._add(ours[0][in_a], theirs[0][in_b])

    def _in_steps(self, side: Side) -> tuple[Numbers, list[Numbers]]:
        is_compiled = side.of_nodes(is_compiled_step) > 0
        rows = np.flatnonzero(~side.is_eager & ~side.in_pipeline & ~is_compiled)
        fields = (side.records[name] for name in ("slot", "role", "iteration"))
        return rows, [each[rows] for each in (side.step, self.places.of_rows[side], *fields)]

    def unpaired(self, side: Side) -> Mask:
        return (side.partner < 0) & ~side.in_pipeline

    def added(self, side: Side) -> Mask:
        """The rows of ops that compute, and that the other run's graph was traced without."""
        is_added = side.of_nodes(lambda node: self.places.is_added(side, node) and computes(node))
        rows: Mask = self.unpaired(side) & (is_added > 0)
        return rows

    def extra(self, side: Side) -> Mask:
        """The rows of work that the other run did not do: an eager op, a step or an iteration.

        A kernel that the other graph lacks is not among them. It may have been fused, or be
        another way to the same results.
        """
        other, rest = self.other(side), self.unpaired(side)
        if not rest.any() or any(node.filtered_calls for node in other.part.nodes.values()):
            return np.zeros_like(rest)
        found = np.where(
            side.is_eager, side.of_nodes(computes) > 0, ~np.isin(side.step, other.steps)
        )
        # A written variable has a record only if it went bad.
        bad = [each.records["role"] == Role.VARIABLE for each in (side, other)]
        found |= bad[0] & ~np.isin(side.step, other.step[bad[1]])
        looped = [np.flatnonzero(s.of_nodes(lambda node: node.in_loop)) for s in (side, other)]
        ours, theirs = keys(
            *(
                [s.step[rows], self.places.of_rows[s][rows], s.records["slot"][rows]]
                for s, rows in zip((side, other), looped, strict=True)
            )
        )
        found[looped[0]] |= np.isin(ours, theirs)
        extra: Mask = rest & found
        return extra
