"""From the command to a breakpoint in a cached kernel, and from a failure to its report."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from timing import paired, seconds

from tfnative_dbg.environment.toolchain import GDB

_TFNDBG = Path(sys.executable).with_name("tfndbg")
_CASES = Path(__file__).resolve().parent.parent / "tests/data/cases"
_SCRIPT = "import tensorflow as tf; tf.math.log([1.0])"


def _runs(*command: object, prints: str = "") -> Callable[[], None]:
    def run() -> None:
        done = subprocess.run([*map(str, command)], capture_output=True, text=True)
        assert prints in done.stdout, done

    return run


def _breakpoints(script: Path) -> None:
    plain = [GDB.require(), "-batch", "-ex", "set breakpoint pending on"]
    plain += ["-ex", "break tensorflow::ThreadPoolDevice::Compute", "-ex", "run", "--args"]
    ours = ["--batch", "--break", "Log", script]
    stock = ["--batch", "--break", "tensorflow::ThreadPoolDevice::Compute", script]
    contestants = {
        "the script": _runs(sys.executable, script),
        "tfndbg gdb": _runs(_TFNDBG, "gdb", *ours, prints="ctx->input(0)"),
        "tfndbg lldb": _runs(_TFNDBG, "lldb", *ours, prints="ctx->input(0)"),
        "tfndbg gdb, to a stock symbol": _runs(_TFNDBG, "gdb", *stock, prints="Device::Compute"),
        "tfndbg lldb, to a stock symbol": _runs(_TFNDBG, "lldb", *stock, prints="Device::Compute"),
        "plain gdb, to a stock symbol": _runs(*plain, sys.executable, script, prints="hit Break"),
    }
    contestants["tfndbg gdb"]()
    times = paired(contestants, 3)
    for name, took in times.items():
        print(f"{name:32}{took:6.1f} s  {took / times['the script']:.2f}x")


def _reports(folder: Path) -> None:
    _runs(_TFNDBG, "run", "--out", folder / "crash", _CASES / "crash_unbatch.py")()
    for stored in folder.glob("crash/*/stack.json"):
        stored.unlink()
    took = seconds(_runs(_TFNDBG, "report", folder / "crash", prints="Unbatch"))
    print(f"{'a crash report':30}{took:6.1f} s")

    command = [_TFNDBG, "run", "--out", folder / "hang", _CASES / "hang_queue_dequeue.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        assert job.stdout and job.stdout.readline()
        time.sleep(4)
        took = seconds(_runs(_TFNDBG, "status", folder / "hang", prints="hang: Queue"))
        job.terminate()
    print(f"{'a hang report':30}{took:6.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (script := Path(scratch, "log.py")).write_text(_SCRIPT)
        _breakpoints(script)
        _reports(Path(scratch))
