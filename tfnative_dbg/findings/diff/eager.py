"""Lines up the eager ops of two runs, of which either may have some that the other lacks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfnative_dbg.findings.diff.graph_matching import line_key
from tfnative_dbg.findings.diff.joins import Mask, Names, Numbers, join, keys
from tfnative_dbg.findings.diff.side import Side
from tfnative_dbg.recording.ops import Trait

# Skipping an op of the run that has fewer left counts as skipping this many of the other's.
_SHORTER_RUN_COST = 3


class _Outputs(NamedTuple):
    """Of one thread's ops, in order. All but `rows` are what an output is known by."""

    rows: Numbers
    is_cast: Mask
    slot: Numbers
    op: Numbers
    line: Numbers
    size: Numbers
    dtype: Numbers


def _threads(side: Side, names: Names) -> Iterator[_Outputs]:
    """In the order in which they first ran an op."""
    records = side.records
    columns = (
        side.has_trait(Trait.CONVERTS),
        records["slot"].astype(np.int64) << 8 | records["role"],
        side.of_nodes(lambda node: names[node.op]),
        side.of_nodes(lambda node: names[line_key(node.python), node.gradient_of]),
        records["count"] << 8 | records["rank"],
        records["dtype"],
    )
    eager = np.flatnonzero(side.is_eager)
    threads = records["thread"][eager]
    for first in np.sort(np.unique(threads, return_index=True)[1]):
        rows = eager[threads == threads[first]]
        yield _Outputs(rows, *(column[rows] for column in columns))


def _nearest_match(a: list[int], b: list[int], i: int, j: int) -> tuple[int, int] | None:
    """The equal items that are reached by skipping the fewest, from a[i] and b[j]."""
    left_a, left_b = len(a) - i, len(b) - j
    cost_a = _SHORTER_RUN_COST if left_a < left_b else 1
    cost_b = _SHORTER_RUN_COST if left_b < left_a else 1
    seen_a: dict[int, int] = {}
    seen_b: dict[int, int] = {}
    best = None
    for distance in range(max(left_a, left_b)):
        if best and distance >= best[0]:
            break
        items = a[i + distance : i + distance + 1], b[j + distance : j + distance + 1]
        for seen, found in zip((seen_a, seen_b), items, strict=True):
            for item in found:
                seen.setdefault(item, distance)
        for item in items[0] + items[1]:
            if item in seen_a and item in seen_b:
                x, y = seen_a[item], seen_b[item]
                candidate = x * cost_a + y * cost_b, i + x, j + y
                best = min(best or candidate, candidate)
    return best[1:] if best else None


def _common_items(ours: Numbers, theirs: Numbers) -> tuple[Numbers, Numbers]:
    """The indexes of a common subsequence. It takes linear time, unlike the longest one."""
    in_a, in_b = np.flatnonzero(np.isin(ours, theirs)), np.flatnonzero(np.isin(theirs, ours))
    if np.array_equal(ours[in_a], theirs[in_b]):
        return in_a, in_b
    a, b = ours[in_a].tolist(), theirs[in_b].tolist()
    found_a, found_b, i, j = [], [], 0, 0
    while i < len(a) and j < len(b):
        if a[i] != b[j]:
            if not (nearest := _nearest_match(a, b, i, j)):
                break
            i, j = nearest
        found_a.append(i)
        found_b.append(j)
        i, j = i + 1, j + 1
    return in_a[found_a], in_b[found_b]


def _pair_thread(a: _Outputs, b: _Outputs) -> tuple[Numbers, Numbers]:
    # Casts wait for their neighbours: mixed precision adds many, all alike.
    own_a, own_b = np.flatnonzero(~a.is_cast), np.flatnonzero(~b.is_cast)
    ours, theirs = keys(*([each.slot, each.op, each.line, each.size] for each in (a, b)))
    in_a, in_b = _common_items(ours[own_a], theirs[own_b])
    paired = [own_a[in_a], own_b[in_b]]
    # Between the same two paired ops, less and less has to agree.
    features = ["is_cast", "slot", "op", "line", "size", "dtype"]
    for count in range(len(features), 1, -1):
        rest, columns = [], []
        for each, done in zip((a, b), paired, strict=True):
            is_done = np.zeros(len(each.rows), bool)
            is_done[done] = True
            rest.append(left := np.flatnonzero(~is_done))
            gap = np.cumsum(is_done & ~each.is_cast)
            columns.append([gap[left], *(getattr(each, name)[left] for name in features[:count])])
        found = join(columns[0], columns[1], as_many=True)
        paired = [np.append(x, y[z]) for x, y, z in zip(paired, rest, found, strict=True)]
    return a.rows[paired[0]], b.rows[paired[1]]


def eager_pairs(a: Side, b: Side) -> Iterator[tuple[Numbers, Numbers]]:
    names = Names()
    for ours, theirs in zip(_threads(a, names), _threads(b, names), strict=False):
        yield _pair_thread(ours, theirs)
