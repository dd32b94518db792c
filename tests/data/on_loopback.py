"""Runs jobs that start TensorFlow's server, in a new network namespace: SCENE TFNDBG OUT"""

import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys

SET_INTERFACE_FLAGS, UP = 0x8914, 1


def connect_to_nobody():
    import tensorflow as tf

    cluster = tf.train.ClusterSpec({"worker": ["127.0.0.1:2222"]})
    tf.config.experimental_connect_to_cluster(cluster)
    tf.abs(1.0)  # connects


def fail_remotely():
    import tensorflow as tf

    server = "import tensorflow as tf; tf.distribute.Server({'worker': ['127.0.0.1:2223']}).join()"
    remote = subprocess.Popen([sys.executable, "-E", "-c", server])
    try:
        with tf.Graph().as_default(), tf.compat.v1.Session("grpc://127.0.0.1:2223") as session:
            fed = tf.compat.v1.placeholder(tf.int32)
            session.run(tf.gather([1], fed), {fed: 5})
    finally:
        remote.kill()


def work():
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()

    @tf.function
    def total():
        return tf.distribute.get_replica_context().all_reduce("SUM", tf.ones([2]))

    print(strategy.run(total), flush=True)
    if strategy.cluster_resolver.task_id == 0:
        strategy.run(total)  # reduces
    sys.stdin.read()


def cluster(tfndbg, out):
    remote = subprocess.Popen([tfndbg, "run", "--out", f"{out}/remote", __file__, "fail_remotely"])
    with socket.create_server(("127.0.0.1", 2222)):
        flags = ["--hang-after", "2", "--exit-on-hang", "--out", f"{out}/silent"]
        subprocess.run([tfndbg, "run", *flags, __file__, "connect_to_nobody"], timeout=300)
    remote.wait(300)


def workers(tfndbg, out):
    def start(index, *flags):
        tasks = {"worker": ["127.0.0.1:2224", "127.0.0.1:2225"]}
        config = json.dumps({"cluster": tasks, "task": {"type": "worker", "index": index}})
        command = [tfndbg, "run", "--join", "--out", out, *flags, __file__, "work"]
        return subprocess.Popen(
            command, env=os.environ | {"TF_CONFIG": config}, stdin=subprocess.PIPE
        )

    late, waiting = start(1), start(0, "--hang-after", "8", "--exit-on-hang")
    try:
        waiting.wait(300)
    finally:
        # A worker swallows SIGTERM.
        for job in (late, waiting):
            job.send_signal(signal.SIGQUIT)
            job.wait(60)


if __name__ == "__main__":
    if sys.argv[2:]:
        with socket.socket() as control:
            fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    globals()[sys.argv[1]](*sys.argv[2:])
