"""Makes one message of a failed build's output."""

import re
from pathlib import Path

from tfnative_dbg.environment import cache
from tfnative_dbg.environment.toolchain import CLANG
from tfnative_dbg.errors import Error

_LONGEST_LINE = 300
# In the order of how near each comes to the cause. Clang follows an error with the line at fault.
_COMPLAINTS = (
    re.compile(r"^tfndbg: (.*\n(?:next: .*\n)?)", re.MULTILINE),
    re.compile(r"^(\S.*: (?:fatal )?error: .*\n(?: +\d* \| .*\n)*)", re.MULTILINE),
    re.compile(r"^(?:ERROR|FATAL): (.*\n)", re.MULTILINE),
    re.compile(r"(.*)\s*\Z"),
)


def first_error(output: str) -> str:
    found = next(match for pattern in _COMPLAINTS if (match := pattern.search(output)))
    return "\n".join(line[:_LONGEST_LINE] for line in found[1].splitlines())


def build_error(output: str, log: Path) -> Error:
    if "No space left on device" in output or "Disk quota exceeded" in output:
        return cache.no_space_error()
    log.write_text(output, "utf-8")
    own_compiler = f", or unset {CLANG.setting} to use the pinned compiler" if CLANG.own() else ""
    return Error(
        f"the build failed:\n{first_error(output)}", f"read all of it in {log}{own_compiler}"
    )
