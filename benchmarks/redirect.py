"""A changed probe in a redirected file, and redirecting that file from the cache.

python benchmarks/redirect.py SOURCE FILE:LINE...
"""

import os
import statistics
import sys
import tempfile

from build import run, show, time_rebuild

_TIMED_SWAP = """
import sys, time, tensorflow as tf
start = time.perf_counter()
import tfnative_dbg as dbg
dbg.swap(sys.argv[1], source=sys.argv[2])
print(time.perf_counter() - start)
"""


def main(source: str, places: list[str]) -> None:
    for place in places:
        file = place.rpartition(":")[0]
        time_rebuild(file, place, "--source", source)
        times = [float(run(sys.executable, "-c", _TIMED_SWAP, file, source)) for _ in range(5)]
        show(f"dbg.swap('{os.path.basename(file)}'), cached", statistics.median(times))


if __name__ == "__main__":
    tree = os.path.abspath(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(tree, sys.argv[2:])
