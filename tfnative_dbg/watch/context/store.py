"""Decides which contexts are worth their room in the recording."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfnative_dbg.findings import failures
from tfnative_dbg.findings.nonfinite.births import Birth
from tfnative_dbg.recording.contexts import Context
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.saved_steps import saved_steps
from tfnative_dbg.watch import _hooks
from tfnative_dbg.watch.context import capture, failing_row
from tfnative_dbg.watch.context.capture import Capture

_MOST_CONTEXTS = 200
_MOST_BATCHES = 4


class Contexts:
    def __init__(self, part: ProcessRecording, handle: int) -> None:
        self._part, self._handle = part, handle
        self._count = self._batches = 0

    def _with_batch(self, taken: Capture, arrays: list[Any]) -> Context:
        if not arrays:
            return {}
        self._batches += 1
        file: Path = self._part.folder / f"batch-{self._batches}.npz"
        return {"batch": taken.batch(arrays, file, self._handle)}

    def of_births(self, births: Sequence[Birth]) -> Context | None:
        """For when the op or the call that made them known is returning."""
        if self._count >= _MOST_CONTEXTS:
            return None
        taken = Capture()
        call = taken.function, taken.step
        saved = [
            s
            for s in saved_steps(self._part)
            if s.step == taken.step and s.function == self._part.functions.get(taken.function)
        ]
        if not (births or saved):
            return None
        self._count += 1
        context = taken.context() | {"flows": [each.flow.id for each in births]}
        errors = [each for each in births if each.is_error]
        if not (taken.function and (errors or saved)) or self._batches >= _MOST_BATCHES:
            return context
        arrays = taken.arrays()
        born_here = any(each.hop.key[["function", "step"]].tolist()[0] == call for each in errors)
        is_fed = any(each.dtype.kind in "fc" and not np.isfinite(each).all() for each in arrays)
        if not (born_here or saved or is_fed):
            return context
        return {**context, **self._with_batch(taken, arrays), "results": taken.results()}

    def of_uncaught(self, error: Any) -> Context | None:
        _hooks.store_failures(self._handle)
        if not (taken := capture.of_error(error)):
            return None
        self._part.read_journal()
        failure = failures.first_failure(
            self._part, error.error_code, error.message, taken.since_ns
        )
        context: Context = {**taken.context(), **self._with_batch(taken, taken.arrays())}
        context["uncaught_since_ns"] = taken.since_ns
        if failure and (file := failure.fields.get("file")):
            context["file_index"] = taken.file_index(file)
        if failure and (batch := context.get("batch")):
            context["failing_row"] = failing_row.find(self._part, failure, batch)
        return context
