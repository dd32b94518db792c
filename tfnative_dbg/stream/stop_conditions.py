"""Where a job is to stop next."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tfnative_dbg.errors import Error

# In the order of Measure, in native/hook/stepping/control.h.
MEASURES = ("", "nan", "inf", "nonfinite", "min", "max", "mean", "std")
MOST_NODES, PATTERN_BYTES = 256, 4096
# As the only pattern, it keeps an order to the listed kernels.
NO_NAME = " "
_BOUNDED = re.compile(r"(min|max|mean|std)\s*([<>])\s*(\S+)")


@dataclass(frozen=True)
class StopCondition:
    """After the first kernel that meets all of this. The default is to run on."""

    stops: bool = False
    steps: int = 0
    measure: str = ""
    above: bool = False
    bound: float = 0
    # A kernel is wanted if it has one of the ids, or a pattern takes its name or its op.
    patterns: Sequence[str] = ()
    nodes: Sequence[int] = ()
    # Only on the server: whether a stop, by its kernel and its written op, is one that was meant.
    wanted: Callable[[Any, Any], bool] | None = None

    def sent(self) -> dict[str, Any]:
        return vars(self) | {"wanted": None}

    def is_met_by(self, health: Mapping[str, Any]) -> bool:
        """As the hook judges it, for a client that has none."""
        infinities = health["neg_inf"] + health["pos_inf"]
        counts = {"": 1, "nan": health["nan"], "inf": infinities}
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


def condition(text: str) -> StopCondition:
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
