"""A script that failed, or that was killed."""

import signal

from tfnative_dbg.environment.processes import is_alive
from tfnative_dbg.findings import failures
from tfnative_dbg.findings.advice import gdb_command
from tfnative_dbg.findings.context import lead_up, pending
from tfnative_dbg.findings.finding import at_key, finding
from tfnative_dbg.findings.hang import cluster
from tfnative_dbg.findings.memory.explain import was_growing
from tfnative_dbg.findings.model import Finding
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.in_flight import in_flight
from tfnative_dbg.recording.layout import Type
from tfnative_dbg.recording.names import STATUS_NAMES
from tfnative_dbg.recording.node import python_line
from tfnative_dbg.recording.process import ProcessRecording

_REQUESTED_STOPS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE)
_NO_ANSWER = ("DEADLINE_EXCEEDED", "UNAVAILABLE")


def _uncaught_error(folder: Folder, part: ProcessRecording) -> Finding:
    """The TensorFlow error that the script died of, as the process noted at its exit."""
    code, text = part.process["uncaught_status"], part.process.get("uncaught_message", "")
    status, line = STATUS_NAMES.get(code, str(code)), part.process.get("uncaught_line")
    found = finding("error", "error", f"{status} outside any kernel", "read the script's output")
    found = {
        **found,
        **lead_up(part),
        "worker": part.name,
        "python": python_line(*line) if line else None,
    }
    if explained := failures.explained(folder, part, found, status):
        return explained
    peers = cluster.peers(part, text)
    failed = part.ring.select(Type.CALL, lambda calls: calls["status"] != 0)
    # A session's deadline cancels its kernels.
    codes = (code, 1) if status == "DEADLINE_EXCEEDED" else (code,)
    recent = {call["time_ns"] - part.clock_offset for call in found["timeline"]}
    failed = failed[
        [
            row[0] == code or (row[0] in codes and row[1] in recent)
            for row in failed[["status", "time_ns"]].tolist()
        ]
    ]
    if len(failed):
        # A function call fails along with the kernel inside it. The inner one started last.
        where = at_key(part, failed[-1:])
        found = {**found, **where, "python": where["python"] or found["python"]}
        found |= {"message": f"{where['op']} failed with {status}"}
        return found | {"next": gdb_command(folder, where["ran_as"] or "", where["node"] or "")}
    if status in _NO_ANSWER and (silence := cluster.silence(peers)):
        advice = "check that it runs, and that its address can be reached from here"
        return found | {"message": f"{status}: {silence}", "next": advice, "peers": peers}
    if peers and status in _NO_ANSWER:
        message = f"{status} in waiting for {cluster.named(peers)}, which had answered before"
    elif peers:
        message = f"{status} on the remote side, from {cluster.named(peers)}, which answered"
    else:
        return found
    return found | {"message": message, "next": "look at that process", "peers": peers}


def _with_what_was_running(found: Finding, parts: list[ProcessRecording]) -> Finding:
    unfinished = [part for part in parts if not part.process.get("closed")]
    part = next((part for part in unfinished if in_flight(part)), next(iter(unfinished), None))
    if part is None:
        return found
    calls = in_flight(part)
    found = {**found, **lead_up(part), "worker": part.name, "pending": pending(part, calls, None)}
    if kernels := [call for call in calls if not call.is_step]:
        ops = dict.fromkeys(each["op"] for each in found["pending"] if each["op"])
        found["message"] += f" while it ran {', '.join(ops)}"
        if len(kernels) == 1:
            found = {**found, **at_key(part, kernels[0].key)}
    return found


def _raised(part: ProcessRecording) -> Finding:
    name, message, line = part.process["raised"]
    found = finding("error", "error", f"the job ended with {name}", "read its traceback")
    python = python_line(*line) if line else None
    return {**found, "worker": part.name, "error": message or None, "python": python}


def find(folder: Folder) -> list[Finding]:
    if errors := [part for part in folder.parts if "uncaught_status" in part.process]:
        return [_uncaught_error(folder, part) for part in errors]
    # Where the job ran, its own traceback has said this.
    raised = [p for p in folder.parts if "raised" in p.process and not p.process["stopped_on_nan"]]
    if raised and folder.metadata.get("served"):
        return [*map(_raised, raised)]
    if "ended" not in folder.metadata:
        dead = [part for part in folder.parts if not is_alive(part.process)]
        dead = [part for part in dead if in_flight(part) or was_growing(part)]
        note = finding("error", "note", "the recording stops", "see whether it was killed")
        return [_with_what_was_running(note, dead)] if dead else []
    status = folder.metadata["ended"].get("status")
    if not status or any(part.process.get("stopped_on_nan") for part in folder.parts):
        return []
    if status > 0:
        message = f"the script ended with status {status}"
        return [finding("error", "error", message, "read its output")]
    message = f"the script was ended by signal {-status} ({signal.strsignal(-status)})"
    if -status in _REQUESTED_STOPS:
        found = finding("error", "error", message, "run it again")
    elif -status == signal.SIGKILL:
        found = finding(
            "crash", "error", message, "if nobody killed it, see whether memory ran out"
        )
    else:
        found = finding("crash", "error", message, gdb_command(folder))
    return [_with_what_was_running(found | {"signal": -status}, folder.parts)]
