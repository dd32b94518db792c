"""Reruns a saved step under a watch, and stores the result in it: STEP nan|inf"""

import runpy
import sys
import tempfile
from pathlib import Path

import tensorflow as tf

from tfnative_dbg.errors import Error
from tfnative_dbg.findings.nonfinite import allowed
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.saved_steps import RERUN, RESULT, RerunResult
from tfnative_dbg.replay import only_compiled
from tfnative_dbg.replay.script import write_script
from tfnative_dbg.replay.step import Step
from tfnative_dbg.replay.step_lines import lend_lines
from tfnative_dbg.watch.options import DEFAULT_MB, Options
from tfnative_dbg.watch.run import Run

_LONGEST_MESSAGE = 2000


def _rerun(folder: Path, in_job: int, script: Path) -> RerunResult:
    """`in_job` is the badness of what the step gave in the job."""
    write_script(folder, script)
    step = Step.read(folder)
    known: RerunResult = {"inexact": step.inexact()}
    job = metadata.read(folder.parent.parent)
    allow, max_mb = job.get("allow", ()), job.get("max_mb", DEFAULT_MB)
    options = Options("check", allow=allow, max_mb=max_mb, rerun=False)
    try:
        with Run(folder / RERUN, options, None) as run:
            lend_lines(folder)
            made = runpy.run_path(str(script), run_name="__main__")
    except tf.errors.OpError as error:
        message: str = error.message[:_LONGEST_MESSAGE]
        return known | {"outcome": "raised", "message": message}
    if any(each.severity == "error" for each in run.findings()):
        return known | {"outcome": "error"}
    plain = only_compiled.badness_of([*made["results"], *made["variables"]])
    if step.has_compiled_parts and not step.inexact():
        for result in only_compiled.search(step, made["call"], made["variables"], plain):
            # The search may run out of time.
            metadata.write(folder / RESULT, known := known | result)
        if "outcome" in known:
            return known
    if max(plain, default=0) < in_job:
        return known | {"outcome": "finite"}
    rerun = Folder(run.path)
    if where := allowed.where_nan_spread(rerun.parts[0], rerun.metadata):
        return known | {"outcome": "spread", "message": where}
    return known | {"outcome": "meant"}


def main(saved: str, value: str) -> None:
    folder, in_job = Path(saved), 2 if value == "nan" else 1
    try:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            result = _rerun(folder, in_job, Path(scratch, "replay.py"))
    except Error as error:
        result = {"outcome": "failed", "message": error.problem}
    metadata.write(folder / RESULT, result)


if __name__ == "__main__":
    main(*sys.argv[1:])
