"""What became of a tensor over a recording, in a few numbers, and the symptoms that they show."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tfnative_dbg.recording.dataflow import Output, output_keys
from tfnative_dbg.recording.layout import MOMENTS, RECORDS, Records, Type
from tfnative_dbg.recording.names import dtype_name
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.propagation import is_bad

# docs/watch.md explains these.
FEWEST_STEPS = 8
GROWTH = 1000
_SURE_STEPS = 100
# Below this, a float16 has at most four significant bits.
_FLOAT16_FLOOR = 2.0**-20


def _magnitudes(records: Records) -> Records:
    """The largest finite one of each record, or 0."""
    largest: Records = np.maximum(np.maximum(-records["min"], records["max"]), 0)
    return largest


@dataclass(frozen=True)
class Series:
    # One record each.
    first: Records
    last: Records
    count: int
    zero_count: int
    last_nonzero_step: int
    peak: float
    has_changed: bool

    @property
    def steps(self) -> int:
        """A loop gives many records in a step, and a filter gives none in some."""
        return min(self.count, int(self.last["step"][0] - self.first["step"][0]) + 1)

    @property
    def zero_steps(self) -> int:
        """For how many of its last steps it was all zeros."""
        since = int(self.last["step"][0]) - self.last_nonzero_step
        return min(self.steps, self.zero_count, since)

    @property
    def is_zero(self) -> bool:
        return bool(self.last["zero"][0] == self.last["count"][0])

    @property
    def stays_zero(self) -> bool:
        """For too long to be chance, as it is for a branch that is dropped at random."""
        return self.zero_steps >= max(FEWEST_STEPS, min(self.steps // 2, _SURE_STEPS))

    @property
    def start(self) -> float:
        return float(_magnitudes(self.first)[0])

    @property
    def end(self) -> float:
        return float(_magnitudes(self.last)[0])

    @property
    def grows(self) -> bool:
        """What starts near zero grows many times over in any healthy run, so count from 1."""
        return not is_bad(self.first)[0] and self.end >= GROWTH * max(self.start, 1)

    @property
    def is_float16(self) -> bool:
        return dtype_name(int(self.last["dtype"][0])) == "float16"

    @property
    def underflows(self) -> bool:
        return self.is_float16 and self.steps >= FEWEST_STEPS and 0 < self.peak < _FLOAT16_FLOOR

    @property
    def never_changes(self) -> bool:
        return self.steps >= FEWEST_STEPS and not self.has_changed


def _ends(records: Records, rows: Records) -> tuple[Records, Records]:
    """Of the records of each row, the first and the last, in pairs. Also their rows."""
    order = np.lexsort([records["time_ns"], rows])
    found, starts, counts = np.unique(rows[order], return_index=True, return_counts=True)
    return records[order[np.column_stack([starts, starts + counts - 1]).ravel()]], found.repeat(2)


def read_series(part: ProcessRecording, tensors: Iterable[Output]) -> dict[Output, Series]:
    """A tensor that was never read, or was always empty, is left out.

    It takes one pass, batch by batch, and no figure depends on the order of the batches.
    """
    listed = list(dict.fromkeys(tensors))
    if not listed:
        return {}
    keys, row_of = np.array(sorted((k, i) for i, each in enumerate(listed) for k in each.keys)).T
    ends, end_rows = np.empty(0, RECORDS[Type.TENSOR]), row_of[:0]
    counts, zeros, nonzero_steps = np.zeros((3, len(listed)), np.int64)
    peaks, changed = np.zeros(len(listed)), np.zeros(len(listed), bool)
    for batch in part.ring.batches(Type.TENSOR):
        is_read = (batch["unread"] == 0) & (batch["count"] > 0)
        records = batch[is_read & np.isin(output_keys(batch), keys)]
        rows = row_of[np.searchsorted(keys, output_keys(records))]
        is_zero = records["zero"] == records["count"]
        np.add.at(counts, rows, 1)
        np.add.at(zeros, rows[is_zero], 1)
        np.maximum.at(nonzero_steps, rows[~is_zero], records["step"][~is_zero])
        np.maximum.at(peaks, rows, _magnitudes(records))
        records, rows = np.concatenate([ends, records]), np.concatenate([end_rows, rows])
        ends, end_rows = _ends(records, rows)
        firsts = np.searchsorted(end_rows, rows)
        for name in MOMENTS:
            changed[rows[records[name] != ends[name][firsts]]] = True
    figures = [each.tolist() for each in (counts, zeros, nonzero_steps, peaks, changed)]
    return {
        listed[row]: Series(pair[:1], pair[1:], *(figure[row] for figure in figures))
        for row, pair in zip(end_rows[::2].tolist(), ends.reshape(-1, 2), strict=True)
    }
