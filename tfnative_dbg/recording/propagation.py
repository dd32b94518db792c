"""Flows: the paths that NaNs and infinities took from kernel to kernel."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfnative_dbg.recording.layout import FlowFlag, Records, Role, Source, Type
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.process import ProcessRecording


def has_nan(tensors: Records) -> Any:
    return tensors["nan"] > 0


def is_bad(tensors: Records) -> Any:
    return (tensors["nan"] > 0) | (tensors["neg_inf"] > 0) | (tensors["pos_inf"] > 0)


@dataclass(frozen=True)
class Hop:
    """A kernel call on a flow. Tensors are stored only for the first hop and for the first NaN."""

    key: Records  # of length one
    node: Node
    tensors: Records

    @property
    def call(self) -> int:
        return int(self.key["call"][0])

    @property
    def inputs(self) -> Records:
        inputs: Records = self.tensors[self.tensors["role"] == Role.INPUT]
        return inputs

    @property
    def outputs(self) -> Records:
        outputs: Records = self.tensors[self.tensors["role"] != Role.INPUT]
        return outputs


@dataclass(frozen=True)
class Flow:
    hops: list[Hop]
    flags: FlowFlag
    source: int = Source.COMPUTED
    slot: int = 0
    length: int = 0
    count: int = 1
    witness: float = float("nan")
    # The device that its value came from, if no kernel was seen making it there.
    unseen_device: str | None = None
    id: int = 0

    @property
    def first(self) -> Hop:
        return self.hops[0]

    @property
    def start(self) -> str:
        """A key shared by the flows that start at the same node, source and slot."""
        return f"{self.first.key['node'][0]}:{self.source}:{self.slot}"


def _hops(part: ProcessRecording, keys: list[Records]) -> list[list[Hop]]:
    pinned = part.kept(Type.TENSOR)
    rows: dict[int, dict[Any, int]] = defaultdict(dict)
    for index, key in enumerate(pinned[["call", "role", "slot"]].tolist()):
        rows[key[0]][key[1:]] = index

    def hop(key: Records) -> Hop:
        tensors = pinned[list(rows[int(key["call"][0])].values())]
        return Hop(key, part.nodes[int(key["node"][0])], tensors)

    return [[hop(each[index : index + 1]) for index in range(len(each))] for each in keys]


def _untraced(part: ProcessRecording) -> list[Flow]:
    """For old recordings, which have each node's first bad call but no flows."""
    pinned = part.kept(Type.TENSOR)
    outputs = pinned[(pinned["role"] == Role.OUTPUT) & is_bad(pinned)]
    outputs = outputs[np.argsort(outputs["time_ns"], kind="stable")]
    flows = []
    firsts = [first for first in (outputs[:1], outputs[has_nan(outputs)][:1]) if len(first)]
    for hop in {hop.call: hop for [hop] in _hops(part, firsts)}.values():
        nan = has_nan(hop.outputs).any()
        if nan or not is_bad(hop.inputs).any():
            flags = FlowFlag.LEFT | FlowFlag.USED | (FlowFlag.HAS_NAN if nan else 0)
            flows.append(Flow([hop], flags))
    return flows


def read_flows(part: ProcessRecording, skip: int = 0) -> list[Flow]:
    """In the order in which they were stored."""
    records, hops = part.kept(Type.FLOW, skip), part.kept(Type.HOP)
    if not len(hops):
        return [] if skip else _untraced(part)
    hops = hops[np.argsort(hops["flow"], kind="stable")]
    starts, stops = (
        np.searchsorted(hops["flow"], records["id"], side) for side in ("left", "right")
    )
    # A flow's hops are stored from the last to the first.
    keys = [hops[start:stop][::-1] for start, stop in zip(starts, stops, strict=True)]
    # A bad tensor of eager code that no op has used has left, as a function's result would have.
    is_unused = (records["flags"] & FlowFlag.UNUSED > 0) & (records["count"] > 0)
    flags = np.where(is_unused, records["flags"] | FlowFlag.LEFT, records["flags"])
    values = records[["source", "slot", "length", "count", "witness"]].tolist()
    devices = {each["flow"]: each["device"] for each in part.details("unseen")}
    rows = zip(_hops(part, keys), flags.tolist(), values, records["id"].tolist(), strict=True)
    return [
        replace(Flow(path, FlowFlag(flag), *rest), unseen_device=devices.get(number), id=number)
        for path, flag, rest, number in rows
        if path
    ]
