"""What watching costs a training step, beside tf.debugging.enable_check_numerics."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

import keras
import tensorflow as tf
from timing import seconds

import tfnative_dbg as dbg

_ROUNDS = 7


def _eager() -> Callable[[], object]:
    x = tf.ones([4, 4])
    return lambda: [tf.raw_ops.Mul(x=x, y=x) for _ in range(200)]


def _mlp() -> Callable[[], object]:
    layers = [keras.layers.Dense(size, "relu") for size in (256, 256, 10)]
    model, optimizer = keras.Sequential([keras.Input((784,)), *layers]), keras.optimizers.Adam()
    batch = tf.random.normal([128, 784])

    @tf.function
    def step() -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(batch) - 1))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

    return step


@contextlib.contextmanager
def _check_numerics() -> Iterator[None]:
    tf.debugging.enable_check_numerics()
    try:
        yield
    finally:
        tf.debugging.disable_check_numerics()


_WATCHERS: dict[str, Callable[[], Any]] = {
    "unwatched": contextlib.nullcontext,
    "record": lambda: dbg.watch("record"),
    "check": lambda: dbg.watch("check"),
    "full": lambda: dbg.watch("full"),
    "enable_check_numerics": _check_numerics,
}


def _compare(make_step: Callable[[], Callable[[], object]]) -> dict[str, float]:
    # A step for each, since enable_check_numerics changes what is traced under it.
    steps = {name: make_step() for name in _WATCHERS}
    best = dict.fromkeys(_WATCHERS, float("inf"))
    for _ in range(_ROUNDS):
        for name, watcher in _WATCHERS.items():
            with watcher():
                step = steps[name]
                step()
                time = seconds(lambda step=step: [step() for _ in range(40)])
                best[name] = min(best[name], time)
    return {name: time / best["unwatched"] for name, time in best.items()}


if __name__ == "__main__":
    for title, make_step in (("200 eager ops on 4x4", _eager), ("MLP, batch 128, Adam", _mlp)):
        print(
            title,
            *(f"{name} {ratio:.2f}x" for name, ratio in _compare(make_step).items()),
            sep="\n  ",
        )
