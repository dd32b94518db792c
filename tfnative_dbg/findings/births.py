"""Decides, for one trail, where its bad value was born and whether that counts."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tfnative_dbg.recording.graphs import Written, matches, producer
from tfnative_dbg.recording.layout import Source, TrailFlag
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.part import Part
from tfnative_dbg.recording.trails import Hop, Trail, has_nan, is_bad

# These give an infinity only as the identity of an empty reduction.
_REDUCTIONS = ("Max", "Min", "SegmentMax", "SegmentMin", "UnsortedSegmentM", "CumulativeLogsumexp")


class Cause(str, enum.Enum):
    COMPUTED = "computed"
    FED = "fed"
    CONSTANT = "constant"
    VARIABLE = "variable"
    UNSEEN = "unseen"
    ALLOWED = "allowed"


@dataclass(frozen=True)
class Birth:
    trail: Trail
    hop: Hop
    written: Written
    cause: Cause
    nan: bool  # at the birth itself
    # For a NaN made of an infinity that was no birth: where that came from.
    infinity: "Birth | None" = None
    # For a birth in constant folding, which no kernel ran: its tensors.
    folded: Mapping[str, Any] | None = None

    @property
    def is_error(self) -> bool:
        flags = self.trail.flags
        if self.cause is Cause.COMPUTED:
            return TrailFlag.LEFT in flags
        # Data may have NaNs for what is missing, as long as nothing is computed from them.
        return self.nan and TrailFlag.LEFT in flags and TrailFlag.USED in flags


def _is_supplied(infinity: Birth) -> bool:
    if infinity.cause is Cause.COMPUTED:
        return infinity.written.op.startswith(_REDUCTIONS)
    trail = infinity.trail
    tensors = trail.first.inputs if trail.source == Source.INPUT else trail.first.outputs
    tensors = tensors[is_bad(tensors)]
    # Among many different numbers, infinities are data. Beside one number or none, they are a mask.
    return not (tensors["min"] < tensors["max"]).any()


class Judge:
    def __init__(self, part: Part, options: Mapping[str, Any]) -> None:
        self._part = part
        self._allowed: list[str] = list(options.get("allow", ()))
        self._filtered = (
            any(map(options.get, ("ops", "nodes", "selective"))) or options.get("every", 1) > 1
        )
        self._nodes = {(node["graph"], node["name"]): node for node in part.nodes.values()}
        self.reruns = {rerun["start"]: rerun for rerun in part.details("rerun")}

    def _maker(self, trail: Trail) -> tuple[str, Node | None]:
        """Of the bad input: the name of the node that made it, and its kernel if one ran."""
        node, slot = trail.first.node, trail.slot
        seen = set()
        while True:
            name = producer("".join(node.listed("inputs")[slot : slot + 1]))
            maker = self._nodes.get((node["graph"], name))
            if not maker or not maker["passes"] or "Variable" in maker.op or name in seen:
                return name, maker
            seen.add(name)
            node, slot = maker, 0

    def folded_node(self, trail: Trail) -> Written | None:
        """The op that Grappler has turned into the constant with which the trail starts."""
        if trail.source != Source.INPUT or trail.first.node["eager"]:
            return None
        name, kernel = self._maker(trail)
        written = None if kernel else self._part.graphs.named(trail.first.node["graph"], name)
        return written if written and written.op not in ("Const", "Placeholder") else None

    def _from_input(self, trail: Trail) -> Birth:
        hop, graphs = trail.first, self._part.graphs
        nan = bool(has_nan(hop.inputs[hop.inputs["slot"] == trail.slot]).any())
        outside = Cause.UNSEEN if self._filtered else Cause.FED
        birth = Birth(trail, hop, graphs.written(hop.node), outside, nan)
        if hop.node.dtypes("input_dtypes")[trail.slot : trail.slot + 1] == ["resource"]:
            return birth if self._filtered else replace(birth, cause=Cause.VARIABLE)
        if hop.node["eager"]:
            return birth
        name, kernel = self._maker(trail)
        maker = graphs.named(hop.node["graph"], name)
        if kernel and "Variable" in kernel.op:
            return replace(birth, cause=Cause.VARIABLE, written=maker or birth.written)
        if kernel or (self._filtered and not (maker and maker.op == "Const")):
            return birth
        if not maker or maker.op == "Placeholder":
            return birth if hop.node["unseen_arguments"] else replace(birth, cause=Cause.CONSTANT)
        if rerun := self.reruns.get(trail.start):
            maker = graphs.named(maker.graph, rerun["node"]) or maker
            nan = any(out["health"] and out["health"]["nan"] for out in rerun["outputs"])
        # Grappler divides by a constant by multiplying with its reciprocal.
        born = maker.op != "Const" and (rerun or nan or name.endswith("_recip"))
        cause = Cause.COMPUTED if born else Cause.CONSTANT
        folded = rerun or ({"inputs": [], "outputs": []} if born else None)
        return Birth(trail, hop, maker, cause, nan, folded=folded)

    def _start(self, trail: Trail) -> Birth:
        if trail.source == Source.INPUT:
            return self._from_input(trail)
        hop = trail.first
        index = self.reruns.get(trail.start, {}).get("index")
        written = self._part.graphs.written(hop.node, index)
        if trail.source == Source.COMPUTED:
            cause = Cause.COMPUTED
        else:
            cause = Cause.FED
            written = replace(written, python=hop.node.python or written.python)
        return Birth(trail, hop, written, cause, bool(has_nan(hop.outputs).any()))

    def _allows(self, birth: Birth) -> bool:
        return matches(birth.hop.node, birth.written, self._allowed)

    def birth(self, trail: Trail) -> Birth | None:
        """None for an infinity that the program supplies and that yields no NaN."""
        start = self._start(trail)
        if self._allows(start):
            start = replace(start, cause=Cause.ALLOWED)
        elif not start.nan and _is_supplied(start):
            start = replace(start, cause=Cause.CONSTANT)
        if start.nan or start.cause is Cause.COMPUTED:
            return start
        if TrailFlag.HAS_NAN not in trail.flags or start.folded:
            return start if start.cause in (Cause.FED, Cause.UNSEEN, Cause.ALLOWED) else None
        hop = trail.hops[-1]
        born = Birth(trail, hop, self._part.graphs.written(hop.node), Cause.COMPUTED, True, start)
        return replace(born, cause=Cause.ALLOWED) if self._allows(born) else born
