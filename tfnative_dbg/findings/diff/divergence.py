"""The first node, in graph order, at which two full recordings diverge."""

import functools
import graphlib
from collections import Counter, defaultdict
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from tfnative_dbg.errors import Error
from tfnative_dbg.findings.diff.pairing import Names, Side, side
from tfnative_dbg.findings.finding import at_call, finding, tensor
from tfnative_dbg.findings.model import Finding
from tfnative_dbg.recording.columns import health_table
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.graphs import producer
from tfnative_dbg.recording.layout import COUNTS, Type
from tfnative_dbg.recording.process import ProcessRecording

_Rows = NDArray[np.int64]
_EXACT = ("dtype", "rank", "unread", *COUNTS, "min", "max")
# The scan's sums round differently on another instruction set.
_TOLERANCE = 1e-12


class Diff(TypedDict):
    """What `tfndbg diff --json` prints."""

    first: Finding | None
    by: Literal["contents", "health"]
    compared: int
    different: int
    not_compared: list[str]


def _differ(a: Side, rows_a: _Rows, b: Side, rows_b: _Rows) -> Any:
    x, y = a.records[rows_a], b.records[rows_b]
    differ = (a.node[rows_a] != b.node[rows_b]) | (x["dims"] != y["dims"]).any(axis=1)
    for name in _EXACT:
        differ |= x[name] != y[name]
    with np.errstate(all="ignore"):
        scale = np.maximum(abs(x["min"]), abs(x["max"]))
        differ |= abs(x["mean"] - y["mean"]) > _TOLERANCE * scale
        differ |= abs(x["variance"] - y["variance"]) > _TOLERANCE * scale**2
    hashes = a.digests[rows_a], b.digests[rows_b]
    return differ | ((hashes[0] != hashes[1]) & (hashes[0] != 0) & (hashes[1] != 0))


def _first_in_graph(a: Side, rows: _Rows) -> int:
    """Of the differing rows of one call, the first that no other can have caused."""
    nodes = {(node.graph, node.name): node for node in a.part.nodes.values()}
    inputs = {key: [(key[0], producer(i)) for i in n.inputs] for key, n in nodes.items()}
    earliest: dict[tuple[str, str], int] = {}
    for row in rows[::-1].tolist():
        node = a.part.nodes[int(a.records["node"][row])]
        earliest[node.graph, node.name] = row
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
    forward = {key: [] if nodes[key].op == "NextIteration" else inputs[key] for key in nodes}
    depth: dict[tuple[str, str], int] = {}
    for key in graphlib.TopologicalSorter(forward).static_order():
        depth[key] = 1 + max((depth[source] for source in forward.get(key, ())), default=0)
    iteration = a.records["iteration"]
    return earliest[min(causes, key=lambda key: (iteration[earliest[key]], depth[key], key))]


def _unmatched_in_pipeline(a: Side, b: Side) -> tuple[int, int] | None:
    """tf.data prefetches and reorders, so a pipeline's tensors are compared as sets."""
    both_hashed = a.digests.any() and b.digests.any()

    def rows_by_value(each: Side) -> dict[Any, int]:
        rows = np.flatnonzero(each.in_pipeline)[::-1]
        values = each.records[rows][["slot", *_EXACT]].tolist()
        hashes = each.digests[rows] if both_hashed else np.zeros(len(rows), np.uint64)
        return dict(zip(zip(each.node[rows], values, hashes, strict=True), rows, strict=True))

    ours, theirs = rows_by_value(a), rows_by_value(b)
    only_theirs = {key[0]: row for key, row in theirs.items() if key not in ours}
    rows = sorted(row for key, row in ours.items() if key not in theirs and key[0] in only_theirs)
    if not rows:
        return None
    first = _first_in_graph(a, np.array(rows))
    return first, only_theirs[a.node[first]]


def _divergence(sides: list[tuple[str, Side, int]]) -> Finding:
    rows = [health_table(each.part, each.records[row : row + 1])[0] for _, each, row in sides]
    name, first, row = sides[0]
    where = at_call(first.part, rows[0], first.part.nodes[int(first.records["node"][row])])
    message, next_step = f"the runs part at {where['op']}", "look at what this line depends on"
    if len(sides) == 1:
        message += f", which only {name} ran"
    elif rows[0].op != rows[1].op:
        message += f", where B ran {rows[1].op}"
    elif where["op"] in ("Placeholder", "_Arg", "IteratorGetNext"):
        next_step = "the runs were given different data: compare it, and its order"
    elif "Random" in (where["op"] or ""):
        next_step = "set a seed in both"
    elif "Variable" in (where["op"] or ""):
        next_step = "a variable differed before: compare how it starts"
    outputs = [tensor(name, row) for (name, _, _), row in zip(sides, rows, strict=True)]
    return finding("diff", "error", message, next_step, where, {"outputs": outputs})


def _compare_parts(
    ours: ProcessRecording, theirs: ProcessRecording, totals: Counter[str], spots: list[str]
) -> Finding | None:
    first_step = 0
    for part in (ours, theirs):
        if part.ring.dropped(Type.TENSOR) and len(part.tensors):
            # Each thread has its own block, so the oldest steps are only partly evicted. Skip them.
            steps = part.tensors["step"]
            first_step = max(first_step, int(steps[len(steps) // 10]) + 1)
    if first_step:
        spots.append(f"what came before step {first_step}, which the size cap dropped")
    a, b = map(functools.partial(side, names=Names(), first_step=first_step), (ours, theirs))
    own_a, own_b = np.flatnonzero(~a.in_pipeline), np.flatnonzero(~b.in_pipeline)
    _, in_a, in_b = np.intersect1d(a.keys[own_a], b.keys[own_b], return_indices=True)
    rows_a, rows_b = own_a[in_a], own_b[in_b]
    differ = _differ(a, rows_a, b, rows_b)
    totals.update(compared=len(differ), different=int(differ.sum()))
    alone = {"A": (a, np.setdiff1d(own_a, rows_a)), "B": (b, np.setdiff1d(own_b, rows_b))}
    spots += [
        f"{len(rows)} tensors that only {name} has"
        for name, (_, rows) in alone.items()
        if len(rows)
    ]

    if differ.any():
        partner = dict(zip(rows_a[differ].tolist(), rows_b[differ].tolist(), strict=True))
        rows = np.sort(rows_a[differ])
        first = _first_in_graph(a, rows[a.unit[rows] == a.unit[rows[0]]])
        pair = first, partner[first]
        if "Iterator" in a.part.nodes[int(a.records["node"][first])].op:
            pair = _unmatched_in_pipeline(a, b) or pair
        return _divergence([("A", a, pair[0]), ("B", b, pair[1])])
    for name, (each, rows) in alone.items():
        if len(rows):
            first = _first_in_graph(each, rows[each.unit[rows] == each.unit[rows[0]]])
            return _divergence([(name, each, first)])
    return None


def _parts_in_order(folder: Folder) -> list[ProcessRecording]:
    if folder.metadata.get("level") != "full":
        raise Error(f"{folder.path} was not recorded in full", "record both with --watch full")
    parts = [part for part in folder.parts if len(part.tensors)]
    if not parts:
        raise Error(f"{folder.path} holds no tensor", "record a run that uses TensorFlow")
    return sorted(parts, key=lambda part: int(part.tensors["time_ns"][0]) + part.clock_offset)


def compare(a: Folder, b: Folder) -> Diff:
    ours, theirs = _parts_in_order(a), _parts_in_order(b)
    totals: Counter[str] = Counter()
    spots = []
    if len(ours) != len(theirs):
        spots.append(f"{len(ours)} processes against {len(theirs)}")
    divergences = [_compare_parts(*pair, totals, spots) for pair in zip(ours, theirs, strict=False)]
    hashed = a.metadata.get("hash") and b.metadata.get("hash")
    if not hashed:
        spots.append("the order of values: record both with --hash")
    return {
        "first": next(filter(None, divergences), None),
        "by": "contents" if hashed else "health",
        "compared": totals["compared"],
        "different": totals["different"],
        "not_compared": spots,
    }
