"""Watches start and stop while other threads are inside kernels."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import tfnative_dbg as dbg

WATCHES = 30


class Worker:
    """Its tensors have a size and values of their own, by which its records are told apart."""

    def __init__(self, number, in_a_function):
        # Large, so that a watch often ends while the hook is scanning for it.
        self.size, self.value = 1_000_000 + number, float(number)
        self.x = tf.fill([self.size], self.value)
        self.expected = np.full(self.size, self.value**2, np.float32)
        self.step = tf.function(self._compute) if in_a_function else self._compute
        self.finished_a_round = threading.Event()

    def _compute(self, x):
        return tf.reverse(tf.square(x), [0])

    def check_a_round(self):
        assert np.array_equal(self.step(self.x), self.expected)

    def work(self, stop):
        try:
            while not stop.is_set():
                # Read first, so that the event is set only by a round that began after it was made.
                finished = self.finished_a_round
                self.check_a_round()
                finished.set()
        finally:
            stop.set()
            self.finished_a_round.set()


def wait_for_a_whole_round(workers, stop):
    for worker in workers:
        worker.finished_a_round = threading.Event()
    for worker in workers:
        assert stop.is_set() or worker.finished_a_round.wait(300)


@pytest.mark.fresh
def test_watches_come_and_go_while_threads_run_kernels():
    workers = [Worker(number, in_a_function=number % 2) for number in range(1, 7)]
    # Tracing, and the first watch's setup, are not what is raced here.
    with dbg.watch():
        for worker in workers:
            worker.check_a_round()

    stop, runs = threading.Event(), []
    with ThreadPoolExecutor(len(workers)) as pool:
        working = [pool.submit(worker.work, stop) for worker in workers]
        try:
            for index in range(WATCHES):
                runs.append(dbg.watch("full"))
                wait_for_a_whole_round(workers, stop)
                # Of three watches, two overlap and end in the order that they began; one is alone.
                if index % 3:
                    for run in runs[-2:]:
                        run.stop()
        finally:
            stop.set()
            for work in working:
                work.result()

    values = {worker.size: worker.value**2 for worker in workers}
    for run in runs:
        rows = [row for row in run.health() if row.op in ("Square", "ReverseV2")]
        seen = {(row.op, row.shape) for row in rows}
        assert seen == {(op, (size,)) for op in ("Square", "ReverseV2") for size in values}
        for row in rows:
            [size] = row.shape
            assert (row.positive, row.min, row.max) == (size, values[size], values[size])
        calls = list(run.calls()["call"])
        assert len(calls) == len(set(calls))
        assert {row.call for row in rows} <= set(calls)
        assert (len(run.findings()), run.not_inspected()) == (0, [])
