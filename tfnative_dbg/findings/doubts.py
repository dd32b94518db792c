"""Why a recording in which no error was found still cannot be called ok."""

import os
import signal
from collections.abc import Iterator
from typing import NamedTuple

from tfnative_dbg.environment.processes import is_alive
from tfnative_dbg.findings import compared, fuzz
from tfnative_dbg.findings.nonfinite import allowed
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.in_flight import in_flight
from tfnative_dbg.recording.layout import Unread
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.saved_steps import saved_steps

DAMAGED = "the recording is damaged"
# How Watch::Fail, in native/hook/watch/watch.cc, starts its note.
_WATCH_FAILED = "everything after the watch failed"
_UNREADABLE = {
    Unread.ACCELERATOR_MEMORY: "tensors in accelerator memory were not read",
    Unread.UNKNOWN_DTYPE: "tensors of a dtype that cannot be scanned were not read",
}
_ALWAYS_FINITE = ("int", "uint", "qint", "quint", "bool", "string")


class Doubt(NamedTuple):
    # A few words, for the report's last line.
    reason: str
    # For the report's list of what was not inspected, unless blind_spots.py has its own words.
    not_inspected: str | None = None


def _unreadable(node: Node) -> list[str]:
    """Why a NaN in one of its outputs would have gone unseen."""
    reasons = [reason for flag, reason in _UNREADABLE.items() if node.unread & flag]
    dtypes = node.output_dtypes if reasons else []
    return [] if dtypes and all(each.startswith(_ALWAYS_FINITE) for each in dtypes) else reasons


def kernels_inspected(folder: Folder) -> int:
    if folder.metadata.get("level") in ("off", "record"):
        return 0
    return sum(
        part.kernels_seen - sum(node.calls for node in part.nodes.values() if _unreadable(node))
        for part in folder.parts
    )


def _of_unclosed(part: ProcessRecording, folder: Folder) -> Doubt | None:
    def doubt(what: str) -> Doubt:
        return Doubt(f"{part.name} {what}", f"the rest of the work of {part.name}, which {what}")

    if (status := metadata.read_exit_status(part.folder)) is not None:
        # A pool ends its workers with SIGTERM.
        is_orderly = status >= 0 or status == -signal.SIGTERM
        return None if is_orderly else doubt(f"was killed by signal {-status}")
    # A launcher reports when its own script ends, and does not wait for those that it has joined.
    launchers = {each.process.get("launcher") for each in folder.parts}
    if os.getpid() in launchers - {part.process.get("launcher")}:
        return None
    # Older recordings do not say which processes are workers.
    is_worker = part.process.get("multiprocessing", True)
    if is_alive(part.process):
        return None if is_worker or not part.kernels_seen else doubt("is still running")
    if in_flight(part) or (part.kernels_seen and not is_worker):
        return doubt("did not end in order")
    return None


def _of_ending(folder: Folder) -> Iterator[Doubt]:
    unclosed = [part for part in folder.parts if not part.process.get("closed")]
    has_ended = "ended" in folder.metadata
    if folder.metadata.get("served"):
        for part in unclosed:
            yield Doubt(f"the stream of {part.name} has not reached its end")
        # A stock client never says that it has ended.
        if not has_ended and any("client" in part.process for part in folder.parts):
            yield Doubt("the server is still running, or was killed")
    elif has_ended:
        yield from filter(None, (_of_unclosed(part, folder) for part in unclosed))
    elif any(is_alive(part.process) for part in unclosed):
        yield Doubt("the job is still running")
    else:
        yield Doubt("the job was killed, or is still running elsewhere")


def _of_reading(part: ProcessRecording) -> Iterator[Doubt]:
    if any(note.startswith(_WATCH_FAILED) for note in part.notes):
        yield Doubt("the watch failed")
    if count := part.journal.count("unguarded_tensors"):
        yield Doubt(
            "some tensors were not guarded",
            f"the bounds and contents of {count} tensors: too many were alive for "
            "vm.max_map_count, or they came from another allocator than the CPU's usual one",
        )
    for node in part.nodes.values():
        yield from map(Doubt, _unreadable(node))


def _of_steps(part: ProcessRecording) -> Iterator[Doubt]:
    """Only a rerun can tell whether a step just passed on the bad value that it was given."""
    for step in saved_steps(part):
        if step.bad_inputs and (step.result() or {}).get("outcome") not in ("meant", "error"):
            yield Doubt(
                "a step that was given a bad value may have made another",
                "whether a compiled step that was given a bad value also made one",
            )


def _why_no_kernel(folder: Folder) -> str | None:
    if not folder.parts:
        is_served = folder.metadata.get("served")
        return "no job streamed to the server" if is_served else "no process imported TensorFlow"
    if folder.metadata.get("level") == "off" or any(part.kernels_seen for part in folder.parts):
        return None
    if any(node.filtered_calls for part in folder.parts for node in part.nodes.values()):
        return "the filters left out every kernel"
    return "no kernel ran"


def find(folder: Folder) -> Iterator[Doubt]:
    """The gravest first."""
    if folder.damage:
        yield Doubt(DAMAGED)
    if "core" in folder.metadata:
        yield Doubt("the job was not watched")
        return
    if figures := folder.metadata.get("fuzz"):
        # The folder of a single finding never has figures.
        if "inputs" not in figures and not (folder.path / fuzz.FINDING).exists():
            yield Doubt("the fuzzer is still running, or was killed")
        return
    yield from _of_ending(folder)
    for part in folder.parts:
        yield from _of_reading(part)
        yield from _of_steps(part)
        if where := allowed.where_nan_spread(part, folder.metadata):
            reason = f"a NaN that the allow-list let pass {where}"
            yield Doubt(reason, f"everything that follows from an allowed NaN, which {where}")
    if why := _why_no_kernel(folder) or compared.doubt(folder):
        yield Doubt(why)
    asked = set(folder.metadata.get("sanitize", [])) - {"guard"}
    sanitized = {name for part in folder.parts for name in part.process.get("sanitized", [])}
    if unused := ", ".join(sorted(asked - sanitized)):
        reason = f"no kernel was rebuilt with --sanitize {unused}"
        yield Doubt(reason, f"what --sanitize {unused} finds: no kernel was rebuilt with it")
