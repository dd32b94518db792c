"""A script that was killed by a signal, or that failed."""

import signal

from tfnative_dbg.findings.finding import Finding, at_call, finding, gdb_command
from tfnative_dbg.recording.columns import call_table
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.layout import Type

_REQUESTED_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE)


def _failed_last_call(folder: Folder) -> Finding | None:
    """The kernel whose error the script died of, as the process noted at its exit."""
    for part in folder.parts:
        if (code := part.process.get("uncaught_status")) is None:
            continue
        failed = part.ring.select(Type.CALL, lambda calls: calls["status"] != 0)
        if len(failed := failed[failed["status"] == code]):
            # A function's kernel fails after the one inside it, so take the last to start.
            row, node = call_table(part, failed[-1:])[0], part.nodes[int(failed["node"][-1])]
            message = f"{row.op} failed with {row.status}"
            next_step = gdb_command(folder, row.op)
            return finding("error", "error", message, next_step) | at_call(part, row, node)
    return None


def find(folder: Folder) -> list[Finding]:
    status = folder.metadata.get("ended", {}).get("status")
    if not status:
        return []
    if status > 0 and any(part.process.get("stopped_on_nan") for part in folder.parts):
        return []
    if status > 0:
        message = f"the script ended with status {status}"
        return [_failed_last_call(folder) or finding("error", "error", message, "read its output")]
    message = f"the script was ended by signal {-status} ({signal.strsignal(-status)})"
    if -status in _REQUESTED_STOPS:
        return [finding("error", "error", message, "run it again")]
    return [finding("crash", "error", message, gdb_command(folder))]
