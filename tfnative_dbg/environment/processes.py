"""A process's state, read from /proc."""

import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def _stat(pid: int) -> list[bytes]:
    """/proc/PID/stat from the third field on. Empty if the process has exited."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return []
    return [] if fields[0] in b"ZX" else fields


def started(pid: int) -> int | None:
    """The start time, which distinguishes a process from a later one with the same id."""
    return int(fields[19]) if (fields := _stat(pid)) else None


def is_alive(process: Mapping[str, Any]) -> bool:
    """Whether the process that wrote this process.json is still running on this host."""
    here = process.get("host") == platform.node() and process.get("started") is not None
    return here and started(process["pid"]) == process["started"]


def cpu_ticks(pid: int) -> int:
    return sum(map(int, _stat(pid)[11:13]))


def ignores(pid: int, signal_number: int) -> bool:
    fields = _stat(pid)
    return bool(fields and int(fields[30]) >> (signal_number - 1) & 1)


def why_unreadable(pid: int) -> tuple[str, str] | None:
    """The problem and the remedy, if a debugger could not attach."""
    if not _stat(pid):
        return f"there is no process {pid}", "find the job's id with: pgrep -af python"
    try:
        Path(f"/proc/{pid}/mem").open("rb").close()
    except PermissionError:
        return (
            f"process {pid} exists, but you have no permission to trace it",
            "use its user or root; under Yama, also: sudo sysctl kernel.yama.ptrace_scope=0; "
            "a container needs --cap-add=SYS_PTRACE",
        )
    lines = Path(f"/proc/{pid}/status").read_bytes().splitlines()
    if tracer := next(int(line.split()[1]) for line in lines if line.startswith(b"TracerPid")):
        return f"process {pid} is being traced by process {tracer}", "detach that one first"
    return None
