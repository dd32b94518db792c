"""A process beside the job that gets the signals which the job gets directly: JOB_PID [ARGS].

It is started with every signal blocked, and without site-packages. For each byte on its standard
input, it prints a line with the signals that have come since the last.
"""

import os
import select
import signal
import sys
from pathlib import Path

ASK, LAUNCHER_STOPS = b"?", b"T"
_POLL_SECONDS = 0.1


def _is_stopped(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] in b"Tt"
    except OSError:
        return False


def _received(launcher: int) -> list[int]:
    numbers = []
    while info := signal.sigtimedwait(signal.valid_signals(), 0):
        if info.si_pid != launcher:
            numbers.append(info.si_signo)
    return numbers


def main(job: int) -> None:
    launcher = os.getppid()
    while request := os.read(0, 1):
        if request == LAUNCHER_STOPS:
            # A SIGCONT to the job alone would leave the launcher stopped for ever.
            while not select.select([0], [], [], _POLL_SECONDS)[0]:
                if not _is_stopped(job):
                    os.kill(launcher, signal.SIGCONT)
            continue
        numbers = _received(launcher)
        if os.getpgrp() not in (os.getpid(), os.getpgid(job)):
            # The job has left the group, and no longer gets what is sent to it.
            os.setpgid(0, 0)
            numbers = []
        print(*numbers, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
