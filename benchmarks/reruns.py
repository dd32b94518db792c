"""How long the rerun of a bad compiled step takes, against a process that only runs that step."""

import os
import subprocess
import sys
import time

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

import keras
from workloads import COMPILED

import tfnative_dbg as dbg

_ALONE = "import sys, workloads; workloads.COMPILED[sys.argv[1]]()()"


def _rerun_seconds(title: str) -> tuple[float, str]:
    watch = dbg.watch()
    # Weights this large overflow in the first step.
    keras.initializers.GlorotUniform.__call__ = lambda _, shape, dtype=None: keras.ops.full(
        shape, 1e20, dtype
    )
    COMPILED[title]()()
    start = time.perf_counter()
    watch.stop()
    seconds, [first, *_] = time.perf_counter() - start, watch.findings()
    assert first.rerun["reproduced"]
    return seconds, first.message


if __name__ == "__main__":
    for title in COMPILED:
        seconds, found = _rerun_seconds(title)
        start = time.perf_counter()
        command = [sys.executable, "-c", _ALONE, title]
        subprocess.run(command, cwd=os.path.dirname(__file__), capture_output=True, check=True)
        ratio = seconds / (time.perf_counter() - start)
        print(f"{title}\n  {seconds:.1f} s, {ratio:.2f}x the step alone; {found}", flush=True)
