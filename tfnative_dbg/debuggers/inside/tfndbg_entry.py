"""The script that gdb sources and lldb imports. It puts the package on sys.path and starts it."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfnative_dbg.debuggers.inside.settings import Setup

sys.path.append(str(Path(__file__).resolve().parents[3]))


def _setup() -> "Setup":
    from tfnative_dbg.debuggers.inside.session import ask_for_setup

    # `tfndbg gdb` and `tfndbg lldb` pass the setup in the environment.
    if given := os.environ.pop("_TFNDBG_DEBUGGER", None):
        setup: Setup = json.loads(given)
        return setup
    own = Path(__file__).resolve().parents[3] / ".venv/bin/python"
    return ask_for_setup(
        os.environ.get("TFNDBG_PYTHON") or (str(own) if own.exists() else "python3")
    )


def __lldb_init_module(debugger: Any, _globals: Any) -> None:
    from tfnative_dbg.debuggers.inside import in_lldb

    in_lldb.start(debugger, _setup())


if "gdb" in sys.modules:
    from tfnative_dbg.debuggers.inside import in_gdb

    in_gdb.start(_setup())
