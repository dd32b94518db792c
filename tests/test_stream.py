"""Our own stream: from the hook, through the sender, to our server and to TensorFlow's."""

import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tensorflow as tf
from commands import BIN, DATA, ROOT, blamed, free_address, refusal, report, run, started, tfndbg
from tensorflow.core.debug import debug_service_pb2_grpc
from tensorflow.python.debug.lib import grpc_debug_server
from tensorflow.python.debug.wrappers.framework import WatchOptions

import tfnative_dbg as dbg


@pytest.mark.fresh
def test_the_server_gets_the_same_recording():
    model = tf.keras.Sequential([tf.keras.layers.Dense(2)])
    model.compile("sgd", "mse")
    with dbg.serve() as first, dbg.serve() as second:
        both = [first.address, f"grpc://{second.address}"]
        with dbg.watch(stream=both, stream_values=["Log", "Cast"], max_mb=2) as local:
            model.fit(np.ones((8, 3)), np.ones((8, 2)), batch_size=4, verbose=0)
            tf.function(tf.cumsum)(tf.ones([2]))
            for _ in range(6000):
                tf.abs(1.0)
            with tf.Graph().as_default(), tf.compat.v1.Session() as session:
                fed = tf.compat.v1.placeholder(tf.float32)
                session.run(tf.sqrt(fed), {fed: 4})
            tf.cast([[1.5], [-2]], tf.bfloat16)
            tf.math.log([0.0, 1.0]) * 0  # born
    for server in (first, second):
        names = local.health()[0].worker, server.workers[0].name
        assert server.health().to_json() == local.health().to_json().replace(*names)
        assert server.placements().to_json() == local.placements().to_json().replace(*names)
        assert any("older tensor records" in spot for spot in server.not_inspected())
        assert blamed(server) == ("Log", "born")
        assert server.value(server.history("Log")[-1]).tolist() == [-np.inf, 0]
        assert server.value(server.history("Cast")[-1]).tolist() == [[1.5], [-2]]
    assert {"Sqrt", "Cumsum", "MatMul"} <= set(first.placements()["op"])
    with pytest.raises(dbg.Error, match="only the health of"):
        first.value(first.history("Sqrt")[-1])


@pytest.mark.fresh
def test_watch_fn_and_thread_filter():
    asked = []

    def choose(fetches, feeds):
        asked.append(fetches)
        return (
            WatchOptions("DebugIdentity", None, "Cum")
            if asked.count("total") == 2
            else fetches is None
        )

    @tf.function
    def total(x):
        return tf.cumsum(tf.exp(x))

    def work(eager_op):
        eager_op(1.0)
        for value in (0.0, 1.0, 2.0):
            total(tf.fill([2], value))

    with (
        dbg.serve() as server,
        dbg.watch(stream=server.address, watch_fn=choose, thread_name_filter="train"),
    ):
        work(tf.sin)
        with ThreadPoolExecutor(1, "trainer") as pool:
            pool.submit(work, tf.cos).result()
    assert asked == [None, "total", "total", "total"]
    health = server.health()
    [row] = health[health["function"] == "total"]
    assert (row.op, server.value(row)[1]) == ("Cumsum", pytest.approx(2 * np.e))
    assert "Cos" in health["op"] and "Sin" not in health["op"]


@pytest.mark.parametrize("address", [6064, ("a:1",), ["a:1", None], b"a:1"])
def test_an_address_of_another_type(address):
    with pytest.raises(TypeError, match="str, or a list"):
        dbg.watch(stream=address)
    with pytest.raises(TypeError, match="str, or a list"):
        dbg.GrpcDebugWrapperSession(None, address)


@pytest.mark.fresh
def test_the_wrapper_session_and_tensorflows_own_servicer():
    runs, nodes, tensors = [], set(), {}

    class Handler(grpc_debug_server.EventListenerBaseStreamHandler):
        def on_core_metadata_event(self, event):
            runs.append(json.loads(event.log_message.message)["session_run_index"])

        def on_graph_def(self, graph_def, device_name, wall_time):
            nodes.update(node.name for node in graph_def.node)

        def on_value_event(self, event):
            value = event.summary.value[0]
            tensors[value.node_name] = tf.make_ndarray(value.tensor)

    # Its own run_server() would bind every interface.
    stock = grpc.server(ThreadPoolExecutor(2))
    servicer = grpc_debug_server.EventListenerBaseServicer(0, Handler)
    debug_service_pb2_grpc.add_EventListenerServicer_to_server(servicer, stock)
    port = stock.add_insecure_port("127.0.0.1:0")
    stock.start()

    with tf.Graph().as_default() as graph:
        size = tf.compat.v1.placeholder(tf.float32, [])
        root = tf.sqrt(tf.range(size) - 1, name="root")
        plain = tf.compat.v1.Session()
        with dbg.GrpcDebugWrapperSession(plain, f"127.0.0.1:{port}", log_usage=False) as session:
            assert root.eval({size: 3_000_000}).shape == (3_000_000,)
            plain.run(root, {size: 5})
            assert (session.graph, session.session, session.run_call_count) == (graph, plain, 1)
            assert session.make_callable(tf.abs(size), [size])(-2) == 2
            with pytest.raises(dbg.Error, match=r"wait_for_worker\(\).step\(\)"):
                session.invoke_node_stepper(None)
        session.close()
    stock.stop(None)
    assert set(runs) == {1, 3} and "root" in nodes
    np.testing.assert_allclose(
        tensors["root:0:DebugIdentity"][1:], np.sqrt(np.arange(2_999_999)), 1e-6
    )
    assert tensors["root:0:DebugNumericSummary"][:8].tolist() == [1, 3e6, 1, 0, 0, 1, 3e6 - 2, 0]


@pytest.mark.fresh
def test_an_absent_or_silent_server_costs_only_counted_drops(tmp_path):
    os.dup2(os.open(tmp_path / "said", os.O_WRONLY | os.O_CREAT), 2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        addresses = [free_address(), f"127.0.0.1:{silent.getsockname()[1]}"]
        with dbg.watch(stream=addresses, stream_values="Fill") as local:
            for _ in range(3):
                tf.ones([1000])
            silent.close()
    spots = "\n".join(local.not_inspected())
    for address in addresses:
        assert f"by grpc://{address}: the end of the stream (UNAVAILABLE" in spots
        assert f"by grpc://{address}: 3 values, which were dropped" in spots
    assert (tmp_path / "said").read_text().count("and the job runs on") == 2


@pytest.mark.fresh
def test_a_server_says_that_a_stream_broke_off():
    with dbg.serve() as whole, dbg.serve() as cut, dbg.watch(stream=[whole.address, cut.address]):
        cut.wait_for_worker(60)
        cut.stop()
        tf.math.log(-1.0)
    assert not len(cut.findings()) and "has not reached its end" in cut.not_inspected()[-1]
    assert len(whole.findings()) == 1
    assert not any("has not reached its end" in spot for spot in whole.not_inspected())


@pytest.mark.fresh
def test_a_restarted_server_catches_up(tmp_path):
    server = dbg.serve(out=tmp_path)
    with dbg.watch(stream=server.address):
        tf.sin(1.0)
        server.stop()
        tf.cos(1.0)
        server = dbg.serve(server.port, out=tmp_path, pause=True)
        with pytest.raises(TimeoutError):
            server.wait_for_worker(60).wait(0.5)
        tf.tan(1.0)
    server.stop()
    assert [op for op in server.health()["op"] if op[0] != "_"] == ["Sin", "Cos", "Tan"]


def test_the_commands_with_two_workers_and_a_crash(tmp_path):
    with started(BIN / "tfndbg", "serve", "--port", 0, "--out", tmp_path / "served") as server:
        address = server.stdout.readline().split()[2].rstrip(",")
        assert "may be in use" in refusal(
            "serve", "--port", address.partition(":")[2], cwd=tmp_path
        )
        stream = ["run", "--stream", address]
        tfndbg(*stream, ROOT / "examples/digits.py", cwd=tmp_path)
        tfndbg(*stream, DATA / "cases/crash_unbatch.py", cwd=tmp_path, status=128 + signal.SIGABRT)
        server.send_signal(signal.SIGINT)
        assert "in Unbatch" in server.communicate()[0]
    crash, nan, *_ = report(tmp_path / "served")["findings"]
    assert (crash["op"], crash["saved"]["missing"], nan["op"]) == ("Unbatch", [], "Log")
    assert crash["worker"] != nan["worker"] and "tf.math.log" in nan["python"]["text"]


@pytest.mark.fresh
def test_tls_and_the_token(tmp_path):
    tls = tmp_path / "cert.pem", tmp_path / "key.pem"
    name = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", tls[1]]
    run("openssl", "req", "-x509", *name, *key, "-out", tls[0])
    for file in tls:
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    # These are refused before anything is bound.
    for options in ({}, {"tls": tls}):
        with pytest.raises(dbg.Error, match="wants TLS and a token"):
            dbg.serve(host="0.0.0.0", **options)

    os.environ |= {"TFNDBG_TOKEN": "right", "TFNDBG_TLS_CA": str(tls[0])}
    with dbg.serve(tls=tls) as server:
        with dbg.watch(stream=server.address):
            tf.sin(1.0)
        os.environ["TFNDBG_TOKEN"] = "wrong"
        with dbg.watch(stream=server.address) as refused:
            tf.cos(1.0)
    assert server.address.startswith("grpcs://") and len(server.workers) == 1
    assert "Sin" in server.health()["op"]
    assert "UNAUTHENTICATED" in refused.not_inspected()[0]
