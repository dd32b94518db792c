"""What watching costs a step in CPU time, against enable_check_numerics and tfdbg2."""

import argparse
import contextlib
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

import tensorflow as tf
from workloads import COMPILED, WORKLOADS, Step

import tfnative_dbg as dbg

_SAMPLE_SECONDS = 0.1
_PEER_ROUNDS = 3


@contextlib.contextmanager
def _check_numerics() -> Iterator[None]:
    tf.debugging.enable_check_numerics()
    try:
        yield
    finally:
        tf.debugging.disable_check_numerics()


@contextlib.contextmanager
def _tfdbg2(folder: str, mode: str) -> Iterator[None]:
    tf.debugging.experimental.enable_dump_debug_info(tempfile.mkdtemp(dir=folder), mode)
    try:
        yield
    finally:
        tf.debugging.experimental.disable_dump_debug_info()


def _cpu_seconds(watcher: Callable[[], Any], step: Step, count: int) -> float:
    with watcher():
        step(), step()
        start = time.process_time()
        for _ in range(count):
            step()
        return time.process_time() - start


def cpu_ratio(watcher: Callable[[], Any], step: Step, plain: Step, count: int) -> float:
    """Divides by the unwatched samples before and after, which cancels the machine's drift."""
    before = _cpu_seconds(contextlib.nullcontext, plain, count)
    watched = _cpu_seconds(watcher, step, count)
    return 2 * watched / (before + _cpu_seconds(contextlib.nullcontext, plain, count))


def steps_per_sample(step: Step) -> int:
    return max(round(_SAMPLE_SECONDS * 5 / _cpu_seconds(contextlib.nullcontext, step, 5)), 2)


def _compare(
    make_step: Callable[[], Step], rounds: int, peers: bool
) -> Iterator[tuple[str, float]]:
    plain = make_step()
    count = steps_per_sample(plain)
    ours = {"unwatched": contextlib.nullcontext}
    ours |= {level: lambda level=level: dbg.watch(level) for level in ("record", "check", "full")}
    samples = [
        [cpu_ratio(each, plain, plain, count) for each in ours.values()] for _ in range(rounds)
    ]
    yield from zip(ours, map(statistics.median, zip(*samples, strict=True)), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        theirs = {"enable_check_numerics": _check_numerics}
        theirs |= {m: lambda m=m: _tfdbg2(folder, m) for m in ("CURT_HEALTH", "FULL_HEALTH")}
        for name, watcher in theirs.items() if peers else ():
            # A new tf.function, since these tools change the graph that is traced under them.
            step = make_step()
            ratios = (cpu_ratio(watcher, step, plain, count) for _ in range(_PEER_ROUNDS))
            # XLA cannot compile the ops that some of them add.
            with contextlib.suppress(tf.errors.InvalidArgumentError):
                yield name, statistics.median(ratios)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a part of a workload's title")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    for title, make in (WORKLOADS | COMPILED).items():
        if arguments.only in title:
            ratios = _compare(make, arguments.rounds, not arguments.no_peers)
            print(
                title, *(f"{name} {ratio:.2f}x" for name, ratio in ratios), sep="\n  ", flush=True
            )
