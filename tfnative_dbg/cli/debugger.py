"""Run a script under gdb, on rebuilt kernels."""

import argparse

from tfnative_dbg.cli.arguments import add_kernels, add_script, choice, script_command
from tfnative_dbg.debuggers import gdb
from tfnative_dbg.kernels.catalog import load_catalog
from tfnative_dbg.launch.parent import make_plan, run_child
from tfnative_dbg.watch.options import OFF, Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_kernels(parser)
    parser.add_argument(
        "--break",
        dest="stops",
        action="append",
        default=[],
        metavar="OP|FILE:LINE",
        help="stop in this op's rebuilt Compute, or at this line; repeatable",
    )
    parser.add_argument(
        "--ex",
        action="append",
        default=[],
        metavar="COMMAND",
        help="a gdb command to run at the first stop; repeatable",
    )
    parser.add_argument("--batch", action="store_true", help="quit after the commands")
    add_script(parser)


def main(arguments: argparse.Namespace) -> int:
    script = script_command(arguments)
    stops = [stop if ":" in stop else load_catalog().resolve(stop) for stop in arguments.stops]
    # An op to stop in has to be rebuilt.
    arguments.debug = arguments.debug or [stop for stop in stops if ":" not in stop]
    plan = make_plan(choice(arguments), arguments.keep_optimizers, Options(OFF))
    command, variables = gdb.command(plan, script, stops, arguments.ex, arguments.batch)
    status = run_child(command, variables)
    return status if status >= 0 else 128 - status
