"""Tells a step that is stuck from one that is only long, and says what it is stuck in."""

import contextlib
import glob
import json
from dataclasses import dataclass
from pathlib import Path

from tfnative_dbg.environment.processes import is_alive
from tfnative_dbg.findings.advice import command_for
from tfnative_dbg.findings.context import lead_up, pending
from tfnative_dbg.findings.finding import at_key, finding
from tfnative_dbg.findings.hang import activity, cluster, kernels, loops, pipelines
from tfnative_dbg.findings.hang.python_waits import own_line, waits_for_others
from tfnative_dbg.findings.hang.sample import Progress, Sample, Stall
from tfnative_dbg.findings.model import Evidence, Finding
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.in_flight import InFlightCall, in_flight
from tfnative_dbg.recording.layout import Records, Type
from tfnative_dbg.recording.node import PythonLine
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.process import ProcessRecording

_STORED = "hang.json"


@dataclass(frozen=True)
class Diagnosis:
    folder: Path
    finding: Finding
    # Of a hang: the id of the call that Python waits for, and the kernel that holds it up.
    call: int | None = None
    kernel: InFlightCall | None = None
    # The call is overdue, but makes progress.
    is_slow: bool = False
    # Another process's call that waits for this one.
    waiter: tuple[Path, int | None] | None = None

    def store(self) -> None:
        """A mere note replaces nothing."""
        if self.call or not (self.folder / _STORED).exists():
            kernel = self.kernel and self.kernel["call"]
            with contextlib.suppress(OSError):
                stored = {"finding": self.finding, "call": self.call, "kernel": kernel}
                metadata.write(self.folder / _STORED, stored)


def _quiet(request: InFlightCall, slots: Records, now_ns: int, limit: float) -> bool:
    return bool(now_ns - slots["time_ns"][request.same_step(slots)].max() > limit * 1e9)


def waits_for_data(
    part: ProcessRecording, request: InFlightCall, now_ns: int, limit: float
) -> InFlightCall | None:
    calls = (each for each in in_flight(part) if request.same_step(each.key)[0])
    return next(
        (
            call
            for call in calls
            if has_trait(call.node.op, Trait.GETS_NEXT) and call.seconds_at(now_ns) > limit
        ),
        None,
    )


def suspects(part: ProcessRecording, now_ns: int, limit: float) -> list[InFlightCall]:
    """Python's calls that made no progress for `limit` seconds, by the journal alone."""
    pauses = part.kept(Type.PAUSE)
    if pauses["call"].any() or (now_ns - pauses["time_ns"] < limit * 1e9).any():
        return []
    old = (call for call in in_flight(part) if call.is_request and call.seconds_at(now_ns) > limit)
    return [
        request
        for request in old
        if _quiet(request, part.kept(Type.IN_FLIGHT), now_ns, limit)
        or waits_for_data(part, request, now_ns, limit)
        or loops.spinning(part, request)
    ]


def _holds_up_the_job(request: InFlightCall, sample: Sample, limit: float) -> bool:
    """A background thread that waits is no hang while the main thread has other work."""
    main, slots = sample.part.process.get("pid", 0), sample.part.kept(Type.IN_FLIGHT)
    if request["thread"] == main:
        return True
    if (sample.now_ns - slots["time_ns"][slots["thread"] == main] < limit * 1e9).any():
        return False
    return waits_for_others(sample.frames(main))


def _judge_quiet_call(request: InFlightCall, sample: Sample) -> Stall | Progress:
    part = sample.part
    running = [c for c in in_flight(part) if not c.is_step and request.same_step(c.key)[0]]
    call: Evidence = {"python": request.python(part), "worker": part.name}
    if request.is_step:
        call |= {"function": part.functions.get(request["function"]), "step": request["step"]}
    is_busy = bool(sample.motions_for(request["thread"]))
    in_python = any(has_trait(each.node.op, Trait.RUNS_PYTHON) for each in running)
    if part.process.get("forked_after_start") and not is_busy and not in_python:
        where = call | {"op": "PartitionedCall"} if request.is_step else at_key(part, request.key)
        cause = "this forked child has lost TensorFlow's thread pools, and has waited for them"
        advice = 'start it with multiprocessing.get_context("spawn"), or run no TensorFlow op in it'
        return Stall(where, cause, advice)
    if not running:
        if silence := cluster.silence(peers := cluster.peers(part)):
            advice = "check that it runs, and that its address can be reached from here"
            return Stall(call | {"peers": peers, "function": None, "step": None}, silence, advice)
        if is_busy:
            return Progress(call, "it is busy between kernels, as when a graph is optimised")
        return Stall(call, "the call has run no kernel", "see the stacks")

    def blame(kernel: InFlightCall) -> tuple[bool, bool, int]:
        only_waits = kernel.node.passes or has_trait(kernel.node.op, Trait.RECEIVES)
        return has_trait(kernel.node.op, Trait.COLLECTIVE), not only_waits, kernel["time_ns"]

    verdict = kernels.judge(max(running, key=blame), sample)
    # An op made inside a library has the line of the call that traced it. Show the current call.
    if verdict.where["python"] in (None, *(caller.python for caller in part.callers.values())):
        verdict.where["python"] = call["python"]
    return verdict


def _judge(request: InFlightCall, sample: Sample, limit: float) -> Stall | Progress:
    if reader := waits_for_data(sample.part, request, sample.now_ns, limit):
        verdict = pipelines.judge(reader, sample, limit)
    elif loop := loops.spinning(sample.part, request):
        cause = (
            "a graph loop spins: what its condition depends on only repeats itself, and it has run"
        )
        verdict = Stall(loop, cause, "make the body change what the condition tests")
    else:
        verdict = _judge_quiet_call(request, sample)
    if isinstance(verdict, Stall) and verdict.kernel:
        verdict.where["python"] = (
            own_line(verdict.kernel["thread"], sample) or verdict.where["python"]
        )
    return verdict


def diagnose(sample: Sample, limit: float) -> Diagnosis:
    """A hang, or else a note on what the process does."""
    part, calls = sample.part, in_flight(sample.part)
    seen = lead_up(part) | {
        "pending": pending(part, calls, sample.now_ns),
        "threads": sample.threads,
        "worker": part.name,
        "stacks_not_read": sample.unread,
    }
    process, slow = f"process {part.process.get('pid')}", None
    for request in suspects(part, sample.now_ns, limit):
        if not _holds_up_the_job(request, sample, limit):
            continue
        verdict = _judge(request, sample, limit)
        age = f"{request.seconds_at(sample.now_ns):.0f} s"
        if isinstance(verdict, Stall):
            message = f"hang: {verdict.cause} for {age}"
            found = finding("hang", "error", message, verdict.next, verdict.where, seen)
            return Diagnosis(part.folder, found, request["call"], verdict.kernel)
        message = (
            f"{process} has been in one call for {age}, but {verdict.reason}; "
            "whether that will end cannot be told"
        )
        slow = finding("hang", "note", message, "wait, or see the stacks", verdict.where, seen)
    if slow:
        return Diagnosis(part.folder, slow, is_slow=True)
    if part.kept(Type.PAUSE)["call"].any():
        doing = "is paused by a debug server"
    elif repeating := activity.repetition(sample):
        return Diagnosis(part.folder, {**repeating, **seen})
    else:
        doing = "is at work in TensorFlow" if calls else "runs no kernel"
    message = f"{process} {doing}, and no hang is recognised"
    return Diagnosis(part.folder, finding("hang", "note", message, "see the stacks", seen))


def _rerun_in_gdb(found: Finding, folder: Folder) -> str:
    words = "gdb", "--break-node", glob.escape(found["node"] or "*")
    return command_for(folder.metadata, *words) or "see the stacks"


def find(folder: Folder) -> list[Finding]:
    """The findings that the launcher's watchdog stored while the job ran."""
    findings = []
    for part in folder.parts:
        with contextlib.suppress(OSError, ValueError):
            stored = json.loads((part.folder / _STORED).read_bytes())
            found: Finding = finding("hang", "note", "", "") | stored["finding"]
            found["python"] = PythonLine(found["python"]) if found["python"] else None
            stuck = stored.get("kernel") or stored["call"]
            if stuck and all(call["call"] != stuck for call in in_flight(part)):
                found |= {"severity": "note", "message": f"{found['message']}, and then went on"}
            if found["next"].startswith(kernels.ATTACH) and not is_alive(part.process):
                found["next"] = _rerun_in_gdb(found, folder)
            findings.append(cluster.with_collective(found, folder))
    return findings
