"""The command line that starts gdb on a script."""

import json
from collections.abc import Sequence
from pathlib import Path

from tfnative_dbg.environment.toolchain import GDB
from tfnative_dbg.launch.parent import Plan

_SCRIPT = Path(__file__).with_name("inside_gdb.py")


def command(
    plan: Plan, script: Sequence[str], stops: Sequence[str], commands: Sequence[str], batch: bool
) -> tuple[list[str], dict[str, str]]:
    """Also returns what gdb's own environment gains. A stop is an op, or FILE:LINE."""
    setup = {
        "variables": plan.variables(None),
        "libraries": [library.path.name for library in plan.libraries],
        "stops": list(stops),
    }
    words = [str(GDB.require()), "-quiet", *["-batch"] * batch, "-x", str(_SCRIPT)]
    for text in ("run", *commands):
        words += ["-ex", text]
    return [*words, "--args", *script], {"_TFNDBG_GDB": json.dumps(setup)}
