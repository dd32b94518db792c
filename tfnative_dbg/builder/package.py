"""Packages split debug info. GNU dwp can write an empty index and still succeed."""

import subprocess
import sys

from tfnative_dbg.environment.compiler import llvm_tool


def main(package: str, *split: str) -> None:
    for command in (
        [llvm_tool("llvm-dwp"), *split, "-o", package],
        [llvm_tool("llvm-objcopy"), "--compress-debug-sections=zlib", package],
    ):
        if status := subprocess.run(command).returncode:
            sys.exit(status)
