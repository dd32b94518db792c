"""Says what a process that is not stuck keeps doing."""

import contextlib
import json

import numpy as np

from tfnative_dbg.findings.finding import at_node, finding
from tfnative_dbg.findings.hang.sample import Sample, Snapshot
from tfnative_dbg.findings.model import Evidence, Finding
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.layout import InFlightKind, Type
from tfnative_dbg.recording.node import PythonLine, python_line
from tfnative_dbg.recording.ops import Trait, has_trait

# What repeats, in words; its calls in all and since the earlier snapshot; and where it is.
_Repeating = tuple[str, int, int, Evidence]


def _latest_steps(snapshot: Snapshot) -> dict[int, tuple[int, int]]:
    """For each function, the number of its latest call and the id of that call's caller."""
    slots = snapshot.part.kept(Type.IN_FLIGHT)
    steps = slots[slots["kind"] == InFlightKind.STEP]
    rows = steps[np.argsort(steps["step"])][["function", "step", "node"]].tolist()
    return {function: (step, caller) for function, step, caller in rows}


def _repeating_function(sample: Sample) -> _Repeating | None:
    part, before = sample.part, _latest_steps(sample.earlier)
    found: list[_Repeating] = []
    for function, (step, caller) in _latest_steps(sample).items():
        name = part.functions.get(function, "a function")
        line = part.callers[caller].python if caller in part.callers else None
        # Functions share slots, so one that ran earlier may have left no number.
        earlier = step if function in sample.earlier.part.functions else 0
        new = step - (before[function][0] if function in before else earlier)
        found.append((name, step, new, {"python": line, "function": name, "step": step}))
    return max((each for each in found if each[2] > 0), key=lambda each: each[2], default=None)


def _repeating_op(sample: Sample) -> _Repeating | None:
    nodes = sample.part.nodes
    keys = [key for key, node in nodes.items() if not has_trait(node.op, Trait.PLUMBING)]
    key = max(keys, key=lambda key: (sample.new_calls(key), not nodes[key].passes), default=None)
    if key is None or not sample.new_calls(key):
        return None
    where = at_node(sample.part, nodes[key])
    return where["op"] or "", nodes[key].calls, sample.new_calls(key), where


def _endless_data(sample: Sample) -> PythonLine | None:
    part = sample.part
    readers = (key for key, node in part.nodes.items() if has_trait(node.op, Trait.GETS_NEXT))
    if not any(map(sample.new_calls, readers)):
        return None
    with contextlib.suppress(OSError, ValueError):
        if line := json.loads((part.folder / metadata.ENDLESS_DATA).read_bytes())["line"]:
            return python_line(*line)
    return None


def repetition(sample: Sample) -> Finding | None:
    """Training looks just the same, so this is only a note."""
    if not (repeating := _repeating_function(sample) or _repeating_op(sample)):
        return None
    what, total, new, where = repeating
    rate = new / sample.seconds
    message = (
        f"process {sample.part.process.get('pid')} is busy: it has run {what} {total} times, "
        f"now {round(rate) if rate > 10 else round(rate, 1)} times a second"
    )
    advice = "if that is more than you meant, see what should end the loop"
    if line := _endless_data(sample):
        message += f", and reads the endless data set of {line} ({line['text']})"
        advice = "if it should have ended, give that loop a number of steps above 0, or use take()"
    return finding("hang", "note", message, advice, where)
