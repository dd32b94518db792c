"""The Python side of native/swap/races: loads it, and says which races it could not have found."""

import ctypes
import enum
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tfnative_dbg.environment import tsan

if TYPE_CHECKING:
    from tfnative_dbg.kernels.loaded import LoadedLibrary


class Coverage(enum.IntFlag):
    """What happened in at least one call of an op."""

    RAN = 1
    SPLIT = 2
    OVERLAPPED = 4
    SEVERAL_THREADS = 8
    PER_THREAD_STATE = 16
    FORKED = 32


_runtime: list[ctypes.CDLL] = []


def load_runtime(library: Path) -> None:
    """Each library has a copy beside it. The first serves them all, so they share its state."""
    if not _runtime:
        _runtime.append(ctypes.CDLL(f"{library}.races"))


def _coverage(op: str) -> Coverage:
    return Coverage(_runtime[0].tfndbg_tsan_coverage(op.encode()))


def _gaps(op: str) -> Iterator[str]:
    seen = _coverage(op)
    if Coverage.RAN not in seen:
        yield "races in {}, except in what a rebuilt kernel called"
    elif "Dataset" in op:
        yield "races in the iterators of {}: only a kernel's calls are checked"
    else:
        if Coverage.SPLIT not in seen:
            why = "" if Coverage.SEVERAL_THREADS in seen else ", as the pool has one thread"
            yield "races between shards of {}: the rebuilt code was never split" + why
        if Coverage.PER_THREAD_STATE in seen:
            yield "races between shards of {} that ran on one thread: they use per-thread state"
        if Coverage.OVERLAPPED not in seen:
            yield "races between calls of {}: none ran while another rebuilt kernel did"


def unchecked(calls_before: Mapping[tuple["LoadedLibrary", str], int], final: bool) -> list[str]:
    """For the ops and redirected files that have TSAN, and have run since they had these counts."""
    ours = {
        key: count for key, count in calls_before.items() if "thread" in key[0].library.sanitize
    }
    ran = [op for (loaded, op), count in ours.items() if loaded.calls(op) > count]
    # This cannot wait for the end of the watch, which a forked process seldom reaches.
    if ours and (tsan.is_blind() or Coverage.FORKED in _coverage("")):
        return ["races in a forked process: TSAN does not work there"] if ran or not final else []
    ops_by_gap = defaultdict(list)
    for op in dict.fromkeys(ran if final else ()):
        for gap in _gaps(op):
            ops_by_gap[gap].append(op)
    return [gap.format(", ".join(ops)) for gap, ops in ops_by_gap.items()]
