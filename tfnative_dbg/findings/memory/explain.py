"""Adds memory figures, and the likely holder, to the finding of a job that ended badly."""

import math
import re
import signal

import numpy as np

from tfnative_dbg.findings.memory import holders
from tfnative_dbg.findings.memory.growth import LEAST_BYTES, Growth, steps_by_function
from tfnative_dbg.findings.memory.holders import Holder, place_text, size_text
from tfnative_dbg.findings.model import Evidence, Finding, Memory
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.in_flight import in_flight
from tfnative_dbg.recording.layout import RECORDS, Type
from tfnative_dbg.recording.memory import read_holders, read_usage
from tfnative_dbg.recording.names import STATUS_NAMES
from tfnative_dbg.recording.process import ProcessRecording

# A full disk and a message that is too long have the same status.
_OF_MEMORY = re.compile(r"\bOOM\b|(?i:out of memory|allocat)")
# What was running at a kill is only a bystander, once a holder is known.
_NOWHERE: Evidence = {
    "op": None,
    "ran_as": None,
    "node": None,
    "device": None,
    "kernel": None,
    "attributes": None,
    "layer": None,
    "gradient_of": None,
    "function": None,
    "step": None,
    "iteration": None,
}
_NO_HOLDER = "look for what the script keeps, such as a list of tensors or arrays that it adds to"
_UNLESS_LARGE = f"use a smaller batch or model, or {_NO_HOLDER}"


def _last_seen_ns(part: ProcessRecording) -> int:
    ends = ((calls["time_ns"] + calls["duration_ns"]) for calls in part.ring.batches(Type.CALL))
    times = [int(each.max(initial=0)) for each in ends]
    return max([0, *times, *(call["time_ns"] for call in in_flight(part))])


def _end_ns(part: ProcessRecording, last_sample_ns: int, is_sampled: bool) -> int:
    """When the process failed."""
    if code := part.process.get("uncaught_status"):
        # The allocator waits for ten seconds before it gives up, and Python takes time to exit.
        failed = part.ring.select(Type.CALL, lambda calls: calls["status"] == code)
        return int(failed["time_ns"][-1]) if len(failed) else _last_seen_ns(part)
    return last_sample_ns if is_sampled else max(last_sample_ns, _last_seen_ns(part))


class _Account:
    """One process's memory, as it was when the process failed."""

    def __init__(self, part: ProcessRecording) -> None:
        self._part, self._noted = part, read_holders(part.folder)
        self.usage = read_usage(part.folder)
        samples = self.usage.get("samples") or self._noted.get("samples") or [(0, 0)]
        self.growth = growth = Growth(samples, _end_ns(part, samples[-1][0], bool(self.usage)))
        self._steps = steps_by_function(part)
        # Of the functions that still ran late in the job, the one that ran most often.
        last = max((steps["time_ns"][-1] for steps in self._steps.values()), default=0)
        since = min(growth.since_ns or last, last)
        late = (steps for steps in self._steps.values() if steps["time_ns"][-1] >= since)
        self._main_steps = max(late, key=len, default=np.empty(0, RECORDS[Type.CALL]))
        self.is_flat = growth.is_flat(self._main_steps)
        self.is_growing = not self.is_flat and growth.bytes >= LEAST_BYTES
        self.peak = part.process.get("peak_bytes") or self.usage.get("peak_bytes")
        if self.peak is None and self.is_growing:
            self.peak = self._noted.get("peak_bytes")

    def holder(self) -> Holder | None:
        if self.is_flat:
            return None
        found = holders.retraced_function(self._noted, self.growth, self._steps)
        # The other holders show only in the launcher's samples.
        if found or not self.usage:
            return found
        given = self._part, self._noted, self.growth
        return holders.long_call(*given) or holders.filling_cache(*given)

    def figures(self, holder: Holder | None) -> Memory | None:
        if self.peak is None:
            return None
        traces = holder.traces if holder else None
        # Samples that were taken at traces say little of any other growth.
        per_step = self.growth.per_step(self._main_steps) if self.usage or traces else None
        return {"peak_bytes": self.peak, "bytes_per_step": per_step, "traces": traces}


def _exhausted(part: ProcessRecording, found: Finding) -> Finding:
    """The finding stays at the kernel that failed."""
    account = _Account(part)
    request = holders.failed_request(part.process.get("uncaught_message", ""))
    holder, advice = None, _UNLESS_LARGE
    # A small request that fails is only the last straw.
    if request and request.is_on_host and request.bytes > (account.peak or math.inf) / 2:
        said, advice = f"; no room for one large tensor, of {request}", holders.FOR_TENSORS
    elif request and not request.is_on_host:
        said = f"; no room on the device for a tensor of {request}"
    elif holder := account.holder():
        line = holder.where.get("python")
        place = f", at {place_text(line.file, line.line)}" if line else ""
        said, advice = f"; the memory is likely held by {holder.what}{place}", holder.advice
    else:
        said = f"; no room for another tensor, of {request}" if request else ""
    memory = account.figures(holder)
    return found | {"message": found["message"] + said, "next": advice, "memory": memory}


def _killed(part: ProcessRecording, found: Finding) -> Finding:
    account = _Account(part)
    if found["signal"] == signal.SIGTERM:
        return found | {"memory": account.figures(None)}
    holder = account.holder()
    found = found | {"memory": account.figures(holder)}
    if is_oom_kill := account.usage.get("oom_kill"):
        found["message"] += "; Linux's out-of-memory killer struck just then"
        found["next"] = "give the job more memory, or see what else was using it"
    elif found["signal"] and account.usage and account.is_flat:
        found["next"] = "its memory was flat, so see who killed it, such as a scheduler"
    if holder:
        found = {**found, **_NOWHERE, **holder.where, "worker": part.name, "next": holder.advice}
        found["message"] += f"; its memory was growing, likely held by {holder.what}"
    elif account.is_growing:
        found["message"] += f"; its memory had been growing, by {size_text(account.growth.bytes)}"
        found["next"] = _NO_HOLDER if is_oom_kill else f"if nobody killed it, {_NO_HOLDER}"
    return found


def was_growing(part: ProcessRecording) -> bool:
    has_samples = read_usage(part.folder) or read_holders(part.folder).get("functions")
    return bool(has_samples) and not part.process.get("closed") and _Account(part).is_growing


def with_memory(folder: Folder, found: Finding) -> Finding:
    """`found` is one of ending.py's. It is returned as it is, unless memory may be the cause."""
    part = next((part for part in folder.parts if part.name == found["worker"]), None)
    with folder.reading("the memory figures"):
        if part and (code := part.process.get("uncaught_status")):
            is_of_memory = _OF_MEMORY.search(part.process.get("uncaught_message", ""))
            if STATUS_NAMES.get(code) == "RESOURCE_EXHAUSTED" and is_of_memory:
                # With peers, it was another process's memory.
                return found if found["peers"] else _exhausted(part, found)
        elif part and found["signal"] in (signal.SIGKILL, signal.SIGTERM):
            # The signal ended the script's own process, whichever was running a kernel.
            unclosed = (each for each in (part, *folder.parts) if not each.process.get("closed"))
            scripts = (each for each in unclosed if read_usage(each.folder).get("is_script"))
            return _killed(next(scripts, part), found)
        elif part and found["severity"] == "note":
            return _killed(part, found)
    return found
