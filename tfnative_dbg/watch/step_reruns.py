"""Has each saved step that matters rerun, in a process of its own."""

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tfnative_dbg.environment import settings
from tfnative_dbg.errors import Error, notice
from tfnative_dbg.findings.nonfinite import rerun_findings
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.metadata import Metadata
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.saved_steps import LIBRARY, RESULT, RerunResult, SavedStep, needs_onednn

LIMIT_SECONDS = 300
_LONGEST_REASON = 300
# The job may still hold its accelerators, and its clustering flags would compile the step again.
_ON_THE_CPU = {"CUDA_VISIBLE_DEVICES": "", "TF_CPP_MIN_LOG_LEVEL": "3"}
_LEFT_OUT = ("TF_XLA_FLAGS", "TF_PLUGGABLE_DEVICE_LIBRARY_PATH")


def _failure(step: SavedStep) -> str | None:
    command = [sys.executable, "-m", "tfnative_dbg.replay.rerun", str(step.folder.absolute())]
    command.append("nan" if step.nan else "inf")
    environment = {k: v for k, v in settings.helper_environment().items() if k not in _LEFT_OUT}
    environment["TF_ENABLE_ONEDNN_OPTS"] = str(int(needs_onednn(step.folder)))
    try:
        done = subprocess.run(
            command,
            env=environment | _ON_THE_CPU,
            # Nothing in a recording may be imported.
            cwd=settings.PACKAGE.parent,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            timeout=LIMIT_SECONDS,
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
    failure = _failure(step)
    # One that ran out of time may have stored a first result.
    if not step.result():
        result: RerunResult = {"outcome": "failed", "message": failure or "it gave no result"}
        metadata.write(step.folder / RESULT, result)


def _remove_tensors(step: SavedStep) -> None:
    for pattern in ("node.pb", "input-*.pb", "iterator-*.pb"):
        for file in step.folder.glob(pattern):
            file.unlink()
    # A rerun that was killed leaves its copy of them.
    for scratch in step.folder.glob("tmp*"):
        shutil.rmtree(scratch)


def rerun_pending(parts: Sequence[ProcessRecording], options: Metadata, ended: bool) -> None:
    """Once the job has `ended`, also removes the steps that the size cap has no room for."""
    # A recording that cannot be written says that its step was not rerun.
    with contextlib.suppress(OSError):
        while step := rerun_findings.next_to_rerun(parts, options):
            _rerun(step)
        for step in rerun_findings.all_steps(parts) if ended else ():
            if step.state == "temporary":
                _remove_tensors(step)


def finish(recording: Path, launcher: int | None = None) -> None:
    """For when the job has ended. Launchers that share a recording each rerun their own steps."""
    if any(recording.glob(f"process-*/call-*/{LIBRARY}")):
        with contextlib.suppress(Error):
            folder = Folder(recording)
            own = [part for part in folder.parts if part.process.get("launcher") == launcher]
            with folder.reading("the saved steps"):
                rerun_pending(own, folder.metadata, ended=True)
