"""Runs a finding's script with no sanitizer, in a fork of this process, which has only imported
TensorFlow."""

import multiprocessing
import os
import re
import resource
import runpy
import signal
import tempfile
from pathlib import Path

_SECONDS_TO_START = 2
_MOST_BYTES = 3 << 30
_LONGEST = 120
_NOISE = re.compile(r"^tensorflow\.[\w.]*\.|\{\{.*?\}\} ")


def _run(script: Path, loader: str, timeout: float, errors: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(errors, 2)
    # Build a custom op first, so that the limits below do not apply to the build.
    exec(f"import tfnative_dbg as dbg\n{loader}", {})
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.setitimer(signal.ITIMER_REAL, timeout + _SECONDS_TO_START)
    runpy.run_path(str(script), run_name="__main__")


def verdict(script: Path, loader: str, timeout: float) -> tuple[bool, str]:
    """Whether it fails, and what happens."""
    with tempfile.TemporaryFile("w+", errors="replace") as file:
        arguments = (script, loader, timeout, file.fileno())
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
    raised = next((line for line in reversed(errors.splitlines()) if "Error" in line), "an error")
    return False, f"does not crash, and raises {_NOISE.sub('', raised)[:_LONGEST]}"
