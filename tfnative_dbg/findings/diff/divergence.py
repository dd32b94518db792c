"""The first node, in graph order, at which two full recordings diverge."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypedDict

import numpy as np

from tfnative_dbg.errors import Error
from tfnative_dbg.findings import blind_spots
from tfnative_dbg.findings.diff import causes
from tfnative_dbg.findings.diff.gaps import Gap, Weight, gaps
from tfnative_dbg.findings.diff.joins import Mask, Names
from tfnative_dbg.findings.diff.pairing import Pairing
from tfnative_dbg.findings.diff.side import sides
from tfnative_dbg.findings.diff.tolerance import (
    Tolerance,
    differing,
    forget_rounded_hashes,
    only_retyped,
)
from tfnative_dbg.findings.diff.wording import Output, extra_finding, pair_finding
from tfnative_dbg.findings.model import Finding
from tfnative_dbg.recording import damage
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.process import ProcessRecording

Outcome = Literal["same", "partial", "different", "unknown"]
_EXACT = Tolerance()


class Diff(TypedDict):
    """What `tfndbg diff --json` prints."""

    outcome: Outcome
    first: Finding | None
    by: Literal["contents", "health"]
    compared: int
    different: int
    not_compared: list[str]


@dataclass
class _Comparison:
    tolerance: Tolerance
    paths: Sequence[str]
    first: Finding | None = None
    compared: int = 0
    different: int = 0
    unhashed: int = 0
    gaps: list[Gap] = field(default_factory=list)

    def add(self, ours: ProcessRecording, theirs: ProcessRecording) -> None:
        a, b = sides(ours, theirs)
        pairing = Pairing(a, b)
        rows_a, rows_b = pairing.rows
        if self.tolerance:
            forget_rounded_hashes(a, rows_a, b, rows_b)
        differ = differing(a, rows_a, b, rows_b, self.tolerance)
        if not self.tolerance:
            names = Names()
            ops = [side.of_nodes(lambda node: names[node.op]) for side in (a, b)]
            differ |= a.is_eager[rows_a] & (ops[0][rows_a] != ops[1][rows_b])
        read = (a.records["unread"][rows_a] | b.records["unread"][rows_b]) == 0
        self.compared += int((read | differ).sum())
        self.different += int(differ.sum())
        hashed = (a.digests[rows_a] != 0) & (b.digests[rows_b] != 0)
        self.unhashed += int((read & ~hashed & (a.records["count"][rows_a] > 1)).sum())
        self.gaps += gaps(pairing, read, self.tolerance)
        if self.first is None:
            self.first = (
                self._first_pair(pairing, differ) if differ.any() else self._first_extra(pairing)
            )

    def _first_extra(self, pairing: Pairing) -> Finding | None:
        for side in pairing.sides:
            extra = pairing.extra(side)
            if not self.tolerance:
                extra = extra | pairing.added(side)
            if len(rows := np.flatnonzero(extra)):
                return extra_finding(Output(side, causes.first_of(side, rows)))
        return None

    def _first_pair(self, pairing: Pairing, differ: Mask) -> Finding:
        a, b = pairing.sides
        rows_a, rows_b = (rows[differ] for rows in pairing.rows)
        # In the first step that differs, a change of value says more than one of dtype alone.
        rows = causes.in_first_call(a, rows_a)
        retyped = only_retyped(a.records[rows], b.records[a.partner[rows]])
        row = causes.first_of(a, rows if retyped.all() else rows[~retyped])
        pair = row, int(rows_b[np.argmax(rows_a == row)])
        if has_trait(a.node(row).op, Trait.IN_PIPELINE):
            pair = causes.first_in_pipeline(pairing, self.tolerance) or pair
        ours, theirs = Output(a, pair[0]), Output(b, pair[1])
        added = None
        for side, row in () if a.in_pipeline[ours.row] else (ours, theirs):
            if (found := causes.added_before(pairing, side, row)) is not None:
                added = Output(side, found)
                if side.step[found] != side.step[row]:
                    return extra_finding(added)
        return pair_finding(ours, theirs, added, self.tolerance, self.paths)

    def outcome(self) -> Outcome:
        weights = {gap.weight for gap in self.gaps}
        if self.first:
            return "different"
        if "all" in weights or not self.compared:
            return "unknown"
        return "partial" if "some" in weights else "same"


def _parts_in_order(folder: Folder) -> list[ProcessRecording]:
    if folder.metadata.get("level") != "full":
        raise Error(f"{folder.path} was not recorded in full", "record both with --watch full")
    with damage.explained(folder.path):
        parts = [part for part in folder.parts if len(part.tensors)]
    if not parts:
        raise Error(f"{folder.path} holds no tensor", "record a run that uses TensorFlow")
    return sorted(parts, key=lambda part: int(part.tensors["time_ns"][0]) + part.clock_offset)


def compare(a: Folder, b: Folder, tolerance: Tolerance = _EXACT) -> Diff:
    ours, theirs = _parts_in_order(a), _parts_in_order(b)
    comparison = _Comparison(tolerance, [str(a.path), str(b.path)])
    damaged = [folder.path for folder in (a, b) if folder.damage]
    with damage.explained(damaged[0]) if damaged else contextlib.nullcontext():
        for pair in zip(ours, theirs, strict=False):
            comparison.add(*pair)

    found = comparison.gaps
    if len(ours) != len(theirs):
        found.append(Gap(f"{len(ours)} processes against {len(theirs)}", "all"))
    for name, folder in (("A", a), ("B", b)):
        weight: Weight = "all" if folder.damage else "some"
        found += (Gap(f"in {name}: {spot}", weight) for spot in blind_spots.find(folder))
    hashed = a.metadata.get("hash") and b.metadata.get("hash")
    if not hashed:
        found.append(Gap("the order of values: record both with --hash", "note"))
    elif tolerance:
        found.append(Gap("the order of floats, once the runs differ by rounding", "note"))
    elif comparison.unhashed:
        found.append(
            Gap(f"the order of values in {comparison.unhashed} tensors with no hash", "note")
        )
    return {
        "outcome": comparison.outcome(),
        "first": comparison.first,
        "by": "contents" if hashed and not tolerance else "health",
        "compared": comparison.compared,
        "different": comparison.different,
        "not_compared": list(dict.fromkeys(gap.text for gap in found)),
    }
