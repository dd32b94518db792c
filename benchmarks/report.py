"""How a report's time and memory grow with the recording, against just reading its files."""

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
