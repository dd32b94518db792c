"""Plants a NaN on each device other than the CPU, and prints whether a watch finds it."""

import sys

import tensorflow as tf

from tfnative_dbg.recording.names import short_device
from tfnative_dbg.watch.options import Options
from tfnative_dbg.watch.run import Run

# Enough for the device's own kernels to check them.
_VALUES = [1.0] * 1000 + [-1.0]


def _try_device(device: str) -> tuple[bool, str]:
    # `check` looks at the tensor on the device, and `full` copies it.
    for level in ("check", "full"):
        with Run(None, Options(level), None) as run, tf.device(device):
            roots = tf.raw_ops.Sqrt(x=tf.constant(_VALUES))
        if not roots.device.endswith(device):
            return True, "not tried, since it has no kernel for Sqrt"
        births = [(each["op"], each["device"], each["cause"]) for each in run.findings()]
        if ("Sqrt", roots.device, "computed") not in births:
            return False, f"missed a planted NaN at the level {level}"
    return True, "found a planted NaN"


def main() -> None:
    devices = [each for each in tf.config.list_logical_devices() if each.device_type != "CPU"]
    if not devices:
        print("only the CPU")
    missed = []
    for device in devices:
        passed, outcome = _try_device(device.name)
        print(f"{short_device(device.name)}: {outcome}", flush=True)
        if not passed:
            missed.append(short_device(device.name))
    if missed:
        sys.exit(f"{', '.join(missed)} cannot be watched")


if __name__ == "__main__":
    main()
