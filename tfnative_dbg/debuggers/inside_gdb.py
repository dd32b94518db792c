"""Runs in gdb's own Python, which cannot import this package."""

import json
import os
import re
import tempfile
from typing import Any

import gdb

_SETTINGS = (
    # Reading all of TensorFlow's symbols would take most of a minute, and gigabytes.
    "auto-solib-add off",
    "breakpoint pending on",
    "print inferior-events off",
    "print object on",
    "print thread-events off",
)
_ON_LOAD = """\
catch load {pattern}
commands
silent
sharedlibrary {pattern}
continue
end
"""


def _pattern(library: str) -> str:
    return re.sub(r"[^\w/]", ".", library, flags=re.ASCII) + "$"


class ComputeFinder(gdb.Breakpoint):  # type: ignore[misc]
    """Which function is an op's Compute is known only once its kernel has been made."""

    def __init__(self, ops: list[str]) -> None:
        super().__init__("tfndbg_found_compute", internal=True)
        self._ops = ops

    def stop(self) -> bool:
        if gdb.parse_and_eval("(char *) $rdi").string() in self._ops:
            entry = int(gdb.parse_and_eval("$rsi"))
            # A function's first line is its prologue, in which the arguments cannot be read yet.
            prologue_end = gdb.find_pc_line(entry).last
            gdb.Breakpoint(f"*{prologue_end + 1 if prologue_end else entry:#x}")
        return False


def _read_symbols_of_stack(event: Any) -> None:
    read = set()
    frame = gdb.newest_frame() if isinstance(event, gdb.SignalEvent) else None
    while frame is not None:
        library = gdb.solib_name(frame.pc())
        if library is None or library in read:
            frame = frame.older()
        else:
            read.add(library)
            gdb.execute(f"sharedlibrary {_pattern(os.path.basename(library))}", to_string=True)
            frame = gdb.newest_frame()


def _set_up(variables: dict[str, str], libraries: list[str], stops: list[str]) -> None:
    for setting in _SETTINGS:
        gdb.execute(f"set {setting}")
    for name, value in variables.items():
        gdb.execute(f"set environment {name}={value}")
    # gdb.execute() would not keep a catchpoint's commands.
    with tempfile.NamedTemporaryFile("w") as script:
        script.writelines(_ON_LOAD.format(pattern=_pattern(f"/{name}")) for name in libraries)
        script.flush()
        gdb.execute(f"source {script.name}", to_string=True)
    for stop in stops:
        if ":" in stop:
            file, _, line = stop.rpartition(":")
            gdb.Breakpoint(source=file, line=line)
    if ops := [stop for stop in stops if ":" not in stop]:
        ComputeFinder(ops)
    gdb.events.stop.connect(_read_symbols_of_stack)


_set_up(**json.loads(os.environ["_TFNDBG_GDB"]))
