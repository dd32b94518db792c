"""The command-line flags that choose kernels."""

import argparse

from tfnative_dbg.catalog.selection import ALL_DTYPES, COMMON_DTYPES
from tfnative_dbg.environment import settings
from tfnative_dbg.kernels import sanitizers
from tfnative_dbg.kernels.choice import Choice
from tfnative_dbg.kernels.targets import Flags


def add_list(parser: argparse._ActionsContainer, flag: str, metavar: str, text: str) -> None:
    def split(value: str) -> list[str]:
        return [word.strip() for word in value.split(",") if word.strip()]

    parser.add_argument(flag, action="extend", type=split, default=[], metavar=metavar, help=text)


def add_repeatable(parser: argparse._ActionsContainer, flag: str, metavar: str, text: str) -> None:
    parser.add_argument(
        flag, action="append", default=[], metavar=metavar, help=f"{text}; repeatable"
    )


def add_kernels(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("kernels")
    debug = (
        "rebuild an op, a C++ file, a glob or a function's file, or use a folder that Bazel built"
    )
    add_repeatable(group, "--debug", "OP|FILE|FUNCTION", debug)
    dtypes = f"the dtypes to rebuild, or {ALL_DTYPES} (default: {','.join(COMMON_DTYPES)})"
    add_list(group, "--dtypes", "A,B", dtypes)
    source = f"TensorFlow's source: a folder, a git URL or upstream (default: ${settings.SOURCE})"
    group.add_argument("--source", metavar="DIR|URL", help=source)
    add_repeatable(
        group, "--printf", "FILE:LINE=TEXT", "print TEXT, with {expressions}, before a line"
    )
    sanitize = f"{', '.join(sanitizers.NAMES)}; all but {sanitizers.GUARD} need rebuilt kernels"
    add_list(group, "--sanitize", "A,B", sanitize)
    add_repeatable(group, "--include", "DIR", "a folder of headers")
    add_repeatable(group, "--copt", "FLAG", "a compiler flag, as in --copt=-DFAST")
    add_repeatable(group, "--linkopt", "FLAG", "a linker flag or a library, as in --linkopt=-lz")


def choice(arguments: argparse.Namespace) -> Choice:
    checks = sanitizers.checked(arguments.sanitize)
    flags = Flags(checks, arguments.include, arguments.copt, arguments.linkopt)
    chosen = Choice(arguments.debug, arguments.dtypes, arguments.source, arguments.printf, flags)
    return chosen.with_op_library() if sanitizers.GUARD in checks else chosen
