"""The steps that were saved because their inside was not watched, and what their reruns found."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict

from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.process import ProcessRecording

# Only a saved step has this file, and a saved call of one kernel does not.
LIBRARY = "library.pb"
# In a saved step: a recording of its own, and the rerun's result.
RERUN, RESULT = "rerun", "rerun.json"
# A step of up to this many times the size cap is held, and saved until it has been rerun.
LIMIT_IN_CAPS = 8

# native/hook/rerun writes these.
State = Literal[
    "kept", "temporary", "too large", "too many", "no device memory", "overwritten", "not written"
]


class RerunResult(TypedDict, total=False):
    # "error": its watch found one. "raised": a kernel failed. "meant": the bad value came back, and
    # is no error. "only compiled": it came back only under XLA. "finite": it did not come back.
    # "spread": an allowed NaN did. "failed": the step could not be run.
    outcome: Literal["error", "raised", "meant", "only compiled", "finite", "spread", "failed"]
    # TensorFlow's error, where the NaN spread, or why the step could not be run.
    message: str
    # Why it may have computed other numbers than the job did.
    inexact: str | None
    # For "only compiled": the first op that is bad only then, and its tensors.
    graph: str
    node: str
    op: str
    inputs: list[Any]
    outputs: list[Any]


@dataclass(frozen=True)
class SavedStep:
    part: ProcessRecording
    call: int
    # The ids of the nodes at which its bad values were first seen.
    nodes: list[int]
    function: str | None
    step: int
    size: int
    state: State
    # Whether it gave a NaN, and not only infinities.
    nan: bool
    # Whether it was given a bad value, such as a mask.
    bad_inputs: bool

    @property
    def node(self) -> Node:
        return self.part.nodes[self.nodes[0]]

    @property
    def folder(self) -> Path:
        return self.part.folder / f"call-{self.call}"

    @property
    def has_tensors(self) -> bool:
        """Those of a temporary step are removed once it has been rerun."""
        return is_step(self.folder) and (self.folder / "node.pb").exists()

    def result(self) -> RerunResult | None:
        return read_result(self.folder)


def read_result(folder: Path) -> RerunResult | None:
    with contextlib.suppress(OSError, ValueError):
        result: RerunResult = json.loads((folder / RESULT).read_bytes())
        return result
    return None


def is_step(saved: Path) -> bool:
    return (saved / LIBRARY).exists()


def called_names(node: Any) -> Iterator[str]:
    """The names in a NodeDef that may be those of functions."""
    yield node.op
    for value in node.attr.values():
        yield from (each.name for each in (value.func, *value.list.func) if each.name)


def needs_onednn(folder: Path) -> bool:
    """Only oneDNN's CPU kernels take images with their channels first. Otherwise it is left off."""
    library = (folder / LIBRARY).read_bytes()
    return b"NCHW" in library or b"NCDHW" in library


def saved_steps(part: ProcessRecording) -> list[SavedStep]:
    return [
        SavedStep(
            part,
            int(each["call"]),
            each["nodes"],
            part.functions.get(each["function"]),
            each["step"],
            each["bytes"],
            each["state"],
            each["nan"],
            each["bad_inputs"],
        )
        for each in part.details("step")
    ]
