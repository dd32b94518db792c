"""A tensor's health over its calls."""

import numpy as np

from tfnative_dbg.ui import calls
from tfnative_dbg.ui.job import Job
from tfnative_dbg.ui.replies import Series

_MOST_POINTS = 2000


def over_steps(job: Job, number: int, slot: int) -> Series:
    """Where there are too many calls to draw, a point stands for several."""
    entry = job.nodes.resolved(number)
    records = job.history.of(entry.all_reads or entry.kernels)
    records = records[(records["slot"] == slot) & (records["unread"] == 0)]
    if not (count := len(records)):
        return {"calls": 0}
    starts = np.arange(0, count, -(-count // _MOST_POINTS))
    steps, finite = records["step"], records["negative"] + records["zero"] + records["positive"]
    by_step = bool(steps[-1] and (np.diff(steps) > 0).all())
    with np.errstate(all="ignore"):
        sums = np.add.reduceat(np.where(finite, records["mean"] * finite, 0), starts)
        mean = sums / np.add.reduceat(finite, starts)
    # A point that is marked as bad leads to its first bad call.
    bad = np.where(finite < records["count"], np.arange(count), count)
    first_bad = np.minimum.reduceat(bad, starts)
    shown = records[np.where(first_bad < count, first_bad, starts)]
    return {
        "calls": count,
        "axis": "step" if by_step else "call",
        "x": (steps if by_step else np.arange(1, count + 1))[starts].tolist(),
        "steps": steps[starts].tolist(),
        "at": [str(calls.CallRef(*each)) for each in shown[list(calls.CallRef._fields)].tolist()],
        "mean": mean.tolist(),
        "min": np.minimum.reduceat(records["min"], starts).tolist(),
        "max": np.maximum.reduceat(records["max"], starts).tolist(),
        "nan": np.add.reduceat(records["nan"], starts).tolist(),
        "inf": np.add.reduceat(records["neg_inf"] + records["pos_inf"], starts).tolist(),
    }
