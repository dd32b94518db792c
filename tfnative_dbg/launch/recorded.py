"""Runs a command with a recording, and reports on it."""

import contextlib
import os
import shlex
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

from tfnative_dbg.errors import notice
from tfnative_dbg.launch import memory_sampler
from tfnative_dbg.launch.parent import Child, Plan, shell_status
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.runs import new_folder
from tfnative_dbg.stream import sender_process

_Item = TypeVar("_Item")
_TICK_SECONDS = 0.1
# A signal that comes this soon after the job's end was still meant for the job.
_LATE_SECONDS = 2.0


def _drained(queue: SimpleQueue[_Item]) -> list[_Item]:
    return [queue.get() for _ in range(queue.qsize())]


def _watch_over(
    child: Child, ended: threading.Event, folder: Path, hang_after: float | None, exit_on_hang: bool
) -> int | None:
    """Returns the status to give if it had to kill the job."""
    # This loads while the script imports TensorFlow.
    from tfnative_dbg.hangs.watchdog import Watchdog

    watchdog = Watchdog(folder, child.pid, hang_after, exit_on_hang)
    while not ended.wait(_TICK_SECONDS):
        if status := watchdog.check(
            _drained(child.relay.interrupts), _drained(child.relay.quitting)
        ):
            return status
    return None


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """Lets the user give up on a report that takes long."""
    start = time.monotonic()

    def interrupt(*_: object) -> None:
        if time.monotonic() - start > _LATE_SECONDS:
            raise KeyboardInterrupt

    numbers = signal.SIGINT, signal.SIGQUIT, signal.SIGTERM
    for number in numbers:
        signal.signal(number, interrupt)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, numbers)


def _finish(folder: Path, status: int, error_exitcode: int) -> int:
    """Ends the recording and reports. Returns `error_exitcode` unless the outcome is ok."""
    from tfnative_dbg.recording import closing
    from tfnative_dbg.recording.folder import Folder
    from tfnative_dbg.report.summary import summarize
    from tfnative_dbg.report.terminal import SHOWN_TENSORS, print_report
    from tfnative_dbg.watch import step_reruns

    try:
        closing.close_run(folder, status)
        with _interruptible():
            sender_process.wait_for_all(folder)
            step_reruns.finish(folder, os.getpid())
            print(file=sys.stderr)
            print_report(recording := Folder(folder), sys.stderr, SHOWN_TENSORS)
            if error_exitcode and summarize(recording)["outcome"] == "ok":
                return 0
    except KeyboardInterrupt:
        notice(f"interrupted\nnext: tfndbg report {shlex.quote(str(folder))}")
    except Exception as error:  # whatever is wrong with the report, the script's status stands
        notice(f"could not finish the recording: {error}")
    return error_exitcode


def run_recorded(
    plan: Plan,
    command: Sequence[str],
    out: Path | None,
    join: bool = False,
    hang_after: float | None = None,
    exit_on_hang: bool = False,
    shown_as: Sequence[str] = (),
    error_exitcode: int = 0,
) -> int:
    """Returns the status for the shell."""
    folder = out or new_folder()
    described: metadata.Metadata = {"command": shown_as or command, "sanitize": plan.sanitize}
    described |= {"kernel_flags": plan.kernel_flags, "keep_optimizers": plan.keep_optimizers}
    described |= {"hang_after": hang_after, "exit_on_hang": exit_on_hang}
    with contextlib.suppress(OSError):
        described["cwd"] = str(Path.cwd())
    metadata.create(folder, plan.options.as_metadata() | described, join)
    ended = threading.Event()
    # The watchdog has a thread of its own, so that signals are passed on while it is busy.
    with Child(command, plan.variables(folder)) as child, ThreadPoolExecutor(2) as threads:
        watching = threads.submit(_watch_over, child, ended, folder, hang_after, exit_on_hang)
        sampling = threads.submit(memory_sampler.sample_until, ended, folder, child.pid)
        try:
            status = child.wait()
        finally:
            ended.set()
        sampling.result()
        if (forced := watching.result()) and status == -signal.SIGKILL:
            status = forced
        verdict = _finish(folder, status, error_exitcode)
    return shell_status(status) or verdict
