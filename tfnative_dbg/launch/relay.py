"""Gives the job each signal once, whether it was sent to the launcher, the job, or both.

The job stays in the launcher's process group, so terminals and pipelines treat it as ever. But a
signal does not say whether it went to one process or to many. So a third process, the witness,
waits beside the job. What it gets too has reached the job already, and the rest is passed on.
"""

import contextlib
import ctypes
import os
import select
import signal
import struct
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from queue import SimpleQueue

from tfnative_dbg.launch import witness

CATCHABLE = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
STOPS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
# Slurm and systemd signal a job's processes one by one. This is how far apart they may be.
_SPREAD_SECONDS = 0.1
_SI_QUEUE = -1
# The start of a siginfo_t: the number, the code, the sender and the value.
_SIGINFO = struct.Struct("i4xi4xi4xi100x")
_EVERY_SIGNAL = b"\xff" * 128

libc = ctypes.CDLL(None)


@dataclass(frozen=True)
class _Signal:
    number: int
    code: int = 0
    sender: int = 0
    value: int = 0
    time: float = field(default_factory=time.monotonic)


def _next_signal(seconds: float) -> _Signal | None:
    # signal.sigtimedwait() returns an uninitialised result if a stop outlasts its timeout.
    info = ctypes.create_string_buffer(_SIGINFO.size)
    timeout = struct.pack("ll", 0, int(seconds * 1e9))
    if libc.sigtimedwait(_EVERY_SIGNAL, info, timeout) < 0:
        return None
    return _Signal(*_SIGINFO.unpack(info.raw))


def _stopped_by(child: int, options: int = 0) -> int | None:
    """The signal that stopped it. Without WNOWAIT, each stop is told only once."""
    try:
        stopped = os.waitid(os.P_PID, child, os.WSTOPPED | os.WNOHANG | options)
    except ChildProcessError:
        return None
    return stopped.si_status if stopped else None


class _Witness:
    def __init__(self, job: int, arguments: Sequence[str]) -> None:
        # With the job's arguments, `pkill -f train.py` finds it whenever it finds the job.
        self._command = [sys.executable, "-I", "-S", witness.__file__, str(job), *arguments]
        self._start()

    def _start(self) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            self._command, bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        )

    def tell(self, request: bytes) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(request)

    def received(self) -> list[int]:
        assert self.process.stdout
        self.tell(witness.ASK)
        while not select.select([self.process.stdout], [], [], _SPREAD_SECONDS)[0]:
            # It may have been stopped with the group, and not continued with the launcher. If it
            # is only slow, a SIGCONT would discard the stop signals that it has yet to report.
            if _stopped_by(self.process.pid):
                self.process.send_signal(signal.SIGCONT)
        if not (line := self.process.stdout.readline()):
            self.close()
            with contextlib.suppress(OSError):
                self._start()
        return [*map(int, line.split())]

    def close(self) -> None:
        with self.process:
            self.process.kill()


class Relay:
    """For the main thread. Every signal must be blocked."""

    def __init__(self, job: int, arguments: Sequence[str]) -> None:
        self._job, self._witness = job, _Witness(job, arguments)
        # What the launcher got and the witness has not, so far; and the reverse.
        self._held: list[_Signal] = []
        self._witnessed: list[_Signal] = []
        # Each SIGINT: its time, and whether it went to more than the job's main process.
        self.interrupts: SimpleQueue[tuple[float, bool]] = SimpleQueue()
        # The processes that got SIGQUIT, and wait to be looked at before they end.
        self.quitting: SimpleQueue[int] = SimpleQueue()
        self.job_has_quit = False

    def hold(self, number: int, _: object) -> None:
        """A handler, for a signal that goes to some library's thread which has not blocked it."""
        self._held.append(_Signal(number))

    def _take(self, seconds: float = 0) -> None:
        """Waits that long for a signal, and then takes all that are pending."""
        while each := _next_signal(seconds):
            seconds = 0
            is_about_a_child = each.number == signal.SIGCHLD and each.code > 0
            if is_about_a_child or each.sender in (os.getpid(), self._witness.process.pid):
                continue
            # See native/hook/crash/launcher.cc.
            if (each.number, each.code, each.value) == (signal.SIGRTMAX, _SI_QUEUE, signal.SIGQUIT):
                self.job_has_quit |= each.sender == self._job
                self.quitting.put(each.sender)
                continue
            # As in the kernel, a stop and a SIGCONT cancel each other while they are pending.
            if each.number == signal.SIGCONT:
                self._held = [held for held in self._held if held.number not in STOPS]
            elif each.number in STOPS:
                self._held = [held for held in self._held if held.number != signal.SIGCONT]
            self._held.append(each)

    def _pass_on(self, each: _Signal) -> None:
        # What the job sends to its parent is meant for the launcher's parent.
        target = os.getppid() if each.sender == self._job else self._job
        # A container's first process has no parent.
        if target:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(target, each.number)

    def step(self) -> None:
        """Returns within a fraction of a second, and at once if the job ends."""
        self._take(_SPREAD_SECONDS / 4 if self._held else _SPREAD_SECONDS)
        # Both sides are read after this, so a late launcher does not take a pair for two signals.
        overdue = time.monotonic() - _SPREAD_SECONDS
        self._witnessed += map(_Signal, self._witness.received())
        self._take()
        # Standard signals merge while they are pending, so the witness may have fewer than were
        # sent. Real-time signals queue, so each has a twin of its own.
        merged = {each.number for each in self._witnessed if each.number < signal.SIGRTMIN}
        for each in self._held.copy():
            twin = next((w for w in self._witnessed if w.number == each.number), None)
            is_direct = twin is not None or each.number in merged
            if not is_direct and each.time >= overdue:
                continue
            self._held.remove(each)
            if twin:
                self._witnessed.remove(twin)
            if not is_direct:
                self._pass_on(each)
            if each.number == signal.SIGINT:
                self.interrupts.put((each.time, is_direct))
        self._witnessed = [each for each in self._witnessed if each.time >= overdue]
        self._stop_with_job()

    def _stop_with_job(self) -> None:
        """A shell takes the terminal back only when its own child, the launcher, has stopped."""
        if not _stopped_by(self._job, os.WNOWAIT):
            return
        # The launcher may have stopped with the job already. A new stop would discard its SIGCONT.
        self._take()
        if self._held or not (number := _stopped_by(self._job)):
            return
        self._witness.tell(witness.LAUNCHER_STOPS)
        if number == signal.SIGSTOP:
            signal.raise_signal(number)
            return
        handler = signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        signal.pthread_sigmask(signal.SIG_BLOCK, [number])
        signal.signal(number, handler)

    def close(self) -> None:
        self._take()
        self._witness.close()
        while not self.quitting.empty():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.quitting.get(), signal.SIGQUIT)
