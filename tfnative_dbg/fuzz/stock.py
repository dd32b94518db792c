"""Runs a finding's script with no sanitizer, in a fork of this process, which has only imported
TensorFlow."""

import multiprocessing
import os
import re
import resource
import runpy
import signal
import sys
import tempfile
from pathlib import Path

from tensorflow.python.framework.errors import OpError

_SECONDS_TO_START = 2
_MOST_BYTES = 3 << 30
_LONGEST = 120
_NOISE = re.compile(r"\{\{.*?\}\} ")
_NO_KERNEL = re.compile(r"Could not find device for node|No OpKernel was registered")
# The fork's exit status if the kernel returned an error. After any other error, it never ran.
_REJECTED = 3


def _is_from_kernel(error: Exception, op: str) -> bool:
    """Making the inputs runs ops too."""
    if not isinstance(error, OpError) or _NO_KERNEL.search(error.message):
        return False
    # An eager op runs inside a function. An error in checking its arguments does not name that.
    in_eager_op = f"function_node __wrapped__{op}_" in error.message
    return in_eager_op or getattr(error.node_def, "op", "") == op


def _run(script: Path, op: str, loader: str, timeout: float, errors: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(errors, 2)
    try:
        # Build a custom op first, so that the limits below do not apply to the build.
        exec(f"import tensorflow as tf, tfnative_dbg as dbg\n{loader}", {})
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.setitimer(signal.ITIMER_REAL, timeout + _SECONDS_TO_START)
        runpy.run_path(str(script), run_name="__main__")
    except Exception as error:
        said = " ".join(_NOISE.sub("", f"{type(error).__name__}: {error}").split())
        os.write(errors, f"\n{said[:_LONGEST]}".encode(errors="replace"))
        sys.exit(_REJECTED if _is_from_kernel(error, op) else 1)


def verdict(script: Path, op: str, loader: str, timeout: float) -> tuple[bool | None, str]:
    """Whether the kernel fails, or None if the script did not get as far, and what happens."""
    with tempfile.TemporaryFile("w+", errors="replace") as file:
        arguments = (script, op, loader, timeout, file.fileno())
        process = multiprocessing.get_context("fork").Process(target=_run, args=arguments)
        process.start()
        process.join()
        file.seek(0)
        errors, status = file.read(), process.exitcode or 0
    if status == -signal.SIGALRM:
        return True, f"also fails: it still ran after {timeout:g} s"
    if "bad_alloc" in errors:
        return False, "runs out of memory"
    if status < 0:
        return True, f"also fails, with {signal.Signals(-status).name}"
    if status == 0:
        return False, "runs to its end: the fault goes unnoticed"
    raised = errors.rpartition("\n")[2] or f"status {status}"
    if status == _REJECTED:
        return False, f"does not crash, and raises {raised}"
    return None, f"was not tried, since the script itself fails with {raised}"
