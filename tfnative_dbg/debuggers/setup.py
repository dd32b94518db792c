"""Builds a debugger's Setup. Run as a module, it prints the JSON for the ops in its arguments."""

import json
import re
import sys
from collections.abc import Sequence

from tfnative_dbg.builder.library import HOOKS
from tfnative_dbg.debuggers.inside.settings import Setup
from tfnative_dbg.errors import Error, notice
from tfnative_dbg.kernels.choice import Choice
from tfnative_dbg.launch.parent import Plan, make_plan
from tfnative_dbg.watch import hooks
from tfnative_dbg.watch.options import Options, ops_that_run_for

# break-node and break-nan need a watch, but only a small recording.
WATCH = Options("check", max_mb=8)
# Where a script's own dbg.swap() keeps what it builds.
CACHED_BUILDS = "/builds/[^/]*/[^/]*[.]so$"


def layout() -> dict[str, int]:
    """The hook's self-test must have run."""
    offsets: dict[str, int] = json.loads(
        hooks.self_test_file().with_name(hooks.LAYOUT).read_bytes()
    )
    return offsets


def setup(plan: Plan, stops: Sequence[str] = (), commands: Sequence[str] = ()) -> Setup:
    """A stop is an op, or FILE:LINE. `commands` are run by `tf` before the program starts."""
    names = [library.path.name for library in plan.libraries]
    patterns = ["/" + re.sub(r"\W", ".", name, flags=re.ASCII) + "$" for name in (*names, HOOKS)]
    return {
        "python": sys.executable,
        "layout": layout(),
        "variables": plan.variables(None),
        "rebuilt": names,
        "rebuilt_paths": [str(library.path) for library in plan.libraries],
        # One pattern, since gdb runs the commands of only one catchpoint for each load.
        "libraries": ["\\|".join([*patterns, CACHED_BUILDS])],
        "stops": list(stops),
        "commands": list(commands),
    }


if __name__ == "__main__":
    try:
        ops = sys.argv[1:]
        print(json.dumps(setup(make_plan(Choice(ops), False, WATCH), ops_that_run_for(ops))))
    except Error as error:
        notice(str(error))
        sys.exit(2)
