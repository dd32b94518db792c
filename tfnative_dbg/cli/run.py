"""Run a script on rebuilt kernels, record what every kernel does, and report."""

import argparse
import dataclasses
import functools
import importlib
import itertools
import sys
from pathlib import Path

from tfnative_dbg.cli.arguments import (
    add_kernels,
    add_list,
    add_repeatable,
    add_script,
    choice,
    script_command,
)
from tfnative_dbg.errors import Error, notice
from tfnative_dbg.launch.parent import make_plan, run_child, shell_status
from tfnative_dbg.recording import metadata
from tfnative_dbg.watch.options import (
    DEFAULT_MB,
    LEVELS,
    OFF,
    Options,
    ops_that_run_for,
    vlog_levels,
)

_RUNS = Path("tfndbg-runs")
_SHOWN_TENSORS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_kernels(parser)
    watch = parser.add_argument_group("watch")
    watch.add_argument("--out", type=Path, metavar="DIR", help=f"default: {_RUNS}/NNNN")
    watch.add_argument(
        "--watch",
        choices=(OFF, *LEVELS),
        help="record: which kernels ran; check (default): also NaN and Inf; full: all health",
    )
    add_list(watch, "--ops", "A,B", "record only these ops")
    add_list(watch, "--nodes", "GLOB", "record only the nodes whose names match")
    watch.add_argument("--every", type=int, default=1, metavar="N", help="record every Nth step")
    watch.add_argument(
        "--max-mb",
        type=float,
        default=DEFAULT_MB,
        metavar="MB",
        help="the size cap for each process (default: %(default)s)",
    )
    watch.add_argument("--hash", action="store_true", help="hash every output, for tfndbg diff")
    nans = parser.add_argument_group("NaNs and infinities")
    nans.add_argument("--stop-on-nan", action="store_true", help="raise an exception at a birth")
    add_repeatable(nans, "--allow", "OP|NODE|FILE:LINE", "a birth there is no fault")
    nans.add_argument("--no-xla", action="store_true", help="run compiled functions op by op")
    logs = parser.add_argument_group("C++ logs")
    logs.add_argument("--forward-logs", action="store_true", help="also send them to logging")
    add_list(logs, "--vlog", "FILE=LEVEL", "record the VLOG messages of these files")
    add_script(parser)


def _new_folder() -> Path:
    last = max((int(run.name) for run in _RUNS.glob("*") if run.name.isdecimal()), default=0)
    folders = (_RUNS / f"{number:04}" for number in itertools.count(last + 1))
    try:
        _RUNS.mkdir(exist_ok=True)
        while True:
            try:
                (folder := next(folders)).mkdir()
            except FileExistsError:
                continue
            return folder
    except OSError as error:
        raise Error(f"cannot record in {_RUNS}: {error.strerror}", "use --out DIR") from error


def _options(arguments: argparse.Namespace) -> Options:
    return Options(
        arguments.watch or ("full" if arguments.hash else "check"),
        ops_that_run_for(arguments.ops),
        arguments.nodes,
        arguments.every,
        arguments.max_mb,
        stop_on_nan=arguments.stop_on_nan,
        allow=arguments.allow,
        xla=not arguments.no_xla,
        hash=arguments.hash,
        forward_logs=arguments.forward_logs,
        vlog=vlog_levels(word.partition("=")[::2] for word in arguments.vlog),
    )


def main(arguments: argparse.Namespace) -> int:
    command = script_command(arguments)
    options = _options(arguments)
    if arguments.out:
        metadata.check_unused(arguments.out)
    plan = make_plan(choice(arguments), arguments.keep_optimizers, options)
    folder = arguments.out or _new_folder()
    metadata.create(
        folder, dataclasses.asdict(options) | {"command": command, "sanitize": plan.sanitize}
    )
    load_report = functools.partial(importlib.import_module, "tfnative_dbg.report.terminal")
    status = run_child(command, plan.variables(folder), meanwhile=load_report)

    from tfnative_dbg.recording.folder import Folder
    from tfnative_dbg.report.terminal import print_report

    try:
        metadata.close(folder, status=status)
        print(file=sys.stderr)
        print_report(Folder(folder), sys.stderr, _SHOWN_TENSORS)
    except (Error, OSError) as error:
        notice(f"could not finish the recording: {error}")
    return shell_status(status)
