"""What watching costs a step in CPU time, against enable_check_numerics and tfdbg2."""

import argparse
import contextlib
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

import tensorflow as tf
from workloads import COMPILED, WORKLOADS, Step

import tfnative_dbg as dbg

_SAMPLE_SECONDS = 0.1
_WARM_UP_STEPS = 3
_PEER_ROUNDS = 3
Watcher = Callable[[], Any]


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


def _cpu_seconds(watcher: Watcher, step: Step, count: int) -> float:
    with watcher():
        for _ in range(_WARM_UP_STEPS):
            step()
        start = time.process_time()
        for _ in range(count):
            step()
        return time.process_time() - start


def cpu_ratio(watcher: Watcher, step: Step, plain: Step, count: int) -> float:
    """Divides by the unwatched samples before and after, which cancels the machine's drift."""
    before = _cpu_seconds(contextlib.nullcontext, plain, count)
    watched = _cpu_seconds(watcher, step, count)
    return 2 * watched / (before + _cpu_seconds(contextlib.nullcontext, plain, count))


def steps_per_sample(step: Step) -> int:
    return max(round(_SAMPLE_SECONDS * 5 / _cpu_seconds(contextlib.nullcontext, step, 5)), 2)


def _interleaved(watchers: dict[str, Watcher], step: Step, count: int) -> Iterator[float]:
    """As cpu_ratio for each, but an unwatched sample serves both of its neighbours."""
    before = _cpu_seconds(contextlib.nullcontext, step, count)
    for watcher in watchers.values():
        watched = _cpu_seconds(watcher, step, count)
        after = _cpu_seconds(contextlib.nullcontext, step, count)
        yield 2 * watched / (before + after)
        before = after


def _compare(
    make_step: Callable[[], Step], rounds: int, peers: bool
) -> Iterator[tuple[str, Sequence[float]]]:
    plain = make_step()
    count = steps_per_sample(plain)
    ours: dict[str, Watcher] = {"unwatched": contextlib.nullcontext}
    ours |= {level: partial(dbg.watch, level) for level in ("record", "check", "full")}
    samples = [list(_interleaved(ours, plain, count)) for _ in range(rounds)]
    yield from zip(ours, zip(*samples, strict=True), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        theirs: dict[str, Watcher] = {"enable_check_numerics": _check_numerics}
        theirs |= {mode: partial(_tfdbg2, folder, mode) for mode in ("CURT_HEALTH", "FULL_HEALTH")}
        for name, watcher in theirs.items() if peers else ():
            # A new tf.function, since these tools change the graph that is traced under them.
            step = make_step()
            # XLA cannot compile the ops that some of them add.
            with contextlib.suppress(tf.errors.InvalidArgumentError):
                yield name, [cpu_ratio(watcher, step, plain, count) for _ in range(_PEER_ROUNDS)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for the workloads' titles")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    for title, make in (WORKLOADS | COMPILED).items():
        if re.search(arguments.only, title):
            print(title)
            for name, ratios in _compare(make, arguments.rounds, not arguments.no_peers):
                low, median, high = statistics.quantiles(ratios)
                print(f"  {name} {median:.2f}x, quartiles {low:.2f} and {high:.2f}", flush=True)
