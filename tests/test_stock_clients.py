"""TensorFlow's own debug wrappers against our server, and messages that it must refuse."""

import json
import threading

import grpc
import numpy as np
import pytest
import tensorflow as tf
from commands import blamed, errors
from hypothesis import given
from hypothesis import strategies as st
from tensorflow.core.debug.debug_service_pb2_grpc import EventListenerStub
from tensorflow.core.util.event_pb2 import Event
from tensorflow.python.debug.wrappers import framework, grpc_wrapper

import tfnative_dbg as dbg
from tfnative_dbg.stream import wire


def _model():
    tf.compat.v1.disable_eager_execution()
    fed = tf.compat.v1.placeholder(tf.float32, name="fed")
    logged = tf.math.log(tf.cumsum(fed), name="logged")  # born
    return fed, tf.reduce_sum(logged * (fed + 1), name="loss")


@pytest.mark.fresh
def test_the_stock_wrapper():
    fed, loss = _model()
    both = framework.WatchOptions(
        ["DebugIdentity", "DebugNumericSummary"], tolerate_debug_op_creation_failures=True
    )
    with dbg.serve() as server:
        session = grpc_wrapper.GrpcDebugWrapperSession(
            tf.compat.v1.Session(), server.address, lambda *_: both
        )
        session.run([loss, tf.as_string(fed)], {fed: [1, 2]})
        session.run(loss, {fed: np.ones(3_000_000)})
        assert np.isnan(session.run(loss, {fed: [1, -1]}))
        [finding], history = errors(server), server.history("logged")
        # A second session is the same worker, unless a path tells it apart.
        for address, runs in ((server.address, 1), (f"{server.address}/other", 2)):
            other = grpc_wrapper.GrpcDebugWrapperSession(tf.compat.v1.Session(), address)
            for _ in range(runs):
                other.run(fed + 2, {fed: 1})
        assert len(server.workers) == 2
    assert [(row.step, row.shape, row.neg_inf) for row in history] == [
        (1, (2,), 0),
        (2, (3_000_000,), 0),
        (3, (2,), 1),
    ]
    np.testing.assert_allclose(server.value(history[1]), np.log(np.arange(1, 3e6 + 1)), 1e-6)
    assert (finding.message, finding.step, finding.inputs[0]["health"]["zero"]) == (
        "NaN born in Log",
        3,
        1,
    )
    assert "a stock client, did not choose to send" in server.not_inspected()[-1]
    assert [hop["op"] for hop in finding.path] == ["Log", "Mul"]


def _masked(x):
    return tf.nn.softmax(x + tf.where(x > 0, 0.0, -np.inf))


def _guarded(x):
    logged = tf.math.log(x)
    return tf.where(tf.math.is_finite(logged), logged, 0.0)


def _skipped_update(x):
    weight, logged = tf.Variable([1.0, 1.0]), tf.math.log(x)
    finite = tf.reduce_all(tf.math.is_finite(logged))
    return tf.cond(finite, lambda: weight.assign_add(logged), lambda: x)


def _overflows_in_one_iteration(x):
    def body(i, total):
        return i + 1, total + tf.reduce_sum(tf.math.log(x + i))

    return tf.while_loop(lambda i, _: i < 3, body, [0.0, 0.0])[1]


def _tail(x):
    return x[1:]


def _largest_inverse(x):
    return tf.reduce_max(1 / x)


def _update(x):
    weight = tf.Variable([1.0, 1.0])
    return weight.assign_add(tf.math.log(x - 1) * 2, read_value=False), weight * 2


_LOG = "infinity born in Log"
_STAYED = f"{_LOG}; no bad value left the call"


@pytest.mark.fresh
@pytest.mark.parametrize(
    ("model", "fed", "watched_ops", "expected"),
    [
        (tf.math.log, [0, 1], None, [("error", _LOG)]),
        (_guarded, [0, 1], None, [("note", _STAYED)]),
        (_skipped_update, [0, 1], None, [("note", _STAYED)]),
        (_overflows_in_one_iteration, [0, 1], None, [("error", _LOG)]),
        (_update, [0, 2], None, [("error", "NaN born in Log")]),
        (_masked, [0, 1], None, []),
        (_masked, [0, 0], None, [("error", "NaN born in Softmax, from an infinity that the")]),
        (tf.cumsum, [np.nan, 1], None, [("error", "bad data: NaN was fed in")]),
        (_tail, [np.nan, 1], None, [("note", "bad data: NaN was fed in")]),
        # What the client does not send is never taken to be finite, or to be a mask.
        (_guarded, [0, 1], "Log", [("error", _LOG)]),
        (_guarded, [0, 1], "Log|IsFinite|SelectV2", [("note", _STAYED)]),
        (_largest_inverse, [0, 1], "Max", [("error", "infinity born in")]),
    ],
)
def test_a_stock_client_is_judged_as_the_hook_is(model, fed, watched_ops, expected):
    tf.compat.v1.disable_eager_execution()
    x = tf.compat.v1.placeholder(tf.float32, [2])
    fetches, plain = model(x), tf.compat.v1.Session()
    plain.run(tf.compat.v1.global_variables_initializer())
    options = framework.WatchOptions(
        op_type_regex_allowlist=watched_ops, tolerate_debug_op_creation_failures=True
    )
    with dbg.serve() as server:
        session = grpc_wrapper.GrpcDebugWrapperSession(plain, server.address, lambda *_: options)
        # The last run's graph is not the last one that was sent.
        session.run(fetches, {x: [2, 3]})
        session.run(tf.sin(x), {x: [2, 3]})
        for _ in range(2):
            session.run(fetches, {x: fed})
    found = [(each.severity, each.message) for each in server.findings()]
    assert len(found) == len(expected), found
    for (severity, message), (wanted, start) in zip(found, expected, strict=True):
        assert severity == wanted and message.startswith(start), found
    unsent = [spot for spot in server.not_inspected() if spot.startswith("some ")]
    assert bool(unsent) == bool(watched_ops), unsent


@pytest.mark.fresh
def test_stepping_the_stock_tensorboard_wrapper():
    fed, loss = _model()
    with dbg.serve(pause=True) as server:
        fetches = [loss, tf.reshape(fed, [2, 1]) @ tf.reshape(fed, [1, 2])]
        session = grpc_wrapper.TensorBoardDebugWrapperSession(
            tf.compat.v1.Session(), server.address
        )
        job = threading.Thread(
            target=lambda: [session.run(fetches, {fed: [n, -1]}) for n in (5, 4, 3, 2, 1, 7)],
            daemon=True,
        )
        job.start()
        worker = server.wait_for_worker(60)
        assert worker.wait(60).step == 1
        assert worker.continue_steps(2, 60).step == 3
        assert worker.continue_to("MatMul", 60).op == "MatMul"
        stop = worker.continue_until("inf", "logged", 60)
        assert (stop.step, stop.python.text[-6:]) == (5, "# born")
        assert stop.outputs[0].value().tolist() == [0, -np.inf]
        assert all(each.value().tolist() == [1, 0] for each in stop.inputs)
        worker.resume()
        job.join(60)
        assert not job.is_alive() and len(server.workers) == 1
    assert blamed(server) == ("Log", "born")
    assert "# born" in server._folder().parts[0].sources[__file__]


def _chunk(name="x:0:DebugIdentity", shape=(4,), size=8, index=0, count=2, place=None):
    event = Event()
    tensor = {
        "dtype": 1,
        "tensor_shape": {"dim": [{"size": n} for n in shape]},
        "tensor_content": bytes(size),
    }
    value = event.summary.value.add(node_name=name, tensor=tensor)
    place = place or json.dumps({"device": "../d", "numChunks": count, "chunkIndex": index})
    value.metadata.plugin_data.content = place.encode()
    return event


@pytest.mark.fresh
def test_bad_messages_are_refused_and_lose_nothing_else(tmp_path):
    whole = _chunk("../../x:0:DebugIdentity", size=16, count=1)
    invalid, too_large = grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED
    cases = [
        ([_chunk(index=1)], invalid, "came in the place of 0"),
        ([_chunk(), _chunk()], invalid, "came in the place of 1"),
        ([_chunk(count=1)], invalid, "do not fit its shape"),
        ([_chunk(name="x")], invalid, "is not node:slot:DebugOp"),
        ([_chunk(shape=[-1])], invalid, "impossible shape"),
        ([_chunk(place="[")], invalid, "lacks the JSON"),
        (
            [_chunk("x:0:DebugNumericSummary", size=16, count=1)],
            invalid,
            "is not DebugNumericSummary's",
        ),
        ([Event(graph_def=b"no head")], invalid, "does not start with"),
        ([Event(graph_def=b"h|1|2|")], invalid, "out of order"),
        ([Event(graph_def=b"h|0|1|\xff")], invalid, "a graph is malformed"),
        ([_chunk(shape=[2**40, 2**40])], too_large, "past --max-mb"),
        ([_chunk(f"x{n}:0:DebugIdentity") for n in range(65)], too_large, "are unfinished"),
    ]
    with (
        dbg.serve(out=tmp_path / "out") as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        send = EventListenerStub(channel).SendEvents
        for events, code, text in cases:
            with pytest.raises(grpc.RpcError) as refused:
                list(send(iter([whole, *events])))
            assert refused.value.code() == code and text in refused.value.details()
        with pytest.raises(grpc.RpcError, match="larger than max"):
            list(send(iter([_chunk(size=33 << 20)])))
        # A client that dies in a tensor.
        assert list(send(iter([whole, _chunk()]))) == []

        exchange = channel.unary_unary(f"/{wire.SERVICE}/{wire.METHOD}")
        header = {"id": "a" * 32, "session": None}
        for message, text in [
            (b"\xff", "malformed"),
            (wire.pack(header | {"id": "../x"}, []), "has no id"),
            (wire.pack(header, [wire.Piece(wire.NODE, ["../x"], 0, 1, b"x")]), "whole numbers"),
            (wire.pack(header, [wire.Piece(wire.NODE, [1], 5, 9, b"x")]), "out of order"),
            (wire.pack(header, [wire.Piece(wire.TABLE, [], 1 << 50, 0, b"x")]), "--max-mb"),
        ]:
            with pytest.raises(grpc.RpcError, match=text):
                exchange(message)
    assert [row.node for row in server.health()] == ["../../x"] * (len(cases) + 1)
    assert "the tensor x:0, in which the stream ended" in server.not_inspected()
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert not [*tmp_path.rglob("*.arriving")] and not [*tmp_path.rglob("x*")]


@given(
    st.binary(max_size=40),
    st.lists(st.tuples(st.integers(0, 2**64 - 1), st.binary(max_size=9)), max_size=3),
)
def test_the_wire_gives_back_its_pieces_or_refuses(noise, contents):
    pieces = [wire.Piece(wire.NODE, [number], 0, len(data), data) for number, data in contents]
    message = wire.pack({}, pieces)
    assert wire.unpack(message)[1] == pieces
    with pytest.raises(ValueError):
        wire.unpack(message[: -1 - len(noise) % 8])
