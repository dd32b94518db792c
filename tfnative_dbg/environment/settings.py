"""The TFNDBG_* environment variables."""

import os
import shutil
import sys
from pathlib import Path

from tfnative_dbg.errors import Error

PACKAGE = Path(__file__).absolute().parent.parent

CACHE = "TFNDBG_CACHE"
OFFLINE = "TFNDBG_OFFLINE"
CHANNEL = "TFNDBG_CHANNEL"
SOURCE = "TFNDBG_SOURCE"
# Private: how `tfndbg run` hands its plan to the script's process.
PLAN = "_TFNDBG_PLAN"


def cache_dir() -> Path:
    if chosen := os.environ.get(CACHE):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tfndbg").resolve()


def offline() -> bool:
    return os.environ.get(OFFLINE, "").lower() not in ("", "0", "false", "no")


def channel() -> str:
    return os.environ.get(CHANNEL) or "conda-forge"


def own_tool(variable: str) -> Path | None:
    """The user's own copy of a tool, if the variable names one."""
    chosen = os.environ.get(variable)
    if not chosen:
        return None
    found = shutil.which(os.path.expanduser(chosen))
    if found is None:
        raise Error(
            f"{variable}={chosen} is not a program that can be run",
            f"correct it, or unset {variable} to use the pinned tool",
        )
    return Path(found).absolute()


def module_path() -> str:
    """A PYTHONPATH with which a process in another folder imports what this one does."""
    folders = [*map(os.path.abspath, sys.path[1:]), str(PACKAGE.parent)]
    return os.pathsep.join(dict.fromkeys(folders))


def helper_environment() -> dict[str, str]:
    """For our own subprocesses, which must not be watched or sanitized as the user's script is."""
    ours = (PLAN, "LD_PRELOAD") if PLAN in os.environ else ()
    kept = {name: value for name, value in os.environ.items() if name not in ours}
    return kept | {"PYTHONPATH": module_path()}
