"""What holds the memory. Nothing is blamed unless it accounts for much of the measured growth."""

import math
import re
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from tfnative_dbg.findings.finding import at_key
from tfnative_dbg.findings.memory.growth import LEAST_BYTES, Growth
from tfnative_dbg.findings.model import Evidence
from tfnative_dbg.recording.in_flight import in_flight
from tfnative_dbg.recording.layout import Records, Type
from tfnative_dbg.recording.memory import Holders, Line, Retraced, Stage
from tfnative_dbg.recording.node import Node, python_line
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.process import ProcessRecording

# The job's figure for its traces is less than half of what they really take.
_SHARE_OF_TRACES = 0.2
# A shorter call cannot be told from its neighbours by the samples.
_LONG_CALL_NS = 10**8
# A call that has not ended has its start from a coarse clock, which lags by a tick or two.
_CLOCK_LAG_NS = 2 * 10**7
# These wait while other code runs, so what is allocated meanwhile is not their tensor.
_WAITING = (
    *(Trait.PASSES, Trait.RUNS_PYTHON, Trait.IN_PIPELINE),
    *(Trait.QUEUE, Trait.RECEIVES, Trait.COLLECTIVE),
)
_REQUEST = re.compile(r"allocating tensor with shape ?\[([\d,]*)\] and type (\w+) on (\S+)")
# As C++ spells them. The other types have their bits in their names.
_BITS = {"float": 32, "double": 64, "half": 16, "bool": 8}
FOR_TENSORS = "check the shapes on this line, and use a smaller batch or work in pieces"
_FOR_TRACES = {
    "shape": "give {name}'s tf.function an input_signature with None for the sizes of `{argument}` "
    "that vary, or reduce_retracing=True",
    "value": "pass `{argument}` to {name} as a tensor; each new Python value or object is traced",
    "function": "make the tf.function, or its model or data set, once, outside the loop",
    None: "call {name} with tensors of the same shapes and dtypes, or give it an input_signature",
}
_FOR_STAGES = {
    "shuffle": "lower this buffer_size, or shuffle before the elements are made large",
    "batch": "lower this batch size",
    "cache": "give cache() a file name, or cache before the elements are made large",
}


class Holder(NamedTuple):
    what: str
    where: Evidence
    advice: str
    traces: int | None = None


class Request(NamedTuple):
    """The tensor that TensorFlow could not allocate."""

    shape: list[int]
    bytes: int
    is_on_host: bool

    def __str__(self) -> str:
        return f"{size_text(self.bytes)} with the shape {self.shape}"


def size_text(size: float) -> str:
    units = ("bytes", "kB", "MB", "GB", "TB", "PB")
    power = min((len(str(round(float(f"{size:.3g}")))) - 1) // 3, len(units) - 1)
    return f"{size / 1000**power:.3g} {units[power]}"


def place_text(file: str, line: int) -> str:
    return f"{PurePath(file).name}:{line}"


def _at(line: Line | None) -> Evidence:
    return {"python": python_line(*line) if line else None}


def failed_request(message: str) -> Request | None:
    if not (found := _REQUEST.search(message)):
        return None
    shape, digits = [*map(int, re.findall(r"\d+", found[1]))], re.search(r"\d+", found[2])
    bits = int(digits[0]) if digits else _BITS.get(found[2])
    return Request(shape, math.prod(shape) * bits // 8, "CPU" in found[3]) if bits else None


def _explains(function: Retraced, growth: Growth) -> bool:
    grown = growth.after(function["first_ns"])
    interval = (function["last_ns"] - function["first_ns"]) / function["traces"]
    is_recent = growth.end_ns - function["last_ns"] < max(5 * interval, 1e9)
    is_recent &= growth.after(function["last_ns"]) < grown / 4
    return grown >= LEAST_BYTES and is_recent and function["bytes"] >= grown * _SHARE_OF_TRACES


def retraced_function(
    noted: Holders, growth: Growth, steps: dict[str | None, Records]
) -> Holder | None:
    suspects = [each for each in noted.get("functions", []) if _explains(each, growth)]
    if not (function := max(suspects, key=lambda each: each["bytes"], default=None)):
        return None
    name, where = function["name"], _at(function["line"])
    if name in steps:
        where |= {"function": name, "step": int(steps[name]["step"][-1])}
    what = f"{name}, which was traced {function['traces']} times and keeps every trace"
    return Holder(what, where, _FOR_TRACES[function["new"]].format(**function), function["traces"])


def _reads(part: ProcessRecording) -> Records:
    """The calls that took an element from an iterator."""
    readers = [number for number, node in part.nodes.items() if has_trait(node.op, Trait.GETS_NEXT)]
    return part.ring.select(Type.CALL, lambda calls: np.isin(calls["node"], readers))


def _stage(part: ProcessRecording, stage: Stage) -> Holder:
    where = _at(stage["line"])
    for node in part.nodes.values():
        is_its_kind = has_trait(node.op, Trait.DATASET) and stage["name"] in node.op.lower()
        if is_its_kind and node.python and node.python == where["python"]:
            where |= {"op": node.op, "ran_as": node.ran_as}
    what = f"the tf.data stage {stage['name']}, which was filling"
    if stage["elements"] and stage["element_bytes"]:
        what += f" with up to {stage['elements']} elements of {size_text(stage['element_bytes'])}"
    return Holder(what, where, _FOR_STAGES[stage["name"]])


def _waited_for(part: ProcessRecording, noted: Holders, reader: Records, taken: float) -> Holder:
    """The stage that took so much while `reader` waited. Such a one fills for the first element."""
    start, reads = int(reader["time_ns"][0]), _reads(part)["time_ns"]
    latest = reads[reads < start].max(initial=0)
    made_by = start + _CLOCK_LAG_NS
    stages = [each for each in noted.get("stages", []) if latest < each["since_ns"] <= made_by]
    sized = [each for each in stages if each["element_bytes"]]
    able = [s for s in sized if (s["elements"] or math.inf) * (s["element_bytes"] or 0) > taken / 2]
    # A cache shares its elements with the stage that asks for so many.
    if len(able := [each for each in able if each["name"] != "cache"] or able) == 1:
        return _stage(part, able[0])
    advice = "look in the pipeline for a large buffer, or for Python code that keeps what it makes"
    if lines := [s["line"] for s in stages if s["line"] and (s in able or s not in sized)]:
        advice += f"; start at {', '.join(place_text(*line[:2]) for line in lines)}"
    what = f"a tf.data pipeline, which took {size_text(taken)} for one element"
    return Holder(what, at_key(part, reader), advice)


def _is_suspect(node: Node) -> bool:
    waits = node.is_xla or any(has_trait(node.op, trait) for trait in _WAITING)
    return has_trait(node.op, Trait.GETS_NEXT) or (node.is_listed and not waits)


def long_call(part: ProcessRecording, noted: Holders, growth: Growth) -> Holder | None:
    """One kernel call during which most of the growth happened."""
    done = part.ring.select(Type.CALL, lambda calls: calls["duration_ns"] > _LONG_CALL_NS)
    spans = [
        (done[index : index + 1], start, start + duration)
        for index, (start, duration) in enumerate(done[["time_ns", "duration_ns"]].tolist())
    ]
    running = (call for call in in_flight(part) if not call.is_step)
    spans += [(call.key, call["time_ns"], growth.end_ns) for call in running]
    suspects = [
        (key, taken)
        for key, start, end in spans
        if end > (growth.since_ns or 0) and _is_suspect(part.nodes[int(key["node"][0])])
        if (taken := growth.kept_from(start, end)) > max(growth.bytes / 2, LEAST_BYTES)
    ]
    # Of calls that ran at the same time, it is not known which one allocated.
    if len(suspects) != 1:
        return None
    [(key, taken)] = suspects
    if has_trait(part.nodes[int(key["node"][0])].op, Trait.GETS_NEXT):
        return _waited_for(part, noted, key, taken)
    where = at_key(part, key)
    what = f"a large tensor of {where['op']}, which took {size_text(taken)} in one call"
    return Holder(what, where, FOR_TENSORS)


def filling_cache(part: ProcessRecording, noted: Holders, growth: Growth) -> Holder | None:
    """A cache in its first pass, if the memory grew by about the elements that were read."""
    caches = [each for each in noted.get("stages", []) if each["name"] == "cache"]
    times = _reads(part)["time_ns"] if caches else np.empty(0)
    # The ring may have dropped early reads, but the nodes' totals have them.
    lost = sum(n.calls for n in part.nodes.values() if has_trait(n.op, Trait.GETS_NEXT)) - len(
        times
    )
    for cache in caches:
        reads = times[times >= cache["since_ns"]]
        if not len(reads) or (grown := growth.after(int(reads[0]))) < LEAST_BYTES:
            continue
        if cache["elements"] is None:
            is_filling = not cache["repeats"]
        else:
            passed = lost + (len(times) if cache["repeats"] else len(reads))
            is_filling = passed * cache["per_read"] <= cache["elements"]
        held = len(reads) * cache["per_read"] * (cache["element_bytes"] or 0)
        if is_filling and 0.4 < held / grown < 1.4:
            return _stage(part, cache)
    return None
