"""In the launcher: looks at the job when it seems stuck or the user asks, and ends it if told."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tfnative_dbg.environment import processes
from tfnative_dbg.errors import notice
from tfnative_dbg.findings.hang import cluster, stalls
from tfnative_dbg.hangs.sampling import Sampler
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.in_flight import InFlightCall, in_flight
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.report.findings import finding_lines
from tfnative_dbg.report.text import paragraphs, show

# As timeout(1) has it.
HUNG = 124
# How long a job gets to obey Ctrl-C, and how long a stall counts as a hang when the user asks.
_PATIENCE_SECONDS = 1.0


@dataclass
class _Unanswered:
    """The Ctrl-Cs that a process has had during one call into TensorFlow."""

    call: int
    times: list[float]
    told_at: float | None = None  # that another would end it


def _blocking_call(part: ProcessRecording) -> InFlightCall | None:
    """The call that keeps the main thread from Python, and so from its signal handlers."""
    part.refresh()
    calls = [each for each in in_flight(part) if each["thread"] == part.process["pid"]]
    if calls and has_trait(calls[-1].node.op, Trait.RUNS_PYTHON):
        return None
    return next((each for each in reversed(calls) if each.is_request), None)


def _send(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


class Watchdog:
    def __init__(
        self, folder: Path, job: int, hang_after: float | None, exit_on_hang: bool
    ) -> None:
        self._folder, self._job = folder, job
        self._limit, self._exit_on_hang = hang_after, exit_on_hang
        self._short_limit = min(hang_after or _PATIENCE_SECONDS, _PATIENCE_SECONDS)
        self._parts: dict[Path, ProcessRecording] = {}
        self._next_poll = self._next_look = 0.0
        self._reported: set[tuple[Path, int | None]] = set()
        self._unanswered: dict[Path, _Unanswered] = {}
        self._sampler = Sampler()
        self._has_failed = self._has_told_of_slowness = False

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

    def _is_in_flight(self, folder: Path, call: int | None) -> bool:
        (part := self._parts[folder]).refresh()
        return any(each["call"] == call for each in in_flight(part))

    def _report(
        self, parts: list[ProcessRecording], limit: float, asked: bool, prints: bool
    ) -> bool:
        """Returns whether there is a new hang."""
        hung = False
        for each in self._sampler.diagnose(parts, self._own_parts(), limit):
            is_new = each.call is not None and (each.folder, each.call) not in self._reported
            if is_new or (asked and each.call is None):
                each.store()
            if prints and (is_new or asked):
                explained = cluster.with_collective(each.finding, Folder(self._folder))
                print(file=sys.stderr)
                show(paragraphs([finding_lines(explained)]), sys.stderr)
            elif each.is_slow and not asked and not self._has_told_of_slowness:
                self._has_told_of_slowness = True
                notice(each.finding["message"])
            self._reported.update(filter(None, [(each.folder, each.call), each.waiter]))
            # It may have ended while the stacks were read.
            hung |= is_new and self._is_in_flight(each.folder, each.call)
        return hung

    def _poll(self, limit: float) -> bool:
        self._next_poll = time.monotonic() + min(max(limit / 8, 0.2), 5)
        parts = []
        for part in self._own_parts():
            now_ns = time.monotonic_ns()
            part.refresh()
            calls = {(part.folder, each["call"]) for each in stalls.suspects(part, now_ns, limit)}
            if calls - self._reported:
                parts.append(part)
        if not parts or time.monotonic() < self._next_look:
            return False
        hung = self._report(parts, limit, asked=False, prints=not self._exit_on_hang)
        # A look costs the job about a second, and what is only slow will be suspected again.
        self._next_look = time.monotonic() + max(limit, 5)
        return hung

    def _end_job(self, status: int) -> int:
        for pid in {self._job, *(part.process["pid"] for part in self._own_parts())}:
            _send(pid, signal.SIGKILL)
        return status

    def _note_interrupt(self, when: float, to_all: bool) -> None:
        for part in self._own_parts():
            pid, call = part.process["pid"], _blocking_call(part)
            got_it = (to_all or pid == self._job) and not processes.ignores(pid, signal.SIGINT)
            if got_it and call and call["time_ns"] < when * 1e9:
                earlier = self._unanswered.get(part.folder)
                if earlier and earlier.call == call["call"]:
                    earlier.times.append(when)
                else:
                    self._unanswered[part.folder] = _Unanswered(call["call"], [when])

    def _must_end(self, part: ProcessRecording) -> bool:
        """Whether the user insists on a Ctrl-C that this process cannot see."""
        waiting, call = self._unanswered[part.folder], _blocking_call(part)
        if not call or call["call"] != waiting.call or not processes.is_alive(part.process):
            del self._unanswered[part.folder]
            return False
        if waiting.told_at is not None:
            # A hasty second press is not held against a step that may yet end.
            is_hung = (part.folder, waiting.call) in self._reported
            return waiting.times[-1] > waiting.told_at or (is_hung and len(waiting.times) > 1)
        if time.monotonic() - waiting.times[0] > _PATIENCE_SECONDS:
            self._report([part], self._short_limit, asked=True, prints=True)
            waiting.told_at = time.monotonic()
            notice("TensorFlow does not see Ctrl-C while it runs; press it again to end the job")
        return False

    def _look_last(self, quitting: Sequence[int]) -> None:
        try:
            if not any(self._is_in_flight(*each) for each in self._reported):
                parts = [part for part in self._own_parts() if part.process["pid"] in quitting]
                self._report(parts, self._short_limit, asked=True, prints=False)
        finally:
            for pid in quitting:
                _send(pid, signal.SIGQUIT)

    def _check(
        self, interrupts: Sequence[tuple[float, bool]], quitting: Sequence[int]
    ) -> int | None:
        if quitting:
            self._look_last(quitting)
        for when, to_all in interrupts:
            self._note_interrupt(when, to_all)
        for part in [self._parts[path] for path in self._unanswered]:
            if self._must_end(part):
                if part.process["pid"] == self._job:
                    return self._end_job(-signal.SIGINT)
                _send(part.process["pid"], signal.SIGKILL)
        due = self._limit and time.monotonic() >= self._next_poll
        if due and self._poll(self._limit or 0) and self._exit_on_hang:
            return self._end_job(HUNG)
        return None

    def check(
        self, interrupts: Sequence[tuple[float, bool]], quitting: Sequence[int]
    ) -> int | None:
        """Given what the relay has seen. If it kills the job, it returns the status to give."""
        try:
            return self._check(interrupts, quitting)
        except Exception as error:  # a damaged recording, say, which must not take the job down
            if not self._has_failed:
                notice(f"could not look at the job: {error}")
            self._has_failed = True
            return None
