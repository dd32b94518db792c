"""From an op's name to a loaded kernel, and from a changed probe to its output.

The baseline is the bare compiler on the same file, with the same flags and no precompiled header.
python benchmarks/build.py [KERNEL FILE:LINE [OPTION...]] also times a probe in that kernel.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from timing import paired, seconds

from tfnative_dbg.environment import settings
from tfnative_dbg.environment.toolchain import BAZEL, CLANG
from tfnative_dbg.environment.wheel import find_wheel

_TFNDBG = str(Path(sys.executable).with_name("tfndbg"))
_CUSTOM_OP = str(Path(__file__).resolve().parent.parent / "examples/custom_op/moving_sum.cc")
_SCRIPT = "import tensorflow as tf; tf.math.log([1.0])"
_TIMED_SWAP = """
import time, tensorflow as tf
start = time.perf_counter()
import tfnative_dbg as dbg
dbg.swap("Log")
print(time.perf_counter() - start)
"""
_STOP_BAZEL = """
import os
from tfnative_dbg.builder import launcher, workspace
os.chdir(workspace.workspace())
launcher.main("shutdown")
"""
_numbers = itertools.count()


def run(*command: str, cwd: str | None = None) -> str:
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True).stdout


def _bare_compiler(kernel: str, *options: str) -> Callable[[], object]:
    library = run(_TFNDBG, "build", kernel, *options).strip()
    command = json.loads(Path(f"{library}.json").read_bytes())["commands"][0]
    output = os.path.abspath("bare.o")
    return lambda: run(*command["arguments"], "-o", output, cwd=command["directory"])


def _changed_probe(place: str) -> str:
    return f"--printf={place}=change {next(_numbers)}"


def show(title: str, time: float, bare: float | None = None) -> None:
    ratio = f"  {time / bare:.2f}x the bare compiler's {bare:.1f} s" if bare else ""
    print(f"{title:52}{time:6.2f} s{ratio}", flush=True)


def time_rebuild(kernel: str, place: str, *options: str) -> None:
    def rebuild() -> None:
        run(_TFNDBG, "build", kernel, _changed_probe(place), *options)

    bare = _bare_compiler(kernel, *options)
    rebuild()
    times = paired({"ours": rebuild, "bare": bare}, 3)
    show(f"rebuild for a changed probe: {Path(kernel).name}", times["ours"], times["bare"])


def _log_place() -> str:
    header = find_wheel().include / "tensorflow/core/kernels/cwise_ops_common.h"
    before = header.read_text().partition("const Tensor& inp = ctx->input(0);")[0]
    return f"{header.name}:{len(before.splitlines())}"


def main(extra: list[str]) -> None:
    cold = float(run(sys.executable, "-c", _TIMED_SWAP))
    bare = _bare_compiler("Log")
    show("dbg.swap('Log'), with only the toolchain cached", cold, seconds(bare))
    show("a second op", seconds(lambda: run(_TFNDBG, "build", "Exp")))
    cached = sorted(float(run(sys.executable, "-c", _TIMED_SWAP)) for _ in range(5))
    show("dbg.swap('Log'), cached", cached[2])
    show("tfndbg which Log", paired({"": lambda: run(_TFNDBG, "which", "Log")}, 9)[""])

    time_rebuild("Log", _log_place())
    time_rebuild(_CUSTOM_OP, "moving_sum.cc:31")
    if extra:
        time_rebuild(*extra)

    Path("log.py").write_text(_SCRIPT)
    launch = (_TFNDBG, "run", "--debug", "Log")
    run(*launch, "log.py")
    actions: dict[str, Callable[[], object]] = {
        "script": lambda: run(sys.executable, "log.py"),
        "cached": lambda: run(*launch, "log.py"),
        "probe": lambda: run(*launch, _changed_probe(_log_place()), "log.py"),
        "bare": bare,
    }
    times = paired(actions, 5)
    show("tfndbg run, cached, beyond the script's own time", times["cached"] - times["script"])
    show(
        "a changed probe's output, beyond the script's own",
        times["probe"] - times["script"],
        times["bare"],
    )


if __name__ == "__main__":
    CLANG.require(), BAZEL.require()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("tools").symlink_to(settings.cache_dir() / "tools")
        os.environ[settings.CACHE] = scratch
        try:
            main(sys.argv[1:])
        finally:
            run(sys.executable, "-c", _STOP_BAZEL)
