"""Has the saved steps that matter rerun, and the saved calls compared, in other processes."""

import contextlib
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from tfnative_dbg.environment import settings
from tfnative_dbg.errors import Error, notice
from tfnative_dbg.findings.nonfinite import rerun_findings
from tfnative_dbg.recording import comparisons, metadata
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.metadata import Metadata
from tfnative_dbg.recording.names import OPTIMIZERS
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.saved_steps import LIBRARY, RESULT, RerunResult, SavedStep, needs_onednn
from tfnative_dbg.report.text import counted

LIMIT_SECONDS = 300
_LONGEST_REASON = 300
# The job may still hold its accelerators, and its clustering flags would compile the step again.
_ON_THE_CPU = {"CUDA_VISIBLE_DEVICES": "", "TF_CPP_MIN_LOG_LEVEL": "3"}
_LEFT_OUT = ("TF_XLA_FLAGS", "TF_PLUGGABLE_DEVICE_LIBRARY_PATH")


def _failure(module: str, words: Sequence[object], onednn: bool, seconds: float) -> str | None:
    """Runs one of the modules in replay/. Returns why it failed, if it did."""
    command = [sys.executable, "-m", f"tfnative_dbg.replay.{module}", *map(str, words)]
    environment = {k: v for k, v in settings.helper_environment().items() if k not in _LEFT_OUT}
    environment["TF_ENABLE_ONEDNN_OPTS"] = str(int(onednn))
    try:
        done = subprocess.run(
            command,
            env=environment | _ON_THE_CPU,
            # Nothing in a recording may be imported.
            cwd=settings.PACKAGE.parent,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        return f"it took over {LIMIT_SECONDS} s"
    if done.returncode < 0:
        return f"it was ended by signal {-done.returncode}"
    last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return last_line[:_LONGEST_REASON] if done.returncode else None


def _rerun(step: SavedStep) -> None:
    when = f"call {step.step} of {step.function}" if step.function else "a step"
    notice(f"{when} gave a bad value where it cannot be watched; running it again op by op")
    words = step.folder.absolute(), "nan" if step.nan else "inf"
    failure = _failure("rerun", words, needs_onednn(step.folder), LIMIT_SECONDS)
    # One that ran out of time may have stored a first result.
    if not step.result():
        result: RerunResult = {"outcome": "failed", "message": failure or "it gave no result"}
        metadata.write(step.folder / RESULT, result)


def _remove_tensors(folder: Path) -> None:
    for pattern in ("node.pb", "input-*.pb", "iterator-*.pb"):
        for file in folder.glob(pattern):
            file.unlink()
    # A rerun that was killed leaves its copy of them.
    for scratch in folder.glob("tmp*"):
        shutil.rmtree(scratch)


def rerun_pending(parts: Sequence[ProcessRecording], options: Metadata, ended: bool) -> None:
    """Once the job has `ended`, also removes the steps that the size cap has no room for."""
    # A recording that cannot be written says that its step was not rerun.
    with contextlib.suppress(OSError):
        while step := rerun_findings.next_to_rerun(parts, options):
            _rerun(step)
        for step in rerun_findings.all_steps(parts) if ended else ():
            if step.state == "temporary":
                _remove_tensors(step.folder)


def _compare(parts: Sequence[Path]) -> None:
    deadline = time.monotonic() + LIMIT_SECONDS
    while waiting := comparisons.pending(parts):
        setup = waiting[0].info["setup"]
        onednn = setup["onednn"] or setup["optimizer"] == "onednn"
        failure = _failure("compare", parts, onednn, deadline - time.monotonic())
        # After a crash, the calls that it had not begun get a new process.
        left = comparisons.pending(parts)
        is_over = time.monotonic() > deadline or len(left) == len(waiting)
        for call in waiting:
            if (result := call.result() or {"unfinished": is_over}).get("unfinished"):
                result["failure"] = f"the comparison did not finish: {failure}"
                metadata.write(call.folder / comparisons.RESULT, result)


def compare_pending(parts: Sequence[ProcessRecording]) -> None:
    folders = [part.folder.absolute() for part in parts]
    if not (waiting := comparisons.pending(folders)):
        return
    name = OPTIMIZERS[waiting[0].info["setup"]["optimizer"]]
    notice(f"running {counted(len(waiting), 'saved call')} again, with and without {name}")
    # A recording that cannot be written says that its calls were not compared.
    with contextlib.suppress(OSError):
        try:
            _compare(folders)
        finally:
            for call in waiting:
                _remove_tensors(call.folder)
                (call.folder / LIBRARY).unlink(missing_ok=True)


def finish(recording: Path, launcher: int | None = None) -> None:
    """For when the job has ended. Launchers that share a recording each rerun their own steps."""
    patterns = f"process-*/call-*/{LIBRARY}", f"process-*/compare-*/{comparisons.CALL}"
    if any(any(recording.glob(pattern)) for pattern in patterns):
        with contextlib.suppress(Error):
            folder = Folder(recording)
            own = [part for part in folder.parts if part.process.get("launcher") == launcher]
            with folder.reading("the saved steps"):
                rerun_pending(own, folder.metadata, ended=True)
                compare_pending(own)
