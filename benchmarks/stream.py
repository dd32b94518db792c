"""What streaming costs, against the stock wrapper, and a server's memory for a 1 GiB tensor.

Times are wall-clock, so they include what the sender and the server take from the job's cores.
"""

import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

import numpy as np
import tensorflow as tf
from tensorflow.python.debug.wrappers import framework, grpc_wrapper
from workloads import WORKLOADS, Step

import tfnative_dbg as dbg

_ROUNDS, _SAMPLE_SECONDS = 7, 0.5
v1 = tf.compat.v1


@contextlib.contextmanager
def _server() -> Iterator[tuple[str, Path, int]]:
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("tfndbg"), "serve", "--port=0", "--out", folder]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        try:
            assert server.stdout
            yield server.stdout.readline().split()[2].decode().rstrip(","), Path(folder), server.pid
        finally:
            server.kill()
            server.communicate()


def _seconds(step: Step) -> float:
    step(), step()
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < _SAMPLE_SECONDS:
        step()
        count += 1
    return elapsed / count


def _ratio(plain: Step, watched: Callable[[], Any]) -> float:
    """`watched` is a context that yields the step. Plain steps are timed before and after it."""
    ratios = []
    for _ in range(_ROUNDS):
        before = _seconds(plain)
        with watched() as step:
            during = _seconds(step)
        ratios.append(2 * during / (before + _seconds(plain)))
    return statistics.median(ratios)


@contextlib.contextmanager
def _streamed(step: Step, address: str, **options: Any) -> Iterator[Step]:
    with dbg.watch(stream=address, **options):
        yield step


def _workloads(address: str) -> None:
    for title, make in WORKLOADS.items():
        step = make()
        for level in ("full", "check"):
            ratio = _ratio(step, partial(_streamed, step, address, level=level))
            print(f"{title}, {level}: {ratio:.2f}x", flush=True)


def _v1_training() -> Any:
    x = v1.get_variable("batch", [128, 784], trainable=False)
    for layer, width in enumerate((256, 256, 10)):
        x = tf.nn.relu(x @ v1.get_variable(f"w{layer}", [x.shape[1], width]))
    return v1.train.AdamOptimizer().minimize(tf.reduce_mean(tf.square(x - 1)))


def _wrappers(address: str) -> None:
    options = framework.WatchOptions(
        "DebugNumericSummary", tolerate_debug_op_creation_failures=True
    )
    with tf.Graph().as_default(), v1.Session() as session:
        train = _v1_training()
        session.run(v1.global_variables_initializer())
        theirs = grpc_wrapper.GrpcDebugWrapperSession(session, address, lambda *_: options)

        def step() -> None:
            session.run(train)

        ours = partial(_streamed, step, address, watch_fn=lambda *_: options)
        stock = partial(contextlib.nullcontext, partial(theirs.run, train))
        ratios = [_ratio(step, each) for each in (ours, stock)]
    print("v1 MLP: ours {:.2f}x, the stock wrapper {:.2f}x".format(*ratios), flush=True)


def _gigabyte(client: str) -> None:
    count = 1 << 28
    with _server() as (address, folder, pid), tf.Graph().as_default(), v1.Session() as session:
        size = v1.placeholder(tf.int32, [])
        large = tf.range(size, name="large")
        wrapper = (dbg if client == "our" else grpc_wrapper).GrpcDebugWrapperSession
        start = time.perf_counter()
        wrapped = wrapper(session, address, lambda *_: ("DebugIdentity", "large$"))
        wrapped.run(large[-1], {size: count})
        wrapped.close()
        seconds, recording = time.perf_counter() - start, dbg.open(folder)
        arrived = recording.value(recording.history("large")[0])
        assert np.array_equal(arrived, np.arange(count, dtype=np.int32))
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    print(f"1 GiB from {client} wrapper: {seconds:.1f} s, server's peak {int(peak) >> 10} MB")


if __name__ == "__main__":
    for each in ("our", "the stock"):
        _gigabyte(each)
    with _server() as (served, _, _):
        _workloads(served)
        _wrappers(served)
