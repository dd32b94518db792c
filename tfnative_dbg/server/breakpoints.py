"""Turns an op, a node's name or FILE:LINE into a stop condition."""

import dataclasses
import fnmatch

from tfnative_dbg.errors import Error
from tfnative_dbg.recording.graphs import SourceOp, matches
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.stream.stop_conditions import (
    MOST_NODES,
    NO_NAME,
    PATTERN_BYTES,
    KernelFilter,
    StopCondition,
)

_LONGEST_PATTERN = 1000


def in_any_op(process: ProcessRecording, wanted: KernelFilter) -> KernelFilter:
    """Also accepts a fused kernel if `wanted` accepts one of the ops that it was made from."""
    return lambda node, source_op: (
        wanted(node, source_op)
        or any(
            wanted(Node({"name": name, "graph": node.graph}), op)
            for name, op in process.graphs.fused_ops(node).items()
        )
    )


def named(process: ProcessRecording, pattern: str) -> KernelFilter:
    if not (0 < len(pattern) <= _LONGEST_PATTERN and pattern.isprintable()):
        raise Error(f"{pattern!r} names no node", "use an op, a node's name or FILE:LINE")

    def wanted(node: Node, source_op: SourceOp) -> bool:
        # An op that has yet to run may be inlined, and get the name of its call before its own.
        is_inlined = pattern.endswith(f"/{source_op.name}") and not node.is_listed
        ops = [node.op, *node.merged_ops]
        return (
            matches(node, source_op, [pattern]) or is_inlined or any(fnmatch.filter(ops, pattern))
        )

    return in_any_op(process, wanted)


def known(process: ProcessRecording, wanted: KernelFilter) -> tuple[list[int], list[SourceOp]]:
    """The ids of matching kernels that have run, and the matching traced ops that have not."""
    ran = {number: (node, process.graphs.source_op(node)) for number, node in process.nodes.items()}
    kernels = [number for number, pair in ran.items() if number and wanted(*pair)]
    covered = {
        (each.graph, each.name)
        for node, source_op in map(ran.__getitem__, kernels)
        for each in (source_op, *process.graphs.fused_ops(node).values())
    }
    ops = (each for each in process.graphs.ops() if (each.graph, each.name) not in covered)
    return kernels, [each for each in ops if wanted(Node(), each)]


def at_kernels(
    process: ProcessRecording,
    condition: StopCondition,
    wanted: KernelFilter,
    pattern: str | None = None,
) -> StopCondition:
    """Restricts a condition to the kernels that `wanted` accepts.

    The job can match only ids, names and ops, so it may stop at other kernels too. The server then
    checks each stop with `wanted`. A match may turn up later, in a new graph, and one for a line
    also in a new eager op.
    """
    kernels, ops = known(process, wanted)
    types = [each.op for each in ops]
    if len(kernels) >= MOST_NODES:
        kernels, types = [], [*types, *(process.nodes[number].op for number in kernels)]
    listed = [*dict.fromkeys([pattern, *types] if pattern else types)] or [NO_NAME]
    fits = len("\0".join(listed).encode(errors="replace")) < PATTERN_BYTES - 2
    unknown = max(process.nodes, default=0) + 1
    return dataclasses.replace(
        condition,
        patterns=listed if fits else ["*"],
        nodes=kernels,
        new_from=(unknown, unknown if ":" in (pattern or "") else 0),
        wanted=wanted,
        pattern=pattern,
    )


def at_pattern(process: ProcessRecording, condition: StopCondition, pattern: str) -> StopCondition:
    return at_kernels(process, condition, named(process, pattern), pattern)


def renewed(process: ProcessRecording, condition: StopCondition, kernel: int) -> StopCondition:
    """The condition to go on with, after a stop at `kernel` that was not the one asked for."""
    node = process.nodes[kernel]
    start = condition.new_from[node.eager]
    same_graph = (number for number, each in process.nodes.items() if each.graph == node.graph)
    is_new = 0 < start <= (kernel if node.eager else min(same_graph))
    if condition.wanted and is_new:
        return at_kernels(process, condition, condition.wanted, condition.pattern)
    return condition
