"""How a process's memory grew, set beside the kernel calls that ran meanwhile."""

from collections.abc import Sequence

import numpy as np

from tfnative_dbg.recording.layout import Records, Type
from tfnative_dbg.recording.memory import Sample
from tfnative_dbg.recording.process import ProcessRecording

# Less growth than this is the ordinary life of a process, and is blamed on nothing.
LEAST_BYTES = 100e6
_SECOND = 10**9
_LEAST_RISE = 1e6
# A pause ends the growth only if it is several times as long as the usual one between rises.
_PAUSES, _LEAST_PAUSE_NS = 3, _SECOND
_LEAST_STEPS = 4


class Growth:
    """Up to `end_ns`. Growth is that of the highest level so far, which temporaries do not move."""

    def __init__(self, samples: Sequence[Sample], end_ns: int) -> None:
        self.end_ns = end_ns
        self._times, self._used = np.array([s for s in samples if s[0] <= end_ns] or [(0, 0)]).T
        self._highest = np.maximum.accumulate(self._used)
        # When the growth began that lasted to the end. None if the memory was flat by then.
        self.since_ns = self._start()

    def _start(self) -> int | None:
        rises = np.flatnonzero(np.diff(self._highest // _LEAST_RISE)) + 1
        if not len(rises):
            return None
        pauses = np.diff([*self._times[rises], self.end_ns])
        longest = max(_PAUSES * np.median(pauses[-20:-1]) if len(rises) > 1 else 0, _LEAST_PAUSE_NS)
        # Old samples are far apart, and the time between two of them is no pause.
        pauses[:-1] -= np.diff(self._times)[rises[1:] - 1]
        first = max(np.flatnonzero(pauses > longest), default=-1) + 1
        return int(self._times[rises[first] - 1]) if first < len(rises) else None

    @property
    def bytes(self) -> float:
        return 0 if self.since_ns is None else self.after(self.since_ns)

    def _at(self, time_ns: float) -> float:
        return float(np.interp(time_ns, self._times, self._highest))

    def after(self, time_ns: int) -> float:
        return self._at(self.end_ns) - self._at(time_ns)

    def kept_from(self, start_ns: int, end_ns: int) -> float:
        """What was gained between those times, and not given back later."""
        before = np.interp(start_ns, self._times, self._used)
        return float(min(self._used[self._times > end_ns], default=self._used[-1]) - before)

    def is_flat(self, steps: Records) -> bool:
        """Also if it grew only at start-up, and not in the later half of `steps`."""
        later = self.bytes
        if len(steps) >= _LEAST_STEPS:
            later = min(later, self.after(int(steps["time_ns"][len(steps) // 2 - 1])))
        return len(self._times) > 1 and later < 2 * _LEAST_RISE

    def per_step(self, steps: Records) -> int | None:
        """Over the later half of `steps`, which leaves out the allocations of the first ones."""
        steps = steps[(steps["time_ns"] >= self._times[0]) & (steps["time_ns"] <= self.end_ns)]
        if len(steps) < _LEAST_STEPS:
            return None
        first, last = steps[len(steps) // 2 - 1], steps[-1]
        start, end = int(first["time_ns"]), int(last["time_ns"])
        if np.count_nonzero((self._times >= start) & (self._times <= end)) < 2:
            return None
        return round((self._at(end) - self._at(start)) / int(last["step"] - first["step"]))


def _first_of_steps(calls: Records) -> Records:
    calls = calls[calls["step"] > 0]
    calls = calls[np.lexsort([calls["time_ns"], calls["step"], calls["function"]])]
    is_first = np.ones(len(calls), bool)
    is_first[1:] = (np.diff(calls["step"]) != 0) | (np.diff(calls["function"]) != 0)
    first: Records = calls[is_first]
    return first


def steps_by_function(part: ProcessRecording) -> dict[str | None, Records]:
    """The first call of each step that the ring still has. Eager code's are under None."""
    if not (batches := [*map(_first_of_steps, part.ring.batches(Type.CALL))]):
        return {}
    steps = _first_of_steps(np.concatenate(batches))
    return {
        part.functions.get(function): steps[steps["function"] == function]
        for function in np.unique(steps["function"]).tolist()
    }
