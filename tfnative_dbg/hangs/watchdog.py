"""In the launcher: looks at the job when it seems stuck or the user asks, and ends it if told."""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

from tfnative_dbg.environment import processes
from tfnative_dbg.errors import notice
from tfnative_dbg.findings.hang import cluster, stalls
from tfnative_dbg.hangs.sampling import sample_processes
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.in_flight import in_flight
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.report.findings import finding_lines
from tfnative_dbg.report.text import paragraphs, show

# As timeout(1) has it.
HUNG = 124
# How long a job gets to obey Ctrl-C, and how long a stall counts as a hang when the user asks.
_PATIENCE_SECONDS = 1.0


class Watchdog:
    def __init__(self, folder: Path, hang_after: float | None, exit_on_hang: bool) -> None:
        self._folder, self._limit, self._exit_on_hang = folder, hang_after, exit_on_hang
        self._parts: dict[Path, ProcessRecording] = {}
        self._next_poll = self._next_look = 0.0
        self._reported: set[tuple[Path, int | None]] = set()
        self._interrupted_at: float | None = None
        self._interrupts = 0

    def _own_parts(self) -> list[ProcessRecording]:
        """Others may record into the same folder."""
        for path in self._folder.glob("process-*"):
            known = self._parts.get(path)
            if not known or not known.process or known.journal.header is None:
                self._parts[path] = ProcessRecording(path)
        ours = (
            part for part in self._parts.values() if part.process.get("launcher") == os.getpid()
        )
        return [part for part in ours if processes.is_alive(part.process)]

    def _report(
        self, parts: list[ProcessRecording], limit: float, asked: bool, prints: bool
    ) -> bool:
        """Returns whether there is a new hang."""
        hung = False
        for path, found, call in sample_processes(parts, limit):
            is_new = call is not None and (path, call) not in self._reported
            if is_new or (asked and call is None and not (path / stalls.STORED).exists()):
                with contextlib.suppress(OSError):
                    metadata.write(path / stalls.STORED, {"finding": found, "call": call})
            if prints and (is_new or asked):
                explained = cluster.with_collective(found, Folder(self._folder))
                print(file=sys.stderr)
                show(paragraphs([finding_lines(explained)]), sys.stderr)
            self._reported.add((path, call))
            hung |= is_new
        return hung

    def _poll(self, limit: float) -> bool:
        self._next_poll = time.monotonic() + min(max(limit / 8, 0.2), 5)
        parts = []
        for part in self._own_parts():
            now_ns = time.monotonic_ns()
            part.refresh()
            calls = {(part.folder, each["call"]) for each in stalls.suspects(part, now_ns, limit)}
            parts += [part] * bool(calls - self._reported)
        if not parts or time.monotonic() < self._next_look:
            return False
        hung = self._report(parts, limit, asked=False, prints=not self._exit_on_hang)
        # A look costs the job about a second, and what is only slow will be suspected again.
        self._next_look = time.monotonic() + max(limit, 5)
        return hung

    def end_job(self) -> None:
        for part in self._own_parts():
            with contextlib.suppress(ProcessLookupError):
                os.kill(part.process["pid"], signal.SIGKILL)

    def check(self, signals: list[int]) -> int | None:
        """Given the signals that the launcher got. Returns a status to end the job with."""
        limit = min(self._limit or _PATIENCE_SECONDS, _PATIENCE_SECONDS)
        self._interrupts += signals.count(signal.SIGINT)
        if signal.SIGQUIT in signals or self._interrupts > 1:
            if not any(call for _, call in self._reported):
                self._report(self._own_parts(), limit, asked=True, prints=False)
            return -(signal.SIGQUIT if signal.SIGQUIT in signals else signal.SIGINT)
        if signal.SIGINT in signals:
            self._interrupted_at = time.monotonic()
        if self._interrupted_at and time.monotonic() - self._interrupted_at > _PATIENCE_SECONDS:
            self._interrupted_at = None
            # A script that is busy in Python has seen the signal, and may be saving its work.
            if waiting := [part for part in self._own_parts() if in_flight(part.reopened())]:
                self._report(waiting, limit, asked=True, prints=True)
                notice(
                    "TensorFlow does not see Ctrl-C while it runs; press it again to end the job"
                )
        due = self._limit and time.monotonic() >= self._next_poll
        return HUNG if due and self._poll(self._limit or 0) and self._exit_on_hang else None
