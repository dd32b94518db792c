"""A watch and tf.profiler share the thread pools' one event collector."""

import pytest
import tensorflow as tf
from commands import blamed

import tfnative_dbg as dbg


def _pipeline():
    data = tf.data.Dataset.from_tensor_slices([1.0, 0.0])
    list(data.map(lambda x: tf.math.log(x), num_parallel_calls=2))  # mapped


def _on_the_pools():
    tf.function(lambda x: tf.matmul(x, x) + tf.matmul(x, -x))(tf.ones([300, 300]))


@pytest.mark.fresh
@pytest.mark.parametrize(
    "order",
    [
        "watch profile work unprofile unwatch",
        "watch profile work unwatch unprofile",
        "profile watch work unprofile unwatch",
        "profile watch work unwatch unprofile",
        "watch profile pools unprofile work unwatch",
        "profile watch pools unprofile work unwatch",
        "watch work unwatch profile pools unprofile",
        "watch work profile unwatch pools unprofile",
    ],
)
def test_a_watch_and_a_profile(order, tmp_path):
    watches = []
    steps = {
        "watch": lambda: watches.append(dbg.watch("full")),
        "unwatch": lambda: watches[0].stop(),
        "profile": lambda: tf.profiler.experimental.start(str(tmp_path)),
        "unprofile": tf.profiler.experimental.stop,
        "pools": _on_the_pools,
        "work": lambda: (_pipeline(), _on_the_pools()),
    }
    for step in order.split():
        steps[step]()

    [run] = watches
    assert blamed(run) == ("Log", "mapped")
    # A kernel on a pool's thread knows its step only through the collector.
    assert {bool(call.step) for call in run.calls() if "MatMul" in call.op} == {True}
    [profile] = tmp_path.rglob("*.xplane.pb")
    for event in (b"Record", b"StartRegion", b"StopRegion"):
        assert b"ThreadpoolListener::" + event in profile.read_bytes()
    assert b"Not collecting events" not in profile.read_bytes()
