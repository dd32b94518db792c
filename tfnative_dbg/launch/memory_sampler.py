"""In the launcher: samples the memory of the job's processes from /proc, without stopping them."""

import contextlib
import math
import os
import resource
import threading
import time
from pathlib import Path

from tfnative_dbg.environment import processes
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.memory import History, Usage

_TICK_SECONDS = 0.05
_SEARCH_SECONDS = 1.0
_SAMPLES = 400
# The launcher may be killed with the job, as in a container, so it cannot write only at the end.
_WRITE_SECONDS, _WRITE_SECONDS_IF_FLAT = 2.0, 30.0
# A large process takes a while to die.
_DYING_SECONDS = 3.0
# More than a process can gain between two samples.
_MOST_UNSEEN = 1 << 29


def _peak_of_children() -> int:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10


class _Process:
    def __init__(self, part: Path, process: metadata.ProcessInfo, is_script: bool) -> None:
        self._part, self._process, self.is_script = part, process, is_script
        self._history, self._peak = History(_SAMPLES), 0
        self._written_at = self._grew_at = time.monotonic()
        self._can_write = True

    def sample(self) -> bool:
        """Returns False once the process has ended."""
        memory, now = processes.memory(self._process["pid"]), time.monotonic()
        if memory is None or processes.started(self._process["pid"]) != self._process["started"]:
            return False
        self._history.add((time.monotonic_ns(), memory.used))
        if memory.peak > self._peak:
            self._peak, self._grew_at = memory.peak, now
        is_flat = self._written_at - self._grew_at > _WRITE_SECONDS
        wait = _WRITE_SECONDS_IF_FLAT if is_flat else _WRITE_SECONDS
        if self._can_write and now - self._written_at > wait:
            self.write()
        return True

    def write(self, oom_kill: bool = False, final_peak: int = 0) -> None:
        # Linux keeps the exact peak of a child, but mixes it with those of other descendants.
        if self.is_script and 0 < final_peak - self._peak < _MOST_UNSEEN:
            self._peak = final_peak
        usage: Usage = {"peak_bytes": self._peak, "samples": self._history.samples()}
        usage |= {"is_script": self.is_script, "oom_kill": oom_kill}
        self._written_at = time.monotonic()
        try:
            metadata.write(self._part / metadata.MEMORY, usage)
        except OSError:
            # On a full disk, each try would leave a file behind.
            self._can_write = False


class _Sampler:
    def __init__(self, folder: Path, script: int) -> None:
        self._folder, self._script = folder, script
        self._seen: set[Path] = set()
        self._live: list[_Process] = []
        self._ended_script: list[_Process] = []
        self._next_search = 0.0
        self._oom_kills, self._oom_kill_at = processes.oom_kills(), -math.inf
        self._earlier_peak = _peak_of_children()

    def _search(self) -> None:
        for part in set(self._folder.glob("process-*")) - self._seen:
            if process := metadata.read_process(part):
                self._seen.add(part)
                # Others may record into the same folder.
                if process.get("launcher") == os.getpid() and processes.is_alive(process):
                    self._live.append(_Process(part, process, process["pid"] == self._script))

    def _follows_oom_kill(self) -> bool:
        if (kills := processes.oom_kills()) != self._oom_kills:
            self._oom_kills, self._oom_kill_at = kills, time.monotonic()
        return time.monotonic() - self._oom_kill_at < _DYING_SECONDS

    def tick(self) -> None:
        if not self._seen or time.monotonic() >= self._next_search:
            self._next_search = time.monotonic() + _SEARCH_SECONDS
            self._search()
            self._follows_oom_kill()
        for ended in [each for each in self._live if not each.sample()]:
            self._live.remove(ended)
            if ended.is_script:
                # Its exact peak is known only once the launcher has waited for it.
                self._ended_script.append(ended)
            else:
                ended.write(self._follows_oom_kill())

    def finish(self) -> None:
        peak = _peak_of_children()
        for each in self._ended_script:
            each.write(self._follows_oom_kill(), peak if peak > self._earlier_peak else 0)
        for each in self._live:
            each.write()


def sample_until(ended: threading.Event, folder: Path, script: int) -> None:
    """`ended` is set once the launcher has waited for the process `script`."""
    # Whatever goes wrong here costs only the figures.
    with contextlib.suppress(Exception):
        sampler = _Sampler(folder, script)
        while not ended.wait(_TICK_SECONDS):
            sampler.tick()
        sampler.tick()
        sampler.finish()
