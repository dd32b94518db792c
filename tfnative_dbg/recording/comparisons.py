"""The calls that were saved for `--compare`, and what comparing them found."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, cast

from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.contexts import Fit

# Why a function that only initialises variables is not saved.
UNINITIALIZED_VARIABLE = "it is given a variable that has no value yet"
# In a part.
TOTALS = "compare.json"
# In a saved call, beside its node and its tensors.
CALL, RESULT = "call.json", "result.json"
# In the step that shows a difference, which is kept for a bug report.
SETUP, SCRIPT = "setup.json", "script/replay.py"


class Totals(TypedDict, total=False):
    # Of functions and of eager ops, whether they were saved or not.
    calls: int
    # By what was left out: why.
    not_saved: dict[str, str]


class Setup(TypedDict):
    """Which optimiser is compared, and how the job had set the others."""

    optimizer: str
    onednn: bool
    # As tf.config.optimizer.set_experimental_options takes them.
    grappler: dict[str, Any]


class CallInfo(TypedDict):
    setup: Setup
    # A function's name, or an eager op's.
    name: str
    is_eager: bool
    # Calls of one trace, or of one eager op with one line and shape, share a series.
    series: int
    # Its place in that series, from 1, and the number of the step.
    number: int
    step: int
    fit: Fit | None
    # Where it was called, as in a graph's description.
    line: Any
    layer: Any


class Culprit(TypedDict, total=False):
    """Only `place` is there if no single op could be named."""

    op: str
    # The graph and the node, and then those of each call around it.
    place: list[tuple[str, str]]
    iteration: int | None
    # The earlier ops without which it gives the right result.
    together_with: list[str]
    # The kernels that the optimiser ran for those ops: each one's op, and the ops merged into it.
    kernels: list[tuple[str, list[str]]]
    # Whether the job itself ran it with the optimiser.
    in_job: bool
    # What it raises without the optimiser.
    error: str
    inputs: list[Any]
    outputs: list[Any]
    difference: Any


class Result(TypedDict, total=False):
    # How many executed ops were compared.
    ops: int
    # By op: why it was not.
    left_out: dict[str, str]
    # Why the call was not compared, or not to its end.
    failure: str
    # Whether the comparison crashed or ran out of time.
    unfinished: bool
    culprit: Culprit


@dataclass(frozen=True)
class ComparedCall:
    folder: Path
    info: CallInfo

    @property
    def shown_by(self) -> Path:
        """The smallest step that shows its difference."""
        return self.folder.with_name(self.folder.name.replace("compare", "diff"))

    def result(self) -> Result | None:
        return cast(Result, metadata.read_if_intact(self.folder / RESULT)) or None


def totals(part: Path) -> Totals:
    return cast(Totals, metadata.read_if_intact(part / TOTALS))


def saved_calls(parts: Sequence[Path]) -> list[ComparedCall]:
    """In the order in which each process made them."""
    return [
        ComparedCall(file.parent, cast(CallInfo, info))
        for part in parts
        for file in sorted(part.glob(f"compare-*/{CALL}"))
        if (info := metadata.read_if_intact(file))
    ]


def pending(parts: Sequence[Path]) -> list[ComparedCall]:
    """Every first call comes before any second one, in case the time runs out."""
    waiting = [call for call in saved_calls(parts) if not call.result()]
    return sorted(waiting, key=lambda call: call.info["number"])
