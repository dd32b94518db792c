"""The command lines that start gdb and lldb, and a launch.json that does the same in VS Code."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tfnative_dbg.debuggers.inside.settings import GDB_SETTINGS, LLDB_SETTINGS, Setup
from tfnative_dbg.environment.toolchain import GDB, LLDB

_ENTRY = Path(__file__).with_name("inside") / "tfndbg_entry.py"
_IN_LLDB = "tfnative_dbg.debuggers.inside.in_lldb"
SETUP = "_TFNDBG_DEBUGGER"


@dataclass(frozen=True)
class Target:
    """What to debug. Exactly one field is set."""

    command: Sequence[str] = ()
    pid: int | None = None
    core: Path | None = None


def _lldb_quoted(text: object) -> str:
    return '"' + "".join("\\" + c if c in '\\"`' else c for c in str(text)) + '"'


def gdb(target: Target, setup: Setup, commands: Sequence[str], batch: bool) -> list[str]:
    words = [str(GDB.require()), "-quiet"]
    if batch:
        words.append("-batch")
    words += ["-x", str(_ENTRY)]
    words += [word for setting in GDB_SETTINGS for word in ("-iex", f"set {setting}")]
    if target.command:
        first, last = ["run"], ["--args", *target.command]
    else:
        # The libraries are loaded already, so the load catchpoint will not read their symbols.
        first = [f"sharedlibrary {setup['libraries'][0]}\\|/libc[.]so"]
        first += (
            ["python in_gdb.read_symbols_of_stack()", "frame", "python in_gdb.show_crash()"]
            if target.core
            else []
        )
        last = [
            sys.executable,
            *(["-p", str(target.pid)] if target.pid else ["-c", str(target.core)]),
        ]
    return [*words, *(word for text in (*first, *commands) for word in ("-ex", text)), *last]


def lldb(target: Target, _: Setup, commands: Sequence[str], batch: bool) -> list[str]:
    words = [str(LLDB.require()), "--source-quietly"]
    if batch:
        words.append("--batch")
    words += [word for setting in LLDB_SETTINGS for word in ("-O", f"settings set {setting}")]
    entry = f"command script import {_lldb_quoted(_ENTRY)}"
    if target.command:
        first, last = ["process launch"], ["--", *target.command]
    elif target.pid:
        first, last = [], ["-p", str(target.pid)]
    else:
        first, last = [], [sys.executable, "-c", str(target.core)]
    ending = []
    if batch and not target.core:
        ending = ["process detach" if target.pid else "process kill"]
    # If each had its specific -o, lldb would drop the commands that follow a signal.
    in_turn = f"script {_IN_LLDB}.run_in_turn(lldb.debugger, {[*first, *commands, *ending]!a})"
    return [*words, "-o", entry, "-o", in_turn, *last]


def launch_json(debugger: str, target: Target, setup: Setup) -> dict[str, object]:
    """For the C/C++ extension with gdb, and for CodeLLDB with lldb."""
    set_setup = f"import os; os.environ[{SETUP!r}] = {json.dumps(setup)!r}"
    shared = {
        "name": f"tfndbg {debugger}",
        "request": "launch",
        "program": target.command[0],
        "args": list(target.command[1:]),
        "cwd": str(Path.cwd()),
    }
    if debugger == "lldb":
        specific: dict[str, object] = {
            "type": "lldb",
            "env": setup["variables"],
            "initCommands": [f"settings set {setting}" for setting in LLDB_SETTINGS],
            "preRunCommands": [
                f"script {set_setup}",
                f"command script import {_lldb_quoted(_ENTRY)}",
            ],
        }
    else:
        specific = {
            "type": "cppdbg",
            "MIMode": "gdb",
            "miDebuggerPath": str(GDB.require()),
            "setupCommands": [
                {"text": text}
                for text in ("-enable-pretty-printing", f"python {set_setup}", f"source {_ENTRY}")
            ],
        }
    return {"version": "0.2.0", "configurations": [shared | specific]}
