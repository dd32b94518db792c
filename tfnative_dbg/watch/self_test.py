"""Watches one op. Prints the hooked device classes, or why it was not seen as it should be."""

import json
import os
import sys
import tempfile
from pathlib import Path

from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.watch import hooks
from tfnative_dbg.watch.hook_options import HookOptions
from tfnative_dbg.watch.options import LEVELS


def main(module: str, scratch: str) -> None:
    hooks.load(Path(module))
    import tensorflow as tf

    from tfnative_dbg.watch import _hooks
    from tfnative_dbg.watch.python_hooks import install

    devices = _hooks.hook_devices()
    install.connect()
    with tempfile.TemporaryDirectory(dir=scratch) as folder, tf.device("CPU:0"):
        values, level = tf.constant([1.0, 2.0, 0.0]), LEVELS.index("full")
        options = HookOptions(
            folder=os.fsencode(folder), level=level, max_bytes=1 << 20, ops=["Neg"]
        )
        handle = _hooks.start_watch(options)
        tf.raw_ops.Neg(x=values)
        _hooks.stop_watch(handle)
        seen = ProcessRecording(Path(folder)).tensors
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
