"""From an op, a node's name or a line, to an order that stops there."""

import dataclasses
import fnmatch
from collections.abc import Callable, Iterable

from tfnative_dbg.errors import Error
from tfnative_dbg.live.orders import MOST_NODES, NO_NAME, PATTERN_BYTES, Order
from tfnative_dbg.recording.graphs import Written, matches
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.part import Part

_LONGEST_PATTERN = 1000
Wanted = Callable[[Node, Written], bool]


def named(pattern: str) -> Wanted:
    if not (0 < len(pattern) <= _LONGEST_PATTERN and pattern.isprintable()):
        raise Error(f"{pattern!r} names no node", "use an op, a node's name or FILE:LINE")
    return lambda node, written: (
        matches(node, written, [pattern])
        or bool(fnmatch.filter([node.op, *node.listed("merged_ops")], pattern))
    )


def known(part: Part, wanted: Wanted) -> tuple[list[int], list[Written]]:
    """The kernels that have run, and the ops of the traced graphs that no such kernel is."""
    ran = {number: (node, part.graphs.written(node)) for number, node in part.nodes.items()}
    kernels = [number for number, pair in ran.items() if number and wanted(*pair)]
    had = {(ran[number][1].graph, ran[number][1].name) for number in kernels}
    ops = (each for each in part.graphs.ops() if (each.graph, each.name) not in had)
    return kernels, [each for each in ops if wanted(Node(), each)]


def order_at(part: Part, order: Order, wanted: Wanted, patterns: Iterable[str] = ()) -> Order:
    """The job knows only ids, names and ops. So it may stop too often, and `wanted` decides."""
    kernels, ops = known(part, wanted)
    types = [each.op for each in ops]
    if len(kernels) >= MOST_NODES:
        kernels, types = [], [*types, *(part.nodes[number].op for number in kernels)]
    listed = [*dict.fromkeys([*patterns, *types])] or [NO_NAME]
    fits = len("\0".join(listed).encode(errors="replace")) < PATTERN_BYTES - 2
    return dataclasses.replace(
        order, patterns=listed if fits else ["*"], nodes=kernels, wanted=wanted
    )


def order_to(part: Part, order: Order, pattern: str) -> Order:
    return order_at(part, order, named(pattern), [pattern])
