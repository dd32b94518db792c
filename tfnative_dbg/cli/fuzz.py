"""Fuzz an op's kernels under ASAN and UBSAN, or the guard. Exits with 1 if anything is found."""

import argparse
import os
import random
import sys
from pathlib import Path

from tfnative_dbg.builder.unit import plain_name
from tfnative_dbg.cli.arguments import seconds
from tfnative_dbg.errors import Error
from tfnative_dbg.kernels.arguments import add_kernels, choice

_DEFAULT_SECONDS = 60
_LARGEST_SEED = 2**30


def positive(text: str) -> int:
    if not 0 < (value := int(text)) < 2**62:
        raise ValueError(text)
    return value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("op", metavar="OP")
    time = f"how long to fuzz (default, without --runs: {_DEFAULT_SECONDS})"
    add("--time", type=seconds, metavar="S", help=time)
    add("--runs", type=positive, metavar="N", help="how many inputs to try")
    add("--out", type=Path, metavar="DIR", help="corpus and findings (default: tfndbg-fuzz/OP)")
    add("--jobs", type=positive, default=1, metavar="N", help="how many cores to use")
    add("--seed", type=positive, metavar="N", help="the random seed")
    timeout = "a call that takes longer is a finding (default: 10)"
    add("--timeout", type=seconds, default=10, metavar="S", help=timeout)
    start = "start from the calls that a recording has saved; repeatable"
    add("--seed-from", type=Path, action="append", default=[], metavar="DIR", help=start)
    effects = "fuzz an op that may touch files, the network or other processes"
    add("--allow-effects", action="store_true", help=effects)
    add_kernels(parser)


def main(arguments: argparse.Namespace) -> int:
    from tfnative_dbg.catalog import fuzzable
    from tfnative_dbg.fuzz import plan

    if arguments.jobs > (cores := len(os.sched_getaffinity(0))):
        raise Error(f"--jobs {arguments.jobs} is more than the cores here", f"use --jobs {cores}")
    kernels = choice(arguments).with_op_library()
    op = plan.op_of(arguments.op, kernels)
    if not arguments.allow_effects:
        fuzzable.check_effects(op, [])
    kernels = plan.with_guard_if_needed(op, kernels)
    # oneDNN is on only if one of its own ops is fuzzed, both here and in a finding's script.
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(op.startswith("_Mkl")))
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

    from tfnative_dbg.fuzz.campaign import Limits
    from tfnative_dbg.fuzz.session import Request, fuzz
    from tfnative_dbg.recording.folder import Folder
    from tfnative_dbg.report.terminal import print_report

    # To libFuzzer, a seed of 0 asks for a random one.
    seed = (arguments.seed or random.randrange(_LARGEST_SEED)) % _LARGEST_SEED or 1
    time = arguments.time or (None if arguments.runs else _DEFAULT_SECONDS)
    request = Request(
        op,
        kernels,
        arguments.out or Path("tfndbg-fuzz", plain_name(op)),
        Limits(time, arguments.runs, seed),
        arguments.jobs,
        arguments.timeout,
        arguments.seed_from,
        arguments.allow_effects,
    )
    found = fuzz(request)
    print_report(Folder(request.out), sys.stdout)
    return int(found > 0)
