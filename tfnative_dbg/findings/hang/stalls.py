"""Tells a step that is stuck from one that is only long, and says what it is stuck in."""

import contextlib
import json
import re
from dataclasses import dataclass
from pathlib import PurePath

from tfnative_dbg.findings.context import lead_up, pending
from tfnative_dbg.findings.finding import at_key, at_node, finding
from tfnative_dbg.findings.hang import cluster, loops
from tfnative_dbg.findings.model import Evidence, Finding, ThreadGroup
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.in_flight import InFlightCall, in_flight
from tfnative_dbg.recording.layout import Records, Type
from tfnative_dbg.recording.node import PythonLine
from tfnative_dbg.recording.ops import DROPPING_STAGES, Trait, has_trait
from tfnative_dbg.recording.process import ProcessRecording

STORED = "hang.json"
_STAGE = re.compile(r"(\w+Dataset)(?:V\d)?Op(?:Base)?::")
# Where a call is stuck, the cause in words, and the next step.
_Verdict = tuple[Evidence, str, str]
_WAITING_FILES = ("threading.py", "queue.py", "_base.py", "connection.py", "selectors.py")


@dataclass(frozen=True)
class Sample:
    """The state of a live process at one moment."""

    now_ns: int
    busy: bool
    threads: list[ThreadGroup]
    unread: str | None = None  # why the stacks could not be read


def _quiet(request: InFlightCall, slots: Records, now_ns: int, limit: float) -> bool:
    return bool(now_ns - slots["time_ns"][request.same_step(slots)].max() > limit * 1e9)


def _waits_for_data(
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
        or _waits_for_data(part, request, now_ns, limit)
        or loops.spinning(part, request)
    ]


def _holds_up_the_job(
    part: ProcessRecording, request: InFlightCall, sample: Sample, limit: float
) -> bool:
    """A background thread that waits is no hang while the main thread has other work."""
    main, slots = part.process.get("pid"), part.kept(Type.IN_FLIGHT)
    if request["thread"] == main:
        return True
    if (sample.now_ns - slots["time_ns"][slots["thread"] == main] < limit * 1e9).any():
        return False
    stacks = (thread["frames"] for thread in sample.threads if main in thread["threads"])
    files = [frame["file"] for frames in stacks for frame in frames if frame["python"]]
    return not files or PurePath(files[0] or "").name in _WAITING_FILES


def _stage(part: ProcessRecording, sample: Sample) -> Evidence | None:
    functions = (frame["function"] for thread in sample.threads for frame in thread["frames"])
    on_stacks = [stage for function in functions for stage in _STAGE.findall(function or "")]
    made = [
        node for node in part.nodes.values() if has_trait(node.op, Trait.DATASET) and node.calls
    ]
    swallowing = [kind for kind in DROPPING_STAGES if not on_stacks or kind in " ".join(on_stacks)]
    for kind in (*swallowing, *on_stacks):
        if nodes := [node for node in made if kind in node.op]:
            # tf.data's optimiser recreates each stage without a Python line. Prefer the original.
            return at_node(
                part, max(nodes[::-1], key=lambda node: bool(part.graphs.source_op(node).python))
            )
    return None


def _in_pipeline(
    part: ProcessRecording, reader: InFlightCall, sample: Sample, limit: float
) -> _Verdict:
    kernels = (
        call for call in in_flight(part) if "Dataset" in call.node.graph and not call.node.passes
    )
    if stuck := next((call for call in kernels if call.seconds_at(sample.now_ns) > limit), None):
        where = at_key(part, stuck.key)
        return where, f"{where['op']}, in a tf.data pipeline, has not returned", "see its stack"
    if not (where := _stage(part, sample) or {}):
        return at_key(part, reader.key), "a tf.data pipeline has yielded nothing", "see the stacks"
    failing = [
        node for node in part.nodes.values() if node.failed_calls and "Dataset" in node.graph
    ]
    advice = "check that some element gets through this stage"
    if failing:
        advice += f"; {failing[0].op} has failed {failing[0].failed_calls} times before it"
    return where, f"the tf.data stage {where['op']} has yielded nothing", advice


def _stalled(part: ProcessRecording, request: InFlightCall, sample: Sample) -> _Verdict | None:
    kernels = [
        call for call in in_flight(part) if not call.is_step and request.same_step(call.key)[0]
    ]
    call: Evidence = {"python": request.python(part), "worker": part.name}
    if request.is_step:
        call |= {"function": part.functions.get(request["function"]), "step": request["step"]}
    if part.process.get("forked_after_start") and not sample.busy:
        where = call | {"op": "PartitionedCall"} if request.is_step else at_key(part, request.key)
        cause = "this forked child has lost TensorFlow's thread pools, and has waited for them"
        return where, cause, 'start it with multiprocessing.get_context("spawn")'
    if not kernels:
        if silence := cluster.silence(peers := cluster.peers(part)):
            advice = "check that it runs, and that its address can be reached from here"
            return call | {"peers": peers, "function": None, "step": None}, silence, advice
        # A graph that is being optimised or compiled keeps a core busy.
        return None if sample.busy else (call, "the call has run no kernel", "see the stacks")

    def blame(kernel: InFlightCall) -> tuple[bool, bool, int]:
        only_waits = kernel.node.passes or has_trait(kernel.node.op, Trait.RECEIVES)
        return has_trait(kernel.node.op, Trait.COLLECTIVE), not only_waits, kernel["time_ns"]

    kernel = max(kernels, key=blame)
    where = at_key(part, kernel.key)
    # An op made inside a library has the line of the call that traced it. Show the current call.
    if where["python"] in (None, *(caller.python for caller in part.callers.values())):
        where["python"] = call["python"]
    if has_trait(kernel.node.op, Trait.COLLECTIVE):
        where["collective"] = {
            "group_size": kernel["group_size"],
            "group_key": kernel["group_key"],
            "instance_key": kernel["instance_key"],
        }
        return where, f"{where['op']} has been pending", "look at the worker that never came"
    if sample.busy and (kernel.node.is_xla or has_trait(kernel.node.op, Trait.LONG_RUNNING)):
        return None
    attach = f"tfndbg gdb --pid {part.process.get('pid')}"
    if has_trait(kernel.node.op, Trait.QUEUE):
        return (
            where,
            f"{where['op']} has waited on its queue",
            "see who should fill, empty or close it",
        )
    return where, f"{where['op']} has been {'computing' if sample.busy else 'pending'}", attach


def _diagnose(
    part: ProcessRecording, request: InFlightCall, sample: Sample, limit: float
) -> Finding | None:
    if reader := _waits_for_data(part, request, sample.now_ns, limit):
        verdict: _Verdict | None = _in_pipeline(part, reader, sample, limit)
    elif loop := loops.spinning(part, request):
        cause = (
            "a graph loop spins: what its condition depends on only repeats itself, and it has run"
        )
        verdict = loop, cause, "make the body change what the condition tests"
    else:
        verdict = _stalled(part, request, sample)
    if verdict is None:
        return None
    where, cause, next_step = verdict
    message = f"hang: {cause} for {request.seconds_at(sample.now_ns):.0f} s"
    return finding("hang", "error", message, next_step, where)


def at(part: ProcessRecording, sample: Sample, limit: float) -> tuple[Finding, int | None]:
    """A hang and the id of the stuck call, or else a note on what the process does and None."""
    calls = in_flight(part)
    seen = lead_up(part) | {
        "pending": pending(part, calls, sample.now_ns),
        "threads": sample.threads,
    }
    seen |= {"worker": part.name, "stacks_not_read": sample.unread}
    for request in suspects(part, sample.now_ns, limit):
        holds_up = _holds_up_the_job(part, request, sample, limit)
        if holds_up and (found := _diagnose(part, request, sample, limit)):
            return {**found, **seen}, request["call"]
    doing = "is at work in TensorFlow" if calls else "runs no kernel"
    doing = "is paused by a debug server" if part.kept(Type.PAUSE)["call"].any() else doing
    message = f"process {part.process.get('pid')} {doing}, and no hang is recognised"
    return finding("hang", "note", message, "see the stacks", seen), None


def find(folder: Folder) -> list[Finding]:
    """The findings that the launcher's watchdog stored while the job ran."""
    findings = []
    for part in folder.parts:
        with contextlib.suppress(OSError, ValueError):
            stored = json.loads((part.folder / STORED).read_bytes())
            found: Finding = finding("hang", "note", "", "") | stored["finding"]
            found["python"] = PythonLine(found["python"]) if found["python"] else None
            still = any(call["call"] == stored["call"] for call in in_flight(part))
            if stored["call"] and not still and not folder.metadata.get("ended", {}).get("status"):
                found |= {"severity": "note", "message": f"{found['message']}, and then went on"}
            findings.append(cluster.with_collective(found, folder))
    return findings
