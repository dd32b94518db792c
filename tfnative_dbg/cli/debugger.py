"""Run a script or a saved call under a debugger, attach to a job, or open a core."""

import argparse
import dataclasses
import glob
import json
import os
import re
import shlex
import sys
from pathlib import Path

from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.cli.arguments import add_script, recording_for, script_command
from tfnative_dbg.debuggers import commands, lldb_decoy
from tfnative_dbg.debuggers.commands import Target
from tfnative_dbg.debuggers.setup import WATCH, setup
from tfnative_dbg.environment.processes import why_unreadable
from tfnative_dbg.errors import Error, notice
from tfnative_dbg.kernels.arguments import add_kernels, add_repeatable, choice
from tfnative_dbg.kernels.choice import Choice, is_prebuilt
from tfnative_dbg.launch.parent import Child, make_plan, shell_status
from tfnative_dbg.watch.options import ops_that_run_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--pid", type=int, help="attach to a running job")
    instead.add_argument("--core", type=Path, metavar="FILE", help="open a core")
    instead.add_argument(
        "--replay", type=Path, metavar="DIR", help="run a recording's failed kernel or step"
    )
    add_kernels(parser)
    add_repeatable(
        parser,
        "--break",
        "OP|FILE:LINE|FUNCTION",
        "stop in a rebuilt op's Compute, at a line, or in a C++ function such as Placer::Run",
    )
    parser.add_argument("--break-node", metavar="PATTERN", help="stop before the nodes that match")
    parser.add_argument("--break-nan", action="store_true", help="stop where a bad value is born")
    add_repeatable(parser, "--allow", "OP|NODE", "under the guard, it may leave outputs unwritten")
    add_repeatable(parser, "--ex", "COMMAND", "a command to run at the first stop")
    parser.add_argument("--batch", action="store_true", help="quit after the commands")
    text = "start nothing, and write this as a VS Code configuration"
    parser.add_argument("--launch-json", type=Path, metavar="FILE", help=text)
    add_script(parser)


def _replay(arguments: argparse.Namespace, stops: list[str]) -> tuple[Target, Choice]:
    from tfnative_dbg.findings.saved import replayed_node
    from tfnative_dbg.replay.choice import choose
    from tfnative_dbg.replay.next_step import CRASHES

    replay = choose(arguments.replay)
    if replay.finding["kind"] == "diff":
        plain = shlex.join(["tfndbg", "replay", str(arguments.replay)])
        raise Error("a difference has no one kernel to stop in", plain)
    os.environ.update(replay.variables)
    asked = replay.checked(choice(arguments))
    # Sanitizers alone do not insist on a rebuild here, so that gdb starts without any source.
    can_build = asked.can_rebuild(replay.ran_as) or replay.recorded_flags
    kernels = replay.kernels(asked, [arguments.command, "--replay"]) if can_build else asked
    if not kernels.kernels and kernels.can_rebuild(replay.ran_as):
        kernels = replay.rebuilt(kernels)
    if replay.is_step and not stops and not arguments.break_node:
        # Other nodes of the step may have the same op.
        if replay.finding["rerun"] and replay.finding["kernel"]:
            arguments.break_node = glob.escape(replay.finding["node"] or "")
        else:
            arguments.break_nan = True
    elif not stops and kernels.kernels:
        stops.append(replay.ran_as)
    elif not stops:
        notice(f"rebuilding {replay.ran_as} needs its source, so the stock kernel runs")
        if (kind := replay.finding["kind"]) == "nonfinite":
            arguments.break_nan = True
        # A crash stops by itself.
        elif kind not in CRASHES and not arguments.break_node:
            arguments.break_node = replayed_node(replay.ran_as)
    arguments.keep_optimizers = True
    arguments.ex = ["tf op", *arguments.ex]
    return Target(replay.command(kernels)), kernels


def _with_ops(kernels: Choice, ops: list[str]) -> Choice:
    """An op to stop in has to be rebuilt, unless a file or a library that was given may hold it."""
    if any(map(is_prebuilt, kernels.kernels)):
        return kernels
    if files := {file.name for file in kernels.files_and_ops()[0]}:
        stock = filter(kernels.can_rebuild, ops)
        registrations = load_catalog().registrations
        ops = [op for op in stock if all(each.file not in files for each in registrations(op))]
    return dataclasses.replace(kernels, kernels=[*dict.fromkeys([*kernels.kernels, *ops])])


def _target(arguments: argparse.Namespace, stops: list[str]) -> tuple[Target, Choice]:
    if arguments.pid is None and not (arguments.core or arguments.replay):
        return Target(script_command(arguments)), choice(arguments)
    if arguments.script or arguments.module:
        raise Error("a script cannot go with --pid, --core or --replay", "leave out one of them")
    if arguments.replay:
        arguments.replay = recording_for(arguments.replay)
        return _replay(arguments, stops)
    if arguments.debug or arguments.launch_json or any(":" not in stop for stop in stops):
        raise Error(
            "rebuilding kernels, or --launch-json, needs a program that is yet to start",
            "use --break-node, or start the job with `tfndbg run --debug OP` and use FILE:LINE",
        )
    if arguments.core and not arguments.core.is_file():
        raise Error(
            f"{arguments.core} is not a file", "`ulimit -c unlimited` lets a crash leave a core"
        )
    if not arguments.core and (refusal := why_unreadable(arguments.pid)):
        raise Error(*refusal)
    return Target(pid=arguments.pid, core=arguments.core), choice(arguments)


def _next_step(
    arguments: argparse.Namespace, target: Target, kernels: Choice, asks_for_stop: bool
) -> str | None:
    """What to do once the debugger has shown a crash."""
    if arguments.replay:
        from tfnative_dbg.replay.next_step import after_debugger

        return after_debugger(arguments.replay, kernels, arguments.command)
    # With no breakpoint, rebuilt code was run to see where it crashes.
    if asks_for_stop or not target.command or all(map(is_prebuilt, kernels.kernels)):
        return None
    flags = kernels.as_flags() + ([] if kernels.flags.sanitize else ["--sanitize=address"])
    flags += ["--keep-optimizers"] if arguments.keep_optimizers else []
    return shlex.join(["tfndbg", "run", *flags, *target.command[1:]])


def _write_new(path: Path, content: object) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x") as file:
            json.dump(content, file, indent=2)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}", "name a new file") from error


def main(arguments: argparse.Namespace) -> int:
    stops = vars(arguments)["break"]
    places = [stop for stop in stops if re.search(r"(?<!:):\d+$", stop)]
    functions = [stop for stop in stops if ":" in stop and stop not in places]
    if wrong := [stop for stop in functions if "::" not in stop]:
        raise Error(f"cannot stop at {wrong[0]}", "give an op, FILE:LINE or Class::Function")
    asks_for_stop = bool(stops or arguments.break_node or arguments.break_nan)
    target, kernels = _target(arguments, stops)
    ops = [stop for stop in stops if ":" not in stop]
    kernels = _with_ops(kernels, ops)
    plan = make_plan(
        kernels, arguments.keep_optimizers, dataclasses.replace(WATCH, allow=arguments.allow)
    )
    breaks = []
    if arguments.break_node:
        breaks.append(f"break-node {arguments.break_node}")
    if arguments.break_nan:
        breaks.append("break-nan")
    told = setup(plan, places + ops_that_run_for(ops), breaks if target.command else [])
    told |= {"ops": [*kernels.kernels], "core": str(target.core), "attached": bool(target.pid)}
    if functions:
        from tfnative_dbg.debuggers.breakpoints import entries

        rebuilt = [library.path for library in plan.libraries]
        told["functions"] = [entry for name in functions for entry in entries(name, rebuilt)]
    if arguments.launch_json:
        _write_new(arguments.launch_json, commands.launch_json(arguments.command, target, told))
        return 0
    if arguments.command == "lldb" and target.command:
        told["variables"] |= lldb_decoy.variables(told["variables"])
    first = [] if target.command else [f"tf {line}" for line in breaks]
    start = commands.gdb if arguments.command == "gdb" else commands.lldb
    command = start(target, told, first + arguments.ex, arguments.batch)
    step = _next_step(arguments, target, kernels, asks_for_stop)
    if step and not kernels.kernels:
        # The user may prefer not to wait for a session that has no source lines.
        print(f"next: {step}", file=sys.stderr)
    with Child(command, {commands.SETUP: json.dumps(told)}) as child:
        status = child.wait()
    if step:
        print(f"next: {step}", file=sys.stderr)
    return shell_status(status or 0)
