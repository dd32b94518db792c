"""The full health scan beside DebugNumericSummary and numpy.max, on float32."""

import os
from functools import partial

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

import numpy as np
import tensorflow as tf
from timing import paired

from tfnative_dbg.watch import hooks
from tfnative_dbg.watch.scan import scan


def main() -> None:
    hooks.load()
    from tfnative_dbg.watch import _hooks

    for megabytes, rounds in ((256, 9), (1, 201)):
        values = np.random.default_rng(0).standard_normal(megabytes << 18, np.float32)
        tensor = tf.constant(values)
        peer = partial(tf.raw_ops.DebugNumericSummary, input=tensor, tensor_name="x:0")
        ours = {name: partial(scan, values, i) for i, name in enumerate(_hooks.scanners())}
        times = paired({"DebugNumericSummary": peer, "numpy.max": values.max, **ours}, rounds)
        print(f"{megabytes} MB")
        for name, time in times.items():
            print(
                f"  {name:20}{time / values.size * 1e9:7.3f} ns a value"
                f"{times['DebugNumericSummary'] / time:7.1f}x as fast as DebugNumericSummary"
                f"{time / times['numpy.max']:7.2f}x the time of numpy.max"
            )


if __name__ == "__main__":
    main()
