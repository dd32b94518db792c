"""Watches one op. Prints the hooked device classes, or why it was not seen as it should be."""

import json
import os
import sys
import tempfile
from pathlib import Path

from tfnative_dbg.recording.part import Part
from tfnative_dbg.watch import hooks
from tfnative_dbg.watch.options import LEVELS


def main(module: str, scratch: str) -> None:
    hooks.load(Path(module))
    import tensorflow as tf

    from tfnative_dbg import _hooks
    from tfnative_dbg.watch import taps

    devices = _hooks.hook_devices()
    taps.connect()
    with tempfile.TemporaryDirectory(dir=scratch) as folder, tf.device("CPU:0"):
        values, level = tf.constant([1.0, 2.0, 0.0]), LEVELS.index("full")
        place = os.fsencode(folder)
        handle = _hooks.start_watch(
            place, level, 1 << 20, ["Neg"], [], 1, {}, False, False, [], b"", b"", [], False
        )
        tf.raw_ops.Neg(x=values)
        _hooks.stop_watch(handle)
        seen = Part(Path(folder)).tensors
    if seen[["count", "negative", "min"]].tolist() != [(3, 2, -2.0)]:
        raise RuntimeError(f"the hook on {', '.join(devices)} did not see a test op")
    Path(scratch, hooks.LAYOUT).write_text(json.dumps(_hooks.layout()))
    print(", ".join(devices))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except RuntimeError as error:
        print(error)
        sys.exit(1)
