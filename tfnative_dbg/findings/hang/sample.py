"""What is observed of a live process, and what is concluded from it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tfnative_dbg.findings.model import Evidence, StackFrame, ThreadGroup
from tfnative_dbg.recording.in_flight import InFlightCall
from tfnative_dbg.recording.process import ProcessRecording

# Of a busy thread. See hangs/registers.py.
Motion = Literal["works", "spins", "unread"]


@dataclass(frozen=True)
class Snapshot:
    part: ProcessRecording
    now_ns: int
    heap_bytes: int


@dataclass(frozen=True)
class Sample(Snapshot):
    """A snapshot, with an earlier one to compare it with and the state of the threads."""

    earlier: Snapshot
    motions: Mapping[int, Motion]
    children_are_busy: bool
    threads: list[ThreadGroup]
    unread: str | None  # why the stacks could not be read

    @property
    def seconds(self) -> float:
        return (self.now_ns - self.earlier.now_ns) / 1e9

    def new_calls(self, node: int) -> int:
        before = self.earlier.part.nodes.get(node)
        return self.part.nodes[node].calls - (before.calls if before else 0)

    def frames(self, thread: int) -> Iterator[StackFrame]:
        """The innermost is first."""
        return (f for each in self.threads if thread in each["threads"] for f in each["frames"])

    def motions_for(self, thread: int) -> Collection[Motion]:
        """Of that thread, and of the pools' threads, to which it may have handed its work."""
        return {
            motion
            for each, motion in self.motions.items()
            if each == thread or not any(frame.get("python") for frame in self.frames(each))
        }


class Stall(NamedTuple):
    where: Evidence
    # It reads on with "for 12 s".
    cause: str
    next: str
    kernel: InFlightCall | None = None


class Progress(NamedTuple):
    """Why a call that is old and has returned nothing is no hang."""

    where: Evidence
    reason: str
