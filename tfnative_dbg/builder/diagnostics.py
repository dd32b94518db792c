"""Reduces a failed build's output to one message: the first real error, and its likely cause."""

import re
from collections.abc import Sequence
from pathlib import Path

from tfnative_dbg.builder.unit import Target
from tfnative_dbg.environment import cache
from tfnative_dbg.environment.toolchain import CLANG
from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error
from tfnative_dbg.probes.syntax import parse
from tfnative_dbg.sources.tree import Tree

_LONGEST_LINE = 300
# Most specific first. Clang's pattern also takes the source lines that follow the error.
_ERROR_PATTERNS = (
    re.compile(r"^(?:Error in fail: )?tfndbg: (?!installing)(.*\n(?:next: .*\n)?)", re.MULTILINE),
    re.compile(r"^((?:\S.*: )?(?:fatal )?error: .*\n(?: +\d* \| .*\n)*)", re.MULTILINE),
    re.compile(r"^(?:ERROR|FATAL): (.*\n)", re.MULTILINE),
    re.compile(r"(.*)\s*\Z"),
)


def _first_error(output: str) -> tuple[str, str]:
    """The error, and the notes that follow it."""
    found = next(match for pattern in _ERROR_PATTERNS if (match := pattern.search(output)))
    error = "\n".join(line[:_LONGEST_LINE] for line in found[1].splitlines())
    return error, output[found.start() :].replace("error: ", "", 1).partition("error: ")[0]


def _likely_cause(error: str, targets: Sequence[Target]) -> str:
    roots = {unit.tree for target in targets for unit in target.units if unit.tree}
    trees = [Tree(Path(root)) for root in roots if root in error or "ld.lld" in error]
    if other := next((tree for tree in trees if tree.is_other_release), None):
        return f"the source is TensorFlow {other.version}, and the wheel is {find_wheel().version}"
    if trees and re.search(r"\.(pb\.h|inc)' file not found", error):
        return (
            "TensorFlow's build generates that header, and the wheel leaves it out. Add a folder "
            "that has it with --include, or see `tfndbg bazelrc` for a full build"
        )
    if "file not found" in error:
        return "a folder of headers is missing; add it with --include"
    if "undefined symbol" in error:
        return "a file or library is missing; add it with --debug or --linkopt"
    if "duplicate symbol" in error:
        return "two of the chosen files define the same thing"
    if trees:
        return "an edit to this file, or a source tree from another commit than the wheel's"
    if CLANG.own():
        return f"an error in the code, or the compiler that {CLANG.setting} names"
    return "an error in the code" if any(u.source for t in targets for u in t.units) else ""


def build_error(output: str, targets: Sequence[Target], log: Path) -> Error:
    if "No space left on device" in output or "Disk quota exceeded" in output:
        return cache.no_space_error()
    log.write_text(output, "utf-8")
    error, with_notes = _first_error(output)
    for probe in (parse(text) for t in targets for unit in t.units for text in unit.printf):
        if probe.macro in with_notes and f"{probe.place}:" in with_notes:
            message = error.partition("error: ")[2].partition("\n")[0]
            spelling = f"{probe.place}={probe.spelling.partition(f':{probe.line}=')[2]}"
            return Error(
                f"the probe '{spelling}' does not compile: {message}",
                f"use what is in scope just before {probe.place}",
            )
    if "\nnext: " in error:
        return Error(*error.split("\nnext: ", 1))
    cause = _likely_cause(error, targets)
    problem = f"the build failed:\n{error}" + (f"\nlikely cause: {cause}" if cause else "")
    return Error(problem, f"read all of it in {log}")
