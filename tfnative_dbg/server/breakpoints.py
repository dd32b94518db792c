"""From an op, a node's name or a line, to an order that stops there."""

import dataclasses
import fnmatch
from collections.abc import Callable, Iterable

from tfnative_dbg.errors import Error
from tfnative_dbg.recording.graphs import SourceOp, matches
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.stream.stop_conditions import MOST_NODES, NO_NAME, PATTERN_BYTES, StopCondition

_LONGEST_PATTERN = 1000
Wanted = Callable[[Node, SourceOp], bool]


def named(pattern: str) -> Wanted:
    if not (0 < len(pattern) <= _LONGEST_PATTERN and pattern.isprintable()):
        raise Error(f"{pattern!r} names no node", "use an op, a node's name or FILE:LINE")
    return lambda node, source_op: (
        matches(node, source_op, [pattern])
        or bool(fnmatch.filter([node.op, *node.merged_ops], pattern))
    )


def known(part: ProcessRecording, wanted: Wanted) -> tuple[list[int], list[SourceOp]]:
    """The kernels that have run, and the ops of the traced graphs that no such kernel is."""
    ran = {number: (node, part.graphs.source_op(node)) for number, node in part.nodes.items()}
    kernels = [number for number, pair in ran.items() if number and wanted(*pair)]
    had = {(ran[number][1].graph, ran[number][1].name) for number in kernels}
    ops = (each for each in part.graphs.ops() if (each.graph, each.name) not in had)
    return kernels, [each for each in ops if wanted(Node(), each)]


def order_at(
    part: ProcessRecording, order: StopCondition, wanted: Wanted, patterns: Iterable[str] = ()
) -> StopCondition:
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


def order_to(part: ProcessRecording, order: StopCondition, pattern: str) -> StopCondition:
    return order_at(part, order, named(pattern), [pattern])
