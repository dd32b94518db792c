"""Run a script under gdb, on rebuilt kernels."""

import argparse

from tfnative_dbg.cli.arguments import (
    add_kernels,
    add_repeatable,
    add_script,
    choice,
    script_command,
)
from tfnative_dbg.debuggers import gdb
from tfnative_dbg.kernels.choice import is_prebuilt, names_files
from tfnative_dbg.launch.parent import make_plan, run_child, shell_status
from tfnative_dbg.watch.options import OFF, Options, ops_that_run_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_kernels(parser)
    add_repeatable(
        parser, "--break", "OP|FILE:LINE", "stop in a rebuilt op's Compute, or at a line"
    )
    add_repeatable(parser, "--ex", "COMMAND", "a gdb command to run at the first stop")
    parser.add_argument("--batch", action="store_true", help="quit after the commands")
    add_script(parser)


def main(arguments: argparse.Namespace) -> int:
    script = script_command(arguments)
    places = [stop for stop in vars(arguments)["break"] if ":" in stop]
    ops = [stop for stop in vars(arguments)["break"] if ":" not in stop]
    # An op to stop in has to be rebuilt. Files and libraries are taken to hold it.
    if not any(names_files(name) or is_prebuilt(name) for name in arguments.debug):
        arguments.debug += ops
    stops = places + ops_that_run_for(ops)
    plan = make_plan(choice(arguments), arguments.keep_optimizers, Options(OFF))
    command, variables = gdb.command(plan, script, stops, arguments.ex, arguments.batch)
    return shell_status(run_child(command, variables))
