"""The kernels and steps that had started and not finished."""

from dataclasses import dataclass
from typing import Any

from tfnative_dbg.recording.layout import InFlightKind, Records, Type
from tfnative_dbg.recording.node import Node, PythonLine
from tfnative_dbg.recording.process import ProcessRecording


@dataclass(frozen=True)
class InFlightCall:
    key: Records  # of length one
    node: Node  # for a step, it has only the caller's line

    def __getitem__(self, field: str) -> int:
        return int(self.key[field][0])

    @property
    def is_step(self) -> bool:
        return self["kind"] == InFlightKind.STEP

    @property
    def is_request(self) -> bool:
        """Whether Python called this directly: a step, or an eager op outside any function."""
        return self.is_step or bool(self.node.eager and not self["function"])

    def seconds_at(self, monotonic_ns: int) -> float:
        return max(monotonic_ns - self["time_ns"], 0) / 1e9

    def same_step(self, records: Records) -> Any:
        same = records["function"] == self["function"]
        return same & (records["step"] == self["step"]) if self["function"] else same

    def python(self, part: ProcessRecording) -> PythonLine | None:
        return self.node.python if self.is_step else part.graphs.source_op(self.node).python


def in_flight(part: ProcessRecording) -> list[InFlightCall]:
    """Oldest first."""
    slots = part.kept(Type.IN_FLIGHT)
    calls = []
    for index in slots["call"].nonzero()[0]:
        known = part.callers if slots["kind"][index] == InFlightKind.STEP else part.nodes
        calls.append(
            InFlightCall(slots[index : index + 1], known.get(int(slots["node"][index]), Node()))
        )
    return sorted(calls, key=lambda call: call["time_ns"])
