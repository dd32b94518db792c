"""Of the tensors that differ, the one that no other can have caused."""

import graphlib
from collections import defaultdict

import numpy as np

from tfnative_dbg.findings.diff.joins import Numbers, keys
from tfnative_dbg.findings.diff.pairing import Pairing, computes
from tfnative_dbg.findings.diff.side import Side
from tfnative_dbg.findings.diff.tolerance import Tolerance, differing
from tfnative_dbg.recording.graphs import producer
from tfnative_dbg.recording.ops import Trait

_Kernel = tuple[str, str]
# How many of a pipeline op's values are looked for among all of the other run's.
_PIPELINE_TRIES = 32


def _kernel(side: Side, row: int) -> _Kernel:
    node = side.node(row)
    return node.graph, node.name


def _inputs(side: Side) -> dict[_Kernel, list[_Kernel]]:
    nodes = side.part.nodes.values()
    return {(n.graph, n.name): [(n.graph, producer(i)) for i in n.inputs] for n in nodes}


def _first_in_graph(side: Side, rows: Numbers) -> int:
    """Of some rows of one call, oldest first, the first that no other can have caused."""
    inputs = _inputs(side)
    iteration = side.records["iteration"]
    # A loop's iterations overlap.
    rows = rows[np.argsort(iteration[rows], kind="stable")]
    firsts = np.sort(np.unique(side.records["node"][rows], return_index=True)[1])
    earliest: dict[_Kernel, int] = {_kernel(side, row): row for row in rows[firsts][::-1].tolist()}
    consumers = defaultdict(list)
    for key, sources in inputs.items():
        for source in sources:
            consumers[source].append(key)
    # Threads reorder kernels, so timestamps only tell us that a cause precedes its effect.
    causes, reached = [], set()
    for key in sorted(earliest, key=earliest.__getitem__):
        if key not in reached:
            causes.append(key)
        pending = [key]
        while pending:
            fresh = [each for each in consumers[pending.pop()] if each not in reached]
            reached.update(fresh)
            pending += fresh
    # Drop the loops' back edges, so that the graph can be sorted topologically.
    nodes = side.part.nodes.values()
    back = {(node.graph, node.name) for node in nodes if node.op == "NextIteration"}
    forward = {key: sources for key, sources in inputs.items() if key not in back}
    depth: dict[_Kernel, int] = {}
    for key in graphlib.TopologicalSorter(forward).static_order():
        depth[key] = 1 + max((depth[source] for source in forward.get(key, ())), default=0)
    return earliest[min(causes, key=lambda key: (iteration[earliest[key]], depth[key], key))]


def in_first_call(side: Side, rows: Numbers) -> Numbers:
    """The oldest row, and those in the same step."""
    rows = np.sort(rows)
    return rows[:1] if side.is_eager[rows[0]] else rows[side.step[rows] == side.step[rows[0]]]


def first_of(side: Side, rows: Numbers) -> int:
    """Within a step, order comes from the graph and not from time."""
    return _first_in_graph(side, in_first_call(side, rows))


def first_in_pipeline(pairing: Pairing, tolerance: Tolerance) -> tuple[int, int] | None:
    """tf.data prefetches and reorders, so a pipeline's tensors are compared as sets."""
    a, b = pairing.sides
    both_hashed = a.digests.any() and b.digests.any()
    rows = [np.flatnonzero(side.in_pipeline) for side in (a, b)]
    outputs, values = [], []
    for side, own in zip((a, b), rows, strict=True):
        records = side.records[own]
        outputs.append(pairing.places.of_rows[side][own] << 32 | records["slot"])
        health = [records[name].view(np.int64) for name in ("count", "min", "max", "mean")]
        values.append([outputs[-1], *health, side.digests[own] * both_hashed])
    ours, theirs = keys(*values)
    only_ours, only_theirs = ~np.isin(ours, theirs), ~np.isin(theirs, ours)
    found = {}
    for output in np.intersect1d(outputs[0][only_ours], outputs[1][only_theirs]):
        others = rows[1][only_theirs & (outputs[1] == output)]
        for row in rows[0][only_ours & (outputs[0] == output)][:_PIPELINE_TRIES].tolist():
            if differing(a, np.full(len(others), row), b, others, tolerance).all():
                found[row] = int(others[0])
                break
    if not found:
        return None
    first = _first_in_graph(a, np.array(sorted(found)))
    return first, found[first]


def _added_to_eager_code(pairing: Pairing, side: Side, row: int) -> Numbers:
    """What feeds an eager op is not recorded, so these are the ops since the last paired one."""
    extra = np.flatnonzero(pairing.extra(side)[:row])
    # The other run may do the work of such a step eagerly, and then nothing later is lined up.
    if len(in_steps := extra[side.step[extra] > 0]):
        return in_steps
    anchors = np.flatnonzero((side.partner >= 0)[:row] & ~side.has_trait(Trait.CONVERTS)[:row])
    return extra[extra.searchsorted(anchors.max(initial=0)) :]


def _added_to_graph(pairing: Pairing, side: Side, row: int) -> Numbers:
    """Walks back from the row, as far as the tensors that were compared."""
    in_step = np.flatnonzero(side.step[:row] == side.step[row])
    is_compared = (side.partner[in_step] >= 0) & (side.records["unread"][in_step] == 0)
    seen = {_kernel(side, each) for each in in_step[is_compared].tolist()}
    rows = {_kernel(side, each): each for each in in_step[::-1].tolist()}
    inputs, pending, added = _inputs(side), [_kernel(side, row)], []
    while pending:
        for source in (set(inputs[pending.pop()]) & rows.keys()) - seen:
            seen.add(source)
            pending.append(source)
            node = side.node(rows[source])
            if pairing.places.is_added(side, node) and computes(node):
                added.append(rows[source])
    return np.array(added, np.int64)


def added_before(pairing: Pairing, side: Side, row: int) -> int | None:
    """The first op that only this run has, of those that lead straight to the row."""
    rows = (_added_to_eager_code if side.is_eager[row] else _added_to_graph)(pairing, side, row)
    return first_of(side, rows) if len(rows) else None
