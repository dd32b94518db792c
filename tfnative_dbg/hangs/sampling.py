"""Samples the live processes of a recording: their CPU use and their stacks."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from tfnative_dbg.environment import processes, settings
from tfnative_dbg.findings.hang import stalls
from tfnative_dbg.findings.model import Finding, ThreadGroup
from tfnative_dbg.recording.process import ProcessRecording

_SAMPLE_SECONDS = 0.2
_BUSY_SHARE = 0.25


def _threads(pid: int) -> tuple[list[ThreadGroup], str | None]:
    traced = subprocess.run(
        [sys.executable, "-m", "tfnative_dbg.hangs.tracer", str(pid)],
        env=settings.helper_environment(),
        cwd="/",
        capture_output=True,
        start_new_session=True,
    )
    if traced.returncode != 0:
        return [], f"their reader ended with status {traced.returncode}"
    threads, unread = json.loads(traced.stdout)
    return threads, unread


def sample_processes(
    parts: list[ProcessRecording], limit: float
) -> Iterator[tuple[Path, Finding, int | None]]:
    """For each part: its folder, what stalls.at() finds, and the call that is held up."""
    pids = [part.process["pid"] for part in parts]
    before = [*map(processes.cpu_ticks, pids)]
    time.sleep(_SAMPLE_SECONDS)
    enough = _BUSY_SHARE * _SAMPLE_SECONDS * os.sysconf("SC_CLK_TCK")
    busy = [
        processes.cpu_ticks(pid) - ticks >= enough for pid, ticks in zip(pids, before, strict=True)
    ]
    for part, pid, is_busy in zip(parts, pids, busy, strict=True):
        # Reading the stacks stops the process for a while, which must not count as a stall.
        now_ns, fresh = time.monotonic_ns(), part.reopened()
        yield part.folder, *stalls.at(fresh, stalls.Sample(now_ns, is_busy, *_threads(pid)), limit)
