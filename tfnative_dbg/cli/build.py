"""Rebuild kernels with debug info, and print where the libraries are."""

import argparse

from tfnative_dbg.cli.arguments import add_kernels, choice
from tfnative_dbg.errors import Error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_kernels(parser)
    parser.add_argument("ops", nargs="*", metavar="OP", help="the same as --debug OP")


def main(arguments: argparse.Namespace) -> int:
    arguments.debug += arguments.ops
    if not arguments.debug:
        raise Error("no kernel was chosen", "tfndbg build --debug Log")
    for library in choice(arguments).libraries():
        library.tell_of_optimised_parts()
        print(library.path)
    return 0
