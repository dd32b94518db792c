"""Runs a command with a recording, and reports on it."""

import dataclasses
import itertools
import sys
from collections.abc import Sequence
from pathlib import Path

from tfnative_dbg.errors import Error, notice
from tfnative_dbg.launch.parent import Child, Plan, shell_status
from tfnative_dbg.live import streaming
from tfnative_dbg.recording import metadata

RUNS = Path("tfndbg-runs")
SHOWN_TENSORS = 20
_TICK_SECONDS = 0.1


def new_folder(runs: Path = RUNS) -> Path:
    last = max((int(run.name) for run in runs.glob("*") if run.name.isdecimal()), default=0)
    folders = (runs / f"{number:04}" for number in itertools.count(last + 1))
    try:
        runs.mkdir(parents=True, exist_ok=True)
        while True:
            try:
                (folder := next(folders)).mkdir()
            except FileExistsError:
                continue
            return folder
    except OSError as error:
        raise Error(f"cannot record in {runs}: {error.strerror}", "name another folder") from error


def run_recorded(
    plan: Plan,
    command: Sequence[str],
    out: Path | None,
    join: bool = False,
    hang_after: float | None = None,
    exit_on_hang: bool = False,
    shown_as: Sequence[str] = (),
) -> int:
    """Returns the status for the shell."""
    folder = out or new_folder()
    described = {"command": shown_as or command, "sanitize": plan.sanitize}
    metadata.create(folder, dataclasses.asdict(plan.options) | described, join)
    with Child(command, plan.variables(folder)) as child:
        # These load while the script imports TensorFlow.
        from tfnative_dbg.hangs.watchdog import Watchdog
        from tfnative_dbg.recording.folder import Folder
        from tfnative_dbg.report.terminal import print_report

        watchdog = Watchdog(folder, hang_after, exit_on_hang)
        while (status := child.wait(_TICK_SECONDS)) is None:
            if (status := watchdog.check(child.take_signals())) is not None:
                watchdog.end_job()
                child.kill()
                break
    try:
        metadata.close(folder, status=status)
        streaming.wait_for_all(folder)
        print(file=sys.stderr)
        print_report(Folder(folder), sys.stderr, SHOWN_TENSORS)
    except (Error, OSError) as error:
        notice(f"could not finish the recording: {error}")
    return shell_status(status)
