"""The last kernels of each thread and worker, and those that never finished."""

import numpy as np

from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.in_flight import in_flight
from tfnative_dbg.recording.layout import RECORDS, Records, Type
from tfnative_dbg.recording.placements import placed_calls
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.ui.calls import ref_of
from tfnative_dbg.ui.replies import Lane, Span

_CALLS_IN_A_LANE = 100
_MOST_LANES = 200


def _last_of_each_thread(calls: Records) -> Records:
    order = np.lexsort((calls["time_ns"], calls["thread"]))
    threads = calls["thread"][order]
    from_end = np.searchsorted(threads, threads, "right") - np.arange(len(order))
    return calls[order[from_end <= _CALLS_IN_A_LANE]]


def _lanes(part: ProcessRecording) -> list[Lane]:
    pieces = map(_last_of_each_thread, placed_calls(part))
    calls = _last_of_each_thread(np.concatenate([np.empty(0, RECORDS[Type.CALL]), *pieces]))
    spans = [
        (int(call["thread"]), ref_of(call), int(call["duration_ns"]), bool(call["status"]))
        for call in calls
    ]
    unfinished = []
    for running in (each for each in in_flight(part) if not each.is_step):
        # Its time is from a coarse clock, which lags by some milliseconds.
        before = calls[(calls["thread"] == running["thread"]) & (calls["call"] < running["call"])]
        start = max([running["time_ns"], *(before["time_ns"] + 1).tolist()])
        ref = ref_of(running.key[0])._replace(time_ns=start)
        unfinished.append((running["thread"], ref, None, False))
    threads: dict[int, list[Span]] = {}
    for thread, ref, duration, failed in (*spans, *unfinished):
        node = part.nodes[ref.node]
        threads.setdefault(thread, []).append(
            {
                "kernel": ref.node,
                "op": node.op,
                "name": node.name,
                "step": ref.step,
                "start": ref.time_ns + part.clock_offset,
                "duration": duration,
                "failed": failed,
                "at": str(ref),
            }
        )
    return [{"worker": part.name, "thread": key, "calls": each} for key, each in threads.items()]


def lanes(folder: Folder) -> list[Lane]:
    """Times are in nanoseconds from the last kernel's start, to fit in JavaScript's numbers."""
    found = [lane for part in folder.parts for lane in _lanes(part)]
    found = sorted(found, key=lambda lane: -lane["calls"][-1]["start"])[:_MOST_LANES]
    calls = [call for lane in found for call in lane["calls"]]
    last = max((call["start"] for call in calls), default=0)
    for call in calls:
        call["start"] -= last
    return sorted(found, key=lambda lane: (lane["worker"], lane["thread"]))
