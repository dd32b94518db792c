"""Reads the finding of a recording that was made from a core file."""

import json
import shlex

from tfnative_dbg.findings.advice import gdb_command
from tfnative_dbg.findings.crash import heap
from tfnative_dbg.findings.finding import finding
from tfnative_dbg.findings.model import Evidence, Finding
from tfnative_dbg.findings.saved import can_run_alone
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.node import PythonLine

FINDING, CALL = "core.json", "call"


class StoredCrash(Evidence):
    """core.json, which has only the keys that the core gave."""

    message: str


def find(folder: Folder) -> list[Finding]:
    known: StoredCrash = json.loads((folder.path / FINDING).read_bytes())
    if line := known.get("python"):
        known["python"] = PythonLine(**line)
    saved, kernel = known.get("saved"), known.get("kernel")
    is_stock = kernel and kernel["class"] and can_run_alone(known["ran_as"] or "")
    if known["signal"] and is_stock and saved and not saved["missing"]:
        next_step = shlex.join(["tfndbg", "gdb", "--replay", str(folder.path)])
    elif known["message"].startswith(heap.DAMAGED):
        next_step = "run the job again with `tfndbg run --sanitize guard`"
    else:
        next_step = gdb_command(folder)
    if known["signal"]:
        return [finding("crash", "error", known["message"], next_step, known)]
    return [finding("error", "note", known["message"], next_step, known)]
