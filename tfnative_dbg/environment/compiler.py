"""How Clang and its sibling tools are called for this wheel."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from tfnative_dbg.environment.toolchain import CLANG
from tfnative_dbg.errors import Error

_TARGET = "x86_64-conda-linux-gnu"
# For GLIBC_TUNABLES. Huge pages save Clang a tenth of its time.
MALLOC_TUNING = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864"


def clang_command() -> list[str]:
    clang = CLANG.require()
    if CLANG.own():
        return [str(clang)]
    sysroot = CLANG.prefix / _TARGET / "sysroot"
    # conda's Clang config file has the install prefix, which is wrong once a cache is copied.
    return [str(clang), "--no-default-config", f"--target={_TARGET}", f"--sysroot={sysroot}"]


def standard_library_flags() -> list[str]:
    # By default, the pinned Clang links a private, static libstdc++ into the library.
    return [] if CLANG.own() else ["-nostdlib++", str(CLANG.prefix / "lib/libstdc++.so.6")]


def llvm_tool(name: str) -> str:
    clang = CLANG.require()
    for folder in (clang.resolve().parent, clang.parent, None):
        if found := shutil.which(name, path=folder):
            return found
    raise Error(
        f"{name} is neither beside {clang} nor on the PATH",
        f"install LLVM's tools, or unset {CLANG.setting} to use the pinned ones",
    )


def sanitizer_runtime(name: str) -> Path:
    """The shared runtime: asan, tsan or ubsan_standalone."""
    for file in (f"libclang_rt.{name}-x86_64.so", f"libclang_rt.{name}.so"):
        command = [*clang_command(), f"-print-file-name={file}"]
        found = Path(os.fsdecode(subprocess.run(command, stdout=subprocess.PIPE).stdout.strip()))
        if found.is_absolute():
            return found
    raise Error(
        f"{CLANG.require()} has no shared {name} runtime",
        f"install compiler-rt, or unset {CLANG.setting} to use the pinned compiler",
    )


def write_arguments(file: Path, arguments: Iterable[object]) -> None:
    """Writes a response file, which Clang reads as @file."""
    escaped = (str(argument).replace("\\", "\\\\").replace('"', '\\"') for argument in arguments)
    file.write_text("".join(f'"{text}"\n' for text in escaped), "utf-8", "surrogateescape")
