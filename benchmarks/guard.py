"""What --sanitize guard costs a step in CPU time, against valgrind's memcheck, and in mappings."""

import argparse
import functools
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from watch import cpu_ratio, steps_per_sample
from workloads import WORKLOADS, Step

import tfnative_dbg as dbg

_guard = functools.partial(dbg.watch, sanitize="guard")


def _seconds_a_step(step: Step, count: int) -> float:
    step(), step()
    start = time.process_time()
    for _ in range(count):
        step()
    return (time.process_time() - start) / count


def _under_memcheck() -> dict[str, float]:
    """Python's start and the tracing, which take minutes there, are not counted."""
    command = ["valgrind", "--log-file=/dev/null", sys.executable, __file__, "--only-seconds"]
    seconds: dict[str, float] = json.loads(subprocess.check_output(command))
    return seconds


def _compare(rounds: int, peer: bool) -> None:
    memcheck = _under_memcheck() if peer else {}
    for title, make in WORKLOADS.items():
        count = steps_per_sample(step := make())
        ratios = [cpu_ratio(_guard, step, step, count) for _ in range(rounds)]
        low, median, high = statistics.quantiles(ratios)
        print(f"{title}\n  guard {median:.2f}x, with quartiles {low:.2f} and {high:.2f}")
        if peer:
            print(f"  memcheck {memcheck[title] / _seconds_a_step(step, count):.0f}x")


def _soak(steps: int) -> None:
    """Sizes keep changing, and one result in twenty is kept for ever."""
    import tensorflow as tf

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32)])
    def step(size: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.ones([size]))

    traced = step.get_concrete_function()
    sizes = [tf.constant(1 + index * 7919 % 20_000) for index in range(997)]
    kept, most = [], 0
    with _guard() as run:
        for number in range(steps):
            result = traced(sizes[number % len(sizes)])
            if number % 20 == 0:
                kept.append(result)
            if number % 10_000 == 0:
                most = max(most, len(Path("/proc/self/maps").read_bytes().splitlines()))
    limit = int(Path("/proc/sys/vm/max_map_count").read_text())
    print(
        f"{steps:,} steps: at most {most:,} mappings of {limit:,}", *run.not_inspected(), sep="\n"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--soak", type=int, metavar="STEPS", help="count mappings instead")
    parser.add_argument("--only-seconds", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.only_seconds:
        print(json.dumps({title: _seconds_a_step(make(), 2) for title, make in WORKLOADS.items()}))
    elif arguments.soak:
        _soak(arguments.soak)
    else:
        _compare(arguments.rounds, not arguments.no_peer)
