"""Starts the pinned Bazel, or the user's. `.venv/bin/bazel` runs this module."""

import os
import re
import tempfile
import time
from pathlib import Path

from tfnative_dbg.builder.scripts import this_python, write_script
from tfnative_dbg.environment import cache, settings
from tfnative_dbg.environment.toolchain import BAZEL
from tfnative_dbg.errors import Error

_PLAIN_PATH = re.compile(r"[\w/.+@-]+", re.ASCII)
_PYTHON = "TFNDBG_PYTHON"
_YEAR = 365 * 24 * 3600


def bazel_home() -> Path:
    """Holds workspaces and outputs. Bazel crashes if its own paths are not ASCII."""
    home = settings.cache_dir() / "bazel"
    if _PLAIN_PATH.fullmatch(str(home)):
        return home
    temporary = tempfile.gettempdir()
    parent = Path(temporary if _PLAIN_PATH.fullmatch(temporary) else "/tmp")
    home = parent / f"tfndbg-{cache.digest(os.getuid(), home)}"
    home.mkdir(mode=0o700, exist_ok=True)
    if home.lstat().st_uid != os.getuid():
        raise Error(f"{home} belongs to another user", "set TMPDIR to a folder of your own")
    return home


def _pinned_prefix(home: Path) -> Path:
    BAZEL.require()
    prefix = home / BAZEL.prefix.name
    with cache.locked(prefix, "setting up Bazel"):
        if prefix.resolve() != BAZEL.prefix:
            prefix.unlink(missing_ok=True)
            prefix.symlink_to(BAZEL.prefix)
        # Bazel treats its installed files as corrupt unless their mtimes are years in the future.
        # Copying the cache resets them.
        files = [path for path in (prefix / "share/bazel/install").rglob("*") if path.is_file()]
        if min(path.stat().st_mtime for path in files) < time.time() + 9.5 * _YEAR:
            for path in files:
                os.utime(path, (time.time() + 10 * _YEAR,) * 2)
    return prefix


def _python_script(home: Path) -> Path:
    lines = this_python()
    name = f"python-{cache.digest(lines)}"
    return cache.ensure(home / name, "building", lambda to: write_script(to / "run", lines)) / "run"


def bazel_command() -> tuple[list[str], dict[str, str]]:
    """The program with its startup options, and its environment."""
    home = bazel_home()
    options = [f"--output_user_root={home / 'outputs'}"]
    environment = settings.helper_environment() | {_PYTHON: str(_python_script(home))}
    if own := BAZEL.own():
        return [str(own), *options], environment
    prefix = _pinned_prefix(home)
    options.append(f"--install_base={next((prefix / 'share/bazel/install').iterdir())}")
    return [str(prefix / BAZEL.program), *options], environment | {"JAVA_HOME": f"{prefix}/lib/jvm"}


def main(*arguments: str) -> None:
    if not os.getcwd().isascii():
        raise Error(
            f"Bazel cannot work in {os.getcwd()}, whose path has accents",
            "move the workspace, or use `tfndbg build`, which works anywhere",
        )
    command, environment = bazel_command()
    if chosen := os.environ.get(_PYTHON):
        environment[_PYTHON] = chosen
    if arguments == ("--version",):
        # Bazel takes this only with no other option.
        del command[1:]
    os.execve(command[0], [*command, *arguments], environment)
