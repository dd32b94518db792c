"""One part of a recording, kept in memory and up to date for the tab."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from tfnative_dbg.environment.processes import is_alive
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.names import STATUS_NAMES
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.saved_steps import RERUN
from tfnative_dbg.server.worker import Stop, Worker
from tfnative_dbg.ui.history import History
from tfnative_dbg.ui.nodes import Nodes

# While a job runs, a result is cached for this many times as long as it took to compute.
_KEPT_RATIO = 10
_Value = TypeVar("_Value")
_NOT_CACHED: tuple[str, float, Any] = ("", 0, None)


class Job:
    """Hold `lock` to use anything but `history` and `worker`."""

    def __init__(self, path: Path, worker: Worker | None) -> None:
        self.path, self.worker, self.lock = path, worker, threading.RLock()
        self._folder = Folder(path.parent)
        parts = {part.folder: part for part in self._folder.parts}
        self.part = parts.get(path) or ProcessRecording(path)
        self.nodes = Nodes(lists_unrun=worker is not None)
        self.history = History(path)
        # The last stop condition, in words.
        self.aim = ""
        self._cache: dict[str, tuple[str, float, Any]] = {}
        self._first_reading = self.moment()

    @property
    def stop(self) -> Stop | None:
        return self.worker._stop if self.worker and self.worker.state == "paused" else None

    @property
    def state(self) -> str:
        if self.worker:
            return self.worker.state
        return "running" if is_alive(self.part.process) and not self._has_ended() else "ended"

    def ending(self) -> str | None:
        """How a job that has ended did so, unless it was well."""
        process = metadata.read_process(self.path)
        status = metadata.read(self.path.parent).get("ended", {}).get("status") or 0
        if "raised" in process:
            return process["raised"][0]
        if "uncaught_status" in process:
            return STATUS_NAMES.get(process["uncaught_status"])
        return f"signal {-status}" if status < 0 else f"status {status}" if status else None

    def source(self, file: str) -> str | None:
        """A rerun has the lines of the job whose step it ran, but not their files."""
        if file not in self.part.sources and self.path.parent.name == RERUN:
            return ProcessRecording(self.path.parents[2]).sources.get(file)
        return self.part.sources.get(file)

    def _has_ended(self) -> bool:
        return "ended" in metadata.read(self.path.parent)

    def moment(self) -> str:
        """A token that changes whenever the job pauses, resumes or ends."""
        return f"{self.state} {self.worker._number if self.worker else self._has_ended()}"

    def refresh(self) -> None:
        if self.part.journal.header is None or not self.part.process:
            self.part = ProcessRecording(self.path)
        self.part.refresh()
        self.nodes.update(self.part)

    def cached(self, name: str, make: Callable[[], _Value]) -> _Value:
        moment, start = self.moment(), time.monotonic()
        value: _Value
        then, until, value = self._cache.get(name, _NOT_CACHED)
        if then != moment or (self.state == "running" and start > until):
            value, end = make(), time.monotonic()
            self._cache[name] = moment, end + (end - start) * _KEPT_RATIO, value
        return value

    def folder(self) -> Folder:
        """All the parts, with their totals as they are now."""
        if self.state == "ended" and self.moment() == self._first_reading:
            return self._folder
        return self.cached("folder", lambda: Folder(self.path.parent))
