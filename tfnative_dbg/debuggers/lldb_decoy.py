"""Keeps lldb from reading all of TensorFlow's symbols, which takes twice as long as its import.

Each of lldb's plug-ins for sanitizers indexes every library that loads, until it has found its
runtime (lldb/source/Target/InstrumentationRuntime.cpp). A preloaded library of a few bytes has the
names that they look for. The names are local, so the program cannot see them.

lldb 21 can switch the plug-ins off, but it loses local variables in our split DWARF 4.
"""

import contextlib
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from tfnative_dbg.builder.launcher import bazel_home
from tfnative_dbg.environment import cache, compiler
from tfnative_dbg.environment.toolchain import CLANG
from tfnative_dbg.errors import Error

_NAMES = (
    *("__asan_get_alloc_stack", "_ZN6__asanL7AsanDieEv"),
    *("__asan_abi_init", "sanitizers_address_on_report"),
    *("__tsan_get_current_report", "__tsan_on_report"),
    *("__ubsan_on_report", "__main_thread_checker_on_report"),
)
_LIBRARY = "lldb_decoy.so"


def _build(folder: Path) -> None:
    assembly = "".join(f".type {name}, @function\n{name}: ret\n" for name in _NAMES)
    command = [
        *compiler.clang_command(),
        "-fuse-ld=lld",
        "-shared",
        "-nostdlib",
        "-xassembler",
        "-",
    ]
    command += ["-o", str(folder / _LIBRARY)]
    subprocess.run(command, input=assembly.encode(), capture_output=True, check=True)


def variables(given: Mapping[str, str]) -> dict[str, str]:
    """What the program's environment gains. Nothing if it may have a real sanitizer."""
    may_be_sanitized = {"LD_PRELOAD", "UBSAN_OPTIONS"} & {*given, *os.environ}
    if CLANG.find() and not may_be_sanitized:
        with contextlib.suppress(Error, subprocess.CalledProcessError):
            # LD_PRELOAD cannot hold a space, and Bazel's folder has none.
            folder = bazel_home() / f"decoy-{cache.digest(_NAMES)}"
            return {"LD_PRELOAD": str(cache.ensure(folder, "setting up lldb", _build) / _LIBRARY)}
    return {}
