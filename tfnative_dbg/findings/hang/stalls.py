"""Tells a step that is stuck from one that is only long, and says what it is stuck in."""

import contextlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from tfnative_dbg.findings.context import lead_up, pending
from tfnative_dbg.findings.finding import Finding, at_key, at_node, finding
from tfnative_dbg.findings.hang import cluster, loops
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.in_flight import InFlightCall, in_flight
from tfnative_dbg.recording.layout import Records, Type
from tfnative_dbg.recording.node import PythonLine
from tfnative_dbg.recording.ops import DROPPING_STAGES, Trait, has_trait
from tfnative_dbg.recording.process import ProcessRecording

STORED = "hang.json"
_STAGE = re.compile(r"(\w+Dataset)(?:V\d)?Op(?:Base)?::")
_WAITING_FILES = ("threading.py", "queue.py", "_base.py", "connection.py", "selectors.py")


@dataclass(frozen=True)
class Sample:
    """A live process, at one time."""

    now_ns: int
    busy: bool
    threads: Sequence[dict[str, Any]]
    unread: str | None = None  # why there are no threads


def _quiet(request: InFlightCall, slots: Records, now_ns: int, limit: float) -> bool:
    return bool(now_ns - slots["time_ns"][request.same_step(slots)].max() > limit * 1e9)


def _waits_for_data(
    part: ProcessRecording, request: InFlightCall, now_ns: int, limit: float
) -> InFlightCall | None:
    flights = (each for each in in_flight(part) if request.same_step(each.key)[0])
    return next(
        (
            f
            for f in flights
            if has_trait(f.node.op, Trait.GETS_NEXT) and f.seconds_at(now_ns) > limit
        ),
        None,
    )


def suspects(part: ProcessRecording, now_ns: int, limit: float) -> list[InFlightCall]:
    """The old requests that show no progress, as far as the table alone can tell."""
    pauses = part.kept(Type.PAUSE)
    if pauses["call"].any() or (now_ns - pauses["time_ns"] < limit * 1e9).any():
        return []
    old = (f for f in in_flight(part) if f.is_request and f.seconds_at(now_ns) > limit)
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
    """A thread in the background may wait for as long as the main thread has other work."""
    main, slots = part.process.get("pid"), part.kept(Type.IN_FLIGHT)
    if request["thread"] == main:
        return True
    if (sample.now_ns - slots["time_ns"][slots["thread"] == main] < limit * 1e9).any():
        return False
    stacks = (thread["frames"] for thread in sample.threads if main in thread["threads"])
    files = [frame["file"] for frames in stacks for frame in frames if frame["python"]]
    return not files or PurePath(files[0]).name in _WAITING_FILES


def _stage(part: ProcessRecording, sample: Sample) -> Finding | None:
    functions = (frame["function"] for thread in sample.threads for frame in thread["frames"])
    on_stacks = [stage for function in functions for stage in _STAGE.findall(function)]
    made = [
        node for node in part.nodes.values() if has_trait(node.op, Trait.DATASET) and node.calls
    ]
    swallowing = [kind for kind in DROPPING_STAGES if not on_stacks or kind in " ".join(on_stacks)]
    for kind in (*swallowing, *on_stacks):
        if nodes := [node for node in made if kind in node.op]:
            # TensorFlow makes each stage again, with no line, as it optimises the pipeline.
            return at_node(
                part, max(nodes[::-1], key=lambda node: bool(part.graphs.source_op(node).python))
            )
    return None


def _in_pipeline(
    part: ProcessRecording, reader: InFlightCall, sample: Sample, limit: float
) -> tuple[Finding, str, str]:
    kernels = (f for f in in_flight(part) if "Dataset" in f.node.graph and not f.node.passes)
    if stuck := next((f for f in kernels if f.seconds_at(sample.now_ns) > limit), None):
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


def _stalled(
    part: ProcessRecording, request: InFlightCall, sample: Sample
) -> tuple[Finding, str, str] | None:
    kernels = [f for f in in_flight(part) if not f.is_step and request.same_step(f.key)[0]]
    call: Finding = {"python": request.python(part), "worker": part.name}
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

    def blame(flight: InFlightCall) -> tuple[bool, bool, int]:
        only_waits = flight.node.passes or has_trait(flight.node.op, Trait.RECEIVES)
        return has_trait(flight.node.op, Trait.COLLECTIVE), not only_waits, flight["time_ns"]

    kernel = max(kernels, key=blame)
    where = at_key(part, kernel.key)
    # An op that a library made as it traced the function has the line of that first call.
    if where["python"] in (None, *(caller.python for caller in part.callers.values())):
        where["python"] = call["python"]
    if has_trait(kernel.node.op, Trait.COLLECTIVE):
        where["collective"] = {
            key: kernel[key] for key in ("group_size", "group_key", "instance_key")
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
        verdict: tuple[Finding, str, str] | None = _in_pipeline(part, reader, sample, limit)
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
    return finding("hang", "error", message, next_step) | where


def at(part: ProcessRecording, sample: Sample, limit: float) -> tuple[Finding, int | None]:
    """A hang, with the call that it holds up. Or else a note of what the process is doing."""
    flights = in_flight(part)
    seen = lead_up(part) | {
        "pending": pending(part, flights, sample.now_ns),
        "threads": sample.threads,
    }
    seen |= {"worker": part.name, "stacks_not_read": sample.unread}
    for request in suspects(part, sample.now_ns, limit):
        holds_up = _holds_up_the_job(part, request, sample, limit)
        if holds_up and (found := _diagnose(part, request, sample, limit)):
            return found | seen, request["call"]
    doing = "is at work in TensorFlow" if flights else "runs no kernel"
    doing = "is paused by a debug server" if part.kept(Type.PAUSE)["call"].any() else doing
    message = f"process {part.process.get('pid')} {doing}, and no hang is recognised"
    return finding("hang", "note", message, "see the stacks") | seen, None


def find(folder: Folder) -> list[Finding]:
    """What the launcher saw, and stored in the parts."""
    findings = []
    for part in folder.parts:
        with contextlib.suppress(OSError, ValueError):
            stored = json.loads((part.folder / STORED).read_bytes())
            found = finding("hang", "note", "", "") | stored["finding"]
            found["python"] = found["python"] and PythonLine(found["python"])
            still = any(flight["call"] == stored["call"] for flight in in_flight(part))
            if stored["call"] and not still and not folder.metadata.get("ended", {}).get("status"):
                found |= {"severity": "note", "message": f"{found['message']}, and then went on"}
            findings.append(cluster.with_collective(found, folder))
    return findings
