"""Turns an op, a node's name or FILE:LINE into a stop condition."""

import dataclasses
import fnmatch
from collections.abc import Iterable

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


def named(pattern: str) -> KernelFilter:
    if not (0 < len(pattern) <= _LONGEST_PATTERN and pattern.isprintable()):
        raise Error(f"{pattern!r} names no node", "use an op, a node's name or FILE:LINE")
    return lambda node, source_op: (
        matches(node, source_op, [pattern])
        or bool(fnmatch.filter([node.op, *node.merged_ops], pattern))
    )


def known(process: ProcessRecording, wanted: KernelFilter) -> tuple[list[int], list[SourceOp]]:
    """The ids of matching kernels that have run, and the matching traced ops that have not."""
    ran = {number: (node, process.graphs.source_op(node)) for number, node in process.nodes.items()}
    kernels = [number for number, pair in ran.items() if number and wanted(*pair)]
    covered = {(ran[number][1].graph, ran[number][1].name) for number in kernels}
    ops = (each for each in process.graphs.ops() if (each.graph, each.name) not in covered)
    return kernels, [each for each in ops if wanted(Node(), each)]


def at_kernels(
    process: ProcessRecording,
    condition: StopCondition,
    wanted: KernelFilter,
    patterns: Iterable[str] = (),
) -> StopCondition:
    """Restricts a condition to the kernels that `wanted` accepts.

    The job can match only ids, names and ops, so it may stop at other kernels too. The server then
    checks each stop with `wanted`.
    """
    kernels, ops = known(process, wanted)
    types = [each.op for each in ops]
    if len(kernels) >= MOST_NODES:
        kernels, types = [], [*types, *(process.nodes[number].op for number in kernels)]
    listed = [*dict.fromkeys([*patterns, *types])] or [NO_NAME]
    fits = len("\0".join(listed).encode(errors="replace")) < PATTERN_BYTES - 2
    return dataclasses.replace(
        condition, patterns=listed if fits else ["*"], nodes=kernels, wanted=wanted
    )


def at_pattern(process: ProcessRecording, condition: StopCondition, pattern: str) -> StopCondition:
    return at_kernels(process, condition, named(pattern), [pattern])
