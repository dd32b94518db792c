"""A process's state, read from /proc."""

import contextlib
import os
import platform
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple


def _stat(pid: int | str) -> list[bytes]:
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


def threads(pid: int) -> list[int]:
    try:
        return [*map(int, os.listdir(f"/proc/{pid}/task"))]
    except OSError:
        return []


def thread_ticks(thread: int) -> int:
    return sum(map(int, _stat(f"{thread}/task/{thread}")[11:13]))


def is_runnable(thread: int) -> bool:
    return _stat(f"{thread}/task/{thread}")[:1] == [b"R"]


def descendants(pid: int) -> list[int]:
    children: list[int] = []
    for thread in threads(pid):
        with contextlib.suppress(OSError):
            children += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_bytes().split())
    return children + [each for child in children for each in descendants(child)]


def heap_bytes(pid: int) -> int:
    """Its resident memory, but for mapped files such as the recording."""
    try:
        _, resident, shared, *_ = map(int, Path(f"/proc/{pid}/statm").read_bytes().split())
    except OSError:
        return 0
    return (resident - shared) * os.sysconf("SC_PAGESIZE")


class Memory(NamedTuple):
    # In RAM or in swap, without mapped files such as the recording.
    used: int
    # The most that was ever resident, with mapped files.
    peak: int


def memory(pid: int | str) -> Memory | None:
    """None if the process has exited."""
    try:
        status = Path(f"/proc/{pid}/status").read_bytes()
    except OSError:
        return None
    sizes = {name: int(kb) << 10 for name, kb in re.findall(rb"(?m)^(\w+):\s+(\d+) kB", status)}
    if b"VmRSS" not in sizes:
        return None
    used = sizes.get(b"RssAnon", sizes[b"VmRSS"]) + sizes.get(b"VmSwap", 0)
    return Memory(used, sizes.get(b"VmHWM", used))


def oom_kills() -> int:
    """How many processes Linux has killed for lack of memory, on the host or in any cgroup."""
    with contextlib.suppress(OSError):
        if found := re.search(rb"\noom_kill (\d+)", Path("/proc/vmstat").read_bytes()):
            return int(found[1])
    return 0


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
