"""The arguments that several commands share."""

import argparse
import sys
from pathlib import Path

from tfnative_dbg.errors import Error


def seconds(text: str) -> float:
    if not 0 < (value := float(text)) < 1e9:
        raise ValueError(text)
    return value


def recording_for(path: Path) -> Path:
    """`path` itself, unless it is a file: then a new recording of what that core holds."""
    if not path.is_file():
        return path
    from tfnative_dbg.debuggers.cores.recording import record

    return record(path)


def add_script(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--keep-optimizers",
        action="store_true",
        help="leave oneDNN and Grappler on, even where they replace a rebuilt kernel",
    )
    parser.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as python -m does"
    )
    parser.add_argument("script", nargs=argparse.REMAINDER, metavar="SCRIPT [ARGS]")


def script_command(arguments: argparse.Namespace) -> list[str]:
    words = arguments.script
    if arguments.module:
        # argparse ends a remainder at "--".
        return [sys.executable, "-m", *arguments.module, *words]
    if not (words := words[1:] if words[:1] == ["--"] else words):
        raise Error("no script was given", "end the command with SCRIPT [ARGS], or -m MODULE")
    if not Path(words[0]).exists():
        raise Error(f"{words[0]} does not exist", "name a Python script, or use -m MODULE")
    return [sys.executable, *words]
