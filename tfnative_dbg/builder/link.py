"""Links a library against the wheel, and writes its manifest."""

import json
import re
import subprocess
import sys
from pathlib import Path

from tfnative_dbg.builder.stamp import stamp
from tfnative_dbg.environment import compiler
from tfnative_dbg.environment.wheel import find_wheel

_FLAGS = ("-shared", "-fuse-ld=lld", "-Wl,-z,defs,--build-id,--compress-debug-sections=zlib")
_FUNCTOR = re.compile(r"\btensorflow::(?:\w+::)*?((?:functor::|Launch)\w+)<")


def _optimised_functors(library: str) -> list[str]:
    """Where a header only declares a kernel's functor, the library calls the wheel's."""
    command = [compiler.llvm_tool("llvm-nm"), "--dynamic", "--undefined-only", "--demangle", library]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    functions = (line.partition("(")[0] for line in imports.splitlines())
    return sorted({found[1] for function in functions if (found := _FUNCTOR.search(function))})


def main(library: str, *arguments: str) -> None:
    command = [*compiler.clang_command(), *_FLAGS, *arguments, "-o", library]
    command += [*compiler.standard_library_flags(), *map(str, find_wheel().libraries)]
    if status := subprocess.run(command).returncode:
        sys.exit(status)
    manifest = {"stamp": stamp(), "optimised": _optimised_functors(library)}
    Path(f"{library}.json").write_text(json.dumps(manifest))
