"""What a probe costs while it does not fire, compared with the same loop with no probe."""

from pathlib import Path

import numpy as np

import tfnative_dbg as dbg

if __name__ == "__main__":
    ops = dbg.swap(Path(__file__).with_suffix(".cc"))
    empty, *probed = np.median([ops.idle_probe() for _ in range(7)], axis=0)
    print(f"the empty loop: {empty:.1f} ns a turn")
    for name, time in zip(("if", "first", "every"), probed, strict=True):
        print(f"{name:6}{time:5.1f} ns a turn, {time - empty:+.1f} ns")
