"""Run a script on rebuilt kernels, record what every kernel does, and report."""

import argparse
from pathlib import Path

from tfnative_dbg.cli.arguments import add_script, script_command, seconds
from tfnative_dbg.errors import Error
from tfnative_dbg.kernels.arguments import add_kernels, add_list, add_repeatable, choice
from tfnative_dbg.launch.parent import make_plan
from tfnative_dbg.launch.recorded import run_recorded
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.names import OPTIMIZERS
from tfnative_dbg.recording.runs import RUNS
from tfnative_dbg.watch.options import (
    DEFAULT_MB,
    LEVELS,
    OFF,
    Options,
    ops_that_run_for,
    servers,
    vlog_levels,
)


def _exit_status(text: str) -> int:
    if not (text.isdecimal() and int(text) < 256):
        raise argparse.ArgumentTypeError(f"{text} is not an exit status; choose from 0 to 255")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_kernels(parser)
    watch = parser.add_argument_group("watch")
    watch.add_argument("--out", type=Path, metavar="DIR", help=f"default: {RUNS}/NNNN")
    watch.add_argument("--join", action="store_true", help="share --out with other workers")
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
    watch.add_argument(
        "--error-exitcode",
        type=_exit_status,
        default=0,
        metavar="N",
        help="the exit status if the script succeeds and the outcome is not ok",
    )
    nans = parser.add_argument_group("NaNs and infinities")
    nans.add_argument("--stop-on-nan", action="store_true", help="raise an exception at a birth")
    add_repeatable(nans, "--allow", "OP|NODE|FILE:LINE", "a birth there is no fault")
    nans.add_argument("--no-xla", action="store_true", help="run compiled functions op by op")
    nans.add_argument(
        "--no-rerun", action="store_true", help="hold no compiled or device step, and rerun none"
    )
    parser.add_argument_group("wrong results").add_argument(
        "--compare", choices=OPTIMIZERS, help="find the op whose result depends on this optimiser"
    )
    failures = parser.add_argument_group("crashes and hangs")
    add_repeatable(failures, "--keep-inputs", "NODE", "copy its inputs before it overwrites them")
    failures.add_argument(
        "--hang-after", type=seconds, metavar="S", help="report a stall this long"
    )
    failures.add_argument("--exit-on-hang", action="store_true", help="then end the job")
    logs = parser.add_argument_group("C++ logs")
    logs.add_argument("--forward-logs", action="store_true", help="also send them to logging")
    add_list(logs, "--vlog", "FILE=LEVEL", "record the VLOG messages of these files")
    stream = parser.add_argument_group("a debug server")
    add_repeatable(stream, "--stream", "HOST:PORT", "send every tensor's health there")
    add_repeatable(stream, "--stream-values", "OP|NODE", "also send its whole outputs")
    stream.add_argument(
        "--watch-fn", metavar="MODULE:FUNCTION", help="chooses for each run what is watched"
    )
    stream.add_argument(
        "--thread-name-filter", metavar="REGEX", help="watch only what these threads run"
    )
    add_script(parser)


def _options(arguments: argparse.Namespace) -> Options:
    return Options(
        arguments.watch or ("full" if arguments.hash or arguments.stream else "check"),
        ops_that_run_for(arguments.ops),
        arguments.nodes,
        arguments.every,
        arguments.max_mb,
        stop_on_nan=arguments.stop_on_nan,
        allow=arguments.allow,
        xla=not arguments.no_xla,
        keep_inputs=arguments.keep_inputs,
        hash=arguments.hash,
        forward_logs=arguments.forward_logs,
        vlog=vlog_levels(word.partition("=")[::2] for word in arguments.vlog),
        stream=servers(arguments.stream or None),
        stream_values=arguments.stream_values,
        thread_name_filter=arguments.thread_name_filter,
        watch_fn=arguments.watch_fn,
        selective=bool(arguments.watch_fn or arguments.thread_name_filter),
        rerun=not arguments.no_rerun,
        compare=arguments.compare,
    )


def main(arguments: argparse.Namespace) -> int:
    command = script_command(arguments)
    options = _options(arguments)
    if arguments.join and not arguments.out:
        raise Error("--join needs the folder to join", "add --out DIR")
    if arguments.exit_on_hang and not arguments.hang_after:
        raise Error("--exit-on-hang needs to know what a hang is", "add --hang-after S")
    if arguments.hang_after and options.level == OFF:
        raise Error("a hang cannot be seen with the watch off", "use --watch record")
    if arguments.out and not arguments.join:
        metadata.check_unused(arguments.out)
    plan = make_plan(choice(arguments), arguments.keep_optimizers, options)
    return run_recorded(
        plan,
        command,
        arguments.out,
        arguments.join,
        arguments.hang_after,
        arguments.exit_on_hang,
        error_exitcode=arguments.error_exitcode,
    )
