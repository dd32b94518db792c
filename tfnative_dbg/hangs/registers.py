"""Tells a thread that works from one that spins, by samples of its registers.

Work keeps bringing new values into the registers: addresses as it moves through memory, and
results. A spin goes round the same few values, and at most counts its turns.
"""

import ctypes
import os
import struct
import time
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from tfnative_dbg.environment import processes
from tfnative_dbg.findings.hang.sample import Motion

_DETACH, _GETREGSET, _SEIZE, _INTERRUPT = 17, 0x4204, 0x4206, 0x4207
_NT_PRSTATUS, _NT_PRFPREG, _WAIT_FOR_THREADS = 1, 2, 0x40000000
_LARGEST_SET = 1024
_POLL_SECONDS = 0.01
# A thread is busy if it is runnable at a quarter of these polls.
_POLLS = 20
_SAMPLES = 24
_LONGEST_SECONDS = 8

_ptrace = ctypes.CDLL(None).ptrace
_ptrace.argtypes = ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p


class _Registers(NamedTuple):
    general: Sequence[int]
    vector: Sequence[int]


def _register_set(thread: int, kind: int) -> Sequence[int]:
    buffer = ctypes.create_string_buffer(_LARGEST_SET)
    iovec = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), _LARGEST_SET)
    if _ptrace(_GETREGSET, thread, kind, iovec) != 0:
        return ()
    return struct.unpack_from(f"{iovec[1] // 8}Q", buffer)


def _registers(thread: int) -> _Registers | None:
    """Stops the thread for some microseconds. Unlike PTRACE_ATTACH, this sends it no signal."""
    if _ptrace(_SEIZE, thread, 0, 0) != 0:
        return None
    _ptrace(_INTERRUPT, thread, 0, 0)
    status = os.waitpid(thread, _WAIT_FOR_THREADS)[1]
    found = _Registers(_register_set(thread, _NT_PRSTATUS), _register_set(thread, _NT_PRFPREG))
    # If it stopped on its way to a signal's handler, it must still get that signal.
    is_for_signal = os.WIFSTOPPED(status) and not status >> 16
    _ptrace(_DETACH, thread, 0, os.WSTOPSIG(status) if is_for_signal else 0)
    return found if all(found) else None


def _mappings(pid: int, permission: str) -> list[range]:
    lines = (line.split() for line in Path(f"/proc/{pid}/maps").read_bytes().splitlines())
    spans = (span for span, permissions, *_ in lines if permission.encode() in permissions)
    return [range(*(int(end, 16) for end in span.split(b"-"))) for span in spans]


def _new_values(values: Sequence[int]) -> list[int]:
    """Those that are seen only once, if there are enough of them to say that they keep coming."""
    counts = Counter(values)
    once = [value for value in values if counts[value] == 1]
    return once if len(once) > len(values) / 3 else []


def _is_counter(values: Sequence[int]) -> bool:
    rises = sum(before < after for before, after in pairwise(values))
    # It may wrap round, or change its sign.
    return min(rises, len(values) - 1 - rises) <= len(values) // 8


def _works(samples: Sequence[_Registers], code: list[range], data: list[range]) -> bool:
    def lies_in(spans: list[range], values: Sequence[int]) -> bool:
        return sum(any(value in span for span in spans) for value in values) > len(values) / 2

    if any(map(_new_values, zip(*(each.vector for each in samples), strict=True))):
        return True
    changing = filter(None, map(_new_values, zip(*(each.general for each in samples), strict=True)))
    return any(
        not lies_in(code, values) and (lies_in(data, values) or not _is_counter(values))
        for values in changing
    )


def _busy_threads(pid: int) -> list[int]:
    """By their state and not their CPU time, which depends on what else the machine runs."""
    runnable: Counter[int] = Counter()
    for _ in range(_POLLS):
        runnable.update(filter(processes.is_runnable, processes.threads(pid)))
        time.sleep(_POLL_SECONDS)
    return [thread for thread, count in runnable.items() if count >= _POLLS / 4]


def motions(pid: int) -> dict[int, Motion]:
    """For each busy thread."""
    samples: dict[int, list[_Registers]] = {thread: [] for thread in _busy_threads(pid)}
    found: dict[int, Motion] = {}
    ticks = {thread: processes.thread_ticks(thread) for thread in samples}
    rests: Counter[int] = Counter()
    end = time.monotonic() + _LONGEST_SECONDS
    while samples.keys() - found.keys() and time.monotonic() < end:
        time.sleep(_POLL_SECONDS)
        for thread in samples.keys() - found.keys():
            rests[thread] = 0 if processes.is_runnable(thread) else rests[thread] + 1
            if rests[thread] > _POLLS:
                found[thread] = "works"  # it has finished something
            # A thread that has not run since the last sample would seem to spin.
            elif (now := processes.thread_ticks(thread)) != ticks[thread]:
                ticks[thread] = now
                if not (registers := _registers(thread)):
                    found[thread] = "unread"
                    continue
                samples[thread].append(registers)
                if len(samples[thread]) == _SAMPLES:
                    works = _works(samples[thread], _mappings(pid, "x"), _mappings(pid, "w"))
                    found[thread] = "works" if works else "spins"
    return {thread: found.get(thread, "unread") for thread in samples}
