"""Rebuild kernels with debug info, and print where the libraries are."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from tfnative_dbg.builder.library import Library, read_manifest
from tfnative_dbg.errors import Error, notice
from tfnative_dbg.kernels.arguments import add_kernels, choice

_COMMANDS = Path("compile_commands.json")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_kernels(parser)
    parser.add_argument(
        "--compile-commands",
        type=Path,
        metavar="FILE",
        help=f"merge the commands into FILE, for clangd (default for source files: {_COMMANDS})",
    )
    parser.add_argument("names", nargs="*", metavar="OP|FILE", help="the same as --debug")


def _merge_commands(file: Path, libraries: Sequence[Library]) -> None:
    """The entries of other files stay."""
    new = {c["file"]: c for each in libraries for c in read_manifest(each.path)["commands"]}
    try:
        old = json.loads(file.read_bytes()) if file.exists() else []
        kept = [c for c in old if str(Path(c["directory"], c["file"])) not in new]
        partial = file.with_name(f"{file.name}.partial")
        partial.write_text(json.dumps([*kept, *new.values()], indent=1))
        partial.replace(file)
    except (OSError, ValueError, KeyError, TypeError) as error:
        notice(f"left {file} as it is, since it could not be updated: {error}")


def main(arguments: argparse.Namespace) -> int:
    arguments.debug += arguments.names
    if not arguments.debug:
        raise Error("no kernel was chosen", "tfndbg build --debug Log")
    libraries = choice(arguments).libraries()
    for library in libraries:
        library.tell_of_optimised_parts()
        print(library.path)
    if arguments.compile_commands or any(library.sources for library in libraries):
        _merge_commands(arguments.compile_commands or _COMMANDS, libraries)
    return 0
