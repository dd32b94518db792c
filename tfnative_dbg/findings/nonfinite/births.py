"""Decides, for one flow, where its bad value was born and whether that is an error."""

import enum
import functools
from dataclasses import dataclass, replace
from typing import TypedDict

from tfnative_dbg.findings.model import Tensor
from tfnative_dbg.recording import grappler
from tfnative_dbg.recording.graphs import SourceOp, matches, producer
from tfnative_dbg.recording.layout import FlowFlag, Source, Unread
from tfnative_dbg.recording.metadata import Metadata
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.propagation import Flow, Hop, has_nan, is_bad


class Cause(str, enum.Enum):
    COMPUTED = "computed"
    FED = "fed"
    CONSTANT = "constant"
    VARIABLE = "variable"
    UNSEEN = "unseen"
    ALLOWED = "allowed"


class Rerun(TypedDict, total=False):
    """What watch/reruns.py learned by running again the ops that Grappler chained or folded."""

    # Flow.start of the flows that it explains.
    start: str
    # For a chain of unary ops: which of them made the bad value.
    index: int | None
    # For a folded constant: the op that made the bad value, and its tensors.
    node: str
    inputs: list[Tensor]
    outputs: list[Tensor]


@dataclass(frozen=True)
class Birth:
    flow: Flow
    hop: Hop
    source_op: SourceOp
    cause: Cause
    nan: bool  # whether the value was already a NaN at the birth
    # For a NaN made from an infinity that was fed or supplied, not computed: that one's origin.
    infinity: "Birth | None" = None
    # For a birth during constant folding, where we saw no kernel run: the op's tensors.
    folded: Rerun | None = None
    # For the cause UNSEEN: the device that the value came from, or None if filters hid its birth.
    device: str | None = None

    @property
    def is_error(self) -> bool:
        flags = self.flow.flags
        if self.cause is Cause.COMPUTED or self.device:
            return FlowFlag.LEFT in flags
        # Data may use NaNs for missing values, as long as nothing is computed from them.
        return self.nan and FlowFlag.LEFT in flags and FlowFlag.USED in flags


def _is_supplied(infinity: Birth) -> bool:
    if infinity.cause is Cause.COMPUTED:
        return has_trait(infinity.source_op.op, Trait.INFINITE_IF_EMPTY)
    flow = infinity.flow
    tensors = flow.first.inputs if flow.source == Source.INPUT else flow.first.outputs
    tensors = tensors[is_bad(tensors)]
    # A tensor whose finite values are all equal is taken for a mask, and any other for data.
    return not (tensors["min"] < tensors["max"]).any()


class Judge:
    """Finds the birth of each flow of one process, given the watch's filters and allow-list."""

    def __init__(self, part: ProcessRecording, options: Metadata) -> None:
        self._part = part
        self._allowed: list[str] = list(options.get("allow", ()))
        self._filtered = bool(
            options.get("ops")
            or options.get("nodes")
            or options.get("selective")
            or options.get("every", 1) > 1
        )
        self.reruns: dict[str, Rerun] = {rerun["start"]: rerun for rerun in part.details("rerun")}

    @functools.cached_property
    def _nodes(self) -> dict[tuple[str, str], Node]:
        return {(node.graph, node.name): node for node in self._part.nodes.values()}

    @functools.cached_property
    def _unread_devices(self) -> set[str]:
        unread = Unread.ACCELERATOR_MEMORY | Unread.INSIDE_STEP
        return {node.device for node in self._part.nodes.values() if node.unread & unread}

    def _maker(self, flow: Flow) -> tuple[str, Node | None]:
        """The name of the node that made the flow's bad input, and its kernel if one ran."""
        node, slot = flow.first.node, flow.slot
        seen = set()
        while True:
            name = producer("".join(node.inputs[slot : slot + 1]))
            maker = self._nodes.get((node.graph, name))
            if (
                not maker
                or not maker.passes
                or has_trait(maker.op, Trait.GIVES_VARIABLE)
                or name in seen
            ):
                return name, maker
            seen.add(name)
            node, slot = maker, 0

    def folded_node(self, flow: Flow) -> SourceOp | None:
        """The op that Grappler has turned into the constant with which the flow starts."""
        if flow.source != Source.INPUT or flow.first.node.eager:
            return None
        name, kernel = self._maker(flow)
        source_op = None if kernel else self._part.graphs.named(flow.first.node.graph, name)
        return source_op if source_op and source_op.op not in ("Const", "Placeholder") else None

    def _from_input(self, flow: Flow) -> Birth:
        hop, graphs = flow.first, self._part.graphs
        nan = bool(has_nan(hop.inputs[hop.inputs["slot"] == flow.slot]).any())
        outside = Cause.UNSEEN if self._filtered else Cause.FED
        birth = Birth(flow, hop, graphs.source_op(hop.node), outside, nan)
        if hop.node.input_dtypes[flow.slot : flow.slot + 1] == ["resource"]:
            return birth if self._filtered else replace(birth, cause=Cause.VARIABLE)
        if hop.node.eager:
            return birth
        name, kernel = self._maker(flow)
        maker = graphs.named(hop.node.graph, name)
        if kernel and has_trait(kernel.op, Trait.GIVES_VARIABLE):
            return replace(birth, cause=Cause.VARIABLE, source_op=maker or birth.source_op)
        if kernel and kernel.trusts_inputs and not self._filtered:
            # It was not scanned, so the value came from a variable that was written unseen.
            return replace(birth, cause=Cause.VARIABLE)
        if kernel or (self._filtered and not (maker and maker.op == "Const")):
            return birth
        if not maker or maker.op == "Placeholder":
            return birth if hop.node.unseen_arguments else replace(birth, cause=Cause.CONSTANT)
        if rerun := self.reruns.get(flow.start):
            maker = graphs.named(maker.graph, rerun["node"]) or maker
            nan = any(out["health"] and out["health"]["nan"] for out in rerun["outputs"])
        born = maker.op != "Const" and (rerun or nan or grappler.is_reciprocal_of_divisor(name))
        cause = Cause.COMPUTED if born else Cause.CONSTANT
        folded: Rerun | None = rerun or ({"inputs": [], "outputs": []} if born else None)
        return Birth(flow, hop, maker, cause, nan, folded=folded)

    def _start(self, flow: Flow) -> Birth:
        if flow.source == Source.INPUT:
            return self._from_input(flow)
        hop = flow.first
        index = self.reruns.get(flow.start, {}).get("index")
        source_op = self._part.graphs.source_op(hop.node, index)
        if flow.source == Source.COMPUTED:
            cause = Cause.COMPUTED
        else:
            cause = Cause.FED
            source_op = replace(source_op, python=hop.node.python or source_op.python)
        return Birth(flow, hop, source_op, cause, bool(has_nan(hop.outputs).any()))

    def _from_device(self, start: Birth) -> Birth:
        """What a device made unseen was not fed in, and need not have been there before."""
        device = start.flow.unseen_device
        if not device:
            return start
        written_unseen = start.cause is Cause.VARIABLE and device in self._unread_devices
        if start.cause is Cause.FED or written_unseen:
            return replace(start, cause=Cause.UNSEEN, device=device)
        return start

    def _allows(self, birth: Birth) -> bool:
        return matches(birth.hop.node, birth.source_op, self._allowed)

    def birth(self, flow: Flow) -> Birth | None:
        """None for an infinity that the program supplies and that yields no NaN."""
        start = self._from_device(self._start(flow))
        if self._allows(start):
            start = replace(start, cause=Cause.ALLOWED, device=None)
        elif start.device and FlowFlag.LEFT in flow.flags and FlowFlag.HAS_NAN not in flow.flags:
            # Only a rerun can tell an overflow on the device from a mask.
            return start
        elif not start.nan and _is_supplied(start):
            start = replace(start, cause=Cause.CONSTANT)
        if start.nan or start.cause is Cause.COMPUTED:
            return start
        if FlowFlag.HAS_NAN not in flow.flags or start.folded:
            return start if start.cause in (Cause.FED, Cause.UNSEEN, Cause.ALLOWED) else None
        hop = flow.hops[-1]
        born = Birth(flow, hop, self._part.graphs.source_op(hop.node), Cause.COMPUTED, True, start)
        return replace(born, cause=Cause.ALLOWED) if self._allows(born) else born
