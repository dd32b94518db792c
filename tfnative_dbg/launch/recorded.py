"""Runs a command with a recording, and reports on it."""

import sys
from collections.abc import Sequence
from pathlib import Path

from tfnative_dbg.errors import Error, notice
from tfnative_dbg.launch.parent import Child, Plan, shell_status
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.runs import new_folder
from tfnative_dbg.stream import sender_process

_TICK_SECONDS = 0.1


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
    described: metadata.Metadata = {"command": shown_as or command, "sanitize": plan.sanitize}
    metadata.create(folder, plan.options.as_metadata() | described, join)
    with Child(command, plan.variables(folder)) as child:
        # These load while the script imports TensorFlow.
        from tfnative_dbg.hangs.watchdog import Watchdog
        from tfnative_dbg.recording.folder import Folder
        from tfnative_dbg.report.terminal import SHOWN_TENSORS, print_report

        watchdog = Watchdog(folder, hang_after, exit_on_hang)
        while (status := child.wait(_TICK_SECONDS)) is None:
            if (status := watchdog.check(child.take_signals())) is not None:
                watchdog.end_job()
                child.kill()
                break
    try:
        metadata.close(folder, status=status)
        sender_process.wait_for_all(folder)
        print(file=sys.stderr)
        print_report(Folder(folder), sys.stderr, SHOWN_TENSORS)
    except (Error, OSError) as error:
        notice(f"could not finish the recording: {error}")
    return shell_status(status)
