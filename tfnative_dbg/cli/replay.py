"""Run the kernel or the step that failed by itself, and write a script that does so."""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

from tfnative_dbg.cli.arguments import recording_for
from tfnative_dbg.errors import Error
from tfnative_dbg.kernels.arguments import add_kernels, choice
from tfnative_dbg.launch.parent import make_plan, shell_status
from tfnative_dbg.launch.recorded import run_recorded
from tfnative_dbg.recording.runs import new_folder
from tfnative_dbg.watch.options import LEVELS, Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR|CORE")
    parser.add_argument("--out", type=Path, metavar="DIR", help="where to record the replay")
    parser.add_argument("--watch", choices=LEVELS, default="check", help="as for tfndbg run")
    add_kernels(parser)


def main(arguments: argparse.Namespace) -> int:
    from tfnative_dbg.replay import next_step
    from tfnative_dbg.replay.choice import choose

    replay = choose(recording_for(arguments.folder))
    if replay.finding["kind"] == "diff":
        if (kernels := choice(arguments)).as_flags() or arguments.out:
            plain = shlex.join(["tfndbg", "replay", str(arguments.folder)])
            raise Error("a difference is replayed on the stock kernels, with no recording", plain)
        # Its script prints both results. A watch would only say that it saw no NaN.
        return shell_status(subprocess.run(replay.command(kernels)).returncode)
    os.environ.update(replay.variables)
    # The script calls its kernel directly, so no optimiser can replace it.
    kernels = replay.kernels(replay.checked(choice(arguments)), ["replay"])
    plan = make_plan(kernels, True, Options(arguments.watch, rerun=False))
    out = arguments.out or new_folder()
    shown_as = [sys.executable, str(replay.script)]
    status = run_recorded(plan, replay.command(kernels), out, shown_as=shown_as)
    next_step.after_replay(replay, kernels, out)
    return status
