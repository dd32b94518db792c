"""Line coverage of the code that was built for the kernel, from llvm-cov."""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tfnative_dbg.environment import compiler
from tfnative_dbg.recording.metadata import FileCoverage

_NOT_THE_KERNEL = "/native/(swap|probe)/|bazel-out/"
_LINE = re.compile(r"^DA:\d+,(\d+)", re.MULTILINE)


def llvm(tool: str, *arguments: object) -> bytes:
    command = [compiler.llvm_tool(tool), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=True).stdout


def measure(program: Path, profiles: Sequence[Path], out: Path) -> list[FileCoverage]:
    """Also writes coverage.lcov, and coverage.txt with each line's count."""
    merged = profiles[0].with_name("merged.profdata")
    llvm("llvm-profdata", "merge", "--failure-mode=all", "-o", merged, *profiles)
    common = (program, f"--instr-profile={merged}", f"--ignore-filename-regex={_NOT_THE_KERNEL}")
    lcov = llvm("llvm-cov", "export", "--format=lcov", "--skip-functions", *common)
    (out / "coverage.lcov").write_bytes(lcov)
    shown = llvm("llvm-cov", "show", "--show-instantiations=false", "--use-color=0", *common)
    (out / "coverage.txt").write_bytes(shown)
    files: list[FileCoverage] = []
    for record in ("\n" + lcov.decode(errors="replace")).split("\nSF:")[1:]:
        if counts := _LINE.findall(record):
            covered = len(counts) - counts.count("0")
            files.append(
                {"file": record.partition("\n")[0], "lines": len(counts), "covered": covered}
            )
    return sorted(files, key=lambda file: -file["lines"])
