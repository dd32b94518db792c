"""Stores how a run and its processes ended."""

import contextlib
import os
import platform
from pathlib import Path

from tfnative_dbg.environment.processes import is_alive
from tfnative_dbg.recording import checksums, metadata


def note_exit(part: Path, status: int) -> None:
    """For a process that ended without closing its part. It is too late to report a failure."""
    with contextlib.suppress(OSError):
        metadata.write(part / metadata.EXIT, {"status": status})


def _is_left_open(part: Path, process: metadata.ProcessInfo) -> bool:
    is_over = process.get("host") == platform.node() and not is_alive(process)
    return is_over and not process.get("closed") and not (part / checksums.STORED).exists()


def note_child_exit(recording: Path, pid: int, status: int) -> None:
    with contextlib.suppress(OSError):
        for part in recording.glob(f"process-{pid}-*"):
            if _is_left_open(part, metadata.read_process(part)):
                note_exit(part, status)


def close_run(recording: Path, status: int) -> None:
    """In the launcher, once the script has ended."""
    metadata.close(recording, status)
    for part in recording.glob("process-*"):
        process = metadata.read_process(part)
        if process.get("launcher") == os.getpid() and _is_left_open(part, process):
            checksums.store(part)
