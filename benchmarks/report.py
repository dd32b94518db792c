"""How a report's time and memory grow with the records, and with the traced functions.

The first is compared with just reading the files. The second also times tracing under a watch.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import seconds

_TFNDBG = Path(sys.executable).with_name("tfndbg")
_SCRIPT = """
import sys, tensorflow as tf, tfnative_dbg as dbg

@tf.function
def step(x):
    for _ in tf.range(100):
        x = tf.sqrt(tf.cumsum(x) + 1.0)
    return x

with dbg.watch("full", out=sys.argv[1], max_mb=10_000) as run:
    step(tf.ones([8]))
    for _ in range(int(sys.argv[2]) // (len(run.calls()) + len(run.health()))):
        step(tf.ones([8]))
    tf.math.log(0.0)
"""
_TRACING = """
import sys, time, tensorflow as tf, tfnative_dbg as dbg

def seconds(count):
    start = time.process_time()
    for _ in range(count):
        tf.function(lambda x: tf.sqrt(x) * x + 1.0, autograph=False)(tf.ones([4]))
    return (time.process_time() - start) / count

tf.get_logger().setLevel("ERROR")
before = seconds(200)
with dbg.watch(out=sys.argv[1]):
    watched = seconds(int(sys.argv[2]))
    tf.math.log(0.0)
ratio = 2 * watched / (before + seconds(200))
print(f"{sys.argv[2]} functions: tracing and one call take {ratio:.2f}x the unwatched time")
"""


def _measure(*command: object) -> tuple[float, float]:
    """Seconds, and peak resident megabytes."""
    usage = []

    def run() -> None:
        process = subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL)
        _, process.returncode, used = os.wait4(process.pid, 0)
        usage.append(used.ru_maxrss / 1e3)
        assert process.returncode == 0

    return seconds(run), usage[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        script, out = Path(scratch, "record.py"), Path(scratch, "out")
        script.write_text(_SCRIPT)
        for records in (1_000_000, 10_000_000):
            subprocess.run([sys.executable, script, out, str(records)], check=True)
            files = list(out.glob("*/*.bin"))
            reading, _ = _measure("cksum", *files)
            print(f"{records} records, {sum(f.stat().st_size for f in files) / 1e6:.0f} MB")
            for flags in ([], ["--json"], ["--placements"]):
                time, memory = _measure(_TFNDBG, "report", out, *flags)
                print(
                    f"  report {' '.join(flags)}: {time:.2f} s,",
                    f"{time / reading:.1f}x cksum, {memory:.0f} MB",
                )
            shutil.rmtree(out)
        script.write_text(_TRACING)
        for functions in (1_000, 10_000):
            subprocess.run([sys.executable, script, out, str(functions)], check=True)
            print("  report: {:.2f} s, {:.0f} MB".format(*_measure(_TFNDBG, "report", out)))
            shutil.rmtree(out)
