"""Where a job is to stop next."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

from tfnative_dbg.errors import Error
from tfnative_dbg.recording.graphs import SourceOp
from tfnative_dbg.recording.layout import Records
from tfnative_dbg.recording.node import Node

# In the order of Measure, in native/hook/stepping/control.h.
MEASURES = ("", "nan", "inf", "nonfinite", "min", "max", "mean", "std")
MOST_NODES, PATTERN_BYTES = 256, 4096
# Matches no name. No patterns at all would mean any kernel, so this leaves only those in `nodes`.
NO_NAME = " "
_BOUNDED = re.compile(r"(min|max|mean|std)\s*([<>])\s*(\S+)")


# Whether a kernel, with the op that the user wrote for it, is one to stop at.
KernelFilter = Callable[[Node, SourceOp], bool]


class StopConditionJson(TypedDict):
    stops: bool
    steps: int
    measure: str
    above: bool
    bound: float
    patterns: Sequence[str]
    nodes: Sequence[int]
    wanted: None


@dataclass(frozen=True)
class StopCondition:
    """Stops after the first kernel that meets every field. The default never stops."""

    stops: bool = False
    # How many steps must begin first.
    steps: int = 0
    measure: str = ""
    above: bool = False
    bound: float = 0
    # A kernel matches if its id is in `nodes`, or if a pattern matches its name or its op.
    patterns: Sequence[str] = ()
    nodes: Sequence[int] = ()
    # It also stops in a graph, and at an eager op, whose nodes have at least these ids. 0 is never.
    new_from: Sequence[int] = (0, 0)

    # The rest is not sent to the job. The server resumes from any stop that `wanted` rejects.
    wanted: KernelFilter | None = None
    # The pattern that `wanted` was made from, if it was.
    pattern: str | None = None
    # Given a stop's call and tensors, returns None to stay, or the condition to go on with.
    review: Callable[[Records, Records], "StopCondition | None"] | None = field(
        default=None, compare=False
    )

    def to_json(self) -> StopConditionJson:
        return {
            "stops": self.stops,
            "steps": self.steps,
            "measure": self.measure,
            "above": self.above,
            "bound": self.bound,
            "patterns": self.patterns,
            "nodes": self.nodes,
            "wanted": None,
        }

    def is_met_by(self, health: Mapping[str, float]) -> bool:
        """The same test as Stepper::WantsTensor."""
        infinities = health["neg_inf"] + health["pos_inf"]
        counts: dict[str, float] = {"": 1, "nan": health["nan"], "inf": infinities}
        counts["nonfinite"] = health["nan"] + infinities
        if self.measure in counts:
            return bool(counts[self.measure])
        if not health["negative"] + health["zero"] + health["positive"]:
            return False
        value = max(health["variance"], 0) ** 0.5 if self.measure == "std" else health[self.measure]
        return bool(value > self.bound if self.above else value < self.bound)


def over_steps(count: object) -> StopCondition:
    if not (isinstance(count, int) and 1 <= count < 1 << 62):
        raise Error(f"cannot continue for {count} steps", "use a whole number from 1")
    return StopCondition(True, steps=count)


def parse(text: str) -> StopCondition:
    if (word := text.strip().lower()) in MEASURES[1:4]:
        return StopCondition(True, measure=word)
    try:
        if (found := _BOUNDED.fullmatch(word)) and math.isfinite(bound := float(found[3])):
            return StopCondition(True, measure=found[1], above=found[2] == ">", bound=bound)
    except ValueError:
        pass
    raise Error(
        f"{text!r} is not a condition",
        "use nan, inf or nonfinite, or bound min, max, mean or std, as in: max > 1e4",
    )
