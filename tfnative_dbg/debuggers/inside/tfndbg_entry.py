"""What gdb sources and lldb imports. It finds the package, and hands over."""

import json
import os
import sys
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[3]))


def _setup() -> dict[str, Any]:
    from tfnative_dbg.debuggers.inside.session import ask_for_setup

    # `tfndbg gdb` and `tfndbg lldb` have made one already.
    if given := os.environ.pop("_TFNDBG_DEBUGGER", None):
        setup: dict[str, Any] = json.loads(given)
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
