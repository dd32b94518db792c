"""Symbolizes the stack of a crashed thread."""

import contextlib
import json
import os
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from tfnative_dbg.environment import compiler
from tfnative_dbg.environment.functions import Functions, demangled
from tfnative_dbg.environment.native_code import is_library_code, qualified_name
from tfnative_dbg.environment.toolchain import CLANG
from tfnative_dbg.errors import Error
from tfnative_dbg.findings.model import StackFrame

_STORED = "stack.json"


def has_own_line(frame: StackFrame) -> bool:
    return bool(frame["line"]) and not is_library_code(frame["file"] or "")


def is_own(frame: StackFrame) -> bool:
    """Whether it is TensorFlow's or a rebuilt file's, and not a library's that they call."""
    if frame.get("python"):
        return False
    if frame["line"]:
        return has_own_line(frame)
    return qualified_name(frame["function"] or "").startswith("tensorflow::")


def _places(maps: Path, addresses: Sequence[int]) -> list[tuple[str, int, int]]:
    """For each address: the library, its inode, and the offset from its load address."""
    starts: dict[str, int] = {}
    ranges = []
    for line in os.fsdecode(maps.read_bytes() if maps.exists() else b"").splitlines():
        if len(words := line.split(maxsplit=5)) == 6:
            start, stop = (int(bound, 16) for bound in words[0].split("-"))
            base = starts[words[5]] = start if int(words[2], 16) == 0 else starts.get(words[5], 0)
            ranges.append((start, stop, words[5], int(words[4]), base))
    return [
        next(
            ((path, inode, at - base) for a, b, path, inode, base in ranges if a <= at < b),
            ("", 0, at),
        )
        for at in addresses
    ]


def _with_lines(library: str, offsets: list[int]) -> list[StackFrame]:
    command = [compiler.llvm_tool("llvm-symbolizer"), "--output-style=JSON", "--no-inlines"]
    command += ["--no-debuginfod", f"--obj={library}", *map(hex, offsets)]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return [
        {
            "function": s["FunctionName"] or None,
            "file": s["FileName"] or None,
            "line": s["Line"] or None,
        }
        for s in (each["Symbol"][0] for each in found)
    ]


def symbolized(library: str, offsets: list[int], inode: int | None = None) -> list[StackFrame]:
    with contextlib.suppress(Error, OSError, KeyError, subprocess.CalledProcessError):
        # If the library has been replaced since, its symbols would be wrong.
        if inode in (None, os.stat(library).st_ino):
            if os.path.exists(f"{library}.dwp") and CLANG.find():
                return _with_lines(library, offsets)
            return [
                {
                    "function": each and demangled(each.symbol),
                    "file": each and each.file,
                    "line": None,
                }
                for each in Functions(Path(library), dynamic=True).at(offsets)
            ]
    return [{"function": None, "file": None, "line": None} for _ in offsets]


def native_stack(part: Path, addresses: Sequence[int]) -> list[StackFrame]:
    """The names are stored once found, so that a copy of the recording has them too."""
    with contextlib.suppress(OSError, ValueError):
        stored: list[StackFrame] = json.loads((part / _STORED).read_bytes())
        return stored
    # All but the first are return addresses, which may belong to the next line.
    places = _places(part / "maps.txt", [at - 1 if i else at for i, at in enumerate(addresses)])
    offsets = defaultdict(list)
    for library, inode, offset in places:
        offsets[library, inode].append(offset)
    names = {key: iter(symbolized(key[0], wanted, key[1])) for key, wanted in offsets.items()}
    frames = [
        next(names[library, inode]) | {"library": library or None, "offset": offset}
        for library, inode, offset in places
    ]
    if any(frame["function"] for frame in frames):
        with contextlib.suppress(OSError):
            (part / _STORED).write_text(json.dumps(frames))
    return frames
