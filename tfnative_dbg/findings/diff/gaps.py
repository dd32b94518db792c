"""What a comparison has left out."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from tfnative_dbg.findings.blind_spots import some_of
from tfnative_dbg.findings.diff.joins import Mask, Numbers
from tfnative_dbg.findings.diff.pairing import Pairing, is_compiled_step
from tfnative_dbg.findings.diff.side import IS_FLOAT, STEP_BITS, Side
from tfnative_dbg.findings.diff.tolerance import Tolerance
from tfnative_dbg.recording.layout import Records, Type, Unread
from tfnative_dbg.recording.names import dtype_name
from tfnative_dbg.recording.ops import Trait, has_trait

_IS_HANDLE = np.array([dtype_name(number) in ("resource", "variant") for number in range(256)])
# "some" weakens a verdict of no difference, and "all" forbids it. A "note" is a limit of any diff.
Weight = Literal["note", "some", "all"]


class Gap(NamedTuple):
    text: str
    weight: Weight = "some"


def _has_values(side: Side) -> Mask:
    records = side.records
    is_handle = _IS_HANDLE[records["dtype"]] & (records["unread"] != 0)
    found: Mask = ~is_handle & (records["unread"] != Unread.UNINITIALIZED) & ~side.in_pipeline
    return found


def _tensors(side: Side, rows: Mask, which: str) -> Iterator[Gap]:
    if count := int(rows.sum()):
        nodes = (side.part.nodes[n] for n in np.unique(side.records["node"][rows]).tolist())
        ops = some_of(sorted({node.op for node in nodes}), 4)
        yield Gap(f"{count} {'tensor' if count == 1 else 'tensors'} {which}, from {ops}")


def _functions(side: Side, records: Records) -> str:
    return some_of(side.part.functions[n] for n in np.unique(records["function"]).tolist())


def _of_side(pairing: Pairing, side: Side, compared: Numbers) -> Iterator[Gap]:
    part, has_values = side.part, _has_values(side)
    yield from _tensors(side, has_values & pairing.unpaired(side), f"that only {side.name} has")
    unread = has_values & (side.records["unread"] != 0) & (side.partner >= 0)
    yield from _tensors(side, unread, f"whose values {side.name} did not read")
    if part.ring.dropped(Type.TENSOR):
        yield Gap("eager ops and the oldest steps, which the size cap has cut into")

    steps = side.steps_of(part.calls)
    lacking = np.isin(steps, np.setdiff1d(side.steps, pairing.other(side).steps))
    if names := _functions(side, part.calls[lacking]):
        yield Gap(f"the calls of {names} that only {side.name} made", "all")
    # Equal arguments say nothing of what a function does.
    seen = side.step[compared[side.of_nodes(lambda node: node.op != "_Arg")[compared] > 0]]
    is_compiled = side.of_nodes(is_compiled_step, part.calls) > 0
    computed = has_values & (side.of_nodes(lambda node: node.op != "_Arg") > 0)
    working = np.union1d(side.step[computed] >> STEP_BITS, steps[is_compiled] >> STEP_BITS)
    unseen = np.isin(steps >> STEP_BITS, np.setdiff1d(working, seen >> STEP_BITS))
    if names := _functions(side, part.calls[unseen & ~lacking & (steps > 0)]):
        yield Gap(f"anything that {names} computed", "all")

    nodes = part.nodes.values()
    if any(node.is_xla and "resource" in node.input_dtypes for node in nodes):
        yield Gap("the variables that XLA wrote, except where they were read outside it")
    elif any(not node.eager and has_trait(node.op, Trait.WRITES_VARIABLES) for node in nodes):
        yield Gap("the last update of each variable, unless it was read afterwards", "note")


def gaps(pairing: Pairing, compared: Mask, tolerance: Tolerance) -> Iterator[Gap]:
    """`compared` says which of the pairs were."""
    for side, rows in zip(pairing.sides, pairing.rows, strict=True):
        yield from _of_side(pairing, side, rows[compared])
    if tolerance.atol:
        a = pairing.sides[0]
        size = np.maximum(abs(a.records["min"]), abs(a.records["max"]))
        tiny = (a.partner >= 0) & (size > 0) & (size <= tolerance.atol)
        yield from _tensors(
            a, tiny & IS_FLOAT[a.records["dtype"]], "that --atol cannot tell from 0"
        )
